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
	floodReadSize   = 512 << 10 // also the size of a wide pipe, which one read then empties
	defaultPipeSize = 64 << 10
	maxWidePipes    = 8 // what they hold counts against the container's memory

	maxNap = 1200 * time.Microsecond
	minNap = 50 * time.Microsecond
	// napBytes is how much may gather during a nap: too little to fill a pipe.
	napBytes = defaultPipeSize / 4
	// alertTime is how long no sink naps after a task. A run has started or
	// ended, and each step of the loop's reaction would else wait for a nap.
	alertTime = 10 * time.Millisecond
)

// A nap stops every goroutine, so one serves all sinks, and they share its state.
var (
	naps       atomic.Uint64
	alertUntil atomic.Int64 // since epoch
	epoch      = time.Now()
)

// stayAlert rules out naps for a while.
func stayAlert() { alertUntil.Store(int64(time.Since(epoch) + alertTime)) }

// nap lets lines gather, after a round that relayed size bytes. To be woken costs
// far more than to relay a line, so it pays wherever several would share a wake-up.
func (s *Sink) nap(size int) {
	now := time.Since(epoch)
	elapsed := now - s.lastRound
	s.lastRound = now
	if size == 0 || elapsed > maxNap+maxNap/4 || int64(now) < alertUntil.Load() {
		return
	}
	length := min(maxNap, elapsed*napBytes/time.Duration(size))
	if length < minNap {
		return
	}
	before := naps.Load()
	runtime.Gosched() // whoever has work does it first
	if naps.CompareAndSwap(before, before+1) {
		// The call is raw, or another thread would take over the polling, and be
		// woken by each line. A signal may cut it short.
		span := unix.NsecToTimespec(int64(length))
		unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&span)), 0, 0)
	}
}

// makeRoom grows what a read of size bytes has shown to be too small. In a
// flood the cost is in switching between processes, and so in each buffer's size.
func (s *Sink) makeRoom(src *Source, size int) {
	if size == len(s.input) && size < floodReadSize {
		s.input = make([]byte, 2*size)
	}
	if size >= defaultPipeSize && !src.wide && s.widePipes < maxWidePipes {
		src.wide = true
		s.widePipes++
		widen(src.r, floodReadSize)
		widen(s.file.fd, 2*floodReadSize)
	}
}

// widen enlarges fd if it is a pipe. A refusal costs only speed.
func widen(fd, size int) {
	if now, err := raw.Fcntl(fd, unix.F_GETPIPE_SZ, 0); err == nil && now < size {
		raw.Fcntl(fd, unix.F_SETPIPE_SZ, size)
	}
}
