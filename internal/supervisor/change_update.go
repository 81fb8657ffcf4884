package supervisor

import (
	"fmt"
	"slices"

	"tend/internal/procfile"
)

// update adds or alters the entry that def names.
func (r *reload) update(def *definition) step {
	switch e := r.byName[def.Name]; {
	case e == nil:
		return r.makeRoom(def, func() step { return r.add(def) })
	case !e.cleared: // its new after may let it start
		return r.makeRoom(def, func() step { return r.alter(e, def) })
	default:
		return r.alter(e, def)
	}
}

// alter brings an entry's instances, and then their count, in line with def.
func (r *reload) alter(e *entry, def *definition) step {
	recount := def.Count != e.Count // or else a count that scale has set stands
	stays := func(in *instance) bool { return !recount || in.number <= def.Count }
	if old := r.redefine(e, def); e.schedule != nil && (def.Schedule != old.Schedule || def.Zone.String() != old.Zone.String()) {
		r.changeSchedule(e, stays)
	}
	var started []*instance
	for _, in := range e.instances {
		switch {
		case in.want != up, in.live == nil, e.schedule != nil: // a job in flight is left to finish
			in.next = def
		case stays(in):
			started = append(started, in)
		}
	}
	steps := []step{r.replaceStale(e, started)}
	if recount {
		steps = append(steps, later(func() step {
			e.scaled = false
			if def.Count <= e.count() {
				return r.setCount(e, def.Count)
			}
			return r.makeRoom(def, func() step { return r.setCount(e, def.Count) })
		}))
	}
	return inTurn(steps...)
}

func (r *reload) add(def *definition) step {
	e := r.newEntry(def, len(r.entries))
	r.entries, r.byName[e.Name] = append(r.entries, e), e
	r.revert = append(r.revert, func() { r.setRemoved(e, true) })
	r.setAfter(e, lookUp(r.byName, def.After))
	return inTurn(r.setCount(e, def.Count), func() progress {
		r.toAdd = slices.DeleteFunc(r.toAdd, func(other *definition) bool { return other == def })
		return finished()
	})
}

// redefine puts def in force for an entry, records the way back, and returns the old one.
func (r *reload) redefine(e *entry, def *definition) *definition {
	old, after, scaled := e.definition, e.after, e.scaled
	r.revert = append(r.revert, func() {
		e.definition, e.scaled = old, scaled
		for _, in := range e.instances {
			in.next = old
		}
		r.setAfter(e, after)
	})
	e.definition = def
	r.setAfter(e, lookUp(r.byName, def.After))
	return old
}

// changeSchedule has a cron entry fire by its new definition, and records the way back.
func (r *reload) changeSchedule(e *entry, stays func(*instance) bool) {
	ticker := e.schedule.Ticker
	r.revert = append(r.revert, func() {
		e.schedule.Ticker = ticker
		r.wakeSchedule(e)
	})
	for _, in := range e.instances {
		if in.want != up || !stays(in) {
			continue
		}
		if rest := in.rest; rest != backoff {
			r.revert = append(r.revert, func() { r.settle(in, rest) })
		}
		in.next = e.definition
		r.revive(in) // it may have been a @reboot that is done, or have become one
	}
	r.reschedule(e)
}

// replaceStale replaces the instances that a new start would change. The
// others take on the new definition as they are.
func (r *reload) replaceStale(e *entry, instances []*instance) step {
	def := e.definition
	if len(instances) == 0 || e.files.stalled() && e.tally.up == 0 {
		for _, in := range instances {
			in.next = def
		}
		return finished
	}
	return r.offLoop(e.files, func() func() step {
		fingerprints := make([]fingerprint, len(instances))
		for i, in := range instances {
			fingerprints[i] = def.fingerprint(in.number)
		}
		return func() step {
			restart := r.restartDaemons && e.Kind == procfile.Daemon && e.tally.busy > 0
			isStale := map[*instance]bool{}
			for i, in := range instances {
				waitsElsewhere := !e.reached && fmt.Sprint(def.AfterProbes) != fmt.Sprint(in.live.AfterProbes)
				isRestarted := restart && in.state() != done
				if fingerprints[i] != in.fingerprint || waitsElsewhere || isRestarted {
					isStale[in] = true
				}
			}
			var stale []*instance
			for _, in := range instances {
				// One that has failed on these very files must come up before another is given up.
				if isStale[in] || len(isStale) > 0 && in.trial == restored {
					stale = append(stale, in)
				} else {
					r.keep(in, def)
				}
			}
			if len(stale) == 0 {
				return finished
			}
			return r.makeRoom(def, func() step { return r.replace(stale) })
		}
	}, nil)
}

// keep gives an instance a definition that needs no new start.
func (r *reload) keep(in *instance, def *definition) {
	old := in.live
	in.next, in.live, in.pinned = def, def, nil
	r.revert = append(r.revert, func() {
		if in.live == def {
			in.live = old
		}
	})
}
