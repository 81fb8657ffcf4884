package supervisor

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
	"tend/internal/guard"
	"tend/internal/linux"
	"tend/internal/phrase"
	"tend/internal/prepare"
	"tend/internal/probe"
	"tend/internal/procfile"
	"tend/internal/proctree"
)

// A run is a process, its group and their descendants, from the spawn until they have ended. A daemon,
// a once, a cron job and a tube job each execute as a run.
type run struct {
	instance *instance
	pid      int // pid is the leader's pid, and so the group's id.
	tree     *proctree.Tree

	startedAt     time.Time
	readyAt, upAt time.Time // The run is up once it is ready and its health probe, if any, has passed.
	exitedAt      time.Time
	expireAt      time.Time // The run fails at this time, by its timeout or its ready-timeout.

	readiness, health *prober
	checkDueAt        time.Time // A health check that fails before this time does not count.
	misses            int       // misses counts the health checks in a row that have failed.
	closeNotifySocket func()
	marker            *prepare.Marker // marker is nil except for a once that has creates.

	sources guard.Sources // The run's start read these files.
	isHeld  bool          // The start used the old contents of the files.

	runStop
	dismissed    bool   // A stop, restart or scale-down wants the run to end.
	interrupted  bool   // tend signal has sent a signal that asks the run to end.
	suspended    bool   // Job control has suspended the leader.
	isShell      bool   // The leader was a shell at the last survey.
	mayDaemonize bool   // If the run exits 0 at once, a new orphan with no tag or mark may be blamed on it.
	failure      string // failure, if set, says why tend ended the run as a failure.

	// These are known once the leader has been reaped.
	status      unix.WaitStatus
	stageAtExit stopStage
	outOfMemory bool
	leftBehind  *proctree.Process
	adopted     bool // adoptOrphans has been called.
}

// spawn gives a launch its descriptors, and starts its process. r becomes the instance's run at once or, if the
// exec helper is to report first, when that report comes.
func (r *run) spawn(s *supervisor, l *prepare.Launch, stdin int) error {
	in := r.instance
	if err := in.openStdio(s); err != nil {
		return err
	}
	if l.Credential != nil {
		if err := in.stdio.Own(int(l.Credential.Uid), int(l.Credential.Gid)); err != nil {
			s.warn("%s: %v", in.tag, err) // The descriptors that the run inherits still work.
		}
	}
	if in.live.Listen != nil {
		listener, err := s.listenerOf(in.live.Entry)
		if err != nil {
			return err
		}
		l.Files = []uintptr{listener}
		l.OwnPID = true
		l.Env.Set("LISTEN_FDS=1")
	}
	files, err := in.stdio.Begin()
	if err != nil {
		return err
	}
	if stdin != noStdin {
		files[0] = uintptr(stdin)
	}
	l.Files = append(files[:], l.Files...)
	l.Marked = true
	if in.live.Foreground && s.Terminal.InForeground(unix.Getpgrp()) {
		l.Foreground = &s.Terminal
	}
	r.marker, r.sources = l.Marker, l.Sources
	r.pid, err = s.spawn(l, func(status unix.WaitStatus) { r.leaderChanged(s, status) })
	if err != nil {
		in.stdio.Resume(0)
		return err
	}
	r.watchTree(s)
	if l.AwaitExec == nil {
		r.begin(s)
	} else {
		r.awaitExec(s, l.AwaitExec)
	}
	return nil
}

// watchTree begins to track the processes of a run that has just been spawned.
func (r *run) watchTree(s *supervisor) {
	in := r.instance
	r.startedAt = s.now
	r.tree = proctree.New(s.Kernel, r.pid, proctree.Rules{
		Target:   in.live.SignalTarget,
		IsFinite: !in.isService,
		Timing:   func() proctree.Timing { return r.timing(s) },
		Warn:     func(format string, args ...any) { s.warn(in.tag+": "+format, args...) },
	})
}

// awaitExec begins a run when the exec helper reports that it has executed the program, or when the
// instance is dismissed before that.
func (r *run) awaitExec(s *supervisor, await func() error) {
	in, st := r.instance, r.instance.start
	st.spawned = r
	s.background(func() event {
		err := await()
		return func() {
			switch {
			case in.start != st:
			case err == nil:
				r.begin(s)
			default:
				in.stdio.Resume(0)
				r.closeNotify()
				in.startFailed(s, err)
			}
		}
	})
}

// begin makes a run whose program has been executed the current run of its instance.
func (r *run) begin(s *supervisor) {
	in := r.instance
	s.dropStart(in)
	in.boot = booted
	in.starts++
	s.setRun(in, r)
	// The run may have ended before its exec helper's report arrived.
	if !r.exited() || r.readiness == nil && r.health == nil {
		r.awaitReadiness(s)
	}
	in.role.started(s, r)
	in.endShortage(s)
	in.stdio.Resume(r.pid)
}

func (r *run) exited() bool { return !r.exitedAt.IsZero() }

// survey records whether the leader is a shell. If it is, the tree remembers the shell's descendants, so that they
// end with the run even if the shell is killed.
func (r *run) survey() { r.isShell = r.tree.Survey() }

// leaderChanged records a wait status of the run's leader, which is the process that tend spawned.
func (r *run) leaderChanged(s *supervisor, status unix.WaitStatus) {
	s.lastToEnd = r.instance
	if !hasEnded(status) {
		r.leaderSuspended(s, status)
		return
	}
	r.exitedAt = s.now
	r.status = r.tree.Status(status)
	r.stageAtExit = r.stage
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
		// A daemon's run, or any run that has been signalled to stop, ends only when all its processes have ended,
		// because sh -c dies at once on a signal while the real program still finishes its work.
		waitsForAll := in.isService || r.stage >= signalled || r.interrupted
		if waitsForAll && r.exited() && !r.adopted {
			r.adoptOrphans(s)
		}
		alive := false
		if waitsForAll {
			alive = r.poll(s)
		}
		if !alive {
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

// end records a run's outcome, takes the run off its instance, and has the role decide what follows. A run whose
// leader has not exited, because tend has abandoned it, is recorded as killed.
func (r *run) end(s *supervisor) {
	in := r.instance
	if !r.exited() {
		delete(s.children, r.pid)
		r.exitedAt = s.now
		r.status = unix.WaitStatus(unix.SIGKILL)
		r.stageAtExit = r.stage
	}
	r.closeNotify()
	end := &outcome{status: exit.Status(r.status), failed: r.failed(), text: r.describeEnd(s)}
	end.tail = in.stdio.End()
	if r.hasWorked() && !in.entry.runsJobs() && in.live == in.next {
		in.lastGood = r.sources
	}
	s.record(in, end)
	s.setRun(in, nil)
	in.role.ended(s, r, end)
}

// hasWorked reports whether a run that has ended shows that its files are good. Either it was a daemon
// that stayed up for settleTime, or it has succeeded and will not be restarted.
func (r *run) hasWorked() bool {
	in := r.instance
	hadComeUp := in.isService && !r.upAt.IsZero() && r.exitedAt.Sub(r.upAt) >= settleTime
	isRestarted := in.isService && in.live.Restart == procfile.Always
	return hadComeUp || !r.dismissed && !r.failed() && !isRestarted
}

// failed reports whether a run that has ended counts as a failure. It does if tend ended it for a timeout or a
// probe, or dismissed it and had to kill it. Otherwise a run that ended on tend's stop signal has failed only if
// it is a job, whose work may be half done even with status 0. Any other run goes by its status.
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
	text := exit.Describe(r.status)
	sig := r.status.Signal()
	switch {
	case r.stage == abandoned:
		return "could not be stopped"
	case r.stageAtExit >= signalled && (sig == r.signal || sig == r.instance.live.StopSignal):
		text = "was stopped by " + linux.SignalName(sig)
	case r.outOfMemory:
		text += " (out of memory)"
	}
	text += " after " + phrase.Duration(r.exitedAt.Sub(r.startedAt)).String()
	// A wrapper shell may end long before its command, so the text then also says when the rest ended.
	if s.now.Sub(r.exitedAt) >= time.Second && r.stage < killed {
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

// leaderSuspended records that job control has suspended or continued a run's leader. The command of
// tend run has no shell above it that could continue it, so tend undoes a Ctrl-Z there.
func (r *run) leaderSuspended(s *supervisor, status unix.WaitStatus) {
	r.suspended = status.Stopped()
	if r.instance.live.Foreground && status.StopSignal() == unix.SIGTSTP {
		s.Kernel.Kill(-r.pid, unix.SIGCONT) // The leader has not been reaped, so its group still exists.
	}
}

// adoptOrphans makes a run's orphans end with it. If the run is a daemon that has put itself in the
// background, it only sets leftBehind. It is called after the whole reap, so that runs that have ended
// together share one listing of processes.
func (r *run) adoptOrphans(s *supervisor) {
	r.adopted = true
	if s.childless { // With no children there are no orphans, so a restart is spared the listing.
		return
	}
	origin := proctree.Origin{Command: r.instance.live.Command.Source, Tag: r.instance.tag}
	unasked := r.stageAtExit == active && !r.interrupted
	if unasked && r.status == 0 && r.exitedAt.Sub(r.startedAt) < backgroundWindow {
		// A daemon that puts itself in the background does so at every start. So if its last run exited at once
		// and left nothing, mayDaemonize is false, and only a sure match counts.
		r.leftBehind = r.tree.LeftBehind(origin, r.mayDaemonize)
	}
	if r.leftBehind == nil {
		r.tree.AdoptOrphans(origin)
	}
}

// wasCutShort reports whether a signal had asked the run to end before its leader exited.
func (r *run) wasCutShort() bool { return r.stageAtExit >= signalled || r.interrupted }

func (r *run) wasStable() bool { return !r.upAt.IsZero() && r.exitedAt.Sub(r.startedAt) >= stableRun }

// openProbes readies a run's probes before its spawn, and may add to its
// environment. It may block.
func (r *run) openProbes(s *supervisor, def *definition, l *prepare.Launch) (err error) {
	open := func(spec *procfile.Probe) *prober {
		if spec == nil || err != nil {
			return nil
		}
		p := new(prober)
		if p.Check, err = probe.New(def.Name, spec, l); err == nil {
			p.Baseline()
		}
		return p
	}
	r.readiness = open(def.Ready)
	r.health = open(def.Health)
	if err != nil || def.Ready == nil || !def.Ready.Notify {
		return err
	}
	uid := uint32(os.Geteuid())
	if l.Credential != nil {
		uid = l.Credential.Uid
	}
	var name string
	name, r.closeNotifySocket, err = probe.ListenForNotify(func(m probe.Message) {
		s.events <- func() {
			// Any process can write to the socket, so the sender is checked.
			if m.UID == 0 || m.UID == uid || m.Group == r.pid {
				r.notified(s, m.Text)
			}
		}
	})
	l.Env.Set("NOTIFY_SOCKET=" + name)
	return err
}

// closeNotify closes the run's sd_notify socket, if it has one. The socket stays open after READY=1,
// because a daemon sends STOPPING=1 too.
func (r *run) closeNotify() {
	if r.closeNotifySocket != nil {
		r.closeNotifySocket()
	}
}

// notified takes a message from the run's sd_notify socket. The message may come before the exec helper's
// report. It shows just as well that the program has been executed, and so begins the run.
func (r *run) notified(s *supervisor, message string) {
	in := r.instance
	if r.exited() {
		return
	}
	if in.start != nil && in.start.spawned == r {
		r.begin(s)
	}
	for line := range strings.SplitSeq(message, "\n") {
		if in.run != r || in.state() != starting {
			return
		}
		if status, ok := strings.CutPrefix(line, "STATUS="); ok {
			r.readiness.see(s, status)
		} else if line == "READY=1" {
			r.readiness.result(nil)
		}
	}
}

// awaitReadiness starts a new run's ready probe. A run that has none is ready at once.
func (r *run) awaitReadiness(s *supervisor) {
	in, p := r.instance, r.readiness
	if p == nil {
		r.becomeReady(s)
		return
	}
	r.expireAt = s.after(in.live.ReadyTimeout)
	p.remind = func(waited time.Duration) { s.warn("%s is not ready after %s (%s)", in.tag, waited, p) }
	p.begin(s, in.live, minReadyTimeout)
	if in.live.Ready.Notify {
		p.nextAt = never
	}
	p.result = func(err error) {
		p.retrySoon(s.now, err)
		if err == nil {
			p.stop()
			s.notice("%s is ready after %s", in.tag, s.since(r.startedAt))
			r.survey()
			r.becomeReady(s)
		}
	}
}

func (r *run) becomeReady(s *supervisor) {
	r.expireAt = s.after(r.instance.live.Timeout)
	s.setReady(r)
	if r.health == nil {
		s.setUp(r)
	} else {
		r.checkHealth(s)
	}
}

// checkHealth begins the health checks of a run that has become ready. Until one has passed, they are
// made as often as a ready probe's tries, but only one miss in each interval counts. Without a ready
// probe, missed checks cause no restart until one has passed or the start-up time is over.
func (r *run) checkHealth(s *supervisor) {
	in, p := r.instance, r.health
	r.checkDueAt = s.after(in.live.HealthInterval)
	p.begin(s, in.live, time.Second)
	p.result = func(err error) {
		def, counts := in.live, s.reached(r.checkDueAt)
		p.timeout = max(def.HealthInterval, time.Second)
		p.nextAt = s.after(def.HealthInterval)
		if counts || err == nil {
			r.checkDueAt = p.nextAt
		}
		if err == nil {
			if in.healthError != "" {
				s.warn("%s is healthy again", in.tag)
			}
			r.misses, in.healthError = 0, ""
			s.setUp(r)
			return
		}
		if !in.isUp() {
			p.retrySoon(s.now, err)
			p.nextAt = earliest(p.nextAt, r.checkDueAt)
		}
		// A miss is ignored if it comes before checkDueAt. It is also ignored in a shortage, or while the daemon's
		// output is blocked, as neither is the daemon's fault.
		if !counts || isShortage(err) || in.stdio.HeldBack() {
			return
		}
		if in.healthError == "" {
			s.warn("%s is unhealthy (%s)", in.tag, p)
		}
		in.healthError = p.String()
		if _, notTried := err.(probe.NotTried); notTried {
			return
		}
		hadTime := in.isUp() || r.readiness != nil || s.now.Sub(r.startedAt) >= def.timeToStart()
		r.misses++
		if r.awaitsAnotherInstance(s) {
			r.misses = 0
		}
		if r.hasMissedTooMany() && hadTime && r.isOldestToMiss() {
			r.failHealth(s)
		}
	}
}

// failHealth stops a run for its health checks.
func (r *run) failHealth(s *supervisor) {
	r.instance.entry.healthRestartAt = s.now
	switch {
	case r.misses == 0:
		r.fail(s, "passed no health check within its ready-timeout (%s)", r.health)
	case r.upAt.IsZero() && r.readiness == nil:
		r.fail(s, "missed %d health checks (%s), passed none within its ready-timeout,", r.misses, r.health)
	default:
		r.fail(s, "missed %d health checks (%s)", r.misses, r.health)
	}
	for _, other := range r.sharingItsPort() {
		if other.run != nil {
			other.run.misses = 0
		}
	}
}

// retimeHealth applies a health-interval that a reload may have shortened.
func (r *run) retimeHealth(s *supervisor) {
	p, interval := r.health, r.instance.live.HealthInterval
	if p == nil || p.nextAt.IsZero() {
		return
	}
	r.checkDueAt = earliest(r.checkDueAt, s.after(interval))
	p.timeout = max(interval, time.Second)
	p.nextAt = earliest(p.nextAt, r.checkDueAt)
	s.wake(p)
}

func (r *run) hasMissedTooMany() bool {
	retries := r.instance.live.HealthRetries
	return retries > 0 && r.misses >= retries
}

// sharingItsPort returns the entry's other wanted instances if they share a listen socket with the run, and so may
// have answered its checks. One bad instance can then fail the checks of all. So they are restarted one at a time,
// and the rest count their misses afresh when the restarted instance is back.
func (r *run) sharingItsPort() []*instance {
	if r.instance.live.Listen == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.instance.entry.instances), func(other *instance) bool {
		return other == r.instance || other.want != up
	})
}

// awaitsAnotherInstance reports whether the run's last missed check may be the fault of another instance on its
// listen socket. That is so if the other instance is unhealthy, and had not been ready for a health-interval when
// the check began. The excuse ends when the instance last stopped for its health has had time to stop and to start
// again.
func (r *run) awaitsAnotherInstance(s *supervisor) bool {
	e := r.instance.entry
	mayYetComeBack := s.now.Sub(e.healthRestartAt) < e.StopTimeout.Grace+e.timeToStart()
	return mayYetComeBack && slices.ContainsFunc(r.sharingItsPort(), func(other *instance) bool {
		isBack := other.isRunning() && r.health.triedAt.Sub(other.run.readyAt) >= e.HealthInterval
		return other.healthError != "" && !isBack && !other.hasEndedForGood()
	})
}

// isOldestToMiss reports whether no older run on the same port has missed too many checks.
func (r *run) isOldestToMiss() bool {
	return !slices.ContainsFunc(r.sharingItsPort(), func(other *instance) bool {
		return other.isRunning() && other.run.startedAt.Before(r.startedAt) && other.run.hasMissedTooMany()
	})
}

// An outcome is how a run ended, or why it could not start.
type outcome struct {
	status int    // status is the exit code, or 128 plus the signal, as in a shell.
	failed bool   // failed can be set with status 0, as after a timeout: see run.failed.
	text   string // The text completes a sentence that begins with the instance's tag.
	at     time.Time
	tail   Tail // tail is nil if the run never started.
}

// record makes end the instance's last outcome.
func (s *supervisor) record(in *instance, end *outcome) {
	end.at = s.wall
	in.last = end
	if end.failed {
		in.lastFailure = end
	}
}

// rest returns the state in which the outcome leaves an instance that is not started again.
func (end *outcome) rest() state {
	if end.failed {
		return failed
	}
	return done
}

// lastLines returns what the run wrote last, with secrets masked, and whether
// the output has come to its end.
func (end *outcome) lastLines(secrets *prepare.Masker) (masked []string, complete bool) {
	if end == nil || end.tail == nil {
		return nil, true
	}
	lines, complete := end.tail()
	for _, line := range lines {
		masked = append(masked, secrets.MaskOutput(line))
	}
	return masked, complete
}
