package proctree

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
)

// This file is the third rule of a stop: a pipe's reader sees the end of its input
// only if its writer exits 0. Nothing else tells app | gzip, whose last line must be
// kept, from pg_dump | gzip, whose archive must not look whole.

const (
	// lastLineTime is what a reader gets to pass on the last that it has read.
	lastLineTime = 100 * time.Millisecond
	// stallTime is how long a reader may read nothing before it counts as done.
	stallTime = 2 * time.Second
)

// A pipe is one between members, from when tend first signals a writer of it.
type pipe struct {
	hold    func()   // This lets the readers see the end of their input. It is nil once they may.
	writers []*watch // These have had the signal.
	cut     bool     // The stop has made its writers fail.
	parent  *member  // This writer has started the reader. It is nil if none has.
}

// An intake is how a reader gets on with its input.
type intake struct {
	isReader bool          // The member was left to end with its input. This stays set after its signal.
	leftover bool          // Its writers had ended before the stop.
	unread   int           // This is the number of bytes in the pipe at the last look.
	since    time.Duration // The reader had this age when unread last changed.
}

// within reports whether m is ancestor, or below it.
func (m *member) within(ancestor *member) bool {
	return m == ancestor || m.above != nil && m.above.within(ancestor)
}

// feeds reports whether m writes to reader's stdin. One whose streams are hidden is
// taken to write to any pipe. A master that reads from its own child is no reader.
func (m *member) feeds(reader *member) bool {
	return reader.Piped && (m.Hidden || slices.Contains(m.Out[:], reader.In)) && !m.within(reader)
}

func (f *family) isFed(reader *member) bool {
	return reader.Piped && f.any(func(m *member) bool { return m.feeds(reader) })
}

// isReader reports whether a member that has just been found is left to end with its
// input. After a run's own end its writers are gone, and it may hold their last words.
func (f *family) isReader(m *member) bool {
	fed := m.Piped && f.any(func(writer *member) bool { return writer.feeds(m) && !f.onlyKeepsOpen(writer, m) })
	m.intake.leftover = !fed && m.Piped && f.leftovers && !m.held()
	return fed || m.intake.leftover
}

// onlyKeepsOpen reports whether writer is there only so that the input of the next command in
// its pipeline has no end, as in tail -f /dev/null | app. That command is no reader, and goes first.
func (f *family) onlyKeepsOpen(writer, command *member) bool {
	return writer.feeds(command) && writer.above == command.above && !command.intake.isReader && f.isSilent(writer)
}

// waitsForItsPipeline reports whether a writer's signal is put off, until the Late step at most. That is
// so while it only keeps an input open, and while its reader may be a process that has only just been forked.
func (f *family) waitsForItsPipeline(writer *member) bool {
	isRedirected := writer.above != nil && writer.Out[0] != writer.above.Out[0]
	waitsFor := func(m *member) bool {
		mayBeReader := isRedirected && m.stage == found && (m.above == writer.above || m.above == nil)
		return mayBeReader || f.onlyKeepsOpen(writer, m)
	}
	return f.any(waitsFor) && !f.Timing().Late
}

// isFirstReader reports whether m has not merely inherited its stdin from a reader that lives.
func (m *member) isFirstReader() bool {
	return m.above == nil || m.above.stage == ended || m.above.In != m.In
}

// holdOutput keeps writer's readers from the end of their input, before it gets its signal.
func (f *family) holdOutput(writer *member) {
	writer.stage = waiting // A ring of pipes must not lead back here.
	for _, reader := range f.members {
		if reader.stage != reading || !writer.feeds(reader) || !reader.isFirstReader() {
			continue
		}
		p := f.pipeBetween(writer, reader)
		mayBeNoWriter := writer.Hidden && f.any(func(m *member) bool { return !m.Hidden && m.feeds(reader) && !m.within(writer) })
		if writer.watch != nil && !writer.intake.isReader && !mayBeNoWriter {
			p.writers = append(p.writers, writer.watch)
		}
		if p.cut || f.Job && p.hold != nil {
			f.deliver(reader)
		}
	}
}

// pipeBetween returns the pipe that reader reads, and holds that open if it is new. One that
// cannot be held counts as cut. A script that is left to itself keeps its own logger.
func (f *family) pipeBetween(writer, reader *member) *pipe {
	if p := f.pipes[reader.In]; p != nil {
		return p
	}
	p := new(pipe)
	if reader.within(writer) {
		p.parent = writer
	}
	if p.parent == nil || !f.traps(writer, writer.signal) {
		var err error
		p.hold, err = f.sys.HoldInput(reader.PID)
		p.cut = err != nil
	}
	if f.pipes == nil {
		f.pipes = map[string]*pipe{}
	}
	f.pipes[reader.In] = p
	return p
}

// settlePipes lets the readers of each held pipe see its end, or marks it as cut, once it
// is known how its writers have ended. It forgets the pipes that have no reader left.
func (f *family) settlePipes() {
	for name, p := range f.pipes {
		i := slices.IndexFunc(f.members, func(m *member) bool { return m.In == name })
		if i < 0 {
			p.release()
			delete(f.pipes, name)
		}
		if p.hold == nil {
			continue
		}
		reader := f.members[i]
		undecided := slices.ContainsFunc(p.writers, func(w *watch) bool { return f.sys.Kill(w.member.PID, 0) != unix.ESRCH })
		switch {
		case !undecided && f.haveSucceeded(p.writers), f.hasClosed(p.parent, reader):
			p.release()
		case !undecided && !f.isFed(reader):
			p.cut = true
		}
	}
}

// haveSucceeded reports whether one of a pipe's writers has exited 0, and none has failed.
// The signal's own status is no failure beside that one, as its wrappers end so.
func (f *family) haveSucceeded(writers []*watch) (succeeded bool) {
	for _, w := range writers {
		switch exit.Status(w.status) {
		case 0:
			succeeded = true
		case exit.Signal + int(f.signal):
		default:
			return false
		}
	}
	return succeeded
}

func (p *pipe) release() {
	if p.hold != nil {
		p.hold()
	}
	p.hold, p.cut = nil, false
}

// hasClosed reports whether parent has closed the pipe to its child, and waits for that, as in pclose.
func (f *family) hasClosed(parent, reader *member) bool {
	if parent == nil || parent.stage != master || !parent.Asleep {
		return false
	}
	parent.Streams = f.sys.Streams(parent.PID)
	return !parent.feeds(reader) && parent.Out[1] != "" // One that has just died has no streams at all.
}

// isDoneReading reports whether a reader is to have the signal: it has read what a
// writer that failed has left, or it has had its time and not ended with its input.
func (f *family) isDoneReading(m *member) bool {
	p := f.pipes[m.In]
	cut := p != nil && p.cut && (m.isFirstReader() || !m.held())
	mustEnd := cut || !m.held() && f.readersMustEnd
	if !mustEnd && !m.intake.leftover {
		return false
	}
	idle := f.idleTime(m)
	hasReadAll := m.intake.unread == 0 && m.Asleep && idle >= lastLineTime
	return mustEnd && hasReadAll || idle >= stallTime
}

// awaitsEndInVain reports whether a reader has had its signal, and still waits for the end of a pipe
// that is cut. Unless it ignores the signal, it has until the Late step to act on it.
func (f *family) awaitsEndInVain(m *member) bool {
	p := f.pipes[m.In]
	isCutOff := m.intake.isReader && p != nil && p.cut && p.hold != nil
	return isCutOff && (f.Timing().Late || f.sys.Disposition(m.PID, m.signal) == Ignored) && f.idleTime(m) >= stallTime
}

// idleTime returns how long a reader has been seen to read nothing.
func (f *family) idleTime(m *member) time.Duration {
	if unread := f.sys.Unread(m.PID); unread != m.intake.unread || m.intake.since == 0 {
		m.intake.unread, m.intake.since = unread, m.Age
	}
	return m.Age - m.intake.since
}
