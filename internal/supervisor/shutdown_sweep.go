package supervisor

import (
	"slices"

	"tend/internal/phrase"
	"tend/internal/proctree"
)

// endProcesses waits for the entries, and sweeps up the orphans.
func (s *supervisor) endProcesses() {
	d := s.shutdown
	if s.totals.busy == 0 && d.phase == endingEntries {
		d.phase, d.sweepAt, d.swept = sweeping, s.now, false
		s.reap()
	}
	if d.phase == sweeping && s.childless {
		s.enter(flushing)
		return
	}
	if s.reached(d.sweepAt) {
		if over := s.sweep(); over && d.phase == sweeping {
			if d.orphans.Err != nil {
				s.warn("cannot kill %s: %v; tend needs the capability KILL", phrase.List(d.orphans.Names()), d.orphans.Err)
			}
			s.enter(flushing)
			return
		}
	}
	if s.reached(d.remindAt) {
		var busy []string
		for in := range s.instances {
			if in.busy() {
				busy = append(busy, in.tag)
			}
		}
		s.remind(append(busy, d.orphans.Names()...))
	}
}

// sweep signals the orphans as is due, and reports whether none is left to wait
// for. Those that the first sweep of a phase finds get time to act on their TERM.
func (s *supervisor) sweep() (over bool) {
	d := s.shutdown
	killAt, known := d.orphans.KillAt, d.orphans.Names()
	if !d.swept && !d.hurried {
		d.orphans.KillAt = latest(killAt, s.after(proctree.OrphanTimeout))
	}
	over = d.orphans.Sweep(s.now, s.inRun()...)
	if len(known) > 0 && slices.Equal(known, d.orphans.Names()) {
		d.orphans.KillAt = killAt
	}
	d.swept, d.sweepAt = true, s.after(proctree.PollInterval)
	return over
}

// inRun returns the runs that are left.
func (s *supervisor) inRun() []*proctree.Tree {
	trees := slices.Clone(s.shutdown.abandoned)
	for _, in := range s.instancesAndLogger() {
		if in.run != nil {
			trees = append(trees, in.run.tree)
		}
	}
	return trees
}
