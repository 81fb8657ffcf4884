package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"tend/internal/procfile"
)

const (
	startSpacing  = time.Second            // between an instance's starts, by default
	fixedSpacing  = 100 * time.Millisecond // the same, under restart-delay
	stableRun     = 10 * time.Second       // a failure after this long is the first in its row
	shortageRetry = time.Second
)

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
	down      // by the operator, or by tend's own stop
	gone      // scaled or reloaded away
)

// An instance is one numbered copy of an entry. It has one run at a time.
type instance struct {
	entry  *entry
	number int
	tag    string

	definition definition // of its next run

	want      want
	stoppedBy int       // the number of the last task that stopped it
	resting   state     // its state whenever it has no run and no worker
	startAt   time.Time // in backoff
	run       *run
	outlet    outlet
	format    procfile.LogFormat // of the outlet

	fingerprint fingerprint // at its last start
	booting     bool        // its first start, during tend's boot, is still to come
	onTrial     bool        // the operator started it, and it has not yet come up
	starved     bool        // its last start met a shortage
	starts      int
	ends        int
	failures    int      // in a row
	leftBehind  *process // by its last run
	last        *outcome
	trouble     string // its last failure, since it was last revived
	sickness    string // its last missed health check, until one passes

	due     bool // cron: a run is owed
	overlap bool // cron: exists only to run beside the instance of its number

	worker     *worker
	reconnects int // in a row
	jobs       map[procfile.JobAction]int
}

// An outcome is how a run ended, or why it could not start.
type outcome struct {
	status int    // as a shell would number it
	failed bool   // also with status 0, if tend had to end it
	text   string // completes a sentence about the instance
	at     time.Time
}

func (in *instance) busy() bool { return in.run != nil || in.worker != nil }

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

func (in *instance) state() state {
	switch r, w := in.run, in.worker; {
	case r != nil && (r.ending() || r.exited), w != nil && w.dismissed:
		return stopping
	case r != nil && r.readyAt.IsZero(), r == nil && w != nil && w.connectedAt.IsZero():
		return starting
	case r != nil, w != nil && w.job != nil:
		return running
	case w != nil:
		return idle
	case in.want != up:
		return stopped
	case !in.entry.cleared && in.resting == idle:
		return waiting
	}
	return in.resting
}

// ready reports whether what is after the instance may start.
func (in *instance) ready() bool {
	switch state := in.state(); in.entry.Kind {
	case procfile.Daemon:
		return state == running || state == done || in.want == gone
	case procfile.Once:
		return state == done || in.want == gone
	default:
		return state != waiting
	}
}

func (in *instance) gaveUp() bool { return in.state() == failed && in.entry.Kind != procfile.Cron }

// revive wants the instance up, as the plan now has it and with a clean slate.
func (s *supervisor) revive(in *instance) {
	in.definition = s.definitionOf(in.entry)
	in.want, in.resting, in.startAt = up, waiting, time.Time{}
	in.failures, in.leftBehind, in.trouble = 0, nil, ""
	if in.entry.Kind == procfile.Cron {
		in.resting, in.due = idle, in.entry.Schedule.Reboot
	}
}

// dismiss ends what the instance is doing, and sets what is wanted of it next.
// A job in flight gets half of T to finish.
func (s *supervisor) dismiss(in *instance, next want) {
	in.want, in.due, in.booting = max(next, in.want), false, false
	s.feed(in)
	timeout := in.entry.StopTimeout
	if r := in.run; r != nil {
		wait := time.Duration(0)
		if r.isJob() {
			wait = timeout.Grace / 2
		} else if s.shutdown != nil && in.entry.needed {
			wait = timeout.Grace / 4 * 3
		}
		r.dismissed = true
		r.stop(s.now.Add(wait), s.now.Add(timeout.Kill))
	}
	if in.worker != nil {
		in.worker.dismiss(s.now.Add(timeout.Kill + 2*lastChance))
	}
	s.again()
}

// advance does what is due for one instance.
func (s *supervisor) advance(in *instance) {
	if in.run != nil {
		s.watch(in.run)
	}
	if in.worker != nil {
		s.advanceWorker(in.worker)
	}
	if in.busy() || !s.mayStart(in) {
		return
	}
	if in.booting {
		defer func() { s.nextBootAt = s.now.Add(s.plan.SpawnInterval) }()
	}
	if in.entry.Kind == procfile.Tube {
		s.startWorker(in)
	} else {
		s.start(in)
	}
	s.again()
}

func (s *supervisor) mayStart(in *instance) bool {
	wanted := in.want == up && (in.resting == waiting || in.resting == backoff)
	if in.entry.Kind == procfile.Cron {
		wanted = in.due
	}
	switch {
	case !wanted || !in.entry.cleared || s.shutdown != nil:
		return false
	case !in.startAt.IsZero() && !s.due(in.startAt):
		return false
	case in.booting && !s.nextBootAt.IsZero() && !s.due(s.nextBootAt):
		return false
	}
	return s.takeTurn(in)
}

// start begins a run of a daemon, a once or a cron job.
func (s *supervisor) start(in *instance) {
	err := s.startRun(in, s.null)
	if isShortage(err) {
		s.starve(in, err)
		return
	}
	s.feed(in)
	firstAtBoot := in.booting
	in.booting, in.due, in.startAt = false, false, time.Time{}
	in.starts++
	if err == nil {
		return
	}
	end := s.notStarted(in, err)
	if _, unrunnable := errors.AsType[*exitError](err); unrunnable && firstAtBoot {
		s.warn("%s %s", in.tag, end.text)
		in.resting = failed
		s.beginStop(end.status, in.tag+" cannot start")
		return
	}
	s.conclude(&run{instance: in, startedAt: s.now, fault: end.text}, end)
}

func (s *supervisor) notStarted(in *instance, err error) *outcome {
	in.last = &outcome{statusCannotExecute, true, "cannot start: " + err.Error(), s.now}
	if exit, ok := errors.AsType[*exitError](err); ok {
		in.last.status = exit.status
	}
	return in.last
}

// starve puts a start off until processes, descriptors or memory can be had. It
// is no failure of the instance's, and is told once for all that it holds up.
func (s *supervisor) starve(in *instance, err error) {
	if !in.starved {
		in.starved, s.starved = true, s.starved+1
		if s.starved == 1 {
			s.warn("%s cannot start: %s; trying again every second", in.tag, describeShortage(err))
		}
	}
	in.resting, in.startAt = backoff, s.now.Add(shortageRetry)
	in.trouble = "cannot start: " + describeShortage(err)
}

// feed takes an instance off the count of the starved.
func (s *supervisor) feed(in *instance) {
	if in.starved {
		in.starved, in.trouble = false, ""
		s.starved--
		if s.starved == 0 && in.run != nil {
			s.warn("processes can be started again")
		}
	}
}

// conclude decides what follows the end of a run, and tells of both.
func (s *supervisor) conclude(r *run, end *outcome) {
	in, e := r.instance, r.instance.entry
	in.last = end
	in.ends++
	bad := end.status != 0 || r.fault != ""
	if e.Kind == procfile.Daemon && !r.dismissed && !r.readyAt.IsZero() && r.exitedAt.Sub(r.readyAt) >= canaryTime {
		in.onTrial = false
	}
	next := ""
	switch {
	case e.Kind == procfile.Tube:
		s.judgeJob(r, end)
		return
	case r.dismissed:
		bad = r.killed || r.fault != "" || bad && !r.signalled
	case e.Kind == procfile.Cron:
		in.resting = idle
		if e.Schedule.Reboot {
			in.resting = finalState(bad)
		}
	case e.Kind == procfile.Once:
		in.resting = finalState(bad)
	default:
		next = s.planRestart(r, bad)
	}
	if bad || r.leftBehind != nil {
		s.warn("%s %s%s", in.tag, end.text, next)
	} else {
		s.notice("%s %s%s", in.tag, end.text, next)
	}
	if r.dismissed || e.Kind == procfile.Cron {
		return
	}
	if in.resting != done {
		in.trouble = end.text
	}
	if s.endsEverything(in) {
		status := end.status
		if in.resting == failed {
			status = cmp.Or(status, 1)
		}
		s.beginStop(status, in.String())
	}
}

func finalState(bad bool) state {
	if bad {
		return failed
	}
	return done
}

// planRestart sets when a daemon starts again, if ever, and returns the end of
// the sentence that tells of its exit.
func (s *supervisor) planRestart(r *run, bad bool) (next string) {
	in, e := r.instance, r.instance.entry
	if !bad || !r.readyAt.IsZero() && r.exitedAt.Sub(r.startedAt) >= stableRun {
		in.failures = 0
	}
	if bad {
		in.failures++
	}
	// The second copy of a daemon that forks away may instead find its port taken.
	twice := in.leftBehind != nil && (r.leftBehind != nil || bad && s.kernel.kill(in.leftBehind.pid, 0) == nil)
	if left := cmp.Or(r.leftBehind, in.leftBehind); r.leftBehind != nil || twice {
		next = fmt.Sprintf(", and has left %s in the background; run it in the foreground", left)
	}
	in.leftBehind = r.leftBehind
	switch {
	case twice:
		in.resting, in.last.text = failed, in.last.text+next
		return "; giving up"
	case e.Restart == procfile.Never, e.Restart == procfile.OnFailure && !bad:
		in.resting = finalState(bad)
		return next
	case bad && in.failures >= e.MaxRestarts:
		in.resting = failed
		return fmt.Sprintf("; giving up at %d failures in a row", in.failures)
	case e.RestartDelay == nil:
		in.startAt = r.startedAt.Add(doubled(startSpacing, in.failures, max(e.RestartDelayMax, fixedSpacing)))
	default:
		in.startAt = r.startedAt.Add(fixedSpacing)
		if bad && in.startAt.Sub(s.now) < *e.RestartDelay {
			in.startAt = s.now.Add(*e.RestartDelay)
		}
	}
	in.resting = backoff
	if in.startAt.After(s.now) {
		return fmt.Sprintf("%s; restarting in %s", next, brief(in.startAt.Sub(s.now)))
	}
	return next + "; restarting"
}

// doubled returns first for one failure, and twice as much for each further one.
func doubled(first time.Duration, failures int, most time.Duration) time.Duration {
	return min(first<<min(max(failures-1, 0), 30), most)
}

// endsEverything reports whether an instance that has just ended takes tend
// with it. An operator's restart that goes wrong spares what still serves.
func (s *supervisor) endsEverything(in *instance) bool {
	e := in.entry
	allDone, anyRunning := true, false
	for _, sibling := range e.instances {
		allDone, anyRunning = allDone && sibling.state() == done, anyRunning || sibling.state() == running
	}
	if e.Kind == procfile.Once {
		return in.resting == failed && !in.onTrial || e.Critical && allDone
	}
	return e.Critical && in.resting != backoff && !(in.onTrial && anyRunning)
}
