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

// A Sink relays lines to tend's stdout or stderr, on one goroutine of its own. That goroutine also
// reads the pipes and terminals whose lines go there. So when the file stalls, they fill up and the
// children's writes block, and tend's memory does not grow. No exported method of a Sink blocks.
type Sink struct {
	Syslog Syslog

	style           atomic.Pointer[Style]
	logger          atomic.Pointer[Logger]
	posted, handled atomic.Uint64 // posted counts the tasks that have been queued, and handled those that are done.
	dropped         atomic.Int64  // dropped counts the notices that did not fit in the queue, since the last warning about them.
	isTerminal      bool
	readable        *raw.Epoll // readable watches the sources, the syslog socket and the waker.
	waker           waker

	mu      sync.Mutex // mu is never held across a call that can block.
	sources map[int32]*Source
	queue   []func()
	notices int           // notices counts the notices in the queue.
	written chan struct{} // written is the channel that Written last returned. Further calls share it until the queue changes.

	// Only the sink's goroutine uses the rest.
	file       file
	events     [64]unix.EpollEvent
	ready      []*Source // These sources may have something to read.
	input      []byte
	batch      batch
	lastRound  time.Duration // lastRound is when nap was last called, as a duration since epoch.
	unfinished int64         // unfinished counts the bytes of lines that have no newline yet.
	largePipes int
	// stalledOn is the channel on which a wait for the other sink timed out. No notice waits again
	// until it is closed.
	stalledOn <-chan struct{}
}

// New starts a sink that writes to fd, which is tend's stdout or stderr and is called name in
// messages. The sink calls report with a message when writes to fd begin to fail, and when they work
// again.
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

// openEpolls makes the sink's waker and its two epoll sets, one to wait for input and one to wait
// until a write is possible. The waker is in both, so it can end either wait.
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
// Even when more input is waiting, round returns and has the waker start the next round, so that the
// goroutine passes through Go's poller. The sink's calls are all raw, so in a flood the runtime would
// otherwise never poll, and other goroutines would miss their events.
func (s *Sink) round() {
	more := s.listReady()
	s.handleQueue()
	if s.Syslog.ready {
		postponeNaps() // Read syslog messages without delay, as it is hard to find a sender's run once the sender has exited.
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

// relayReady reads once from each ready source, and adds its lines to the batch. It skips a source
// that must wait for queued tasks (see Source.notBefore). It returns the number of bytes read, and
// whether there may be more.
func (s *Sink) relayReady() (size int, more bool) {
	stillReady := s.ready[:0]
	for _, src := range s.ready {
		var data []byte
		s.mu.Lock()
		if s.sources[int32(src.r)] != src {
			src.inReady = false // The source has been closed.
		} else if s.Reached(src.notBefore) {
			data = src.read(s.input)
			// Keep the source in the list if it may hold more. A short read shows that a pipe is
			// empty, but a terminal is known to be empty only when a read returns nothing.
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

// write empties the batch into the logger's pipe if a logger is up, and otherwise into the file. It
// waits for as long as the one that it writes to is stalled.
func (s *Sink) write() {
	lines := s.batch.take()
	if logger := s.logger.Load(); logger != nil {
		lines = logger.write(lines)
	}
	s.file.writeLines(lines)
}
