package supervisor

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
	"tend/internal/prepare"
)

// A start is the way to a run: a wait for what is outside the container, then
// the preparing of the launch off the loop, then the spawn.
type start struct {
	ctx    context.Context
	cancel context.CancelFunc

	outside  *prober   // what it is waiting for
	expireAt time.Time // of that wait
}

func (st *start) deadline() time.Time {
	if st == nil || st.outside == nil {
		return never
	}
	return earliest(st.expireAt, st.outside.deadline())
}

// mayStart reports whether an instance that wants to start is free to.
func (s *supervisor) mayStart(in *instance) bool {
	return !in.busy() && in.startAt.IsZero() && in.boot != queued && in.entry.cleared && s.shutdown == nil
}

// startRun begins a run of the instance's next definition.
func (s *supervisor) startRun(in *instance, stdin int) {
	in.live = in.next
	s.beginStart(in)
	s.awaitOutside(in, func() { s.launch(in, stdin) })
}

func (s *supervisor) beginStart(in *instance) {
	st := new(start)
	st.ctx, st.cancel = context.WithCancel(context.Background())
	s.setStart(in, st)
}

// prepareStart does a step of the instance's start off the loop. The event that
// work returns is applied if that start is still current, and else discard is.
func (s *supervisor) prepareStart(in *instance, work func() event, discard func()) {
	st := in.start
	in.entry.files.push(s, fileCall{ctx: st.ctx, urgent: in == s.boot.turn, work: func() event {
		then := work()
		return func() {
			if in.start == st {
				then()
			} else if discard != nil {
				discard()
			}
		}
	}})
}

// noStdin stands for the one that its Stdio gives.
const noStdin = -1

// launch prepares the run of a start that has begun, and then spawns it.
func (s *supervisor) launch(in *instance, stdin int, variables ...string) {
	def, pinned, r := in.live, in.pinned, &run{instance: in}
	s.prepareStart(in, func() event {
		var l *prepare.Launch
		var err error
		if pinned != nil {
			l, err = pinned.Start()
		} else {
			l, err = prepare.Start(def.plan, def.Entry, in.number, variables...)
		}
		fingerprint := def.fingerprintOf(l)
		if err == nil {
			err = s.Kernel.Find(l)
		}
		if err == nil {
			err = s.openProbes(r, def, l)
		}
		return func() {
			if in.connection == "" { // a worker keeps that of its connection
				in.fingerprint = fingerprint
			}
			if l != nil {
				s.secrets.Add(l.Secrets...)
				s.logWarnings(in.entry, l.Warnings)
			}
			if err == nil {
				err = s.spawnRun(r, l, stdin)
			}
			if err != nil {
				r.closeNotify()
				s.startFailed(in, err)
			}
		}
	}, r.closeNotify)
}

// spawnRun gives a launch its descriptors, and makes it the instance's run.
func (s *supervisor) spawnRun(r *run, l *prepare.Launch, stdin int) error {
	in := r.instance
	if err := s.openStdio(in); err != nil {
		return err
	}
	if l.Credential != nil {
		if err := in.stdio.Own(int(l.Credential.Uid), int(l.Credential.Gid)); err != nil {
			s.warn("%s: %v", in.tag, err) // its own descriptors still work
		}
	}
	files, err := in.stdio.Begin()
	if err != nil {
		return err
	}
	defer func() { in.stdio.Resume(r.pid) }()
	if stdin != noStdin {
		files[0] = uintptr(stdin)
	}
	l.Files, l.Terminal, l.Marked = files[:], in.live.TTY, true
	if in.live.Listen != nil {
		listener, err := s.listenerOf(in.live.Entry)
		if err != nil {
			return err
		}
		l.Files, l.OwnPID = append(l.Files, listener), true
		l.Env.Set("LISTEN_FDS=1")
	}
	if in.live.Foreground && s.Terminal.InForeground(unix.Getpgrp()) {
		l.Foreground = &s.Terminal
	}
	r.spawnedAt = s.now
	r.pid, err = s.spawn(l, func(status unix.WaitStatus) {
		s.lastToEnd = in
		r.leaderChanged(s, status)
	})
	if err != nil {
		return err
	}
	s.dropStart(in)
	in.boot = booted
	in.starts++
	if in.role.traits().service {
		in.inputs = l.Inputs
	}
	r.begin(s)
	s.endShortage(in)
	return nil
}

// startFailed ends a start that has led to no run.
func (s *supervisor) startFailed(in *instance, err error) {
	s.dropStart(in)
	if in.stdio != nil {
		in.stdio.End()
	}
	in.role.notStarted(s, err)
}

// failStart counts a start that failed as a run that did. A shortage is only
// waited out, and a command that cannot be executed at boot stops everything.
func (s *supervisor) failStart(in *instance, err error) {
	if isShortage(err) {
		s.waitOutShortage(in, err)
		return
	}
	s.endShortage(in)
	atBoot := in.boot != booted
	in.boot = booted
	in.starts++
	end := s.recordNotStarted(in, err)
	if _, unrunnable := errors.AsType[*exit.Error](err); unrunnable && atBoot {
		s.warn("%s %s", in.tag, end.text)
		s.settle(in, failed)
		s.beginStop(end.status, in.tag+" cannot start")
		return
	}
	in.role.ended(s, &run{instance: in, startedAt: s.now, exitedAt: s.now, failure: end.text}, end)
}

func (s *supervisor) recordNotStarted(in *instance, err error) *outcome {
	end := &outcome{status: exit.StatusOf(err, exit.CannotExecute), failed: true, text: "cannot start: " + err.Error()}
	if _, timedOut := errors.AsType[*outsideError](err); timedOut {
		end.status = 1
	}
	s.record(in, end)
	return end
}
