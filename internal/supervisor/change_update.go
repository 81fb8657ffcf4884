package supervisor

import (
	"slices"
	"strings"

	"tend/internal/procfile"
)

// update adds or alters the entry that def names, once the entries that it is after have come up.
type update struct {
	*reload
	def *definition
}

func (op update) String() string { return "waiting for what " + op.def.Name + " is after" }

func (op update) advance(c *change) stepResult {
	r, def, e := op.reload, op.def, op.byName[op.def.Name]
	switch {
	case r.isUnchecked(def.Name):
		return c.then(awaitUp{}, checkAhead{r}, op)
	case c.isAwaiting(def.After...):
		return stepResult{}
	}
	delete(r.willRun, def.Name)
	switch {
	case e == nil:
		return c.then(r.afterRemovals(def, add{r, def})...)
	case !e.dependenciesReady:
		// The entry has not started yet, and its new after setting may let it start. So, as for a new entry, the
		// removals come first.
		return c.then(r.afterRemovals(def, &alter{reload: r, entry: e, def: def})...)
	}
	return c.then(&alter{reload: r, entry: e, def: def})
}

// afterRemovals puts a remove ahead of operations that start instances of def, because a removed entry
// may hold their port. It adds none for a once, so that the removed entries are still serving if the once fails.
func (r *reload) afterRemovals(def *definition, operations ...operation) []operation {
	if def.Kind == procfile.Once || r.hasRemovedAll {
		return operations
	}
	return append([]operation{&remove{reload: r}}, operations...)
}

// add makes a new entry and its instances. It does not itself wait for them to come up: a later awaitUp does.
type add struct {
	*reload
	def *definition
}

func (op add) String() string { return "adding " + op.def.Name }

func (op add) advance(c *change) stepResult {
	e := c.newEntry(op.def, len(c.entries))
	if e.Kind == procfile.Cron {
		c.reschedule(e, earliest(op.cronRemovedAt, c.wall))
	}
	c.entries = append(c.entries, e)
	op.byName[e.Name] = e
	was := c.remember(e)
	// The entry is recorded as having been removed before the change, so that an undo removes it.
	was.removed = true
	c.setAfter(e, lookUp(op.byName, e.After))
	if e.Count > 0 {
		c.say("%s: started, as it is new", e.Name)
	}
	err := c.setCount(e, e.Count)
	return stepResult{done: err == nil, err: err}
}

// alter brings an entry's instances, and then their count, in line with def. It replaces
// those that a new start would change, and the others take on def as they are.
type alter struct {
	*reload
	entry *entry
	def   *definition

	fileWait
	fingerprints []fingerprint // Element n-1 is the fingerprint that instance n would have if it started from def.
	before       fingerprint   // This is instance 1's fingerprint under the old definition. It is set only if no run can be compared.
	unsettled    []*comparison // These daemons are not steadily up, so their files are compared with those of their last good run.
}

func (op *alter) String() string { return "comparing " + op.def.Name }

func (op *alter) advance(c *change) stepResult {
	e, def, old := op.entry, op.def, op.entry.definition
	staying := e.count()
	if def.Count != old.Count {
		// A count that tend scale has set stands, unless the Procfile's has changed.
		staying = min(staying, def.Count)
	}
	if !op.hasBegun() {
		for _, in := range e.instances {
			if in.isService && in.lastGood != nil && in.state() != done && !c.hasSettled(in) {
				op.unsettled = append(op.unsettled, &comparison{instance: in, earlier: in.lastGood})
			}
		}
	}
	hasRunToCompare := e.scheduler == nil && slices.ContainsFunc(e.instances, func(in *instance) bool { return in.want == up && in.live != nil })
	if op.hasBegun() || staying > 0 && (!e.files.stalled() || e.tally.up > 0) {
		if p := op.await(c.supervisor, e.files, func() { op.read(old, staying, hasRunToCompare) }); !p.done {
			return p
		}
	}
	stale, reasons := op.findStale()
	if e.Kind == procfile.Once && slices.ContainsFunc(stale, (*instance).isRunning) {
		return c.then(&awaitFinish{entries: []*entry{e}, limit: def.timeToStart()}, &alter{reload: op.reload, entry: e, def: def})
	}
	givesUpWork := slices.ContainsFunc(stale, (*instance).isRunning) || e.runsJobs() && reasons != nil
	if givesUpWork && len(c.awaited) > 0 {
		return c.then(awaitUp{}, &alter{reload: op.reload, entry: e, def: def})
	}
	c.remember(e)
	e.definition = def
	c.setAfter(e, lookUp(op.byName, def.After))
	for _, in := range e.instances {
		switch {
		case in.want != up, in.live == nil, e.scheduler != nil, op.fingerprints == nil:
			// An instance that is not wanted up, has never started, is a cron job or could not be compared gets
			// def only for its next start. So a job that is running is left to finish.
			c.setNext(in, def)
		case in.number <= staying && !slices.Contains(stale, in):
			c.keep(in, def)
		}
	}
	if e.scheduler != nil && !def.hasScheduleOf(old) {
		c.changeSchedule(e, staying)
	}
	op.sayWhy(c, stale, reasons)
	var operations []operation
	if len(stale) > 0 {
		start, roll := planReplacement(stale, true)
		operations = op.afterRemovals(def, slices.Concat(start, roll)...)
	}
	if givesUpWork {
		operations = append(operations, awaitUp{})
	}
	switch {
	case def.Count == old.Count:
	case def.Count < e.count():
		operations = append(operations, awaitUp{}, recount{e}, awaitLeft{})
	default:
		operations = append(operations, op.afterRemovals(def, recount{e})...)
	}
	return c.then(operations...)
}

// read works out the fingerprints under the new definition, and under the old if no run can be compared. It also
// compares the files of the unsettled daemons. It may block.
func (op *alter) read(old *definition, staying int, hasRunToCompare bool) {
	if !hasRunToCompare {
		op.before = old.fingerprint(1)
	}
	if old.Kind == procfile.Cron {
		staying = 1
	}
	for n := 1; n <= staying; n++ {
		op.fingerprints = append(op.fingerprints, op.def.fingerprint(n))
	}
	compareFiles(old, op.unsettled)
}

// findStale returns the instances that are to be replaced, and what has changed for them. A cron
// entry has none, as each of its runs is a new start.
func (op *alter) findStale() (stale []*instance, reasons []string) {
	e, def := op.entry, op.def
	if e.scheduler != nil && op.fingerprints != nil {
		reasons = op.before.differences(op.fingerprints[0])
		if !def.hasScheduleOf(e.definition) {
			reasons = append(reasons, "schedule")
		}
		return nil, reasons
	}
	restartsAll := op.restartSignal != "" && e.Kind == procfile.Daemon && e.tally.busy > 0
	isStale := map[*instance]bool{}
	started := slices.DeleteFunc(slices.Clone(e.instances), func(in *instance) bool { return in.want != up || in.number > len(op.fingerprints) })
	isNotReady := func(name string) bool {
		return op.byName[name] == nil || op.byName[name].asDependency != readyForDependents
	}
	isFreed := !e.dependenciesReady && !slices.Equal(def.After, e.After) && !slices.ContainsFunc(def.After, isNotReady)
	if isFreed && len(started) > 0 { // The new after lets the entry start, so the reload must see it come up.
		return started, []string{"after"}
	}
	started = slices.DeleteFunc(started, func(in *instance) bool { return in.live == nil })
	for _, in := range started {
		changed := in.fingerprint.differences(op.fingerprints[in.number-1])
		if !e.afterProbesPassed && !slices.EqualFunc(def.AfterProbes, in.live.AfterProbes, (*procfile.Probe).Equal) {
			changed = append(changed, "after")
		}
		if changed == nil && op.hasUnprovenFiles(in) {
			changed = []string{"files"}
		}
		if changed != nil || restartsAll && in.state() != done {
			isStale[in] = true
		}
		if len(changed) > len(reasons) {
			reasons = changed
		}
	}
	// If any instance is stale, those that an earlier change failed to bring up (the suspect ones) are replaced
	// too. They must then come up before a serving instance is stopped.
	stale = slices.DeleteFunc(started, func(in *instance) bool { return !isStale[in] && !(in.suspect && len(isStale) > 0) })
	return stale, reasons
}

func (op *alter) hasUnprovenFiles(in *instance) bool {
	return slices.ContainsFunc(op.unsettled, func(files *comparison) bool { return files.instance == in && files.changed != nil })
}

func (op *alter) sayWhy(c *change, stale []*instance, reasons []string) {
	did := "restarted"
	switch {
	case reasons == nil && op.before.settings != nil:
		did, reasons = "updated for its next start", op.before.differences(op.fingerprints[0])
	case op.entry.runsJobs():
		did = "updated for its next job"
	case !op.entry.dependenciesReady:
		did = "started"
	}
	switch {
	case reasons != nil:
		c.say("%s: %s, as its %s changed", op.def.Name, did, strings.Join(reasons, " and "))
	case len(stale) > 0:
		c.say("%s: %s on %s", op.def.Name, did, op.restartSignal)
	}
}

// setNext gives an instance the definition for its next start.
func (c *change) setNext(in *instance, def *definition) {
	c.log = append(c.log, &redefinition{instance: in, was: c.snapshot(in)})
	in.next, in.held = def, nil
	c.wake(in)
}

// keep gives an instance a new definition without replacing it. The definition applies to the current run as well
// as to the next start.
func (c *change) keep(in *instance, def *definition) {
	c.log = append(c.log, &redefinition{instance: in, was: c.snapshot(in), isLive: true})
	in.next, in.held = def, nil
	in.setLive(c.supervisor, def)
}

// changeSchedule has a cron entry fire by its new definition.
func (c *change) changeSchedule(e *entry, staying int) {
	for _, in := range e.instances {
		if in.want == up && in.number <= staying {
			c.log = append(c.log, restRecord{in, in.rest})
			// revive makes a @reboot job that is done idle again, and queues a run if the new schedule is @reboot.
			c.revive(in)
		}
	}
	c.reschedule(e, c.wall)
}

// recount gives an entry the count of its definition.
type recount struct{ entry *entry }

func (op recount) String() string { return "scaling " + op.entry.Name }

func (op recount) advance(c *change) stepResult {
	e := op.entry
	e.scaled = false
	more := e.Count - e.count()
	if err := c.setCount(e, e.Count); err != nil {
		return stepResult{err: err}
	}
	if more > 0 {
		c.say("%s: started %d more, as its count is now %d", e.Name, more, e.Count)
	} else if more < 0 {
		c.say("%s: stopped %d, as its count is now %d%s", e.Name, -more, e.Count, jobsLeft(e))
	}
	return finished()
}
