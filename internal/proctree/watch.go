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

// A watch waits for the exit status of one member.
type watch struct {
	member      *member
	script      *member         // script is the shell that would go on after the member, or nil if only a pipe depends on it.
	isSignalled bool            // The member has had its signal. This stays false if it ends by itself while the signal is pending.
	status      unix.WaitStatus // status is the member's exit status. Until tend learns that, it is death by the stop signal.
}

// needsWatch reports whether a script or a pipe's reader depends on m's status. A sleep or a
// tail -f is not watched, as it does no work. Nor is a reader in the middle of a pipeline watched
// for the next reader's sake: with only part of its input, its output is incomplete even if it exits 0.
func (f *family) needsWatch(m *member) bool {
	isAwaited := m.awaitedBy != nil && f.sys.Disposition(m.PID, f.signal) != Ignored
	isNeeded := isAwaited || !f.isReader(m) && (m.holdsUp != nil || f.any(m.feeds))
	return isNeeded && !f.idlesBeyond(m, 0)
}

// beginWatch asks for m's status, and suspends its parent. It must be called before m's
// signal.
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

// couldBeReaped reports whether m is watched, and its parent is not suspended.
func (m *member) couldBeReaped() bool { return m.watch != nil && m.hasParent() && !m.above.Stopped }

// updateWatches ends the watches that are over, and suspends again any parent that has been continued from outside.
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

// staysSuspended reports whether m is to be killed, or is above a watched member. All
// ancestors count, not only the parent: su suspends itself when its command is suspended, and
// would continue the command if it were continued itself.
func (f *family) staysSuspended(m *member) bool {
	isBelow := func(w *watch) bool { return w.member != m && w.member.within(m) }
	return m.failure != nil || slices.ContainsFunc(f.watches, isBelow)
}

// resumeSuspended continues the members that are suspended, as they could not act on a signal.
func (f *family) resumeSuspended() {
	for _, m := range f.members {
		if m.Stopped && !f.staysSuspended(m) {
			f.kill(m.PID, unix.SIGCONT)
		}
	}
}

// HasSuspendedScript reports whether a script waits for tend to learn the status of its command.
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

// AbandonStop records that the run has outlived its signal, and is polled no more. It continues
// the shells that the stop has suspended, and releases the pipes that are not cut.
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
