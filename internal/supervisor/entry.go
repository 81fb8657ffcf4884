package supervisor

import (
	"os"
	"slices"
	"strconv"
	"time"

	"tend/internal/guard"
	"tend/internal/prepare"
	"tend/internal/procfile"
)

// An entry is a Procfile's entry and its instances.
type entry struct {
	slot
	*definition // in force

	instances []*instance
	color     int
	files     *fileQueue
	scaled    bool // by the operator, who may scale it up again
	removed   bool // by a reload; it stays until its instances have ended
	order

	tally      tally
	alive      bool // as s.totals counts it
	inShortage int  // instances that wait out a shortage
	schedule   *schedule

	warnings   []string // of its last start
	serverLost bool     // a tube entry has logged that

	checkErr        error         // This would keep its jobs from starting, as of the last check.
	accepted        guard.Sources // The files of its jobs held this at the boot, or at the last reload that succeeded.
	checkAt         time.Time
	journal         *prepare.Journal // During a change, this has what the results of its templates have replaced.
	healthRestartAt time.Time        // One of its instances was last stopped for its health checks at this time.
	misses          streak           // A tube entry counts its failed jobs here.
}

func (e *entry) deadline() time.Time { return e.checkAt }

// adoptFirstPlan makes the entries and instances of the boot.
func (s *supervisor) adoptFirstPlan() {
	s.fitTags(s.Plan.Entries...)
	if spec := s.Plan.Logger; spec != nil {
		s.logger = s.newEntry(&definition{Entry: spec, plan: s.Plan}, 0)
		in := s.addInstance(s.logger, 1)
		in.tag, in.boot = "logger", queued
		in.stdio, in.stdioFor = s.Output.OpenLogger(), in.next
	}
	s.logPlan(s.Plan)
	byName := map[string]*entry{}
	defs, _ := definitionsOf(s.Plan)
	for i, spec := range s.Plan.Entries {
		e := s.newEntry(defs[spec.Name], i)
		s.entries, byName[e.Name] = append(s.entries, e), e
		for _, in := range s.grow(e, e.Count) {
			if e.schedule == nil {
				in.boot = queued
			}
			if e.Foreground {
				s.foreground = in
			}
		}
	}
	for _, e := range s.entries {
		s.setAfter(e, lookUp(byName, e.After))
	}
}

// logPlan logs what its author may not expect of a plan.
func (s *supervisor) logPlan(plan *procfile.Plan) {
	for _, path := range plan.EnvFiles {
		s.notice("read variables from %s", path)
	}
	for _, amendment := range plan.Amendments {
		s.notice("%s", amendment)
	}
	for _, note := range plan.Notes {
		s.warn("%s", note)
	}
	for _, e := range plan.Entries {
		if e.User != nil && os.Geteuid() != 0 {
			s.warn("%s: user is ignored, as tend is not root", e.Name)
		}
	}
}

// logWarnings logs those of a start, unless the entry's last start had the same.
func (s *supervisor) logWarnings(e *entry, warnings []string) {
	const most = 10
	if warnings = slices.Clone(warnings[:min(len(warnings), most)]); slices.Equal(warnings, e.warnings) {
		return
	}
	for _, warning := range warnings {
		s.warn("%s: %s", e.Name, warning)
	}
	e.warnings = warnings
}

func lookUp(byName map[string]*entry, names []string) (entries []*entry) {
	for _, name := range names {
		entries = append(entries, byName[name])
	}
	return entries
}

// newEntry returns an entry that has no instances yet, and is after nothing.
func (s *supervisor) newEntry(def *definition, color int) *entry {
	e := &entry{slot: s.newSlot(), definition: def, color: color, files: s.filesOf(def.Name)}
	if def.Kind == procfile.Cron {
		s.reschedule(e)
	}
	s.wake(e)
	return e
}

// fitTags sets the prefix from the plan, wide enough for these entries too.
func (s *supervisor) fitTags(entries ...*procfile.Entry) {
	for _, e := range entries {
		s.tagWidth = max(s.tagWidth, len(tagOf(e.Name, e.Count)))
	}
	s.Output.Configure(s.Plan, s.tagWidth)
}

func tagOf(name string, n int) string { return name + "." + strconv.Itoa(n) }

// grow gives an entry the instances up to number count, and returns those that it lacked.
func (s *supervisor) grow(e *entry, count int) (added []*instance) {
	if width := len(tagOf(e.Name, count)); width > s.tagWidth {
		s.tagWidth = width
		s.fitTags()
	}
	byNumber := map[int]*instance{}
	for _, in := range slices.Backward(e.instances) { // so that no twin is taken
		byNumber[in.number] = in
	}
	for n := 1; n <= count; n++ {
		switch in := byNumber[n]; {
		case in == nil:
			added = append(added, s.addInstance(e, n))
		case in.want == gone: // it is still ending, and two runs must not share a number
			in.next = e.definition
			s.revive(in)
			added = append(added, in)
		}
	}
	return added
}

func (s *supervisor) addInstance(e *entry, n int) *instance {
	in := &instance{slot: s.newSlot(), entry: e, number: n, tag: tagOf(e.Name, n), next: e.definition}
	in.role, in.traits = newRole(in)
	e.instances = append(e.instances, in)
	s.revive(in)
	return in
}

// count returns the highest number among the instances that are wanted.
func (e *entry) count() (highest int) {
	for _, in := range e.instances {
		if in.want != gone {
			highest = max(highest, in.number)
		}
	}
	return highest
}

// prune forgets the instances, entries and listeners that are gone and have ended.
func (s *supervisor) prune() {
	s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool {
		e.instances = slices.DeleteFunc(e.instances, func(in *instance) bool {
			if in.want != gone || in.busy() {
				return false
			}
			in.closeStdio()
			return true
		})
		s.entryChanged(e)
		return e.removed && len(e.instances) == 0
	})
	s.closeUnusedListeners()
}
