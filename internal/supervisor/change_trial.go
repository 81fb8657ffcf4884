package supervisor

import (
	"fmt"
	"slices"
	"time"

	"tend/internal/procfile"
)

const (
	// A daemon may be ready, with or without a probe, just before it dies. So a
	// new one is up when it has stayed ready for settleTime. The first of several
	// has to for longer, as it decides whether the others are given up.
	settleTime = time.Second
	canaryTime = 3 * time.Second
)

// A trial is a change's work on one instance. Until the change is over, a
// failure of the instance does not stop tend: the change halts instead.
type trial struct {
	instance *instance
	was      snapshot

	hold     time.Duration // A daemon must stay up for so long.
	since    time.Time     // The wait for it to come up is counted from this time.
	lastSeen *outcome      // This was its last outcome when it was started.
	result   trialResult

	isReturning bool // The undo has stopped it, and puts it back as it was.
	mayFallBack bool // The undo has started it on the old contents of its files.
}

type trialResult int

const (
	untried trialResult = iota // It is not to start, or waits for an entry that it is after.
	unproven
	passed
)

// touch puts an instance on trial, before the change does anything to it.
func (c *change) touch(in *instance) *trial {
	in.trial = &trial{instance: in, was: c.snapshot(in)}
	c.log, c.trials = append(c.log, in.trial), append(c.trials, in.trial)
	return in.trial
}

// expectUp has the change wait for an instance that has just been revived.
func (c *change) expectUp(t *trial, hold time.Duration) {
	t.hold, t.since, t.lastSeen, t.result = hold, never, t.instance.last, unproven
	c.undecided = append(c.undecided, t)
}

// isTrying reports whether an instance of one of the named entries has yet to come up.
func (c *change) isTrying(names ...string) bool {
	return slices.ContainsFunc(c.undecided, func(t *trial) bool { return slices.Contains(names, t.instance.entry.Name) })
}

// judgeTrials forgets the instances that have come up, and fails if one cannot. An undo goes on without that.
func (c *change) judgeTrials() (all progress) {
	trials := c.undecided
	c.undecided = nil
	for _, t := range trials {
		switch p := c.judge(t); {
		case p.done:
			t.result = passed
		case p.err == nil:
			c.undecided = append(c.undecided, t)
			all.wakeAt = earliest(all.wakeAt, p.wakeAt)
		case c.failure == nil:
			return p
		default:
			c.fallBack(t)
		}
	}
	return all
}

// judge says whether an instance does its job, and fails if it has ended first.
func (c *change) judge(t *trial) progress {
	in, upAt := t.instance, never
	if in.isService && in.isUp() {
		upAt = in.run.upAt.Add(t.hold)
	}
	state, limit := in.state(), in.next.timeToStart()
	if in.start != nil { // It may wait for its turn among many, or for a long chown.
		limit = max(limit, startupGrace)
	}
	probing := state == starting && in.run != nil || in.waitsOutside()
	switch {
	case in.want != up:
		return progress{err: stoppedMeanwhile(in)}
	case in.stuckRun() != nil:
		return progress{err: in.stuckRun()}
	case in.lastError != "" && in.last == t.lastSeen: // No run has ended, so the error is a shortage or a lost server.
		return halted("%s %s", in.tag, in.lastError)
	case in.lastError != "":
		return c.haltAt(in)
	case in.role.proven(), c.reached(upAt):
		return finished()
	case state == waiting && in.entry.blockedBy != nil:
		return halted("%s is after %s", in.tag, in.entry.blockedBy.whyNotComing())
	case in.isUp(), state == stopping, probing && in.live.ReadyTimeout != procfile.Forever: // Each of these ends by itself.
		t.since = never
		return progress{wakeAt: upAt}
	case in.run != nil:
		t.since = in.run.startedAt
	case t.since.IsZero():
		t.since = c.now
	}
	if giveUpAt := t.since.Add(limit); !c.reached(giveUpAt) {
		return progress{wakeAt: giveUpAt}
	}
	if state == running && in.live.HealthRetries > 0 && in.live.ReadyTimeout != procfile.Forever {
		in.run.failHealth(c.supervisor) // Its end halts the change, which then shows its last lines.
		return progress{}
	}
	return halted("%s is still %s after %s (%s)", in.tag, state, limit, in.detail(c.supervisor))
}

func (c *change) haltAt(in *instance) progress {
	if c.failure == nil {
		c.task.culprit = in.last
	}
	return halted("%s %s", in.tag, in.lastError)
}

func stoppedMeanwhile(in *instance) error {
	return fmt.Errorf("%w: %s was stopped", errCancelled, in.tag)
}

// closeTrials leaves each instance to itself, so that a critical one can stop tend again.
func (c *change) closeTrials() {
	for _, t := range c.trials {
		in := t.instance
		in.trial = nil
		in.suspect = t.result == unproven || t.result == untried && in.suspect
		if in.want != up {
			in.role.dismiss(c.supervisor) // A cron job has kept its queued run, in case of an undo.
		}
		c.changed(in)
	}
	for _, t := range c.trials {
		c.stopIfVital(t.instance)
	}
}

// The rest of the package asks only these questions about a trial.

// stopIfVital stops tend if an instance's end calls for that. It spares what
// still serves where the operator's change is to blame.
func (s *supervisor) stopIfVital(in *instance) {
	if in.trial == nil && !(in.suspect && in.entry.tally.up > 0) {
		in.role.stopIfVital(s)
	}
}

// isExcused reports whether tend health passes over an instance, as a change is adding it, or is
// replacing it while others serve. What a once has prepared is still there while it runs again.
func (in *instance) isExcused() bool {
	if in.trial == nil {
		return false
	}
	return in.trial.was.want == gone || in.entry.Kind == procfile.Once || in.entry.tally.up > 0 && !in.isUp()
}

// isComingBack reports whether an undo has stopped an instance, and will start it again.
func (in *instance) isComingBack() bool {
	return in.trial != nil && in.trial.isReturning && in.trial.was.isWorking()
}

// isPutAside reports whether a change has stopped an instance, and may yet bring it back.
func (in *instance) isPutAside() bool { return in.trial != nil && in.want != up }
