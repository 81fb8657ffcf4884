// Package logsink turns pipes and terminals into tagged lines in one file. It
// does not know what runs behind them, nor which lines belong in which file.
package logsink

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"tend/internal/linux"
	"tend/internal/raw"

	"golang.org/x/sys/unix"
)

// A Sink is the one goroutine that writes to one of tend's own files. It reads
// the sources that lead there, so when the file stalls, so do they. None of its
// methods blocks.
type Sink struct {
	Syslog Syslog

	style           atomic.Pointer[Style]
	logger          atomic.Pointer[Logger]
	posted, handled atomic.Uint64 // the Position at the end of the queue, and the one that is reached
	dropped         atomic.Int64  // notices, since that was last logged
	isTerminal      bool
	readable        *raw.Epoll // over the sources, syslog and waker
	waker           waker

	mu      sync.Mutex // never held across a call that can block
	sources map[int32]*Source
	queue   []func()
	notices int           // in the queue
	written chan struct{} // of the queue's last task, if that is one of Written's

	// The rest is the goroutine's own.
	file       file
	events     [64]unix.EpollEvent
	ready      []*Source // may hold something
	input      []byte
	batch      batch
	lastRound  time.Duration // since epoch
	unfinished int64         // bytes
	widePipes  int
	stalledOn  <-chan struct{}
}

// New starts the sink of one of tend's own descriptors. report is called when
// the file breaks, and when it works again.
func New(fd int, name string, report func(broken bool, text string)) (*Sink, error) {
	eventfd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	s := &Sink{
		isTerminal: linux.Terminal(fd).Works(),
		waker:      waker(eventfd),
		sources:    map[int32]*Source{},
		file:       file{fd: fd, name: name, report: report},
		input:      make([]byte, firstReadSize),
	}
	var errReadable, errWritable error
	s.readable, errReadable = s.waker.newSet()
	s.file.writable, errWritable = s.waker.newSet()
	if err := cmp.Or(err, errReadable, errWritable); err != nil {
		return nil, fmt.Errorf("cannot relay %s: %w", name, err)
	}
	s.Syslog.sink, s.Syslog.runs = s, map[int]*SyslogRun{}
	s.file.chooseWrite()
	go s.readable.Until(func() bool {
		s.round()
		return false
	})
	return s, nil
}

// SetStyle sets the prefix of later lines. It comes before the first.
func (s *Sink) SetStyle(style *Style) { s.style.Store(style) }

// round passes on the queue, and one read of each source that is ready.
//
// Even in a flood the sink goes back to the runtime's poller after each round.
// All its calls are raw, so nothing else would make the runtime poll for the
// other goroutines.
func (s *Sink) round() {
	more := s.listReady()
	s.handleQueue()
	if s.Syslog.ready {
		stayAlert() // a sender must be traced before it exits
		s.Syslog.relay()
	}
	size, unread := s.relayReady()
	s.write()
	if more || unread || s.Syslog.ready {
		s.waker.wake()
	} else {
		s.nap(size)
	}
}

// listReady notes where something has arrived, and reports whether it may have missed some.
func (s *Sink) listReady() (more bool) {
	events := s.readable.Poll(s.events[:])
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, event := range events {
		if src := s.sources[event.Fd]; src == nil {
			s.Syslog.ready = s.Syslog.ready || event.Fd == s.Syslog.fd.Load()
		} else if !src.listed {
			src.listed = true
			s.ready = append(s.ready, src)
		}
	}
	return len(events) == len(s.events)
}

// relayReady reads each ready source once, unless a task is to come first. It
// returns the number of bytes, and whether there may be more.
func (s *Sink) relayReady() (size int, more bool) {
	stillReady := s.ready[:0]
	for _, src := range s.ready {
		var data []byte
		s.mu.Lock()
		if s.sources[int32(src.r)] != src {
			src.listed = false // it has been closed
		} else if s.Reached(src.notBefore) {
			data = src.take(s.input)
			// A short read has emptied a pipe, but not a terminal.
			src.listed = len(data) == len(s.input) || src.terminal != nil && len(data) > 0
			more = more || src.listed
		}
		if src.listed {
			stillReady = append(stillReady, src)
		}
		tail := src.tail
		s.mu.Unlock()

		s.relay(src, tail, data)
		s.makeRoom(src, len(data))
		size += len(data)
	}
	clear(s.ready[len(stillReady):])
	s.ready = stillReady
	return size, more
}

// relay passes on data that was read from src.
func (s *Sink) relay(src *Source, tail *Tail, data []byte) {
	if len(data) == 0 {
		return
	}
	before := len(src.lines.partial)
	src.lines.tail = tail
	s.beginLines(src.label, time.Now())
	for rest := data; len(rest) > 0; s.writeIfFull() {
		rest = src.lines.feed(&s.batch, rest)
	}
	isNewLine := before == 0 || len(src.lines.partial) < len(data)
	if src.terminal != nil && len(src.lines.partial) > 0 && isNewLine {
		s.timePrompt(src)
	}
	s.account(len(src.lines.partial) - before)
	s.capUnfinished()
}

// beginLines makes the prefix for lines that carry l and a time.
func (s *Sink) beginLines(l Label, at time.Time) {
	style, toTerminal := s.style.Load(), s.isTerminal && s.logger.Load() == nil
	l.Format = cmp.Or(l.Format, style.NoticeFormat)
	s.batch.setPrefix(l, style, toTerminal, at)
}

func (s *Sink) writeIfFull() {
	if s.batch.full() {
		s.write()
		runtime.Gosched() // in a flood, the loop would else wait for the end of the round
	}
}

// write sends the batch to the logger, or else to the file.
func (s *Sink) write() {
	lines := s.batch.take()
	if logger := s.logger.Load(); logger != nil {
		lines = logger.write(lines)
	}
	s.file.writeLines(lines)
}
