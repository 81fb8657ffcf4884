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

// A Sink is the one goroutine that writes to tend's stdout or stderr. It also reads the sources
// whose lines go there, so when the file stalls, the children are held back. None of its exported
// methods blocks.
type Sink struct {
	Syslog Syslog

	style           atomic.Pointer[Style]
	logger          atomic.Pointer[Logger]
	posted, handled atomic.Uint64 // posted counts the tasks that have been queued, and handled those that are done.
	dropped         atomic.Int64  // dropped counts the notices dropped since that was last logged.
	isTerminal      bool
	readable        *raw.Epoll // readable watches the sources, the syslog socket and the waker.
	waker           waker

	mu      sync.Mutex // mu is never held across a call that can block.
	sources map[int32]*Source
	queue   []func()
	notices int           // notices counts the notices in the queue.
	written chan struct{} // written is closed once all that is queued has been written. Calls of Sink.Written share it until more is queued.

	// Only the sink's goroutine uses the rest.
	file       file
	events     [64]unix.EpollEvent
	ready      []*Source // These sources may have something to read.
	input      []byte
	batch      batch
	lastRound  time.Duration // lastRound is when nap was last called, as a duration since epoch.
	unfinished int64         // unfinished counts the bytes of lines that have no newline yet.
	largePipes int
	stalledOn  <-chan struct{} // A wait for the other sink timed out on this channel. Notices skip that wait while it is open.
}

// New starts the sink of one of tend's own descriptors. report is called when
// the file breaks, and when it works again.
func New(fd int, name string, report func(broken bool, text string)) (*Sink, error) {
	s := &Sink{
		isTerminal: linux.Terminal(fd).Works(),
		sources:    map[int32]*Source{},
		file:       file{fd: fd, name: name, report: report},
		input:      make([]byte, firstReadSize),
	}
	if err := s.openEpolls(); err != nil {
		return nil, fmt.Errorf("cannot relay %s: %w", name, err)
	}
	s.Syslog.sink = s
	s.Syslog.runs = map[int]*SyslogRun{}
	s.file.chooseWrite()
	go s.readable.Until(func() bool {
		s.round()
		return false
	})
	return s, nil
}

// openEpolls makes the waker, and the two epoll sets that it can interrupt.
func (s *Sink) openEpolls() error {
	eventfd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return err
	}
	s.waker = waker(eventfd)
	if s.readable, err = s.waker.newSet(); err != nil {
		return err
	}
	s.file.writable, err = s.waker.newSet()
	return err
}

// SetStyle sets the prefix of later lines. It must be called before the first line.
func (s *Sink) SetStyle(style *Style) { s.style.Store(style) }

// round runs the queued tasks, and relays one read from each source that is ready.
//
// Even in a flood the sink waits in Go's poller after each round. Its calls are all raw, so
// otherwise the runtime would never poll, and other goroutines would miss their events.
func (s *Sink) round() {
	more := s.listReady()
	s.handleQueue()
	if s.Syslog.ready {
		postponeNaps() // Read messages promptly: a sender's run is hard to find once it has exited.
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

// listReady adds to s.ready each source on which something has arrived, and reports whether more
// events may be waiting.
func (s *Sink) listReady() (more bool) {
	events := s.readable.Poll(s.events[:])
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, event := range events {
		src := s.sources[event.Fd]
		if src == nil {
			s.Syslog.ready = s.Syslog.ready || event.Fd == s.Syslog.fd.Load()
		} else if !src.inReady {
			src.inReady = true
			s.ready = append(s.ready, src)
		}
	}
	return len(events) == len(s.events)
}

// relayReady reads each ready source once, unless its notBefore has not been reached. It returns the
// number of bytes read, and whether there may be more.
func (s *Sink) relayReady() (size int, more bool) {
	stillReady := s.ready[:0]
	for _, src := range s.ready {
		var data []byte
		s.mu.Lock()
		if s.sources[int32(src.r)] != src {
			src.inReady = false // The source has been closed.
		} else if s.Reached(src.notBefore) {
			data = src.read(s.input)
			// A short read has emptied a pipe, but not a terminal.
			src.inReady = len(data) == len(s.input) || src.terminal != nil && len(data) > 0
			more = more || src.inReady
		}
		if src.inReady {
			stillReady = append(stillReady, src)
		}
		tail := src.tail
		s.mu.Unlock()

		s.relay(src, tail, data)
		s.growBuffers(src, len(data))
		size += len(data)
	}
	clear(s.ready[len(stillReady):])
	s.ready = stillReady
	return size, more
}

// relay turns data that was read from src into lines of the batch.
func (s *Sink) relay(src *Source, tail *Tail, data []byte) {
	if len(data) == 0 {
		return
	}
	before := len(src.lines.partial)
	src.lines.tail = tail
	s.beginLines(src.label, time.Now())
	for rest := data; len(rest) > 0; {
		rest = src.lines.feed(&s.batch, rest)
		s.writeIfFull()
	}
	isNewLine := before == 0 || len(src.lines.partial) < len(data)
	if src.terminal != nil && len(src.lines.partial) > 0 && isNewLine {
		s.timePrompt(src)
	}
	s.addUnfinished(len(src.lines.partial) - before)
	s.capUnfinished()
}

// beginLines makes the prefix of the next lines from their label and time.
func (s *Sink) beginLines(l Label, at time.Time) {
	style := s.style.Load()
	toTerminal := s.isTerminal && s.logger.Load() == nil
	l.Format = cmp.Or(l.Format, style.NoticeFormat)
	s.batch.setPrefix(l, style, toTerminal, at)
}

func (s *Sink) writeIfFull() {
	if s.batch.full() {
		s.write()
		runtime.Gosched() // Without this yield, a flood would keep the supervisor waiting for the whole round.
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
