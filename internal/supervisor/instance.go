package supervisor

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/control"
	"tend/internal/guard"
	"tend/internal/phrase"
	"tend/internal/procfile"
)

// An instance is one numbered copy of an entry. It has one run at a time.
type instance struct {
	slot
	entry  *entry
	number int
	tag    string
	role   role

	initial state // The instance rests in this state before its first run.
	// isService is set for a daemon, whose run lasts until all its processes have ended. Any other run ends with
	// its leader and may leave processes running, unless it has been signalled to stop.
	isService bool
	// original is nil except in an extra instance, which makes an overlapping run of the original's cron job.
	original *instance

	// These fields make up the instance's state, and only state.go changes them.
	want    want
	rest    state     // The instance is in this state whenever it is doing nothing.
	startAt time.Time // The backoff ends at this time.
	start   *start
	run     *run
	// roleState is the state of the role's work outside a run: a worker's connection, or the
	// making of a once's marker. It is empty if there is no such work.
	roleState state

	next        *definition   // The next start uses this definition.
	live        *definition   // The last start used this definition, or a reload has applied it since. It is nil before the first start.
	fingerprint fingerprint   // fingerprint sums up the last start.
	lastGood    guard.Sources // These are the files as the last run that worked read them. It is nil for a job.
	held        guard.Sources // If set, starts use these old contents of the files, because a change was undone.
	counted     tally         // The instance has added this to its entry's tally.

	stdio    Stdio
	stdioFor *definition

	boot       bootStage
	inChange   *instanceChange // inChange is set while a change that starts or stops the instance is under way.
	suspect    bool            // A halted change failed to bring the instance up, and it has not stayed up since.
	stoppedBy  int             // This is the task number of the last tend stop that named the instance.
	inShortage bool            // The last start failed for lack of a resource: see shortageOf.

	starts      int
	last        *outcome
	lastFailure *outcome
	healthError string // This describes the last failed health check, until one passes.
	lastError   string // This says why the instance last went down. revive clears it, but an automatic restart does not.
}

func (in *instance) advance(s *supervisor) {
	if in.run != nil {
		in.run.advance(s)
	}
	if in.waitsOutside() {
		in.advanceOutside(s)
	}
	if s.reached(in.startAt) {
		s.endBackoff(in)
	}
	in.role.advance(s)
}

func (in *instance) deadline() time.Time {
	return earliest(in.run.deadline(), in.start.deadline(), in.startAt, in.role.deadline())
}

// setLive applies a definition to the instance and its current run with no restart. The run takes on the new
// signal-target and health-interval at once.
func (in *instance) setLive(s *supervisor, def *definition) {
	in.live = def
	if r := in.run; r != nil {
		r.tree.Target = def.SignalTarget
		r.retimeHealth(s)
	}
}

func (in *instance) busy() bool { return in.run != nil || in.start != nil || in.roleState != "" }

// awaitsStart reports whether the instance is wanted up, and its state of rest is waiting or backoff, which both
// lead to a start. It can be true while the instance is busy, so callers check mayStart too.
func (in *instance) awaitsStart() bool {
	return in.want == up && (in.rest == waiting || in.rest == backoff)
}

// gaveUp reports whether the instance has failed for good, so that its dependents would wait for ever.
func (in *instance) gaveUp() bool { return in.state() == failed && !in.role.ready() }

func (in *instance) isRunning() bool { return in.state() == running }

// hasWorkInHand reports whether the instance has begun a job or a once's run that has yet to end.
func (in *instance) hasWorkInHand() bool { return !in.isService && (in.run != nil || in.isRunning()) }

// isLeftToFinish reports whether a change has removed the instance, and its run goes on.
func (in *instance) isLeftToFinish() bool { return in.want == gone && in.isRunning() }

// hasEndedForGood reports whether an instance has given up, or is a daemon that is done.
func (in *instance) hasEndedForGood() bool {
	return in.gaveUp() || in.isService && in.state() == done
}

// isUnfinishedOnce reports whether the instance is a once that has yet to succeed.
func (in *instance) isUnfinishedOnce() bool {
	return in.entry.Kind == procfile.Once && in.want != gone && in.rest != done
}

// isListed reports whether status shows the instance, and a name finds it.
func (in *instance) isListed() bool { return in.want != gone || in.busy() }

// isBlocked reports whether a stuck file system or a probe in after keeps the instance from starting.
// The backoff between two waits for such a probe counts too.
func (in *instance) isBlocked() bool {
	if in.start != nil && in.entry.files.stalled() {
		return true
	}
	isTrying := in.start != nil || in.state() == backoff
	return isTrying && len(in.next.AfterProbes) > 0 && !in.entry.afterProbesPassed
}

// isHeld reports whether an instance is held, which means that it starts from the old contents of its files. A
// once counts only if it has templates, whose results stay on disk after its run.
func (in *instance) isHeld() bool {
	return in.held != nil && in.want != gone && (in.isService || len(in.entry.Templates) > 0)
}

// runsOnRejectedFiles reports whether a held instance is still in a run that read the new contents of its files.
// That happens if the change replaced the instance before it halted, or if the instance crashed and restarted
// during the change.
func (in *instance) runsOnRejectedFiles() bool {
	return in.isHeld() && in.run != nil && in.run.sources.ChangedSince(in.held) != nil
}

// isExcused reports whether tend health ignores an instance, because a change is adding it, or is
// replacing it while others serve. A once that a change runs again is ignored too: what it prepared is
// still there.
func (in *instance) isExcused() bool {
	if in.inChange == nil {
		return false
	}
	return in.inChange.was.want == gone || in.entry.Kind == procfile.Once || in.entry.tally.up > 0 && !in.isUp()
}

// isComingBack reports whether an undo has stopped an instance, and will start it again.
func (in *instance) isComingBack() bool {
	return in.inChange != nil && in.inChange.isReturning && in.inChange.was.isWorking()
}

// isStoppedByChange reports whether a change has stopped an instance, and may yet bring it back.
func (in *instance) isStoppedByChange() bool { return in.inChange != nil && in.want != up }

func (in *instance) tally() tally {
	one := func(holds bool) int {
		if holds {
			return 1
		}
		return 0
	}
	return tally{
		unready:  one(in.want != gone && !in.role.ready()),
		gaveUp:   one(in.gaveUp() || in.want == down && !in.entry.runsJobs()),
		up:       one(in.isUp()),
		busy:     one(in.busy()),
		leaving:  one(in.busy() && in.want != up),
		stopped:  one(in.want == down),
		upcoming: one(in.want == up && in.rest != done && in.rest != failed),
	}
}

// checkSignallable returns an error if the instance has a run that tend cannot end.
func (in *instance) checkSignallable(k Kernel) error {
	if in.run != nil && in.run.isOutOfReach(k) {
		return refusal(in, unix.EPERM)
	}
	return in.stuckRun()
}

func refusal(in *instance, err error) error {
	return fmt.Errorf("%s %w", in.tag, cannotSignal(err))
}

// stuckRun returns an error if the instance has a run that tend has given up on stopping.
func (in *instance) stuckRun() error {
	if in.run == nil || in.run.whyUnkillable == nil {
		return nil
	}
	return fmt.Errorf("%s %w", in.tag, in.run.whyUnkillable)
}

// signalDelay returns the longest time for which a dismissed run may go without its stop signal. A job has until
// the Jobs step to finish. Any other run waits for its dependents to stop, until the Late step at most, and does
// not wait at all if it is being restarted.
func (in *instance) signalDelay() time.Duration {
	timeout := in.live.StopTimeout
	switch {
	case in.entry.runsJobs():
		return timeout.Jobs()
	case in.want != up:
		return timeout.Late()
	}
	return 0
}

// String says what state the instance is in.
func (in *instance) String() string {
	switch state := in.state(); state {
	case backoff:
		return in.tag + " is in backoff"
	case failed:
		return in.tag + " has failed"
	default:
		return in.tag + " is " + string(state)
	}
}

// explain says what state an instance is in, and why.
func (in *instance) explain(s *supervisor) string {
	return strings.TrimSuffix(in.String()+": "+in.detail(s), ": ")
}

// detail says why an instance is in its state, or returns "" if there is nothing to add.
func (in *instance) detail(s *supervisor) string {
	switch state := in.state(); {
	case in.waitsOutside() && !in.entry.files.stalled():
		return "after " + in.start.outside.prober.String()
	case in.awaitsChown():
		return "waiting for another entry's chown"
	case in.start != nil:
		return in.entry.files.String()
	case state == waiting && !in.entry.dependenciesReady:
		return "after " + in.entry.awaited()
	case state == starting && in.run != nil && !in.run.exited():
		return in.run.readiness.String()
	case in.isLeftToFinish():
		return "removed, and left to finish"
	case state == running && in.runsOnRejectedFiles():
		return cmp.Or(in.role.detail(s), "runs on the rejected files")
	case state == running:
		return in.role.detail(s)
	case state == stopping && in.run != nil:
		return in.run.stopDetail()
	case state == backoff:
		return fmt.Sprintf("%s; next try in %s", in.lastError, phrase.Duration(max(in.startAt.Sub(s.now), 0)))
	case state == failed:
		return in.last.text
	case state == done && in.last != nil && in.last.status != 0:
		// An instance can be done although its last run failed, as when a change ran it again and was undone.
		return "its last run " + in.last.text
	}
	return ""
}

func (in *instance) describe(s *supervisor, withFailure bool) control.InstanceReport {
	row := control.InstanceReport{
		Proc:   in.tag,
		Entry:  in.entry.Name,
		Kind:   in.entry.Kind,
		State:  string(in.state()),
		Detail: s.secrets.Mask(in.detail(s)),
		Held:   in.isHeld(),
	}
	if in.run != nil {
		row.PID = in.run.pid
		row.Uptime = seconds(s.now.Sub(in.run.startedAt))
	}
	if in.last != nil {
		row.LastExit = new(in.last.status)
	}
	if end := in.lastFailure; end != nil && withFailure {
		lines, _ := end.lastLines(&s.secrets)
		row.LastFailure = &control.Failure{At: end.at.Truncate(time.Second), Cause: s.secrets.Mask(end.text), Output: lines}
	}
	in.role.describe(&row)
	return row
}

func seconds(d time.Duration) float64 { return d.Round(time.Millisecond).Seconds() }

// openStdio gives the instance stdio that fits its live definition.
func (in *instance) openStdio(s *supervisor) error {
	if was := in.stdioFor; was != nil && was.LogFormat == in.live.LogFormat && was.TTY == in.live.TTY {
		in.stdioFor = in.live // This lets the old plan be freed.
		return nil
	}
	stdio, err := s.Output.Open(in.live.Entry, in.tag, in.entry.color)
	if err == nil {
		in.closeStdio()
		in.stdio, in.stdioFor = stdio, in.live
	}
	return err
}

func (in *instance) closeStdio() {
	if in.stdio != nil {
		in.stdio.Close()
	}
}
