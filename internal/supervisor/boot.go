package supervisor

import (
	"os"
	"time"

	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/linux"
	"tend/internal/procfile"
)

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

// ownDescriptors are enough for tend's own files, and for the starts that are under way.
const ownDescriptors = 24

// checkLimits refuses a plan whose counts pass a limit; counts has those that differ
// from the file's, by name. What fits can still meet a shortage
// of descriptors for a while, as when many probes are out at once.
func (s *supervisor) checkLimits(plan *procfile.Plan, counts map[string]int) error {
	instances, descriptors := 0, ownDescriptors+control.Room()
	for _, e := range plan.Entries {
		count, scaled := counts[e.Name]
		if !scaled {
			count = e.Count
		}
		each := s.Output.Descriptors(e)
		if e.Kind == procfile.Tube {
			each += 2 // its connection, and a job's body
		} else if e.Ready != nil && e.Ready.Notify {
			each++
		}
		instances, descriptors = instances+count, descriptors+count*each
	}
	if instances > procfile.MaxInstances {
		return exit.Usagef("over the limit of %d instances in all", procfile.MaxInstances)
	} else if limit := linux.OpenFiles(); descriptors > limit {
		return exit.Usagef("%d instances need %d open files, and the hard limit is %d; raise it, as with docker run --ulimit nofile=%[2]d", instances, descriptors, limit)
	}
	return nil
}

// A bootStage is how far an instance is from its first start during tend's boot.
type bootStage int

const (
	booted   bootStage = iota
	queued             // for its turn
	admitted           // and has not yet been started
)

// The bootQueue gives out the first starts one at a time, which keeps them in
// file order and spawn-interval apart. One that is held up does not hold up the rest.
type bootQueue struct {
	slot
	queue   []*instance
	current *instance
	nextAt  time.Time
}

func (q *bootQueue) push(s *supervisor, in *instance) {
	q.queue = append(q.queue, in)
	s.wake(q)
}

func (q *bootQueue) idle() bool { return q.current == nil && len(q.queue) == 0 }

func (q *bootQueue) advance(s *supervisor) {
	if in := q.current; in != nil {
		heldUp := in.rest == backoff || in.entry.files.stalled() || in.waitsOutside() || in.awaitsChown()
		if in.boot == admitted && !heldUp {
			return
		}
		q.current, q.nextAt = nil, s.now.Add(s.Plan.SpawnInterval)
	}
	for len(q.queue) > 0 && q.current == nil && !q.nextAt.After(s.now) {
		in := q.queue[0]
		q.queue = q.queue[1:]
		if in.boot == queued {
			in.boot, q.current = admitted, in
			s.changed(in)
		}
	}
}

func (q *bootQueue) deadline() time.Time {
	if q.current != nil || len(q.queue) == 0 {
		return never
	}
	return q.nextAt
}
