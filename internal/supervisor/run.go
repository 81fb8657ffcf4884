package supervisor

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
	"tend/internal/guard"
	"tend/internal/linux"
	"tend/internal/phrase"
	"tend/internal/prepare"
	"tend/internal/procfile"
	"tend/internal/proctree"
)

// A run is a process, its group and their descendants, from the spawn until
// they have ended. Daemons, onces, cron jobs and tube jobs are all runs.
type run struct {
	instance *instance
	pid      int // of the leader, and so the group's number
	tree     *proctree.Tree

	startedAt     time.Time
	readyAt, upAt time.Time // the second is when its health probe, if any, has passed too
	exitedAt      time.Time
	expireAt      time.Time // the timeout of a job, or the ready-timeout of a daemon

	readiness, health *prober
	checkDueAt        time.Time // A health check that fails before this time does not count.
	misses            int       // So many health checks in a row have failed.
	closeNotifySocket func()
	marker            *prepare.Marker // of a once that has creates

	sources guard.Sources // Its start has read these.
	isHeld  bool          // Those were the old contents of its files.

	stop
	dismissed   bool   // a stop, restart or scale-down wants it to end
	interrupted bool   // by tend signal, with one that asks it to end
	suspended   bool   // its leader, by job control
	isShell     bool   // its leader, at the last survey
	mayForkAway bool   // the daemon's last run has not shown that it stays in the foreground
	failure     string // why tend ended it as a failure

	// These are known once the leader has been reaped.
	status      unix.WaitStatus
	stageAtExit stage
	outOfMemory bool
	leftBehind  *proctree.Process
	adopted     bool // its orphans have been looked for
}

func (r *run) exited() bool { return !r.exitedAt.IsZero() }

// survey notes what is behind a leader that is a shell or a script.
func (r *run) survey() { r.isShell = r.tree.Survey() }

// watchTree follows the spawn.
func (r *run) watchTree(s *supervisor) {
	in := r.instance
	r.startedAt = s.now
	r.tree = proctree.New(s.Kernel, r.pid, proctree.Rules{
		Target: in.live.SignalTarget,
		Job:    !in.isService,
		Timing: func() proctree.Timing { return r.timing(s) },
		Warn:   func(format string, args ...any) { s.warn(in.tag+": "+format, args...) },
	})
}

// begin follows the exec, and makes the run its instance's.
func (r *run) begin(s *supervisor) {
	in := r.instance
	s.dropStart(in)
	in.boot = booted
	in.starts++
	s.setRun(in, r)
	if !r.exited() || r.readiness == nil && r.health == nil { // Behind an exec helper, it may have ended already.
		r.awaitReadiness(s)
	}
	in.role.started(s, r)
	in.endShortage(s)
	in.stdio.Resume(r.pid)
}

// leaderChanged takes what wait4 says of a run's leader.
func (r *run) leaderChanged(s *supervisor, status unix.WaitStatus) {
	s.lastToEnd = r.instance
	if !hasEnded(status) {
		r.leaderSuspended(s, status)
		return
	}
	r.exitedAt, r.status, r.stageAtExit = s.now, r.tree.Status(status), r.stage
	r.outOfMemory = r.stage < killed && exit.Status(r.status) == exit.Killed && s.Kernel.OOMKilled()
	r.tree.LeaderEnded()
	r.readiness.stop()
	r.health.stop()
	s.wake(r.instance)
}

func (r *run) deadline() time.Time {
	if r == nil {
		return never
	}
	return earliest(r.expireAt, r.stopDeadline())
}

// advance does what is due for one run.
func (r *run) advance(s *supervisor) {
	in := r.instance
	if r.exited() || s.reached(r.pollAt) {
		// sh -c dies at once, while the real daemon still drains.
		waitsForAll := in.isService || r.stage >= signalled || r.interrupted
		if waitsForAll && r.exited() && !r.adopted {
			r.adoptOrphans(s)
		}
		if !waitsForAll || !r.poll(s) {
			r.end(s)
			return
		}
		r.pollAt = r.nextPoll(s)
	}
	if r.exited() && r.stage < signalled {
		s.warn("%s %s after %s; stopping the rest of its processes", in.tag, exit.Describe(r.status), s.since(r.startedAt))
		r.beginStop(s, 0)
	}
	switch {
	case !s.reached(r.expireAt):
	case r.readyAt.IsZero():
		r.fail(s, "was not ready within %s (%s)", in.live.ReadyTimeout, r.readiness)
	default:
		r.fail(s, "timed out")
	}
	r.advanceStop(s)
}

// end forgets a run, and has its role decide what follows.
func (r *run) end(s *supervisor) {
	in := r.instance
	if !r.exited() {
		delete(s.children, r.pid)
		r.exitedAt, r.status, r.stageAtExit = s.now, unix.WaitStatus(unix.SIGKILL), r.stage
	}
	r.closeNotify()
	end := &outcome{status: exit.Status(r.status), failed: r.failed(), text: r.describeEnd(s), tail: in.stdio.End()}
	if r.hasDoneItsJob() && !in.entry.runsJobs() && in.live == in.next {
		in.proven = r.sources
	}
	s.record(in, end)
	s.setRun(in, nil)
	in.role.ended(s, r, end)
}

// hasDoneItsJob reports whether a run that has ended was a daemon that had come up, or has succeeded and is not restarted.
func (r *run) hasDoneItsJob() bool {
	in := r.instance
	hadComeUp := in.isService && !r.upAt.IsZero() && r.exitedAt.Sub(r.upAt) >= settleTime
	isRestarted := in.isService && in.live.Restart == procfile.Always
	return hadComeUp || !r.dismissed && !r.failed() && !isRestarted
}

// failed reports whether a run has not done its job. One that tend stops has,
// unless it is a job, which may then exit 0 with its work half done.
func (r *run) failed() bool {
	switch {
	case r.failure != "", r.dismissed && r.stage >= killed:
		return true
	case r.stageAtExit >= signalled:
		return r.instance.entry.runsJobs()
	}
	return r.status != 0
}

func (r *run) describeEnd(s *supervisor) string {
	text, sig := exit.Describe(r.status), r.status.Signal()
	switch {
	case r.stage == abandoned:
		return "could not be stopped"
	case r.stageAtExit >= signalled && (sig == r.signal || sig == r.instance.live.StopSignal):
		text = "was stopped by " + linux.SignalName(sig)
	case r.outOfMemory:
		text += " (out of memory)"
	}
	text += " after " + phrase.Duration(r.exitedAt.Sub(r.startedAt)).String()
	if s.now.Sub(r.exitedAt) >= time.Second && r.stage < killed { // a wrapper shell dies at once
		text += fmt.Sprintf(", and the rest of its processes ended %s later", s.since(r.exitedAt))
	}
	if r.failure != "" {
		text = r.failure + " and " + text
	}
	return text
}

// logEnd logs how a run ended, and what follows.
func (r *run) logEnd(s *supervisor, end *outcome, next string) {
	s.log(end.failed || r.leftBehind != nil, "%s %s%s", r.instance.tag, end.text, next)
}

// leaderSuspended takes the news that job control has stopped a run's leader, or
// continued it. No shell stands above the foreground, so there Ctrl-Z is undone.
func (r *run) leaderSuspended(s *supervisor, status unix.WaitStatus) {
	r.suspended = status.Stopped()
	if r.instance.live.Foreground && status.StopSignal() == unix.SIGTSTP {
		s.Kernel.Kill(-r.pid, unix.SIGCONT) // it is tend's child, so its group is there
	}
}

// adoptOrphans has a run's orphans end with it, unless it is a daemon that has put
// itself in the background. That is only noted.
//
// It comes after the whole reap, so that runs that have ended together share one listing.
func (r *run) adoptOrphans(s *supervisor) {
	r.adopted = true
	if s.childless { // which spares a restart the listing
		return
	}
	origin := proctree.Origin{Command: r.instance.live.Command.Source, Tag: r.instance.tag}
	unasked := r.stageAtExit == active && !r.interrupted
	if unasked && r.status == 0 && r.exitedAt.Sub(r.startedAt) < backgroundWindow {
		// One that forks away does so at every start, so after a run that did not, nothing is presumed.
		r.leftBehind = r.tree.LeftBehind(origin, r.mayForkAway)
	}
	if r.leftBehind == nil {
		r.tree.AdoptOrphans(origin)
	}
}

// wasCutShort reports whether a signal had asked the run to end before its leader exited.
func (r *run) wasCutShort() bool { return r.stageAtExit >= signalled || r.interrupted }
