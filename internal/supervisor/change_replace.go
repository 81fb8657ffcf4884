package supervisor

import (
	"fmt"
	"slices"
	"time"

	"tend/internal/phrase"
)

// restart plans tend restart.
type restart struct{ names []string }

func (restart) String() string { return "planning" }

func (op restart) advance(c *change) progress {
	instances, err := c.startable(op.names)
	if err != nil {
		return progress{err: err}
	}
	byEntry := map[*entry][]*instance{}
	for _, in := range instances {
		if byEntry[in.entry] == nil {
			c.scope = append(c.scope, in.entry)
		}
		byEntry[in.entry] = append(byEntry[in.entry], in)
	}
	slices.SortStableFunc(c.scope, func(a, b *entry) int { return a.depth - b.depth })
	var starts, rolls []operation
	for _, e := range c.scope {
		c.remember(e)
		start, roll := planReplacement(byEntry[e], false)
		starts, rolls = append(starts, start...), append(rolls, roll...)
	}
	return c.then(slices.Concat(starts, rolls, []operation{awaitUp{}})...)
}

func (in *instance) isAtWork() bool { return in.state() == running }

// planReplacement returns the operations that give instances of one entry new runs. Those that
// do not serve have nothing to lose, and start together. The others roll: the first alone, and the
// rest a quarter at a time if a probe shows that they serve, or else one at a time.
func planReplacement(instances []*instance, inReload bool) (start, roll []operation) {
	e := instances[0].entry
	hold, quarter := settleTime, 1
	if len(instances) > 1 {
		hold = canaryTime
	}
	if e.Ready != nil || e.Health != nil {
		quarter = max(len(instances)/4, 1)
	}
	var idle, doubtful, sound []*instance
	for _, in := range instances {
		switch {
		case !in.isAtWork(), inReload && in.entry.runsJobs():
			idle = append(idle, in)
		case !in.isUp() || in.suspect:
			doubtful = append(doubtful, in)
		default:
			sound = append(sound, in)
		}
	}
	if idle != nil {
		start = []operation{&replace{instances: idle, hold: hold, inReload: inReload}}
		hold = settleTime
	}
	rest := slices.Concat(doubtful, sound)
	for size := 1; len(rest) > 0; size = min(quarter, len(rest)) {
		roll = append(roll, awaitUp{}, &replace{instances: rest[:size], hold: hold})
		rest, hold = rest[size:], settleTime
	}
	return start, roll
}

// replace gives instances of one entry new runs of its definition, together. It first
// sees that no run is given up for one that plainly cannot start.
type replace struct {
	instances []*instance
	hold      time.Duration
	inReload  bool // A worker's job is left to finish.

	fileWait
	refusal error
}

func (op *replace) String() string { return "replacing " + tagsOf(op.instances) }

func (op *replace) advance(c *change) progress {
	e := op.instances[0].entry
	if c.isTrying(e.After...) {
		return progress{}
	}
	if op.hasBegun() || e.schedule == nil && slices.ContainsFunc(op.instances, (*instance).busy) {
		def := e.definition
		if p := op.await(c.supervisor, e.files, func() { op.refusal = checkEach(c.Kernel, def, op.instances) }); !p.done {
			return p
		}
	}
	if op.refusal != nil {
		return halted("%w", op.refusal)
	}
	for _, in := range op.instances {
		if in.stoppedBy > c.task.number {
			return progress{err: stoppedMeanwhile(in)}
		}
		if err := in.checkSignallable(c.Kernel); err != nil {
			return progress{err: err}
		}
	}
	e.misses = streak{}
	for _, in := range op.instances {
		if op.inReload && in.entry.runsJobs() && in.run != nil {
			c.setNext(in, e.definition)
			in.role.reset()
			continue
		}
		t := c.touch(in)
		in.next, in.held = e.definition, nil
		c.dismissFor(c.task, in, up)
		c.revive(in)
		c.expectUp(t, op.hold)
	}
	return finished()
}

// checkEach returns an error if one of the instances could not start from def. It may block.
func checkEach(k Kernel, def *definition, instances []*instance) error {
	for _, in := range instances {
		_, err := def.check(k, in.number)
		if err == nil {
			err = def.checkOwners(in.number, def)
		}
		if err != nil {
			return leftAsItIs(in.tag, err)
		}
	}
	return nil
}

func leftAsItIs(tag string, err error) error {
	return fmt.Errorf("%s is left as it is, as it could not start again: %v", tag, err)
}

func tagsOf(instances []*instance) string {
	var tags []string
	for _, in := range instances {
		tags = append(tags, in.tag)
	}
	return phrase.List(tags)
}

// scale does tend scale.
type scale struct{ pairs []string }

func (scale) String() string { return "planning" }

func (op scale) advance(c *change) progress {
	counts, err := c.parseCounts(op.pairs)
	if err != nil {
		return progress{err: err}
	}
	for _, e := range c.entries {
		if count, changes := counts[e]; changes {
			c.scope = append(c.scope, e)
			c.remember(e)
			e.scaled = true
			if e.count() == 0 && count > 0 && e.cleared && e.runsJobs() { // No check has looked at its files while it had no instance.
				e.accepted = nil
				e.checkJobs(c.supervisor)
			}
			if err := c.setCount(e, count); err != nil {
				return progress{err: err}
			}
		}
	}
	return c.then(awaitLeft{}, awaitUp{})
}

// setCount gives an entry count instances.
func (c *change) setCount(e *entry, count int) error {
	for _, in := range e.instances {
		if in.want == gone || in.number <= count {
			continue
		}
		if err := in.checkSignallable(c.Kernel); err != nil {
			return err
		}
		c.touch(in)
		c.leave(in, gone)
	}
	for _, in := range c.grow(e, count) {
		in.held = e.instances[0].held
		t := c.touch(in)
		t.was.want = gone
		c.expectUp(t, settleTime)
	}
	return nil
}

// leave dismisses an instance, for awaitLeft to wait for.
func (c *change) leave(in *instance, next want) {
	c.dismissFor(c.task, in, next)
	c.leaving = append(c.leaving, in)
}
