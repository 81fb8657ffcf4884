package proctree

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
)

// This file learns a signalled command's exit status before a script or a pipe's reader can use
// its partial output. The command's shell would reap it and run the next command at once, so tend
// suspends the shell, and reads the status from the zombie.

// A watch records the exit status of one member, because a script or a pipe's reader may go on only
// if that status is 0.
type watch struct {
	member      *member
	script      *member // script is the shell that would go on after the member, or nil if only a pipe depends on it.
	isSignalled bool    // The member has had its signal. This stays false if it ends by itself while the signal is pending.
	// status is the member's exit status once tend has learnt it. Until then it is a guess, usually
	// death by the stop signal.
	status unix.WaitStatus
}

// needsWatch reports whether tend must learn m's exit status, to decide whether a script or a pipe's
// reader may go on. A sleep or a tail -f needs no watch, as it does no work. A command in the middle
// of a pipeline gets none for the sake of the next reader: it has had only part of its input, so its
// output is incomplete even if it exits 0.
func (f *family) needsWatch(m *member) bool {
	isAwaited := m.awaitedBy != nil && f.sys.Disposition(m.PID, f.signal) != Ignored
	isNeeded := isAwaited || !f.isReader(m) && (m.holdsUp != nil || f.any(m.feeds))
	return isNeeded && !f.idlesBeyond(m, 0)
}

// beginWatch arranges for m's exit status to be recorded, and sends STOP to m's parent, so that the
// parent cannot reap m and go on. It must be called before m is signalled.
func (f *family) beginWatch(m *member) {
	m.watch = &watch{member: m, script: cmp.Or(m.holdsUp, m.awaitedBy), status: unix.WaitStatus(f.signal)}
	f.watches = append(f.watches, m.watch)
	f.sys.Watch(m.PID, &m.watch.status)
	if m.hasParent() {
		f.kill(m.above.PID, unix.SIGSTOP)
	}
	if m.holdsUp != nil {
		f.Warn("%s keeps the trap of %s waiting; signalling it", m.Process, m.holdsUp.Process)
	}
}

// couldBeReaped reports whether tend needs m's exit status and could miss it, because m's parent is
// alive and not suspended, and so would reap m.
func (m *member) couldBeReaped() bool { return m.watch != nil && m.hasParent() && !m.above.Stopped }

// updateWatches drops the watches of the members that have ended, and marks a script to be killed if
// its command has failed. For the other watches it sends STOP again to a parent that is not
// suspended, as something else may have continued it.
func (f *family) updateWatches() {
	for _, w := range f.watches {
		m := w.member
		switch {
		case m.state == ended:
			f.condemnScriptIfFailed(w)
		case m.couldBeReaped():
			f.kill(m.above.PID, unix.SIGSTOP)
		}
	}
	f.dropWatches(func(w *watch) bool { return w.member.state == ended })
}

// dropWatches forgets the watches for which isOver holds.
func (f *family) dropWatches(isOver func(*watch) bool) {
	for _, w := range f.watches {
		if isOver(w) {
			w.member.watch = nil
		}
	}
	f.watches = slices.DeleteFunc(f.watches, isOver)
}

// condemnScriptIfFailed marks a script to be killed if its signalled command has not exited 0,
// as it might go on with work that was cut short, such as a dump. It also marks the shells
// between the script and the command, and those that wait for the script.
func (f *family) condemnScriptIfFailed(w *watch) {
	if w.script == nil || !w.isSignalled || w.status == 0 {
		return
	}
	if w.script.state != ended && w.script.failure == nil {
		f.Warn("%s %s; killing %s, which might go on with work that was cut short", w.member.Process, exit.Describe(w.status), w.script.Process)
	}
	outermost := w.script
	for outermost.awaitedBy != nil {
		outermost = outermost.awaitedBy
	}
	for _, m := range f.members {
		if m.within(outermost) && w.member.within(m) && m.failure == nil {
			m.failure = w
		}
	}
	if leader := f.byPID[f.leader]; leader != nil {
		f.leaderFailure = leader.failure
	}
}

// staysSuspended reports whether m must not be sent CONT, because it is a script that is to be
// killed, or an ancestor of a member whose exit status is still awaited. All ancestors count, not
// only the parent: su suspends itself when its command is suspended, and would continue the command
// if it were continued itself.
func (f *family) staysSuspended(m *member) bool {
	isBelow := func(w *watch) bool { return w.member != m && w.member.within(m) }
	return m.failure != nil || slices.ContainsFunc(f.watches, isBelow)
}

// resumeSuspended sends CONT to the suspended members, as a suspended process cannot act on a signal.
// It leaves out those that the stop needs to stay suspended.
func (f *family) resumeSuspended() {
	for _, m := range f.members {
		if m.Stopped && !f.staysSuspended(m) {
			f.kill(m.PID, unix.SIGCONT)
		}
	}
}

// HasSuspendedScript reports whether tend keeps a script suspended until one of its commands has
// ended, in order to learn that command's exit status.
func (t *Tree) HasSuspendedScript() bool {
	return slices.ContainsFunc(t.watches, func(w *watch) bool { return w.script != nil })
}

// Status returns the run's status, given its leader's. If tend killed the leader because one
// of its commands failed, the run has that command's status, as it would under set -e.
func (t *Tree) Status(leader unix.WaitStatus) unix.WaitStatus {
	if t.leaderFailure != nil {
		return t.leaderFailure.status
	}
	return leader
}

// AbandonStop undoes what a stop has left in place, for a run that has outlived its signal and that
// the caller will poll no more. It continues the shells that the stop has suspended, and releases the
// pipes that are not cut, so that the run can carry on.
func (t *Tree) AbandonStop() {
	for _, w := range t.watches {
		for m := w.member; m.hasParent(); m = m.above {
			t.kill(m.above.PID, unix.SIGCONT)
		}
	}
	t.dropWatches(func(*watch) bool { return true })
	for _, p := range t.pipes {
		if !p.cut {
			p.release()
		}
	}
}
