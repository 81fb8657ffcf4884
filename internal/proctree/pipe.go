package proctree

import (
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
)

// This file is the third rule of a stop: a pipe's reader sees the end of its input
// only if its writer exits 0. In app | gzip the last lines must be kept, but in pg_dump | gzip
// a partial archive must not look whole, and only the writer's status tells the two apart.

const (
	// lastLineTime is how long a reader gets to write out the last data that it has read.
	lastLineTime = 100 * time.Millisecond
	// stallTime is how long a reader may read nothing before it counts as done.
	stallTime = 2 * time.Second
)

// A pipe is the state of a pipe between members. It is made when tend first signals a writer, or its script.
type pipe struct {
	closeHold func()   // closeHold closes the write end that tend holds open. It is nil if tend holds none.
	writers   []*watch // writers has the watch of each writer that has had the signal, or that a trap may signal.
	cut       bool     // The data is incomplete, or tend could not hold the pipe.
	parent    *member  // parent is the writer that started the reader, or nil.

	// isLeftToScript says that the pipe belongs to a script with a trap, and that tend has cut no writer's
	// work short. A pipe in one of the script's pipelines is then held only in case the script exits: see
	// holdPipelines. One that the script itself writes to, as to its logger, is not held, as it may want to close it.
	isLeftToScript bool
}

// A readerState tracks how a member that reads a pipe gets on with its input.
type readerState struct {
	leftover bool          // The pipe's writers had ended before the stop.
	unread   int           // The pipe held this many bytes at the last check.
	since    time.Duration // since is the reader's Age when unread last changed.
}

// within reports whether m is ancestor, or below it.
func (m *member) within(ancestor *member) bool {
	return m == ancestor || m.above != nil && m.above.within(ancestor)
}

// feeds reports whether m writes to reader's stdin. A member whose streams are hidden is taken
// to write to any pipe. A process never counts as feeding its own ancestor, which is signalled first.
func (m *member) feeds(reader *member) bool {
	writes := m.Hidden || slices.Contains(m.Out[:], reader.In) || slices.Contains(m.Named, reader.In)
	return reader.Piped && writes && !m.within(reader)
}

func (f *family) isFed(reader *member) bool {
	return reader.Piped && f.any(func(m *member) bool { return m.feeds(reader) })
}

// isReader reports whether m is left to end with its input, or reads a pipe whose writer has had the signal.
func (f *family) isReader(m *member) bool {
	p := f.pipes[m.In]
	return m.state == reading || p != nil && (p.cut || !p.isLeftToScript)
}

// classifyByInput leaves m to end with its input if another member writes to it, and otherwise
// has it wait for its turn. A pipe's reader is also left to end when the run has ended by
// itself: its writers are gone, but it may still hold their last output.
func (f *family) classifyByInput(m *member) {
	fed := m.Piped && f.any(func(writer *member) bool { return writer.feeds(m) && !f.onlyKeepsOpen(writer, m) })
	m.input.leftover = !fed && m.Piped && f.leftovers && !m.waitsForAncestor()
	if fed || m.input.leftover {
		m.state = reading
	} else {
		m.state = waiting
	}
}

// onlyKeepsOpen reports whether writer exists only to keep command's stdin open, as in
// tail -f /dev/null | app. Such a command is not treated as a reader, and is signalled first.
func (f *family) onlyKeepsOpen(writer, command *member) bool {
	return writer.feeds(command) && writer.above == command.above && !f.isReader(command) && f.isSilent(writer)
}

// waitsForItsPipeline reports whether writer's signal is put off. That is so while writer only
// keeps an input open, and while a process that has only just been forked may turn out to be
// its reader. Neither wait lasts beyond the Late step.
func (f *family) waitsForItsPipeline(writer *member) bool {
	isRedirected := writer.above != nil && writer.Out[0] != writer.above.Out[0]
	waitsFor := func(m *member) bool {
		mayBeReader := isRedirected && m.state == found && (m.above == writer.above || m.above == nil)
		return mayBeReader || f.onlyKeepsOpen(writer, m)
	}
	return f.any(waitsFor) && !f.Timing().Late
}

// isFirstReader reports whether m is the topmost reader of its stdin, which it does not share with a living parent.
func (m *member) isFirstReader() bool {
	return m.above == nil || m.above.state == ended || m.above.In != m.In
}

// holdOutput is called before writer gets its signal, and keeps its readers from seeing the
// end of their input. If the pipe is cut, it signals the readers first.
func (f *family) holdOutput(writer *member) {
	writer.state = waiting // This keeps a ring of pipes from leading back to writer as a reader.
	for _, reader := range f.members {
		if reader.state != reading || !writer.feeds(reader) || !reader.isFirstReader() {
			continue
		}
		p := f.pipeBetween(writer, reader)
		if p.isLeftToScript && (p.parent == nil || writer != p.parent && !f.idlesBeyond(writer, 0)) {
			p.writers = slices.DeleteFunc(p.writers, func(w *watch) bool { return !w.isSignalled })
			f.hold(p, reader)
		}
		mayBeNoWriter := writer.Hidden && f.any(func(m *member) bool { return !m.Hidden && m.feeds(reader) && !m.within(writer) })
		if writer.watch != nil && !f.isReader(writer) && !mayBeNoWriter {
			p.writers = append(p.writers, writer.watch)
		}
		if p.cut {
			f.deliver(reader)
		}
	}
}

// holdPipelines is called before script gets a signal that it traps. The trap may kill the writer
// of a pipeline and exit, and the reader must not then go on to commit what it has.
//
// A shell waits for a pipeline as a whole, so one that exits before the reader has not waited for the
// writer. That does not follow for a FIFO, or for a reader that was started first, so those are left out.
func (f *family) holdPipelines(script *member) {
	for i, writer := range f.members {
		name := writer.Out[0]
		reader := slices.IndexFunc(f.members, func(m *member) bool { return m.above == script && m.Piped && m.In == name })
		isPipeline := writer.above == script && reader > i && !path.IsAbs(name)
		if !isPipeline || writer.watch != nil || f.pipes[name] != nil {
			continue
		}
		// The script may reap the writer, and tend then never learns its status. A writer with no
		// handler is taken to have died of the signal, unless it is a filter, which ends with its input.
		w := &watch{member: writer}
		if !f.handles(writer, script.signal) && !f.isReader(writer) {
			w.status = unix.WaitStatus(f.signal)
		}
		f.sys.Watch(writer.PID, &w.status)
		p := &pipe{writers: []*watch{w}, isLeftToScript: true}
		p.closeHold, _ = f.sys.HoldInput(f.members[reader].PID) // A pipe that cannot be held stays the script's affair.
		f.pipes[name] = p
	}
}

// pipeBetween returns the pipe that reader reads, and notes it if it is new.
func (f *family) pipeBetween(writer, reader *member) *pipe {
	if p := f.pipes[reader.In]; p != nil {
		return p
	}
	p := new(pipe)
	if reader.within(writer) {
		p.parent = writer
		p.isLeftToScript = f.traps(writer, writer.signal)
	}
	if !p.isLeftToScript {
		f.hold(p, reader)
	}
	f.pipes[reader.In] = p
	return p
}

// hold keeps a pipe open. A pipe that cannot be held counts as cut.
func (f *family) hold(p *pipe, reader *member) {
	var err error
	if p.closeHold == nil {
		p.closeHold, err = f.sys.HoldInput(reader.PID)
	}
	p.cut = err != nil
	p.isLeftToScript = false
}

// settlePipes releases each held pipe, or marks it as cut, once it is known how its writers
// have ended. The output of a job or a once is cut whatever their status. It forgets the pipes that have no reader left.
func (f *family) settlePipes() {
	for name, p := range f.pipes {
		i := slices.IndexFunc(f.members, func(m *member) bool { return m.In == name })
		if i < 0 {
			p.release()
			delete(f.pipes, name)
		}
		if p.closeHold == nil {
			continue
		}
		reader := f.members[i]
		undecided := slices.ContainsFunc(p.writers, func(w *watch) bool { return f.sys.Kill(w.member.PID, 0) != unix.ESRCH })
		isClosed := f.hasClosed(p.parent, reader)
		switch {
		case p.isLeftToScript && p.writers[0].member.hasParent():
			// A script that waits after the writer's end may be waiting for the reader. One that runs may be about to exit.
			if writer := p.writers[0].member; writer.state == ended && (writer.above.Asleep || writer.above.Stopped) {
				p.release()
			}
		case !f.IsFinite && (isClosed || !undecided && f.haveSucceeded(p.writers)):
			p.release()
		case isClosed, !undecided && !f.isFed(reader):
			p.cut = true
		}
	}
}

// haveSucceeded reports whether one of a pipe's writers has exited 0, and none has failed.
// Dying of the stop signal is no failure here, as that is how a wrapper round the real writer
// ends.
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

// release lets the pipe's readers see the end of their input.
func (p *pipe) release() {
	if p.closeHold != nil {
		p.closeHold()
	}
	p.closeHold = nil
	p.cut = false
}

// hasClosed reports whether parent has closed the pipe to its child and waits for the child,
// as in pclose. It reads parent's streams again to find out.
func (f *family) hasClosed(parent, reader *member) bool {
	if parent == nil || parent.state != master || !parent.Asleep {
		return false
	}
	parent.Streams = f.sys.Streams(parent.PID)
	return !parent.feeds(reader) && parent.Out[1] != "" // A parent that has just died has no stderr either.
}

// isDoneReading reports whether a reader is to have the signal. If its pipe is cut, or the
// Late step has come, it is due once it has emptied the pipe or has stalled. If its writers had ended
// before the stop, it is also due whenever it stalls.
func (f *family) isDoneReading(m *member) bool {
	p := f.pipes[m.In]
	cut := p != nil && p.cut && (m.isFirstReader() || !m.waitsForAncestor())
	mustEnd := cut || !m.waitsForAncestor() && f.readersMustEnd
	if !mustEnd && !m.input.leftover {
		return false
	}
	idle := f.idleTime(m)
	// A shell's loop sleeps while its command handles the last line, so that command counts too.
	isBusy := f.any(func(other *member) bool { return other.within(m) && !other.Asleep })
	hasReadAll := m.input.unread == 0 && !isBusy && idle >= lastLineTime
	return mustEnd && hasReadAll || idle >= stallTime
}

// awaitsEndInVain reports whether a reader that has had its signal still waits for the end of
// a cut pipe, which tend will never let it see. A reader that does not ignore the signal has
// until the Late step to act on it. Any member whose stdin is that pipe counts, as one that was
// started after the writer had ended was never classified as a reader.
func (f *family) awaitsEndInVain(m *member) bool {
	p := f.pipes[m.In]
	isCutOff := p != nil && p.cut && p.closeHold != nil
	return isCutOff && (f.Timing().Late || f.sys.Disposition(m.PID, m.signal) == Ignored) && f.idleTime(m) >= stallTime
}

// idleTime samples the reader's pipe, and returns how long the reader has been seen to read
// nothing.
func (f *family) idleTime(m *member) time.Duration {
	if unread := f.sys.Unread(m.PID); unread != m.input.unread || m.input.since == 0 {
		m.input.unread = unread
		m.input.since = m.Age
	}
	return m.Age - m.input.since
}
