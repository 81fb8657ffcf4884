package probe

import (
	"context"
	"errors"
	"time"

	"tend/internal/threads"

	"golang.org/x/sys/unix"
)

// maxTick is the longest tick of the coarse clock from which the kernel takes a file's timestamps.
const maxTick = 10 * time.Millisecond

var errStale = errors.New("the file is from before this run")

// Baseline records the change time (ctime) of a file probe's file, so that the probe passes only once
// the ctime differs, and not on a file left by an earlier run. It does nothing for other probes. The
// caller holds a threads.Lease, and is about to start a run. If the ctime is so recent that a touch
// now might not alter it, Baseline sleeps until a touch would, which may take about a second.
//
// A ctime is compared with an earlier ctime, and not with the run's start, as a file system's clock
// is coarser than tend's, and may be another machine's.
func (c *Check) Baseline() {
	if c.File == "" {
		return
	}
	c.baseline, _ = changeTime(c.File) // The baseline is zero if there is no such file.
	if span := sameStampSpan(c.baseline); time.Since(c.baseline).Abs() < span {
		pause := unix.NsecToTimespec(int64(span))
		for unix.Nanosleep(&pause, &pause) == unix.EINTR {
		}
	}
}

// sameStampSpan takes a file's change time (ctime), and returns for how long after that time a
// further change to the file might leave the ctime the same. A file system's clock moves in ticks,
// and on some file systems in whole seconds.
func sameStampSpan(stamp time.Time) time.Duration {
	if stamp.Nanosecond() == 0 { // The file system seems to keep whole seconds.
		return time.Second + 2*maxTick
	}
	return 2 * maxTick
}

// changeTime returns a file's ctime, which moves when it is made, written, touched or renamed.
func changeTime(path string) (time.Time, error) {
	var file unix.Stat_t
	if err := unix.Stat(path, &file); err != nil {
		return time.Time{}, err
	}
	return time.Unix(file.Ctim.Unix()), nil
}

func (c *Check) tryFile(ctx context.Context) error {
	stamp, err := threads.Call(ctx, c.owner, func() (time.Time, error) { return changeTime(c.File) })
	if err == nil && stamp.Equal(c.baseline) {
		return errStale
	}
	return err
}
