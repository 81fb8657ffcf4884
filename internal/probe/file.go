package probe

import (
	"context"
	"errors"
	"time"

	"tend/internal/threads"

	"golang.org/x/sys/unix"
)

// maxTick is the longest step of the clock by which the kernel stamps files.
const maxTick = 10 * time.Millisecond

var errStale = errors.New("the file is from before this run")

// Baseline records the file's change time, so that the probe passes only once that has changed. The
// caller holds a threads.Lease, and is about to start a run. If the file's stamp is so new that a
// touch now could give it the same stamp, Baseline sleeps until that time has passed.
//
// A stamp is compared only with another stamp, as a file system's clock is coarser than tend's, and
// may be another machine's.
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

// sameStampSpan returns for how long another touch may get the same stamp.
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
