package supervisor

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tend/internal/control"
	"tend/internal/environ"
	"tend/internal/exit"
	"tend/internal/guard"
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

	unchecked     []*definition     // These have yet to be checked, and are in the order of their updates.
	willRun       map[string]bool   // The reload will run these once entries, and has not yet updated them.
	checks        map[string]*check // These checks have passed.
	hasRemovedAll bool              // Every entry that the new plan lacks has been stopped.
}

// reloadAndRestart is the reload action of a signal.
func (s *supervisor) reloadAndRestart(signalName string) {
	name := "reload on " + signalName
	if s.shutdown != nil || slices.ContainsFunc(s.tasks.tasks, func(t *task) bool { return t.name == name && !t.begun }) {
		// A queued reload will see all that this one would.
		return
	}
	s.addChange(s.newTask(name, func(control.Response) {}), &load{reload: reload{restartSignal: signalName}})
}

// load reads the files again, and plans the rest of a reload.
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
		c.task.note = "name, socket and logger stay as they were until tend itself is restarted"
		c.warn("%s", c.task.note)
	}
	plan.Name, plan.Socket, plan.Logger = old.Name, old.Socket, old.Logger
	r.byName = map[string]*entry{}
	r.willRun = map[string]bool{}
	r.checks = map[string]*check{}
	r.defs, r.unchecked = definitionsOf(plan)
	// Sorting by depth keeps an entry that waits for another from delaying those that need not wait.
	slices.SortStableFunc(r.unchecked, func(a, b *definition) int { return a.depth - b.depth })
	// An entry whose count is unchanged in the file keeps the one that tend scale gave it.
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
	due := slices.DeleteFunc(slices.Clone(c.entries), func(e *entry) bool {
		clashes := e.Kind == procfile.Once || op.defs[e.Name] != nil
		return e.removed || op.byName[e.Name] == e || op.onlyClashes && !clashes
	})
	if !op.hasWaited && len(due) > 0 {
		op.hasWaited = true
		isBusy := slices.ContainsFunc(due, func(e *entry) bool { return e.tally.busy > 0 })
		waits := []operation{awaitUp{}}
		for _, def := range c.toAdd {
			if isBusy && len(def.AfterProbes) > 0 && op.byName[def.Name] == nil {
				waits = append(waits, &awaitOutside{def: def})
			}
		}
		return c.then(append(waits, op)...)
	}
	for _, e := range due {
		c.hasRemovedDaemon = c.hasRemovedDaemon || e.Kind == procfile.Daemon && e.tally.up > 0
		c.remember(e)
		c.setRemoved(e, true)
		if def := op.defs[e.Name]; def != nil {
			c.say("%s: stopped, as it is now a %s entry", e.Name, def.Kind)
		} else {
			c.say("%s: stopped, as it is gone", e.Name)
		}
		if err := c.setCount(e, 0); err != nil {
			return stepResult{err: err}
		}
	}
	op.hasRemovedAll = !op.onlyClashes
	return c.then(awaitLeft{})
}

func (s *supervisor) setRemoved(e *entry, removed bool) {
	e.removed = removed
	s.entryChanged(e)
	s.wake(e)
	s.wakeSchedule(e)
}

// outage returns why tend health fails during a reload, or "". It fails from the removal of a running
// daemon until every added daemon is up, because one of those may be its successor.
func (c *change) outage() string {
	if !c.hasRemovedDaemon {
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
		if checked := op.checks[e.Name]; checked != nil && e.runsJobs() {
			e.accepted = checked.sources
			c.takeCheck(e, checked.err)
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

// checkAhead checks that each entry could start. It defers the check of an entry that is after a once
// which has yet to run, because that once may supply what the entry lacks.
type checkAhead struct{ *reload }

func (checkAhead) String() string { return "planning" }

func (op checkAhead) advance(c *change) stepResult {
	var checks []operation
	for _, def := range op.unchecked {
		checks = append(checks, &check{reload: op.reload, def: def})
	}
	op.unchecked = nil
	return c.then(checks...)
}

// isUnchecked reports whether the check of an entry has been left for later.
func (r *reload) isUnchecked(name string) bool { return slices.Contains(r.unchecked, r.defs[name]) }

// check checks that one entry could start from its new definition. An error that the old definition has
// too is no reason to refuse the new one, unless it is a secret that has lost its value.
type check struct {
	*reload
	def *definition

	fileWait
	sources guard.Sources
	err     error
	refusal error
	runs    bool // The entry is a once that will run.
}

func (op *check) String() string { return "checking " + op.def.Name }

func (op *check) advance(c *change) stepResult {
	def := op.def
	e := op.byName[def.Name]
	files := c.filesOf(def.Name)
	count := def.Count
	var old *definition
	var lastRun fingerprint
	var lastGood guard.Sources
	if e != nil {
		old = e.definition
		if def.Count == old.Count {
			count = e.count() - e.tally.stopped
		}
		if e.count() >= max(count, 1) && e.tally.unready == 0 {
			lastRun, lastGood = e.instances[0].fingerprint, e.instances[0].lastGood
		}
	}
	switch {
	case op.hasBegun():
	case slices.ContainsFunc(def.After, func(name string) bool { return op.willRun[name] || op.isUnchecked(name) }):
		op.unchecked = append(op.unchecked, def)
		return finished()
	case count <= 0, e != nil && files.stalled():
		return finished()
	}
	if p := op.await(c.supervisor, files, func() { op.read(c.Kernel, old, min(count, 2), lastRun) }); !p.done {
		return p
	}
	// A once may lack an env file before its first run, but may not lose one.
	lost := op.sources.LostSince(lastGood)
	if lost != "" && op.err == nil && def.Kind == procfile.Once {
		op.refusal = fmt.Errorf("%s is missing, and its last run had that", lost)
	}
	outcome := "nothing was changed"
	if len(c.tracked) > 0 {
		outcome = "halted"
	}
	switch {
	case op.refusal != nil && e != nil && e.tally.busy > 0:
		return stepResult{err: fmt.Errorf("%s: %w", outcome, leftAsItIs(tagOf(def.Name, 1), op.refusal))}
	case op.refusal != nil:
		return stepResult{err: fmt.Errorf("%s: %s could not start: %v", outcome, def.Name, op.refusal)}
	}
	op.checks[def.Name] = op
	op.willRun[def.Name] = op.runs
	return finished()
}

// read checks a start of instance n. The caller picks instance 2 if there is one, as it can clash with
// instance 1. It may block.
func (op *check) read(k Kernel, old *definition, n int, lastRun fingerprint) {
	op.sources, op.err = op.def.check(k, n)
	op.refusal = op.err
	if op.refusal != nil && old != nil && !errors.Is(op.refusal, environ.ErrNoValue) {
		// These errors have no identity across two checks, so "the same error" means the same message.
		if _, err := old.check(k, n); err != nil && err.Error() == op.refusal.Error() {
			op.refusal = nil
		}
	}
	if op.refusal == nil {
		op.refusal = op.def.checkOwners(n, old)
	}
	op.runs = op.def.Kind == procfile.Once && !op.def.fingerprint(1).equals(lastRun)
}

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
	case !e.dependenciesReady: // The entry's new after may let it start.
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

// add starts a new entry, and does not wait for it.
type add struct {
	*reload
	def *definition
}

func (op add) String() string { return "adding " + op.def.Name }

func (op add) advance(c *change) stepResult {
	e := c.newEntry(op.def, len(c.entries))
	c.entries = append(c.entries, e)
	op.byName[e.Name] = e
	was := c.remember(e)
	was.removed = true // An undo removes the entry.
	c.setAfter(e, lookUp(op.byName, e.After))
	if e.Count > 0 {
		c.say("%s: started, as it is new", e.Name)
	}
	return stepResult{done: true, err: c.setCount(e, e.Count)}
}

// alter brings an entry's instances, and then their count, in line with def. It replaces
// those that a new start would change, and the others take on def as they are.
type alter struct {
	*reload
	entry *entry
	def   *definition

	fileWait
	fingerprints []fingerprint // Each instance that stays would have its fingerprint here if it started from def.
	before       fingerprint   // A cron entry's jobs have this fingerprint under the old definition.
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
	if op.hasBegun() || staying > 0 && (!e.files.stalled() || e.tally.up > 0) {
		if p := op.await(c.supervisor, e.files, func() { op.read(old, staying) }); !p.done {
			return p
		}
	}
	stale, reasons := op.findStale()
	if e.Kind == procfile.Once && slices.ContainsFunc(stale, (*instance).isRunning) {
		return c.then(awaitOnce{entry: e, giveUpAt: c.after(def.timeToStart())}, &alter{reload: op.reload, entry: e, def: def})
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
		case in.want != up, in.live == nil, e.schedule != nil, op.fingerprints == nil: // A job in flight is left to finish.
			c.setNext(in, def)
		case in.number <= staying && !slices.Contains(stale, in):
			c.keep(in, def)
		}
	}
	if e.schedule != nil && !def.hasScheduleOf(old) {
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

// read works out the fingerprints. It may block.
func (op *alter) read(old *definition, staying int) {
	if old.Kind == procfile.Cron {
		op.before = old.fingerprint(1)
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
	if e.schedule != nil && op.fingerprints != nil {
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
	// If any instance is stale, each suspect one is replaced too, so that it must come up before a serving one
	// is stopped.
	stale = slices.DeleteFunc(started, func(in *instance) bool { return !isStale[in] && !(in.suspect && len(isStale) > 0) })
	return stale, reasons
}

func (op *alter) hasUnprovenFiles(in *instance) bool {
	return slices.ContainsFunc(op.unsettled, func(files *comparison) bool { return files.instance == in && files.changed != nil })
}

func (op *alter) sayWhy(c *change, stale []*instance, reasons []string) {
	did := "restarted"
	if op.entry.runsJobs() {
		did = "restarted for its next job"
	} else if !op.entry.dependenciesReady {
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

// keep gives an instance a definition that needs no new start.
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
			// The job may have been a @reboot that is done, or may have become a @reboot.
			c.revive(in)
		}
	}
	c.reschedule(e)
}

// awaitOnce lets the runs of a once finish before a reload runs it again, because a migration must not be interrupted.
type awaitOnce struct {
	entry    *entry
	giveUpAt time.Time
}

func (op awaitOnce) String() string { return "waiting for " + op.entry.Name + " to finish" }

func (op awaitOnce) advance(c *change) stepResult {
	switch {
	case !slices.ContainsFunc(op.entry.instances, (*instance).isRunning):
		return finished()
	case c.reached(op.giveUpAt):
		return halted("%s is still running; reload when it has finished, or end it with tend stop %[1]s, reload, and then tend restart %[1]s", op.entry.Name)
	}
	return stepResult{wakeAt: op.giveUpAt}
}

// recount gives an entry the count of its definition.
type recount struct{ entry *entry }

func (op recount) String() string { return "scaling " + op.entry.Name }

func (op recount) advance(c *change) stepResult {
	e := op.entry
	e.scaled = false
	why := fmt.Sprint("as its count is now ", e.Count)
	if more := e.Count - e.count(); more > 0 {
		c.say("%s: started %d more, %s", e.Name, more, why)
	} else if more < 0 {
		c.say("%s: stopped %d, %s", e.Name, -more, why)
	}
	return stepResult{done: true, err: c.setCount(e, e.Count)}
}
