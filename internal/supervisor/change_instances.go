package supervisor

import (
	"fmt"
	"slices"
	"time"

	"tend/internal/phrase"
	"tend/internal/procfile"
)

// This file has the operations that replace, add and remove instances. Restarts, scales and reloads share them.

// restartNamed plans tend restart.
type restartNamed struct{ names []string }

func (restartNamed) String() string { return "planning" }

func (op restartNamed) advance(c *change) stepResult {
	instances, err := c.startable(op.names)
	if err != nil {
		return stepResult{err: err}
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
		starts = append(starts, start...)
		rolls = append(rolls, roll...)
	}
	return c.then(slices.Concat(starts, rolls, []operation{awaitUp{}})...)
}

// planReplacement returns the operations that give instances of one entry new runs. Instances that are not
// running have nothing to lose, and start together. The others are replaced in turn: the first alone, then
// a quarter at a time if the entry has a probe, or else one at a time.
func planReplacement(instances []*instance, inReload bool) (start, roll []operation) {
	e := instances[0].entry
	minUptime, quarter := settleTime, 1
	if len(instances) > 1 {
		minUptime = canaryTime
	}
	if e.Ready != nil || e.Health != nil {
		quarter = max(len(instances)/4, 1)
	}
	var idle, failing, serving []*instance
	for _, in := range instances {
		switch {
		case !in.isRunning(), inReload && in.entry.runsJobs():
			idle = append(idle, in)
		case !in.isUp() || in.suspect:
			failing = append(failing, in)
		default:
			serving = append(serving, in)
		}
	}
	if idle != nil {
		start = []operation{&replace{instances: idle, minUptime: minUptime, inReload: inReload}}
		minUptime = settleTime
	}
	rest := slices.Concat(failing, serving)
	size := 1
	for len(rest) > 0 {
		roll = append(roll, awaitUp{}, &replace{instances: rest[:size], minUptime: minUptime})
		rest = rest[size:]
		size = min(quarter, len(rest))
		minUptime = settleTime
	}
	if e.Kind == procfile.Daemon && e.count() == 1 && serving != nil {
		roll = append([]operation{awaitUp{}}, withWorkersPaused([]*entry{e}, append(roll, awaitUp{})...)...)
	}
	return start, roll
}

// replace gives several instances of one entry new runs at once. If any of them is busy, it first checks that they
// could start, so that it stops no run in vain. It makes no such check for a cron entry.
type replace struct {
	instances []*instance
	minUptime time.Duration
	inReload  bool // In a reload a running job is left to finish, and the next job gets the new definition.

	fileWait
	refusal error
}

func (op *replace) String() string { return "replacing " + tagsOf(op.instances) }

func (op *replace) advance(c *change) stepResult {
	e := op.instances[0].entry
	if c.isAwaiting(e.After...) {
		return stepResult{}
	}
	if op.hasBegun() || e.scheduler == nil && slices.ContainsFunc(op.instances, (*instance).busy) {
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
			return stepResult{err: stoppedMeanwhile(in)}
		}
		if err := in.checkSignallable(c.Kernel); err != nil {
			return stepResult{err: err}
		}
	}
	e.misses = streak{}
	for _, in := range op.instances {
		if op.inReload && in.entry.runsJobs() && in.run != nil {
			c.setNext(in, e.definition)
			in.role.reset()
			continue
		}
		ic := c.track(in)
		in.next, in.held = e.definition, nil
		c.dismissFor(c.task, in, up)
		c.revive(in)
		c.expectUp(ic, op.minUptime)
	}
	return finished()
}

// withWorkersPaused returns the operations, which stop the entries in toStop, between a pauseWorkers and its
// resumeWorkers. The change must not be waiting for any instance to come up when the pause begins, because a
// paused worker cannot come up.
func withWorkersPaused(toStop []*entry, operations ...operation) []operation {
	pause := &pauseWorkers{toStop: toStop}
	return slices.Concat([]operation{pause}, operations, []operation{resumeWorkers{pause}})
}

// pauseWorkers has the tube workers that are after a daemon finish their jobs, and take no more, before that daemon
// is stopped. The daemon may be their beanstalkd, and a job that ends without its connection runs again.
type pauseWorkers struct {
	// These entries are about to be stopped. A tube entry among them needs no pause, because the order of stops
	// already makes its daemon wait for it.
	toStop   []*entry
	daemon   *entry // tend status names this daemon.
	workers  []*entry
	giveUpAt time.Time
}

func (op *pauseWorkers) String() string { return "waiting for the jobs that need " + op.daemon.Name }

func (op *pauseWorkers) willStop(e *entry) bool {
	return e.Kind == procfile.Daemon && e.tally.up > 0 && slices.Contains(op.toStop, e)
}

func (op *pauseWorkers) advance(c *change) stepResult {
	if op.workers == nil {
		var limit time.Duration
		for _, e := range c.entries {
			i := slices.IndexFunc(e.after, op.willStop)
			if i >= 0 && e.Kind == procfile.Tube && !slices.Contains(op.toStop, e) {
				op.daemon = e.after[i]
				op.workers = append(op.workers, e)
				limit = max(limit, e.StopTimeout.Kill)
			}
		}
		op.giveUpAt = c.after(limit)
		c.setPaused(op.workers, true)
	}
	for _, e := range op.workers {
		isConnected := slices.ContainsFunc(e.instances, func(in *instance) bool { return in.roleState != "" })
		if isConnected && !c.reached(op.giveUpAt) {
			return stepResult{wakeAt: op.giveUpAt}
		}
	}
	return finished()
}

// setPaused sets whether the workers of some entries refrain from taking jobs. A halt ends every pause.
func (c *change) setPaused(entries []*entry, isPaused bool) {
	for _, e := range entries {
		if e.isPaused == isPaused {
			continue
		}
		e.isPaused = isPaused
		for _, in := range e.instances {
			c.wake(in)
		}
	}
}

// resumeWorkers ends a pause.
type resumeWorkers struct{ *pauseWorkers }

func (op resumeWorkers) advance(c *change) stepResult {
	c.setPaused(op.workers, false)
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

// scale carries out tend scale.
type scale struct{ pairs []string }

func (scale) String() string { return "planning" }

func (op scale) advance(c *change) stepResult {
	counts, err := c.parseCounts(op.pairs)
	if err != nil {
		return stepResult{err: err}
	}
	for _, e := range c.entries {
		if count, changes := counts[e]; changes {
			c.scope = append(c.scope, e)
			c.remember(e)
			e.scaled = true
			if e.count() == 0 && count > 0 && e.dependenciesReady && e.runsJobs() {
				// The entry's files were not checked while it had no instance, so e.accepted is missing or out of
				// date. Clearing it makes checkJobs record the files as they are now, for a later undo to compare
				// with.
				e.accepted = nil
				e.checkJobs(c.supervisor)
			}
			if err := c.setCount(e, count); err != nil {
				return stepResult{err: err}
			}
			if left := jobsLeft(e); left != "" {
				c.say("%s: its count is now %d%s", e.Name, count, left)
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
		c.track(in)
		c.leave(in, gone)
	}
	for _, in := range c.grow(e, count) {
		in.held = e.instances[0].held
		ic := c.track(in)
		ic.was.want = gone
		c.expectUp(ic, settleTime)
	}
	return nil
}

// leave takes an instance out of service, and adds it to c.leaving for awaitLeft. A running job or once is left to
// finish, and awaitLeft does not wait for it. But if an entry of another kind has the same name, as in the undo of
// a change of kind, the run is stopped, because the two entries use the same tags.
func (c *change) leave(in *instance, next want) {
	in.beginSpawned(c.supervisor)
	isNamesake := func(e *entry) bool { return e.Name == in.entry.Name && e.Kind != in.entry.Kind }
	if !in.isService && in.run != nil && in.isRunning() && !slices.ContainsFunc(c.entries, isNamesake) {
		c.retire(in, next)
	} else {
		c.dismissFor(c.task, in, next)
	}
	c.leaving = append(c.leaving, in)
}

// awaitFinish waits until some entries have no job or once under way, so that a new run does not begin beside an
// old one. It fails after limit. It pauses the entries' tube workers meanwhile, as the workers of a busy tube
// might otherwise never be idle together.
type awaitFinish struct {
	entries  []*entry
	limit    time.Duration
	giveUpAt time.Time
}

func (op *awaitFinish) unfinished() *entry {
	for _, e := range op.entries {
		if slices.ContainsFunc(e.instances, (*instance).hasWorkInHand) {
			return e
		}
	}
	return nil
}

func (op *awaitFinish) String() string {
	if e := op.unfinished(); e != nil {
		return "waiting for " + e.Name + " to finish"
	}
	return "planning"
}

func (op *awaitFinish) advance(c *change) stepResult {
	op.giveUpAt = earliest(op.giveUpAt, c.after(op.limit))
	e := op.unfinished()
	c.setPaused(op.entries, e != nil)
	switch {
	case e == nil:
		return finished()
	case c.reached(op.giveUpAt):
		return halted("%s is still running; reload when it has finished, or end it with tend stop %[1]s, which holds until tend restart %[1]s", e.Name)
	}
	return stepResult{wakeAt: op.giveUpAt}
}
