package logsink

import (
	"math"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/linux"
	"tend/internal/raw"
)

const (
	// terminalCapacity is more than the kernel buffers for a terminal.
	terminalCapacity = 1 << 20
	// promptDelay is how long a terminal's unfinished line waits for its end.
	promptDelay = time.Second
)

// A Source is a pipe or a terminal that carries one stream of one instance.
//
// It outlasts the runs. So a crash loop behind a stalled reader fills it and is
// held back, and neither loses output nor piles up descriptors.
type Source struct {
	sink     *Sink
	label    Label
	r, w     int
	public   bool       // any user may open w again
	terminal *linux.PTY // nil for a pipe

	// Guarded by sink.mu.
	tail          *Tail    // for what is written from now on
	taken, marked int64    // bytes read; bytes written at the last mark
	notBefore     Position // it is not read until the sink has reached this
	listed        bool     // in sink.ready
	suspended     bool     // the terminal takes no writes until its mark is handled

	// The rest is the sink's own.
	lines     lineBuffer
	lineStart time.Time
	prompt    *time.Timer
	wide      bool
}

// Open makes a terminal, or else a pipe, whose lines carry l.
func (s *Sink) Open(l Label, isTerminal bool) (src *Source, err error) {
	src = &Source{sink: s, label: l, lines: lineBuffer{trimCR: isTerminal}}
	if !isTerminal {
		src.r, src.w, src.public, err = raw.OutputPipe()
	} else if src.terminal, err = linux.OpenPTY(); err == nil {
		src.r, src.w = src.terminal.Master, src.terminal.Slave
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.readable.Add(src.r, unix.EPOLLIN); err != nil {
		raw.Close(src.r)
		raw.Close(src.w)
		return nil, err
	}
	s.sources[int32(src.r)] = src
	return src, nil
}

// Own lets a user open the source by name, as /dev/stdout.
func (src *Source) Own(uid, gid int) error {
	if src.public {
		return nil
	}
	return raw.Chown(src.w, uid, gid)
}

// Begin returns the descriptor for a new run, whose last lines go to tail. What
// it writes waits for Resume, so that its start can be logged first.
func (src *Source) Begin(tail *Tail) (uintptr, error) {
	raw.SetBlocking(src.w, true) // the last run may have left O_NONBLOCK on
	if src.terminal != nil {
		if err := src.terminal.Reset(); err != nil {
			return 0, err
		}
	}
	src.FinishLine(tail) // what leftover processes wrote is not this run's
	src.sink.mu.Lock()
	defer src.sink.mu.Unlock()
	if src.terminal != nil && !src.suspended { // or else finish does it
		src.terminal.Suspend() // so that Continue also undoes a Ctrl-S
		src.terminal.Continue()
	}
	src.notBefore = math.MaxUint64
	return uintptr(src.w), nil
}

// Resume lets the source be read again, behind the notices that are queued.
func (src *Source) Resume() {
	src.sink.mu.Lock()
	defer src.sink.mu.Unlock()
	src.notBefore = src.sink.Position()
	if src.listed {
		src.sink.waker.wake()
	}
}

// FinishLine passes on all that has been written, ahead of any later notice, and
// ends its last line. Later lines go to tail. It reports whether there was
// anything new: only that is queued, so the source's size bounds the queue.
func (src *Source) FinishLine(tail *Tail) (queued bool) {
	s := src.sink
	s.mu.Lock()
	defer s.mu.Unlock()
	upTo, earlier := src.taken, src.tail
	src.tail = tail
	switch {
	case src.suspended:
		return false
	case src.terminal == nil:
		unread, _ := raw.Unread(src.r) // a pipe always answers
		upTo += int64(unread)
	case raw.Ready(src.r, unix.POLLIN):
		// A terminal does not say how much it holds. So it is read until it is
		// empty, and takes nothing new meanwhile. Where it cannot be suspended,
		// no line is lost, but some of the next run's may come early.
		src.terminal.Suspend()
		src.suspended = true
		upTo += terminalCapacity
	}
	if upTo == src.marked {
		return false
	}
	suspended := src.suspended
	s.enqueue(func() { s.finish(src, earlier, upTo, suspended) })
	src.marked = upTo
	src.notBefore = max(src.notBefore, s.Position())
	return true
}

// Close gives up the source, once what is in it has been passed on.
func (src *Source) Close() {
	src.FinishLine(nil)
	src.sink.post(func() { src.sink.release(src) })
}

// HeldBack reports whether a write to the source would block.
func (src *Source) HeldBack() bool { return !raw.Ready(src.w, unix.POLLOUT) }

// take reads what the source holds. sink.mu is held, so that FinishLine sees each byte
// as either taken or unread.
func (src *Source) take(into []byte) []byte {
	n, _ := raw.Read(src.r, into) // tend holds w, so the only error is that it is empty
	src.taken += int64(n)
	return into[:n]
}

// finish passes on a source's output up to a mark, and ends its line. It lets a
// terminal that was suspended for this mark go on.
func (s *Sink) finish(src *Source, tail *Tail, upTo int64, suspended bool) {
	for src.taken < upTo {
		s.mu.Lock()
		data := src.take(s.input[:min(upTo-src.taken, int64(len(s.input)))])
		s.mu.Unlock()
		if len(data) == 0 { // it is a terminal, or someone else has read it through /proc
			break
		}
		s.relay(src, tail, data)
	}
	if src.lines.inLine() {
		s.relay(src, tail, []byte{'\n'})
	}
	src.lines.tail = nil
	if suspended {
		s.mu.Lock()
		defer s.mu.Unlock()
		src.terminal.Continue() // fails only where Suspend did
		src.suspended, src.marked = false, src.taken
	}
}

// release closes a source.
func (s *Sink) release(src *Source) {
	s.finish(src, nil, 0, false) // ends a line that a leftover process has begun since the last mark
	s.mu.Lock()
	defer s.mu.Unlock()
	if src.wide {
		s.widePipes--
	}
	delete(s.sources, int32(src.r))
	s.readable.Remove(src.r)
	raw.Close(src.r)
	raw.Close(src.w)
}

// timePrompt starts the wait for the end of a terminal's new line, which may be
// a prompt or a progress report that has none for a long time.
func (s *Sink) timePrompt(src *Source) {
	src.lineStart = time.Now()
	if src.prompt == nil {
		src.prompt = time.AfterFunc(promptDelay, func() { s.post(func() { s.showPrompt(src) }) })
	}
	src.prompt.Reset(promptDelay)
}

// showPrompt writes out a terminal's unfinished line, if it has waited long enough.
func (s *Sink) showPrompt(src *Source) {
	switch {
	case len(src.lines.partial) == 0 || time.Since(src.lineStart) < promptDelay:
	case raw.Ready(src.r, unix.POLLIN): // the sink was stalled, and the end may be there
		src.prompt.Reset(promptDelay / 10)
	default:
		s.cut(src)
	}
}
