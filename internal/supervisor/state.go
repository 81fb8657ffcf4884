package supervisor

import (
	"context"
	"time"
)

// This file is the whole state machine: nothing else changes an instance's state.
//
//	waiting ─▶ starting ─▶ running ─▶ stopping ─▶ backoff, idle, done or failed
//	              ▲                                  │      │
//	              └──────────────────────────────────┴──────┘
//
// dismiss leads from anywhere to stopping and then to stopped, retire from running to stopped, and revive from
// anywhere back to waiting. Each transition calls changed, which wakes the actors that may wait for it.

// A state is what status shows of an instance.
type state string

const (
	waiting  state = "waiting"
	starting state = "starting"
	running  state = "running"
	stopping state = "stopping"
	backoff  state = "backoff"
	stopped  state = "stopped"
	done     state = "done"
	failed   state = "failed"
	idle     state = "idle"
)

// A want is what has been asked of an instance, whatever it is doing.
type want int

const (
	up   want = iota
	down      // tend stop, tend's own stop or an undo has stopped the instance.
	gone      // A scale, a reload or an undo has removed the instance.
)

// state derives the instance's state from what it is doing or, if it is doing nothing, from what is wanted of it.
func (in *instance) state() state {
	switch r := in.run; {
	case r != nil && r.stage > active:
		return stopping
	case r != nil && r.readyAt.IsZero():
		return starting
	case r != nil:
		return running
	case in.roleState != "":
		return in.roleState
	case in.waitsOutside():
		return waiting
	case in.start != nil:
		return starting
	case in.want != up:
		return stopped
	case in.rest == idle && !in.entry.dependenciesReady:
		return waiting
	}
	return in.rest
}

// isUp reports whether the instance is running, and each of its probes has passed.
func (in *instance) isUp() bool {
	return in.run != nil && in.run.stage == active && !in.run.upAt.IsZero()
}

// revive marks the instance as wanted up, returns it to its initial state of rest, and forgets its backoff and
// past failures. Its role can then start it.
func (s *supervisor) revive(in *instance) {
	in.want = up
	in.rest = in.initial
	in.startAt = never
	in.lastError = ""
	in.role.reset()
	s.changed(in)
}

// dismiss cancels the instance's start, and begins to stop its run and its role's work. It raises in.want to next
// but never lowers it, so passing up, as a restart does, leaves in.want as it is.
func (s *supervisor) dismiss(in *instance, next want) {
	in.beginSpawned(s)
	in.want = max(next, in.want)
	in.boot = booted
	s.dropStart(in)
	in.endShortage(s)
	if in.roleState != "" {
		in.roleState = stopping
	}
	if r := in.run; r != nil {
		r.dismissed = true
		r.beginStop(s, in.signalDelay())
	}
	in.role.dismiss(s)
	s.changed(in)
}

// retire raises in.want to next, as dismiss does, but does not stop the run, so that a job or a once can finish.
func (s *supervisor) retire(in *instance, next want) {
	in.want = max(next, in.want)
	in.role.dismiss(s)
	s.changed(in)
}

// putBack sets both what is wanted of an instance and its state of rest, as when a change is undone. Unlike
// dismiss, it can lower in.want.
func (s *supervisor) putBack(in *instance, was want, rest state) {
	in.want = was
	s.setRest(in, rest)
}

// setRest sets the state that an instance has while it does nothing, and ends any backoff.
func (s *supervisor) setRest(in *instance, rest state) {
	in.rest = rest
	in.startAt = never
	s.changed(in)
}

// backOff puts the instance's next start off until a time, for a reason.
func (s *supervisor) backOff(in *instance, until time.Time, reason string) {
	in.rest = backoff
	in.startAt = until
	in.lastError = reason
	s.changed(in)
}

// endBackoff lets the instance start again.
func (s *supervisor) endBackoff(in *instance) { in.startAt = never }

// beginStart records that a start has begun.
func (s *supervisor) beginStart(in *instance) {
	in.start = new(start)
	in.start.ctx, in.start.cancel = context.WithCancel(context.Background())
	s.changed(in)
}

// setOutside records that a start is waiting for the probes in its entry's after setting or, with nil, that it
// waits no longer.
func (s *supervisor) setOutside(in *instance, w *outsideWait) {
	in.start.outside = w
	s.changed(in)
}

// dropStart forgets a start, whether it is finished or not.
func (s *supervisor) dropStart(in *instance) {
	if in.waitsOutside() {
		in.start.outside.stop()
	}
	if in.start != nil {
		in.start.cancel()
		in.start = nil
		s.changed(in)
	}
}

// setRun records that a process has been spawned, or with nil that its run has ended.
func (s *supervisor) setRun(in *instance, r *run) {
	in.run = r
	if r != nil {
		in.rest = in.initial
	}
	s.changed(in)
}

// setReady records that a run counts as started.
func (s *supervisor) setReady(r *run) {
	r.readyAt = s.now
	s.changed(r.instance)
}

// setUp records when a run was first both ready and healthy.
func (s *supervisor) setUp(r *run) {
	if r.upAt.IsZero() {
		r.upAt = s.now
		s.changed(r.instance)
	}
}

// setStopStage advances a run's stop to the given stage, unless the stop is at a later stage already.
func (s *supervisor) setStopStage(r *run, next stopStage) {
	r.stage = max(r.stage, next)
	s.changed(r.instance)
}

// setRoleState records the state of a role's work outside a run: starting, idle, running, or "" once
// it has ended. Work that is stopping stays so until it has ended.
func (s *supervisor) setRoleState(in *instance, next state) {
	if in.roleState != stopping || next == "" {
		in.roleState = next
	}
	s.changed(in)
}

// changed brings the tallies up to date, and wakes all that may wait for the instance.
func (s *supervisor) changed(in *instance) {
	s.updateTally(in, in.tally())
	s.wake(in)
	if in == s.boot.current {
		s.wake(&s.boot)
	}
	if in.want == gone && !in.busy() {
		s.tasks.shouldPrune = true
	}
	if !s.tasks.empty() || s.tasks.shouldPrune {
		s.wake(&s.tasks)
	}
	if s.shutdown != nil {
		s.wake(s.shutdown)
	}
}
