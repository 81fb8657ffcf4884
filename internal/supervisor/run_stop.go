package supervisor

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"tend/internal/linux"
	"tend/internal/proctree"
)

// A stopStage is how far a run's stop has come.
type stopStage int

const (
	active     stopStage = iota
	pending              // The run is to stop, and waits for its signal.
	signalled            // The run has had its stop signal.
	overdue              // The Late step has come.
	killed               // The Kill step has come, and the run has had KILL.
	unkillable           // tend may not signal the run, or it has survived KILL.
	abandoned            // The run is unkillable, and tend exits without it.
)

var errSurvivedKill = errors.New("has survived KILL, and is still running; it may be stuck on a dead mount")

// A runStop is the state of a run's stop.
type runStop struct {
	stage         stopStage
	signal        syscall.Signal // The run was sent this signal.
	whyUnkillable error          // whyUnkillable says why tend cannot end the run. Its text follows the instance's tag in a message.

	proctree.Timeline

	signalAt       time.Time // A job, or a run whose dependents are stopping, gets its signal by this time at the latest.
	signalledAt    time.Time
	pollAt, hintAt time.Time
	goneBy         time.Time // What has been killed has until this time to end.
}

func (st *runStop) stopDeadline() time.Time {
	switch st.stage {
	case pending:
		return earliest(st.pollAt, st.signalAt, st.KillAt)
	case signalled:
		return earliest(st.pollAt, st.hintAt, st.LateAt, st.KillAt)
	case overdue:
		return earliest(st.pollAt, st.hintAt, st.KillAt)
	case killed:
		return earliest(st.pollAt, st.goneBy)
	}
	return st.pollAt
}

// beginStop sets the deadlines of a stop, whose signal comes within delay. It never postpones a deadline that is set.
func (r *run) beginStop(s *supervisor, delay time.Duration) {
	steps := proctree.NewTimeline(r.instance.live.StopTimeout, s.now)
	// The command `tend signal` sets JobsAt without beginning a stop. That must not bring this stop's Jobs step forward.
	if r.stage == active {
		r.JobsAt = never
	}
	r.signalAt = earliest(r.signalAt, s.after(delay))
	r.JobsAt = earliest(r.JobsAt, steps.JobsAt)
	r.LateAt = earliest(r.LateAt, steps.LateAt)
	r.KillAt = earliest(r.KillAt, steps.KillAt)
	r.readiness.stop()
	r.health.stop()
	s.setStopStage(r, pending)
}

// fail stops a run at once, and makes its end a failure whatever its status.
func (r *run) fail(s *supervisor, format string, args ...any) {
	r.failure = fmt.Sprintf(format, args...)
	r.expireAt = never
	r.beginStop(s, 0)
}

// advanceStop takes a run's stop through each stage that is due.
func (r *run) advanceStop(s *supervisor) {
	in := r.instance
	mayWait := in.entry.dependentsToStop > 0 || in.entry.runsJobs()
	if r.stage == pending && (s.reached(earliest(r.signalAt, r.KillAt)) || !mayWait) {
		r.sendStopSignal(s)
	}
	if r.stage < killed && s.reached(r.hintAt) {
		r.hintAt = never
		if hint := r.tree.Hint("set signal-target = group"); hint != "" {
			s.warn("%s is %s", in.tag, hint)
		}
	}
	if r.stage == signalled && s.reached(r.LateAt) {
		r.escalate(s)
	}
	if r.stage > active && r.stage < killed && s.reached(r.KillAt) {
		s.warn("%s has not stopped in time; killing it", in.tag)
		r.kill(s)
	}
	if r.stage == killed && s.reached(r.goneBy) {
		if r.exited() && r.tree.Names() == nil { // Only a zombie is left, whose parent is outside the run.
			r.end(s)
			return
		}
		r.giveUp(s, errSurvivedKill)
	}
	if r.stage == unkillable && s.shutdown != nil {
		r.abandon(s)
	}
}

func (r *run) sendStopSignal(s *supervisor) {
	in, spec := r.instance, r.instance.live
	needed := in.entry.dependentsToStop > 0 && in.want != up && !in.entry.runsJobs()
	if needed && !r.exited() && r.failure == "" {
		s.warn("%s has to be stopped while something that is after it still runs; to give that more time, raise stop-timeout", in.tag)
	}
	// If the signal comes late, the Jobs and Late steps are put off until at least a quarter of the time
	// of the Jobs step from now, so that the run can act on the signal first. The Kill step is not put off.
	leastTime := s.after(spec.StopTimeout.Traps() / 4)
	r.JobsAt = latest(r.JobsAt, leastTime)
	r.LateAt = latest(r.LateAt, leastTime)
	r.signal = spec.StopSignal
	r.tree.Finish(spec.StopSignal, !spec.StopSignalSet) // If the signal is refused, isOutOfReach or kill reports that.
	r.logGraceful(s)
	// The hint about signal-target is logged by the Late step at the latest. A job is signalled late, and its hint
	// could otherwise come after the platform's KILL.
	r.hintAt = earliest(s.after(spec.StopTimeout.Hint()), r.LateAt)
	r.signalledAt = s.now
	r.expireAt = never
	r.pollAt = r.nextPoll(s)
	s.setStopStage(r, signalled)
	if r.isOutOfReach(s.Kernel) {
		r.giveUp(s, cannotSignal(syscall.EPERM))
	}
}

// interrupt sends a signal that asks the run to end, for tend signal. It is delivered as a stop signal
// would be, but no KILL follows.
func (r *run) interrupt(s *supervisor, sig syscall.Signal) error {
	r.interrupted = true
	if r.stage >= signalled {
		return r.tree.Repeat(sig)
	}
	if r.stage == active {
		r.JobsAt = proctree.NewTimeline(r.instance.live.StopTimeout, s.now).JobsAt
	}
	r.signalledAt = s.now
	r.pollAt = r.nextPoll(s)
	s.wake(r.instance)
	return r.tree.Stop(sig)
}

// poll carries on the run's stop, and reports whether any of the run's processes is left.
func (r *run) poll(s *supervisor) (alive bool) {
	alive = r.tree.Poll()
	r.logGraceful(s)
	return alive
}

// logGraceful logs, once, that the tree has sent a program's own graceful signal in place of the stop signal.
func (r *run) logGraceful(s *supervisor) {
	if sig := r.tree.Graceful; sig != 0 && sig != r.signal {
		r.signal = sig
		s.notice("%s is being stopped with %s, its graceful signal", r.instance.tag, linux.SignalName(sig))
	}
}

// timing tells the run's tree how far the stop has come. It reports the Late step only once escalate has run, and
// not as soon as LateAt has passed.
func (r *run) timing(s *supervisor) proctree.Timing {
	timing := r.At(s.now)
	timing.Late = r.stage >= overdue && !r.LateAt.IsZero()
	return timing
}

// escalate flushes the run's unfinished line and follows any graceful signal with the plain stop signal,
// because the container runtime's own KILL may be near.
func (r *run) escalate(s *supervisor) {
	in := r.instance
	in.stdio.FinishLine()
	if r.tree.Escalate() {
		s.warn("%s has not stopped on %s; sending %s", in.tag, linux.SignalName(r.signal), linux.SignalName(in.live.StopSignal))
	}
	s.setStopStage(r, overdue)
}

// kill sends KILL to every process of a run, whatever its signal-target is.
func (r *run) kill(s *supervisor) {
	r.goneBy = earliest(r.goneBy, s.after(proctree.KillTimeout))
	r.pollAt = s.after(proctree.PollInterval)
	r.expireAt = never
	s.setStopStage(r, killed)
	if s.shutdown != nil {
		s.shutdown.hadToKill = true
	}
	if err := r.tree.Kill(); err != nil {
		r.giveUp(s, cannotSignal(err))
	}
}

// isOutOfReach reports whether the run's leader lives, and tend may not signal it.
func (r *run) isOutOfReach(k Kernel) bool { return !r.exited() && k.Kill(r.pid, 0) == syscall.EPERM }

func cannotSignal(err error) error {
	return fmt.Errorf("cannot be signalled, and is still running: %w; tend needs the capability KILL", err)
}

// giveUp leaves a run that tend cannot end. Its instance starts no other until it
// has ended by itself.
func (r *run) giveUp(s *supervisor, why error) {
	r.whyUnkillable = why
	s.fail("%s %v", r.instance.tag, why)
	s.setStopStage(r, unkillable)
}

// abandon forgets an unkillable run, because tend's own stop cannot wait for it.
func (r *run) abandon(s *supervisor) {
	s.shutdown.hadToKill = true // The run counts as killed, because it dies when tend exits.
	s.shutdown.abandoned = append(s.shutdown.abandoned, r.tree)
	s.setStopStage(r, abandoned)
	r.end(s)
}

// nextPoll returns when to look again at a run that is ending, since its processes can end with no SIGCHLD to
// tend. Polling slows to once a second when the signal is a minute old.
func (r *run) nextPoll(s *supervisor) time.Time {
	if s.now.Sub(r.signalledAt) <= time.Minute || r.stage == killed {
		return s.after(proctree.PollInterval)
	}
	isLongPastJobs := s.reached(r.JobsAt) && s.now.Sub(r.JobsAt) > time.Minute
	if r.stage == active && !r.exited() && isLongPastJobs {
		// The run has outlived a tend signal, which no KILL follows, and may go on for ever. So tend stops polling
		// it.
		r.tree.AbandonStop()
		return never
	}
	return s.after(time.Second)
}

// stopDetail says why a run is stopping, or returns "" for an ordinary stop.
func (r *run) stopDetail() string {
	if r.whyUnkillable != nil {
		return r.whyUnkillable.Error()
	}
	return r.failure
}
