package logsink

import (
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"tend/internal/raw"
)

const (
	firstReadSize   = 8 << 10
	floodReadSize   = 512 << 10 // An enlarged pipe has this size too, so one read empties it.
	defaultPipeSize = 64 << 10
	maxLargePipes   = 8 // What a pipe holds counts against the container's memory.

	maxNap = 1200 * time.Microsecond
	minNap = 50 * time.Microsecond
	// napBytes is how much output may gather during a nap. It is too little to fill a pipe.
	napBytes = defaultPipeSize / 4
	// noNapTime is how long no sink naps after a task is queued. A task means that a run has
	// started or ended, and naps would delay each step of the supervisor's reaction.
	noNapTime = 10 * time.Millisecond
)

// A nap is a short sleep that lets output gather: see Sink.nap. No goroutine runs during one, so one
// nap serves all sinks, and they share this state.
var (
	naps        atomic.Uint64
	noNapsUntil atomic.Int64 // No sink naps before this time, which is a duration since epoch.
	epoch       = time.Now()
)

// postponeNaps keeps every sink from napping during the next noNapTime.
func postponeNaps() { noNapsUntil.Store(int64(time.Since(epoch) + noNapTime)) }

// nap may sleep for up to maxNap, after a round that relayed size bytes, so that more lines gather
// for the next round. A wake-up costs far more than relaying a line, so it pays to let several lines
// share one. There is no nap if output is too rare to gain from it, or so heavy that a pipe could
// fill meanwhile. The sleep holds up all of tend's goroutines.
func (s *Sink) nap(size int) {
	now := time.Since(epoch)
	elapsed := now - s.lastRound
	s.lastRound = now
	if size == 0 || elapsed > maxNap+maxNap/4 || int64(now) < noNapsUntil.Load() {
		return
	}
	length := min(maxNap, elapsed*napBytes/time.Duration(size))
	if length < minNap {
		return
	}
	before := naps.Load()
	runtime.Gosched() // Let other goroutines do their work first, as the nap will hold them up.
	if naps.CompareAndSwap(before, before+1) {
		// The sleep is a raw call. Otherwise another thread would take over the polling, and be
		// woken by each line. A signal may cut the sleep short.
		span := unix.NsecToTimespec(int64(length))
		unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&span)), 0, 0)
	}
}

// growBuffers enlarges the input buffer and the pipes, if a read of size bytes shows that they are
// too small. In a flood most of the cost is in switching between processes, and larger buffers mean
// fewer switches.
func (s *Sink) growBuffers(src *Source, size int) {
	if size == len(s.input) && size < floodReadSize {
		s.input = make([]byte, 2*size)
	}
	if size >= defaultPipeSize && !src.enlarged && s.largePipes < maxLargePipes {
		src.enlarged = true
		s.largePipes++
		enlargePipe(src.r, floodReadSize)
		enlargePipe(s.file.fd, 2*floodReadSize)
	}
}

// enlargePipe raises the capacity of fd to size, if fd is a pipe that holds less. It ignores a
// refusal, which costs only speed.
func enlargePipe(fd, size int) {
	if now, err := raw.Fcntl(fd, unix.F_GETPIPE_SZ, 0); err == nil && now < size {
		raw.Fcntl(fd, unix.F_SETPIPE_SZ, size)
	}
}
