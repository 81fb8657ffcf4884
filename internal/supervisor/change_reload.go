package supervisor

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/procfile"
)

// loadOwner owns the file calls that read the Procfile. No entry can have this name.
const loadOwner = "the reload"

// A reload is the state that the operations of one reload share. A reload checks what it can before it
// stops anything, updates the entries in the order of after, and stops removed entries as late as it
// can.
type reload struct {
	restartSignal string // If set, this names the signal that asked for the reload, which then restarts each running daemon too.
	plan          *procfile.Plan
	defs          map[string]*definition
	byName        map[string]*entry // These are the entries that stay, and those added so far.

	unchecked     []*definition        // These have yet to be checked, and are in the order of their updates.
	willRun       map[string]bool      // The reload will run these once entries, and has not yet updated them.
	checks        map[string]*precheck // These checks have passed.
	hasRemovedAll bool                 // Every entry that the new plan lacks has been stopped.
	// cronRemovedAt is when the reload last removed a cron entry. An added cron entry may be the same one renamed,
	// so its ticks count from this time, and none is lost in between.
	cronRemovedAt time.Time
}

// reloadAndRestart queues the reload that a signal asks for, which also restarts each running daemon.
func (s *supervisor) reloadAndRestart(signalName string) {
	name := "reload on " + signalName
	if s.shutdown != nil || slices.ContainsFunc(s.tasks.tasks, func(t *task) bool { return t.name == name && !t.begun }) {
		// No reload is queued if tend is stopping, or if one for the same signal has yet to begin, as that one
		// will read the same files.
		return
	}
	s.addChange(s.newTask(name, func(control.Response) {}), &load{reload: reload{restartSignal: signalName}})
}

// load is the first operation of a reload. It reads the Procfile again, opens its new sockets, and plans the other
// operations.
type load struct {
	reload
	fileWait
	opened map[procfile.Address]int
	err    error
}

func (*load) String() string { return "reading the files" }

func (op *load) advance(c *change) stepResult {
	open := maps.Clone(c.listeners)
	op.discard = func() { closeListeners(op.opened) }
	if p := op.await(c.supervisor, c.filesOf(loadOwner), func() { op.err = op.read(c.Load, open) }); !p.done {
		return p
	}
	c.scope = slices.Clone(c.entries)
	if op.err != nil {
		return stepResult{err: op.err}
	}
	maps.Copy(c.listeners, op.opened)
	return op.begin(c)
}

// read loads the plan, and opens those of its sockets that are not open yet. It may block.
func (op *load) read(load func() (*procfile.Plan, error), open map[procfile.Address]int) (err error) {
	if op.plan, err = load(); err != nil {
		return exit.Usagef("nothing was changed:\n%w", err)
	}
	if op.opened, err = openListeners(op.plan, open); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	return nil
}

// begin plans the operations of a reload whose plan has been read.
func (r *reload) begin(c *change) stepResult {
	old, plan := c.Plan, r.plan
	if plan.Name != old.Name || plan.Socket != old.Socket || loggerCommand(plan) != loggerCommand(old) {
		const note = "name, socket and logger stay as they were until tend itself is restarted"
		c.task.notes = append(c.task.notes, note)
		c.warn(note)
	}
	plan.Name, plan.Socket, plan.Logger = old.Name, old.Socket, old.Logger
	r.byName = map[string]*entry{}
	r.willRun = map[string]bool{}
	r.checks = map[string]*precheck{}
	r.defs, r.unchecked = definitionsOf(plan)
	// Sorting by depth keeps an entry that waits for another from delaying those that need not wait.
	slices.SortStableFunc(r.unchecked, func(a, b *definition) int { return a.depth - b.depth })
	// The limits are checked with the counts that the entries will have. An entry whose count is unchanged in the
	// Procfile keeps its present count, which tend scale may have set.
	counts := map[string]int{}
	for _, e := range c.entries {
		def := r.defs[e.Name]
		if e.removed || def == nil || def.Kind != e.Kind {
			continue
		}
		r.byName[e.Name] = e
		if def.Count == e.Count {
			counts[e.Name] = e.count()
		}
	}
	if err := c.checkLimits(plan, counts); err != nil {
		return stepResult{err: fmt.Errorf("nothing was changed: %w", err)}
	}
	operations := []operation{checkAhead{r}, announce{r}, &remove{reload: r, onlyClashes: true}}
	for _, def := range r.unchecked {
		if r.byName[def.Name] == nil && def.Count > 0 {
			c.toAdd = append(c.toAdd, def)
		}
		operations = append(operations, update{r, def})
	}
	return c.then(append(operations, &remove{reload: r}, awaitUp{}, adopt{r})...)
}

func loggerCommand(plan *procfile.Plan) string {
	if plan.Logger == nil {
		return ""
	}
	return plan.Logger.Command.Source
}

// announce logs the notes of a plan that has passed its check.
type announce struct{ *reload }

func (announce) String() string { return "planning" }

func (op announce) advance(c *change) stepResult {
	c.logPlan(op.plan)
	return finished()
}

// remove stops the entries that the new plan lacks. An added entry may be replacing one of them. So if any
// is busy, remove first waits for the after probes of the added entries, to keep the outage short.
type remove struct {
	*reload
	// onlyClashes limits the removal to once entries, which must not run beside their successors, and
	// to entries whose name the new plan gives to another kind.
	onlyClashes bool
	hasWaited   bool
}

func (*remove) String() string { return "stopping what is gone" }

func (op *remove) advance(c *change) stepResult {
	lacking := slices.DeleteFunc(slices.Clone(c.entries), func(e *entry) bool {
		clashes := e.Kind == procfile.Once || op.defs[e.Name] != nil
		return op.byName[e.Name] == e || op.onlyClashes && !clashes
	})
	if !op.hasWaited {
		op.hasWaited = true
		return c.then(op.afterWaits(c, lacking)...)
	}
	for _, e := range lacking {
		if e.removed {
			continue
		}
		c.hasRemovedDaemon = c.hasRemovedDaemon || e.Kind == procfile.Daemon && e.tally.up > 0
		if e.scheduler != nil {
			op.cronRemovedAt = c.wall
		}
		c.remember(e)
		c.setRemoved(e, true)
		if err := c.setCount(e, 0); err != nil {
			return stepResult{err: err}
		}
		if def := op.defs[e.Name]; def != nil {
			c.say("%s: stopped, as it is now a %s entry", e.Name, def.Kind)
		} else {
			c.say("%s: stopped, as it is gone%s", e.Name, jobsLeft(e))
		}
	}
	op.hasRemovedAll = !op.onlyClashes
	return c.then(awaitLeft{})
}

// afterWaits returns the operations that remove the given entries: first the waits that must come before the
// removal, and then op itself, with the tube workers paused around it. An earlier change may have removed some of
// the entries already, and left their jobs to finish.
func (op *remove) afterWaits(c *change, lacking []*entry) (waits []operation) {
	isDue, isBusy := false, false
	finish := &awaitFinish{entries: lacking}
	for _, e := range lacking {
		isDue = isDue || !e.removed
		isBusy = isBusy || !e.removed && e.tally.busy > 0
		finish.limit = max(finish.limit, e.timeToStart())
	}
	if isDue {
		waits = append(waits, awaitUp{})
	}
	for _, def := range c.toAdd {
		if isBusy && len(def.AfterProbes) > 0 && op.byName[def.Name] == nil {
			waits = append(waits, &awaitOutside{def: def})
		}
	}
	if op.onlyClashes {
		return append(waits, withWorkersPaused(lacking, finish, op)...)
	}
	return append(waits, withWorkersPaused(lacking, op)...)
}

// jobsLeft returns a clause to append to a line about stopped instances of e, if any of them has a run that is
// left to finish. Otherwise it returns "".
func jobsLeft(e *entry) string {
	if slices.ContainsFunc(e.instances, (*instance).isLeftToFinish) {
		return "; what it has begun is left to finish"
	}
	return ""
}

func (s *supervisor) setRemoved(e *entry, removed bool) {
	e.removed = removed
	s.entryChanged(e)
	s.wake(e)
	s.wakeSchedule(e)
}

// outage returns why a reload makes tend health fail, or "". A reload that removes a daemon that was up, and adds
// other daemons, may be renaming a service. So health fails from the removal until every added daemon is up. If
// the reload halts, health fails until the undo has begun to start the stopped daemons again. A reload that adds
// no daemon causes no outage.
func (c *change) outage() string {
	isYetToReturn := func(ic *instanceChange) bool {
		return ic.instance.isService && ic.instance.want != up && ic.was.isWorking()
	}
	if !c.hasRemovedDaemon || c.failure != nil && !slices.ContainsFunc(c.tracked, isYetToReturn) {
		return ""
	}
	for _, def := range c.toAdd {
		e := c.entryNamed(def.Name)
		isUp := e != nil && e.definition == def && !e.removed && !c.isAwaiting(def.Name)
		if def.Kind == procfile.Daemon && !isUp {
			return def.Name + " is not up yet, and the reload has stopped what it removes"
		}
	}
	return ""
}

// awaitOutside waits for the probes in the after of an entry that is yet to be added.
type awaitOutside struct {
	def  *definition
	wait *outsideWait
}

func (op *awaitOutside) String() string { return "waiting for what " + op.def.Name + " is after" }

func (op *awaitOutside) advance(c *change) stepResult {
	if op.wait == nil {
		op.wait = newOutsideWait(c.supervisor, op.def, 1, op.def.timeToStart(), &c.tasks)
	}
	p := op.wait.result(c.supervisor)
	if p.err != nil {
		return halted("%s cannot start: %w", op.def.Name, p.err)
	}
	return p
}

// adopt makes the new plan tend's own, once every entry follows it.
type adopt struct{ *reload }

func (adopt) String() string { return "finishing" }

func (op adopt) advance(c *change) stepResult {
	var entries []*entry
	for _, spec := range op.plan.Entries {
		e := op.byName[spec.Name]
		entries = append(entries, e)
		switch checked := op.checks[e.Name]; {
		case checked == nil:
		case e.runsJobs():
			e.accepted = checked.sources
			c.takeCheck(e, checked.err)
		case e.Kind == procfile.Once && e.count() == 1 && e.tally.unready == 0 && checked.err == nil:
			// The once is done, and its files are now accepted, so they are recorded as its last good ones. Its
			// run has not recorded them if it took place in an earlier reload that halted.
			e.instances[0].lastGood = checked.sources
		}
	}
	c.entries = append(entries, slices.DeleteFunc(c.entries, func(e *entry) bool { return !e.removed })...)
	c.Plan = op.plan
	c.fitTags()
	if c.task.lines == nil {
		c.say("nothing has changed that needs a start or a stop")
	}
	return finished()
}
