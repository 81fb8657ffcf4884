package supervisor

import (
	"fmt"
	"time"

	"tend/internal/control"
	"tend/internal/procfile"
)

// maxOverlap bounds the runs of one instance under overlap = allow, so that a
// job that hangs every minute cannot use up the container.
const maxOverlap = 100

// A cronJob runs when its entry's schedule, or tend trigger, fires it.
type cronJob struct {
	commonRole
	owed     bool
	original *cronJob // if it exists only to run beside that one
	misses   int      // runs that failed or were skipped, in a row
	lastMiss string

	// These are told how the run that is owed, and the one under way, ended. nil
	// means that it was stopped before it began.
	awaitOwed, awaitRun func(*outcome)
}

func (*cronJob) traits() traits { return traits{initial: idle, job: true} }

func (c *cronJob) reset() { c.owed = c.in.next.Schedule.Reboot && c.original == nil }

func (c *cronJob) advance(s *supervisor) {
	if c.owed && s.mayStart(c.in) {
		s.startRun(c.in, noStdin)
	}
}

// fire makes a run owed, by the entry's overlap policy, and returns who owes it.
func (c *cronJob) fire(s *supervisor) (*cronJob, error) {
	in := c.in
	switch policy := in.entry.Overlap; {
	case in.want != up && in.trial.isOpen(): // what took its place may still be ending
		return nil, fmt.Errorf("%s is waiting for a change to be undone", in.tag)
	case in.waitsOutside(), in.start != nil && in.entry.files.stalled():
		return nil, fmt.Errorf("%s", s.explain(in))
	case policy == procfile.Allow && (in.run != nil || c.owed):
		return c.fireTwin(s)
	case c.owed:
		return nil, fmt.Errorf("%s has a run waiting already", in.tag)
	case policy == procfile.Skip && in.run != nil:
		return nil, fmt.Errorf("%s has been running for %s", in.tag, s.since(in.run.startedAt))
	}
	c.owed = true
	s.changed(in)
	return c, nil
}

// fireTwin gives the run to a twin of the instance, so that it has pipes of its
// own. Twins are kept for the next time.
func (c *cronJob) fireTwin(s *supervisor) (*cronJob, error) {
	var free *cronJob
	busy := 1
	for _, other := range c.in.entry.instances {
		switch twin := other.role.(*cronJob); {
		case twin.original != c || other.want == gone:
		case other.busy() || twin.owed:
			busy++
		default:
			free = twin
		}
	}
	if free == nil && busy >= maxOverlap {
		return nil, fmt.Errorf("%s has %d runs going, which is the limit", c.in.tag, busy)
	} else if free == nil {
		free = s.addInstance(c.in.entry, c.in.number).role.(*cronJob)
	}
	free.original, free.owed = c, true
	s.putBack(free.in, c.in.want, idle)
	return free, nil
}

// isTwin reports whether an instance exists only to run beside another of its number.
func isTwin(in *instance) bool {
	c, ok := in.role.(*cronJob)
	return ok && c.original != nil
}

// withTwins returns an instance, and those that run beside it.
func withTwins(in *instance) []*instance {
	all := []*instance{in}
	if c, ok := in.role.(*cronJob); ok {
		for _, other := range in.entry.instances {
			if other.role.(*cronJob).original == c {
				all = append(all, other)
			}
		}
	}
	return all
}

// take makes the run that was owed the one under way.
func (c *cronJob) take() { c.owed, c.awaitRun, c.awaitOwed = false, c.awaitOwed, nil }

func (c *cronJob) started(s *supervisor, r *run) {
	c.take()
	c.commonRole.started(s, r)
}

func (c *cronJob) notStarted(s *supervisor, err error) {
	if !isShortage(err) {
		c.take()
	}
	s.failStart(c.in, err)
}

func (c *cronJob) ended(s *supervisor, r *run, end *outcome) {
	r.logEnd(s, end, "")
	if c.awaitRun != nil {
		c.awaitRun(end)
		c.awaitRun = nil
	}
	if r.dismissed {
		return
	}
	c.countRun(end.failed, end.text)
	if c.in.next.Schedule.Reboot && !c.owed {
		s.settle(c.in, end.rest())
	} else {
		s.settle(c.in, idle)
	}
}

// countRun keeps the count that unhealthy-after goes by.
func (c *cronJob) countRun(missed bool, how string) {
	switch {
	case c.original != nil:
		c.original.countRun(missed, how)
	case missed:
		c.misses, c.lastMiss = c.misses+1, how
	default:
		c.misses = 0
	}
}

func (c *cronJob) dismiss(*supervisor) {
	c.owed = false
	if c.awaitOwed != nil {
		c.awaitOwed(nil)
		c.awaitOwed = nil
	}
}

func (c *cronJob) ready() bool { return c.in.entry.cleared }

func (c *cronJob) upAt(now time.Time, _ time.Duration) time.Time {
	if state := c.in.state(); state == waiting || state == stopping || c.owed && c.in.run == nil {
		return never
	}
	return now
}

func (c *cronJob) unhealthy(*supervisor) string {
	if limit := c.in.entry.UnhealthyAfter; limit == 0 || c.misses < limit || c.in.want != up {
		return ""
	}
	return fmt.Sprintf("%s has failed or skipped its last %d runs; the last %s", c.in.tag, c.misses, c.lastMiss)
}

func (c *cronJob) describe(r *control.InstanceReport) {
	if next := c.in.entry.schedule.deadline(); !next.IsZero() && c.in.want == up {
		r.NextRun = next.Format(time.RFC3339)
	}
}
