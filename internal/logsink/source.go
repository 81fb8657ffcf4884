package logsink

import (
	"math"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/linux"
	"tend/internal/raw"
)

const (
	// terminalCapacity is more bytes than the kernel buffers for a terminal, so reading that many is
	// sure to empty one.
	terminalCapacity = 1 << 20
	// promptDelay is how long the sink waits for the newline of a line from a terminal, before it
	// writes the line without one.
	promptDelay = time.Second
)

// A Source is a pipe or a terminal that carries one stream of one instance.
//
// A Source stays open across the instance's runs. So if tend's output is stalled, a daemon in a crash
// loop fills the same source and then blocks. No output is lost, and no descriptors pile up.
type Source struct {
	sink     *Sink
	label    Label
	r, w     int
	public   bool       // Any user may open w by name, as /dev/stdout, so Own has nothing to do.
	terminal *linux.PTY // terminal is nil for a pipe.

	// sink.mu guards these fields.
	tail      *Tail // tail gets the lines that the source's writers write from now on.
	bytesRead int64
	finishAt  int64    // The last FinishLine asked for the output up to this offset.
	notBefore Position // The source is not read until the sink has done the tasks before this position.
	inReady   bool     // The source is in sink.ready.
	suspended bool     // FinishLine has suspended the terminal, so writes to it block until finish has emptied it.

	// Only the sink's goroutine uses the rest.
	lines     lineBuffer
	lineStart time.Time
	prompt    *time.Timer
	enlarged  bool
}

// Open makes a terminal if isTerminal is set, or else a pipe. Its lines get the label l.
func (s *Sink) Open(l Label, isTerminal bool) (src *Source, err error) {
	src = &Source{sink: s, label: l, lines: lineBuffer{trimCR: isTerminal}}
	if isTerminal {
		src.terminal, err = linux.OpenPTY()
	} else {
		src.r, src.w, src.public, err = raw.OutputPipe()
	}
	if err != nil {
		return nil, err
	}
	if isTerminal {
		src.r, src.w = src.terminal.Master, src.terminal.Slave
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

// Begin returns the descriptor for a new run, whose last lines go to tail. The run's output is not
// read until Resume, so that its start can be logged first.
func (src *Source) Begin(tail *Tail) (uintptr, error) {
	raw.SetBlocking(src.w, true) // The last run may have left O_NONBLOCK on.
	if src.terminal != nil {
		if err := src.terminal.Reset(); err != nil {
			return 0, err
		}
	}
	// Relay what leftover processes have written so far, so that it does not end up in the new run's
	// tail.
	src.FinishLine(tail)
	src.sink.mu.Lock()
	defer src.sink.mu.Unlock()
	// Restart the terminal's output in case a Ctrl-S has stopped it. Continue has that effect only
	// after a Suspend, so both are called. If FinishLine has suspended the terminal, finish will
	// continue it instead.
	if src.terminal != nil && !src.suspended {
		src.terminal.Suspend()
		src.terminal.Continue()
	}
	src.notBefore = math.MaxUint64
	return uintptr(src.w), nil
}

// Resume lets the sink read the source again after Begin, once it has handled the notices that are
// now in its queue. It does not wait.
func (src *Source) Resume() {
	src.sink.mu.Lock()
	defer src.sink.mu.Unlock()
	src.notBefore = src.sink.Position()
	if src.inReady {
		src.sink.waker.wake()
	}
}

// FinishLine queues a task that relays the source's output so far and ends any unfinished line, ahead
// of any later notice. It does not wait for the task. Output from now on is recorded in tail. If
// nothing has been written since the last call, it queues nothing and returns false, so that tasks
// cannot pile up behind a stalled file.
func (src *Source) FinishLine(tail *Tail) (queued bool) {
	s := src.sink
	s.mu.Lock()
	defer s.mu.Unlock()
	upTo, earlier := src.bytesRead, src.tail
	src.tail = tail
	switch {
	case src.suspended:
		return false
	case src.terminal == nil:
		unread, _ := raw.Unread(src.r) // Unread cannot fail on a pipe.
		upTo += int64(unread)
	case raw.Ready(src.r, unix.POLLIN):
		// A terminal does not say how much it holds. So block further writes to it, and have the task
		// read it until it is empty. If Suspend fails, no line is lost, but the task may also relay
		// some of the next run's lines, ahead of the notice of that run's start.
		src.terminal.Suspend()
		src.suspended = true
		upTo += terminalCapacity
	}
	if upTo == src.finishAt {
		return false
	}
	suspended := src.suspended
	s.enqueue(func() { s.finish(src, earlier, upTo, suspended) })
	src.finishAt = upTo
	src.notBefore = max(src.notBefore, s.Position())
	return true
}

// Close queues tasks that relay what is left in the source and then close it. It returns at once, so
// the descriptors stay open until the sink gets to those tasks.
func (src *Source) Close() {
	src.FinishLine(nil)
	src.sink.post(func() { src.sink.release(src) })
}

// HeldBack reports whether a write to the source would block.
func (src *Source) HeldBack() bool { return !raw.Ready(src.w, unix.POLLOUT) }

// read makes one read from the source, and returns the bytes, if any. The caller holds sink.mu, so
// that FinishLine counts each byte exactly once, as either read or still in the pipe.
func (src *Source) read(into []byte) []byte {
	n, _ := raw.Read(src.r, into) // tend keeps the write end open, so the only error is EAGAIN from an empty source.
	src.bytesRead += int64(n)
	return into[:n]
}

// finish relays a source's output up to the offset upTo, and ends its line. If FinishLine suspended
// the terminal for this call, finish lets it continue.
func (s *Sink) finish(src *Source, tail *Tail, upTo int64, suspended bool) {
	for src.bytesRead < upTo {
		s.mu.Lock()
		data := src.read(s.input[:min(upTo-src.bytesRead, int64(len(s.input)))])
		s.mu.Unlock()
		if len(data) == 0 { // A terminal is now empty, or another process has read the pipe through /proc.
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
		src.terminal.Continue() // Continue fails only where Suspend failed too.
		src.suspended = false
		src.finishAt = src.bytesRead
	}
}

// release ends a source's unfinished line, removes the source from the sink and closes both its ends.
// It is the task that Source.Close queues.
func (s *Sink) release(src *Source) {
	s.finish(src, nil, 0, false) // A leftover process may have begun a line since Close.
	s.mu.Lock()
	defer s.mu.Unlock()
	if src.enlarged {
		s.largePipes--
	}
	delete(s.sources, int32(src.r))
	s.readable.Remove(src.r)
	raw.Close(src.r)
	raw.Close(src.w)
}

// timePrompt starts a timer that has a terminal's unfinished line written after promptDelay. The line
// may be a prompt or a progress report, whose newline does not come for a long time.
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
	case raw.Ready(src.r, unix.POLLIN): // More input is waiting, as after a stall of the sink. It may hold the newline, so look again soon.
		src.prompt.Reset(promptDelay / 10)
	default:
		s.cut(src)
	}
}
