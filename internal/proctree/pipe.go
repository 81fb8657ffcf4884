package proctree

import (
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
)

// This file is the third rule of a stop: a pipe's reader sees the end of its input only if its writer
// exits 0. In app | gzip the last lines must be kept, but in pg_dump | gzip a partial archive must
// not look whole, and only the writer's status tells the two apart.
//
// So before tend signals a writer, it holds the pipe: it opens a write end of its own, which keeps
// the reader from seeing the end of its input. If the writer succeeds, tend releases the pipe by
// closing that end, and the reader finishes with no signal. Otherwise the pipe is cut: it stays held,
// and the reader gets the signal once it has read what is left.

const (
	// lastLineTime is how long a reader must have been idle on an empty pipe before it is signalled,
	// so that it can write out the last data that it has read.
	lastLineTime = 100 * time.Millisecond
	// stallTime is how long a reader may read nothing from its pipe before tend stops waiting for it
	// to finish.
	stallTime = 2 * time.Second
)

// A pipe is what the stop knows of one pipe between members. It is recorded just before tend first
// signals a writer of the pipe, or a script with a trap that runs the pipeline.
type pipe struct {
	closeHold func()   // closeHold closes the write end that tend holds open. It is nil if tend holds none.
	writers   []*watch // writers has the watch of each writer that has had the signal, or that a trap may signal.
	cut       bool     // The reader is to get the signal, as the data may be incomplete or tend could not hold the pipe.
	parent    *member  // parent is the writer if it is also an ancestor of the reader, as after exec > >(logger), or else nil.

	// isLeftToScript is set while a script with a trap is in charge of the pipe, because tend has
	// signalled only the script and has not interrupted a writer's work. If the pipe is in one of the
	// script's pipelines, tend holds it only in case the trap kills the writer and exits: see
	// holdPipelines. If the script itself writes to the pipe, as to its logger, tend does not hold
	// it, as the trap may close it and wait for the reader.
	isLeftToScript bool
}

// A readerState tracks the progress of a member that reads a pipe, so that tend can tell when it has
// emptied the pipe or has stalled.
type readerState struct {
	leftover bool          // The pipe's writers had ended before the stop.
	unread   int           // The pipe held this many bytes at the last check.
	since    time.Duration // since is the reader's Age when unread last changed.
}

// within reports whether m is ancestor, or below it.
func (m *member) within(ancestor *member) bool {
	return m == ancestor || m.above != nil && m.above.within(ancestor)
}

// feeds reports whether m writes to the pipe that is reader's stdin. If m's streams cannot be read,
// it is taken to write to any pipe. It returns false if m is reader or a descendant of it, because an
// ancestor gets the signal first and must not be left to wait for its input to end.
func (m *member) feeds(reader *member) bool {
	writes := m.Hidden || slices.Contains(m.Out[:], reader.In) || slices.Contains(m.Named, reader.In)
	return reader.Piped && writes && !m.within(reader)
}

func (f *family) isFed(reader *member) bool {
	return reader.Piped && f.any(func(m *member) bool { return m.feeds(reader) })
}

// isReader reports whether the stop treats m as a pipe's reader. That is so while m is left to end
// with its input, and also if tend has signalled a writer of m's stdin, unless that pipe is left to a
// script and is not cut.
func (f *family) isReader(m *member) bool {
	p := f.pipes[m.In]
	return m.state == reading || p != nil && (p.cut || !p.isLeftToScript)
}

// classifyByInput gives a new member its first state. If another member writes to m's stdin, the
// state is reading, so m is left to end with its input. The same goes for a pipe's reader that a
// finished run has left behind: its writers are gone, but it may still have their last output to deal
// with. Any other member becomes waiting.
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

// waitsForItsPipeline reports whether writer's signal must be put off for the sake of another command
// in its pipeline. One case is a writer that only keeps that command's stdin open, which must outlast
// the command. The other is a process that is not classified yet and may turn out to be writer's
// reader, whose pipe tend would have to hold first. Neither wait lasts beyond the Late step.
func (f *family) waitsForItsPipeline(writer *member) bool {
	isRedirected := writer.above != nil && writer.Out[0] != writer.above.Out[0]
	waitsFor := func(m *member) bool {
		mayBeReader := isRedirected && m.state == found && (m.above == writer.above || m.above == nil)
		return mayBeReader || f.onlyKeepsOpen(writer, m)
	}
	return f.any(waitsFor) && !f.Timing().Late
}

// isFirstReader reports whether m has no living parent with the same stdin. In writer | sh -c 'cmd;
// cmd' it is true for the shell, and false for the commands, which only inherit the pipe.
func (m *member) isFirstReader() bool {
	return m.above == nil || m.above.state == ended || m.above.In != m.In
}

// holdOutput is called just before writer gets its signal. It holds the pipes that writer writes to,
// apart from those that stay left to a script, so that their readers do not see the end of their
// input when writer exits. It adds writer's watch to each pipe, for settlePipes to judge, unless writer
// is itself a reader or may not be the real writer. If a pipe is cut already, as when it cannot be
// held, its reader is signalled now, before writer.
func (f *family) holdOutput(writer *member) {
	// Take writer out of the state reading. Otherwise, if the pipes form a ring, signalling its
	// readers below would lead back to writer without end.
	writer.state = waiting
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

// holdPipelines holds the pipes in the pipelines of script, just before script gets a signal that it
// traps. The trap may kill a pipeline's writer and exit, and the reader must not then see the end of
// its input and commit partial data.
//
// Only unnamed pipes from an older child of script to a younger one are held. A shell waits for such
// a pipeline as a whole, so if it exits while the reader runs, it has not waited for the writer. That
// does not follow for a FIFO, or for a reader that was started first, as with >(command).
func (f *family) holdPipelines(script *member) {
	for i, writer := range f.members {
		name := writer.Out[0]
		reader := slices.IndexFunc(f.members, func(m *member) bool { return m.above == script && m.Piped && m.In == name })
		isPipeline := writer.above == script && reader > i && !path.IsAbs(name)
		if !isPipeline || writer.watch != nil || f.pipes[name] != nil {
			continue
		}
		// Guess the writer's status now, as the script may reap the writer before tend can read the
		// real one. A writer with no handler is taken to die of the signal. One that has a handler is
		// taken to exit 0, and so is one that reads a pipe itself, as it ends with its input.
		w := &watch{member: writer}
		if !f.handles(writer, script.signal) && !f.isReader(writer) {
			w.status = unix.WaitStatus(f.signal)
		}
		f.sys.Watch(writer.PID, &w.status)
		p := &pipe{writers: []*watch{w}, isLeftToScript: true}
		// If this fails, the pipe is not held, and the trap alone decides what the reader sees.
		p.closeHold, _ = f.sys.HoldInput(f.members[reader].PID)
		f.pipes[name] = p
	}
}

// pipeBetween returns the record of the pipe from writer to reader. If there is none yet, it makes
// one and holds the pipe, unless writer is a script with a trap that has itself started reader.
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

// hold opens a write end of p, so that reader does not see the end of its input, and takes p out of
// any script's charge. If the pipe cannot be opened it is marked as cut, so that reader gets the
// signal instead.
func (f *family) hold(p *pipe, reader *member) {
	var err error
	if p.closeHold == nil {
		p.closeHold, err = f.sys.HoldInput(reader.PID)
	}
	p.cut = err != nil
	p.isLeftToScript = false
}

// settlePipes decides the fate of each held pipe, once its writers have ended or the reader's parent
// has closed it. In a daemon, if the writers have succeeded or the parent has closed the pipe, it is
// released, so the reader sees the end of its input. Otherwise, and always in a finite run, it is
// marked as cut, so the reader gets the signal. A pipe that is left to a living script is never cut.
// A pipe with no reader left is released and forgotten.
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
			// The script still lives. If it is asleep or suspended after the writer has ended, it may
			// be waiting for the reader, so release the pipe. If it is running, it may be about to
			// exit, so keep holding the pipe.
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

// haveSucceeded reports whether at least one of a pipe's writers has exited 0, and none has failed. A
// writer whose status is 128 plus the stop signal counts as neither a success nor a failure, as that
// is how a shell around the real writer ends, and so does a helper that only shares a script's log.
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

// hasClosed reports whether parent, which has had the signal, has closed its end of the pipe to
// reader and is now asleep. It is then probably waiting for reader to exit, as pclose does, and would
// wait for ever on a held pipe. hasClosed updates parent.Streams to find out.
func (f *family) hasClosed(parent, reader *member) bool {
	if parent == nil || parent.state != master || !parent.Asleep {
		return false
	}
	parent.Streams = f.sys.Streams(parent.PID)
	// The check of stderr rules out a parent that has just died, all of whose streams look closed.
	return !parent.feeds(reader) && parent.Out[1] != ""
}

// isDoneReading reports whether m, which was left to end with its input, is to get the signal now. If
// its pipe is cut, or readersMustEnd is set, that is so once it has emptied the pipe and is idle, or
// has read nothing for stallTime. If its writers had ended before the stop, it is also so after
// stallTime with no other condition.
func (f *family) isDoneReading(m *member) bool {
	p := f.pipes[m.In]
	cut := p != nil && p.cut && (m.isFirstReader() || !m.waitsForAncestor())
	mustEnd := cut || !m.waitsForAncestor() && f.readersMustEnd
	if !mustEnd && !m.input.leftover {
		return false
	}
	idle := f.idleTime(m)
	// The reader counts as busy if it or any descendant is awake, since a shell's read loop sleeps
	// while its command handles the last line.
	isBusy := f.any(func(other *member) bool { return other.within(m) && !other.Asleep })
	hasReadAll := m.input.unread == 0 && !isBusy && idle >= lastLineTime
	return mustEnd && hasReadAll || idle >= stallTime
}

// awaitsEndInVain reports whether m, which has had its signal, seems to be waiting for the end of a
// cut pipe. tend holds such a pipe open, so that end will never come. m must have read nothing for
// stallTime, and unless it ignores the signal it also has until the Late step to exit. m need not
// have been classified as a reader, as a process that starts after the writer has ended never is.
func (f *family) awaitsEndInVain(m *member) bool {
	p := f.pipes[m.In]
	isCutOff := p != nil && p.cut && p.closeHold != nil
	return isCutOff && (f.Timing().Late || f.sys.Disposition(m.PID, m.signal) == Ignored) && f.idleTime(m) >= stallTime
}

// idleTime returns for how long the number of unread bytes in m's stdin has stayed the same, which is
// taken as the time for which m has read nothing. Each call takes a new sample, and the first returns
// 0.
func (f *family) idleTime(m *member) time.Duration {
	if unread := f.sys.Unread(m.PID); unread != m.input.unread || m.input.since == 0 {
		m.input.unread = unread
		m.input.since = m.Age
	}
	return m.Age - m.input.since
}
