package proctree

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
)

// This file is the second rule of a stop: a script that traps or ignores the signal is left to
// itself. A shell runs its trap only when its foreground command has ended, so tend signals a
// command that would delay the trap for too long.

// disposition returns what m does with sig, but returns Default where a shell's handling of sig seems
// to be built in and not set by a trap. Some shells catch INT, or ignore INT or QUIT, with no trap.
// So such handling counts only if the shell treats TERM the same way.
func (f *family) disposition(m *member, sig syscall.Signal) Disposition {
	how := f.sys.Disposition(m.PID, sig)
	mayBeBuiltIn := sig == unix.SIGINT || sig == unix.SIGQUIT && how == Ignored
	if mayBeBuiltIn && f.isShell(m) && how != f.sys.Disposition(m.PID, unix.SIGTERM) {
		return Default
	}
	return how
}

// handles reports whether m may have a handler for sig.
func (f *family) handles(m *member, sig syscall.Signal) bool {
	how := f.disposition(m, sig)
	// A shell blocks signals while it forks, so there Awaited is no sign of a handler.
	return how == Caught || how == Unknown || how == Awaited && !f.isShell(m)
}

// traps reports whether m is a shell that may trap or ignore sig.
func (f *family) traps(m *member, sig syscall.Signal) bool {
	return f.isShell(m) && (f.handles(m, sig) || f.disposition(m, sig) == Ignored)
}

// isUnderTrap reports whether m, or a member above it, is a shell that traps or ignores the signal that it got.
func (m *member) isUnderTrap() bool { return m != nil && (m.trap != nil || m.above.isUnderTrap()) }

// noteForegrounds sets holdsUp on each command that a signalled script is waiting for in the
// foreground, and that so keeps the script's trap from running. It clears holdsUp on all other
// members.
func (f *family) noteForegrounds() {
	for _, m := range f.members {
		m.holdsUp = nil
	}
	for _, m := range f.members {
		if m.trap != nil && f.isStuck(m) {
			f.noteForeground(m, m)
		}
	}
}

// noteForeground records that the commands in parent's foreground keep the trap of script from
// running. If such a command is su, or a shell with no trap, it only waits for its own foreground
// commands, so those are recorded too.
func (f *family) noteForeground(parent, script *member) {
	for _, m := range f.foreground(parent) {
		m.holdsUp = script
		if isPassedOver(m.Process) || f.isShell(m) && f.disposition(m, script.signal) == Default {
			f.noteForeground(m, script)
		}
	}
}

// foreground returns the commands of the pipeline that the shell parent is running in the foreground,
// from last to first. It returns nil if there is none, if it cannot tell, or if the pipeline was
// started after the signal.
//
// A shell starts nothing while it waits, so only its youngest pipeline can be in the foreground. A
// foreground command has the shell's stdin and group, while a background command gets /dev/null or a
// group of its own. So a pipeline whose first command has another stdin or group is taken for a
// background one, unless parent is a wrapper such as su.
func (f *family) foreground(parent *member) (pipeline []*member) {
	var first *member
	for _, m := range slices.Backward(f.members) {
		if m.above == parent && (first == nil || m.feeds(first)) {
			first = m
			pipeline = append(pipeline, m)
		}
	}
	if first == nil || first.bornAfterSignal || first.state == found || parent.Stopped {
		return nil
	}
	sameInput := first.In == parent.In && first.NullInput == parent.NullInput && !first.Hidden
	if sameInput && first.Group == parent.Group || isPassedOver(parent.Process) {
		return pipeline
	}
	return nil
}

// keepsTrapWaiting reports whether m delays a script's trap, and is to be signalled now. A long sleep or
// a tail -f is signalled at once. A command with a handler is signalled at the Jobs step (see Timeline),
// but not in a finite run, where the script might go on and use a result that was cut short.
func (f *family) keepsTrapWaiting(m *member) bool {
	if m.holdsUp == nil || f.Target == procfile.Leader {
		return false
	}
	untilJobs := f.Timing().UntilJobs
	isWorkerInTheWay := !f.IsFinite && untilJobs <= 0 && !isPassedOver(m.Process) && f.handles(m, f.signal)
	return isWorkerInTheWay || f.idlesBeyond(m, max(untilJobs, 0))
}

// noteAwaited records the commands that a shell with no trap may be waiting for, when the
// shell outlives its signal. These are its foreground pipeline if that can be told, and else
// all its children.
func (f *family) noteAwaited(shell *member) {
	foreground := f.foreground(shell)
	for _, m := range f.members {
		if m.above == shell && (foreground == nil || slices.Contains(foreground, m)) {
			m.awaitedBy = shell
		}
	}
}

// isStuck reports whether a script that has had its signal seems not to have run its trap yet,
// because it is still in the wait that it was in then. If it has moved on, its trap has run, and a
// child that looks like its foreground command is really a background one, which the trap may have
// signalled. The two can look alike because bash lets some background commands keep the shell's
// stdin.
func (f *family) isStuck(script *member) bool {
	if script.state != master || !f.traps(script, script.signal) {
		return false
	}
	before := *script.trap
	now := f.sys.Syscall(script.PID)
	switch {
	case now.Kind == Running, now.Kind == AwaitsSignal:
		return false
	case before.Kind == AwaitsChild:
		return now == before
	}
	return true
}
