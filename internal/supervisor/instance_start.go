package supervisor

import (
	"context"
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
	"tend/internal/prepare"
	"tend/internal/procfile"
)

// A start is the work that leads to a run. It waits for the probes in after, prepares the launch off
// the loop, and spawns it.
type start struct {
	ctx    context.Context
	cancel context.CancelFunc

	outside *outsideWait // outside is nil unless the start is waiting for a probe in after.
	then    func()       // then is called when that wait is over.

	awaitsChown bool // The start is tried again when another start's chown ends.
	spawned     *run // spawned is set while tend waits for the exec helper to report on this run.
}

func (st *start) deadline() time.Time {
	if st == nil || st.outside == nil {
		return never
	}
	return st.outside.expireAt
}

// waitsOutside reports whether the instance's start is waiting for a probe in after.
func (in *instance) waitsOutside() bool { return in.start != nil && in.start.outside != nil }

func (in *instance) awaitsChown() bool { return in.start != nil && in.start.awaitsChown }

// mayStart reports whether an instance that wants to start is free to.
func (in *instance) mayStart(s *supervisor) bool {
	hasItsTurn := in.startAt.IsZero() && in.boot != queued && in.entry.dependenciesReady
	return hasItsTurn && !in.busy() && s.shutdown == nil
}

// startRun begins a run of the instance's next definition.
func (in *instance) startRun(s *supervisor) {
	in.startAfterOutside(s, func() { in.launch(s, noStdin) })
}

// startAfterOutside begins a start of the next definition, and calls then once each probe in the after setting has
// passed. After the probes have passed once, the entry's later starts do not wait for them, so a reload never
// stops a daemon only to have it wait.
func (in *instance) startAfterOutside(s *supervisor, then func()) {
	in.live = in.next
	s.beginStart(in)
	if len(in.live.AfterProbes) == 0 {
		in.entry.afterProbesPassed = true
	}
	if in.entry.afterProbesPassed {
		then()
		return
	}
	in.start.then = then
	s.setOutside(in, newOutsideWait(s, in.live, in.number, in.live.ReadyTimeout, in))
}

// advanceOutside continues or fails a start, if its wait for the probes in after is over.
func (in *instance) advanceOutside(s *supervisor) {
	st := in.start
	// The waiting start gets a fingerprint, so that a reload can compare it, and need not restart the wait if
	// nothing has changed.
	in.fingerprint = st.outside.fingerprint
	if p := st.outside.result(s); p.err != nil {
		in.startFailed(s, p.err)
	} else if p.done {
		if !in.entry.afterProbesPassed {
			in.entry.afterProbesPassed = true
			in.entry.chownsBefore = prepare.ChownsBegun()
		}
		s.setOutside(in, nil)
		st.then()
	}
}

// prepareStart does a step of the instance's start off the loop. If that start is still current
// afterwards, the event that work returns is applied. Otherwise discard is called.
func (in *instance) prepareStart(s *supervisor, work func() event, discard func()) {
	st := in.start
	in.entry.files.push(s, fileCall{ctx: st.ctx, urgent: in == s.boot.current, work: func() event {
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

// noStdin tells launch to use the stdin of the instance's Stdio.
const noStdin = -1

// launch prepares the run of a start that has begun, and then spawns it.
func (in *instance) launch(s *supervisor, stdin int, variables ...string) {
	def, r := in.live, &run{instance: in, isHeld: in.held != nil}
	options := prepare.Options{Variables: variables, From: in.held, ChownsBefore: in.entry.chownsBefore}
	if in.inChange != nil || in.entry.runsJobs() {
		options.Journal = in.entry.journal
	}
	if in.entry.runsJobs() && len(def.Templates) > 0 {
		options.Held = s.heldResults()
	}
	fingerprint := in.fingerprint
	in.prepareStart(s, func() event {
		l, err := prepare.Start(def.plan, def.Entry, in.number, options)
		// A tube worker keeps the fingerprint that it had when it connected, so a job's start does not replace it.
		if def.Kind != procfile.Tube {
			fingerprint = def.fingerprintOf(l)
		}
		skip := err == nil && l.Marker != nil && l.Marker.Found
		if err == nil && !skip {
			err = s.Kernel.Find(l)
		}
		if err == nil {
			err = r.openProbes(s, def, l)
		}
		if wait, ok := errors.AsType[*prepare.ChownWait](err); ok {
			return func() { in.awaitChown(s, wait, func() { in.launch(s, stdin, variables...) }) }
		}
		return func() {
			in.fingerprint = fingerprint
			if l != nil {
				s.secrets.Add(l.Secrets...)
				s.logWarnings(in.entry, l.Warnings)
			}
			if skip {
				in.skipRun(s, l.Marker)
			} else if err == nil {
				err = r.spawn(s, l, stdin)
			}
			if err != nil {
				r.closeNotify()
				in.startFailed(s, err)
			}
		}
	}, r.closeNotify)
}

// awaitChown tries a start again once another start's chown has ended. The wait takes no thread,
// so other starts and probes go on.
func (in *instance) awaitChown(s *supervisor, wait *prepare.ChownWait, again func()) {
	st := in.start
	s.logWarnings(in.entry, wait.Warnings)
	st.awaitsChown = true
	s.changed(in)
	s.background(func() event {
		select {
		case <-wait.Ended:
		case <-st.ctx.Done():
		}
		return func() {
			if in.start == st {
				st.awaitsChown = false
				again()
			}
		}
	})
}

// beginSpawned ends a start's wait for its exec helper, if any, and makes the process a run so that it can
// be stopped.
func (in *instance) beginSpawned(s *supervisor) {
	if in.start != nil && in.start.spawned != nil {
		in.start.spawned.begin(s)
	}
}

// startFailed ends a start that has led to no run.
func (in *instance) startFailed(s *supervisor, err error) {
	s.dropStart(in)
	if in.stdio != nil {
		in.stdio.End()
	}
	in.role.notStarted(s, err)
}

// failStart treats a failed start as a failed run, unless a shortage caused it, in which case the start is
// retried. If the start was a daemon's or a once's first, at boot, the failure stops tend, unless it is the
// timeout of a probe in after.
func (in *instance) failStart(s *supervisor, err error) {
	if isShortage(err) {
		in.waitOutShortage(s, err)
		return
	}
	in.endShortage(s)
	atBoot := in.boot != booted
	in.boot = booted
	in.starts++
	end := in.recordNotStarted(s, err)
	if atBoot && !errors.Is(err, errGaveUp) {
		s.fail("%s %s", in.tag, end.text)
		s.setRest(in, failed)
		s.beginShutdown(end.status, in.tag+" cannot start")
		return
	}
	in.role.ended(s, &run{instance: in, isHeld: in.held != nil, startedAt: s.now, exitedAt: s.now, failure: end.text}, end)
}

func (in *instance) recordNotStarted(s *supervisor, err error) *outcome {
	end := &outcome{status: exit.StatusOf(err, exit.CannotExecute), failed: true, text: "cannot start: " + err.Error()}
	s.record(in, end)
	return end
}

// skipRun ends the start of a once whose marker, the file that creates names, exists already.
func (in *instance) skipRun(s *supervisor, marker *prepare.Marker) {
	s.notice("%s is skipped, as %s exists", in.tag, marker.Shown)
	s.dropStart(in)
	in.endShortage(s)
	in.boot = booted
	s.setRest(in, done)
	s.shutDownIfNeeded(in)
}

// shortageOf names what has run out, if err is a lack of processes, descriptors, memory or a socket,
// and otherwise returns "". In a shortage nothing is wrong with the command, so it is worth trying
// again.
func shortageOf(err error) string {
	if err == errListenerStuck {
		return err.Error()
	}
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case unix.EAGAIN:
		return "the limit on processes is reached"
	case unix.ENOMEM:
		return "out of memory"
	case unix.EMFILE, unix.ENFILE, unix.EBADF: // A child gets EBADF when it moves a descriptor past the limit.
		return "the limit on open files is reached"
	}
	return ""
}

func isShortage(err error) bool { return shortageOf(err) != "" }

// waitOutShortage retries a start in a second. The shortage does not count as a failure of the
// instance, and is logged once for each entry that it delays.
func (in *instance) waitOutShortage(s *supervisor, err error) {
	if !in.inShortage {
		e := in.entry
		in.inShortage = true
		e.inShortage++
		if e.inShortage == 1 {
			s.totals.inShortage++
			s.warn("%s cannot start: %s; trying again every second", in.tag, shortageOf(err))
		}
	}
	s.backOff(in, s.after(time.Second), "cannot start: "+shortageOf(err))
}

// endShortage records that the instance no longer waits for a shortage to end.
func (in *instance) endShortage(s *supervisor) {
	if !in.inShortage {
		return
	}
	in.inShortage, in.lastError = false, ""
	in.entry.inShortage--
	if in.entry.inShortage > 0 {
		return
	}
	s.totals.inShortage--
	if s.totals.inShortage == 0 && in.want == up && in.busy() {
		s.warn("processes can be started again")
	}
}
