package supervisor

import (
	"fmt"
	"maps"
	"slices"

	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/procfile"
)

// loadOwner owns the calls that read the Procfile. No entry can have its name.
const loadOwner = "the reload"

// A reload is the change from what runs to what the files say now.
type reload struct {
	*change
	restartDaemons bool
	plan           *procfile.Plan
	byName         map[string]*entry // the entries that stay, and those added so far
	unchecked      []*definition     // in the order of their updates
	toAdd          []*definition     // and not up yet
}

// reloadAndRestart is the reload action of a signal.
func (s *supervisor) reloadAndRestart(signalName string) {
	name := "reload on " + signalName
	if s.shutdown != nil || slices.ContainsFunc(s.tasks.tasks, func(t *task) bool { return t.name == name && !t.begun }) {
		return // one that has yet to begin will see all that this one would
	}
	s.addChange(s.newTask(name, func(control.Response) {}), func(c *change) step { return c.reload(true) })
}

// reload reads the files again, and updates each entry in its order. It checks
// what it can before it stops anything, and stops what is gone as late as it can.
func (c *change) reload(restartDaemons bool) step {
	r, held := &reload{change: c, restartDaemons: restartDaemons}, maps.Clone(c.listeners)
	var opened map[procfile.Address]int
	return c.offLoop(c.filesOf(loadOwner), func() func() step {
		plan, err := c.Load()
		if err != nil {
			err = exit.Usagef("nothing was changed:\n%w", err)
		} else if opened, err = openListeners(plan, held); err != nil {
			err = fmt.Errorf("nothing was changed: %w", err)
		}
		return func() step {
			if err != nil {
				return failWith(err)
			}
			maps.Copy(c.listeners, opened)
			return r.begin(plan)
		}
	}, func() { closeListeners(opened) })
}

func (r *reload) begin(plan *procfile.Plan) step {
	old := r.Plan
	if plan.Name != old.Name || plan.Socket != old.Socket || loggerCommand(plan) != loggerCommand(old) {
		r.warn("name, socket and logger stay as they were until tend itself is restarted")
	}
	plan.Name, plan.Socket, plan.Logger = old.Name, old.Socket, old.Logger
	r.plan, r.byName = plan, map[string]*entry{}
	defs, inOrder := definitionsOf(plan)
	counts := map[string]int{} // that stand, even if scale has set them
	for _, e := range r.entries {
		if def := defs[e.Name]; !e.removed && def != nil && def.Kind == e.Kind {
			if r.byName[e.Name] = e; def.Count == e.Count {
				counts[e.Name] = e.count()
			}
		}
	}
	if err := r.checkRoom(plan, counts); err != nil {
		return failWith(fmt.Errorf("nothing was changed: %w", err))
	}
	r.unchecked = inOrder
	steps := []step{later(r.checkAhead), later(func() step {
		r.logPlan(plan)
		// A once must not run beside its successor, nor two entries share a name.
		return r.remove(func(e *entry) bool { return e.Kind == procfile.Once || defs[e.Name] != nil })
	})}
	for _, def := range inOrder {
		if r.byName[def.Name] == nil && def.Count > 0 {
			r.toAdd = append(r.toAdd, def)
		}
		steps = append(steps, later(func() step {
			if len(r.unchecked) > 0 && r.unchecked[0] == def {
				return r.checkAhead()
			}
			return finished
		}), later(func() step { return r.update(def) }))
	}
	return inTurn(append(steps, later(r.removeRest), r.checkStillUp, r.adopt)...)
}

func loggerCommand(plan *procfile.Plan) string {
	if plan.Logger == nil {
		return ""
	}
	return plan.Logger.Command.Source
}

// makeRoom runs work, which starts instances of def. What is gone is stopped
// first, as it may hold their port. It serves on through a once, which may fail.
func (r *reload) makeRoom(def *definition, work func() step) step {
	if def.Kind == procfile.Once {
		return work()
	}
	return inTurn(r.removeRest(), later(work))
}

func (r *reload) removeRest() step { return r.remove(func(*entry) bool { return true }) }

// remove stops those of the entries that the new plan lacks whose turn it is.
// What is being added may take their place, so one that is at work goes on until
// the outside services of that are there.
func (r *reload) remove(isDue func(*entry) bool) step {
	due := slices.DeleteFunc(slices.Clone(r.entries), func(e *entry) bool { return e.removed || r.byName[e.Name] == e || !isDue(e) })
	var steps []step
	if slices.ContainsFunc(due, func(e *entry) bool { return e.tally.busy > 0 }) {
		for _, def := range r.toAdd {
			steps = append(steps, later(func() step { return r.awaitOutside(def) }))
		}
	}
	return inTurn(append(steps, later(func() step {
		var waits []step
		for _, e := range due {
			if e.Kind == procfile.Daemon && e.tally.up > 0 {
				r.gap = r.describeGap
			}
			r.setRemoved(e, true)
			r.revert = append(r.revert, func() { r.setRemoved(e, false) })
			waits = append(waits, r.setCount(e, 0))
		}
		return inTurn(waits...)
	}))...)
}

// awaitOutside waits for the probes in the after of an entry that is yet to be added.
func (r *reload) awaitOutside(def *definition) step {
	if len(def.AfterProbes) == 0 {
		return finished
	}
	wait := newOutsideWait(r.supervisor, def, 1, def.timeToStart(), &r.tasks)
	return func() progress {
		p := wait.progress(r.supervisor)
		if p.err != nil {
			p.err = fmt.Errorf("halted: %s cannot start: %w", def.Name, p.err)
		}
		return p
	}
}

// describeGap has tend health fail from when a daemon is removed until all that are
// added are up, as one of those may be its successor.
func (r *reload) describeGap() string {
	for _, def := range r.toAdd {
		if def.Kind == procfile.Daemon {
			return def.Name + " is not up yet, and the reload has stopped what it removes"
		}
	}
	return ""
}

func (s *supervisor) setRemoved(e *entry, removed bool) {
	e.removed = removed
	s.entryChanged(e)
	s.wake(e)
	s.wakeSchedule(e)
}

// adopt makes the new plan tend's own, once all runs by it.
func (r *reload) adopt() progress {
	var entries []*entry
	for _, spec := range r.plan.Entries {
		entries = append(entries, r.byName[spec.Name])
	}
	r.entries = append(entries, slices.DeleteFunc(r.entries, func(e *entry) bool { return !e.removed })...)
	r.Plan = r.plan
	r.fitTags()
	return finished()
}
