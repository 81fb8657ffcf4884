package supervisor

import (
	"os"
	"time"

	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/linux"
	"tend/internal/prepare"
	"tend/internal/procfile"
)

// adoptFirstPlan makes the entries and instances of the plan that tend boots with, and the logger if there is one.
// The loop starts them later.
func (s *supervisor) adoptFirstPlan() {
	s.fitTags(s.Plan.Entries...)
	if spec := s.Plan.Logger; spec != nil {
		s.logger = s.newEntry(&definition{Entry: spec, plan: s.Plan}, 0)
		in := s.addInstance(s.logger, 1)
		in.tag, in.boot = "logger", queued
		in.stdio = s.Output.OpenLogger()
		in.stdioFor = in.next
	}
	s.logPlan(s.Plan)
	byName := map[string]*entry{}
	defs, _ := definitionsOf(s.Plan)
	for i, spec := range s.Plan.Entries {
		e := s.newEntry(defs[spec.Name], i)
		if e.Kind == procfile.Cron {
			s.reschedule(e, s.wall)
		}
		s.entries = append(s.entries, e)
		byName[e.Name] = e
		for _, in := range s.grow(e, e.Count) {
			if e.scheduler == nil {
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

// logPlan logs the things about a plan that may surprise its author.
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

// ownDescriptors is how many descriptors are set aside for tend's own files and for starts under way.
const ownDescriptors = 24

// checkLimits refuses a plan that needs too many instances or descriptors. counts overrides the plan's
// counts, by entry name. A plan that fits can still run short of descriptors for a while, as when many
// probes run at once.
func (s *supervisor) checkLimits(plan *procfile.Plan, counts map[string]int) error {
	instances, descriptors := 0, ownDescriptors+control.Room()
	for _, e := range plan.Entries {
		count, scaled := counts[e.Name]
		if !scaled {
			count = e.Count
		}
		each := s.Output.Descriptors(e)
		if e.Kind == procfile.Tube {
			each += 2 // A worker holds a connection and a job's body.
		} else if e.Ready != nil && e.Ready.Notify {
			each++
		}
		instances += count
		descriptors += count*each + prepare.MostLocks(e, count)
	}
	if instances > procfile.MaxInstances {
		return exit.Usagef("over the limit of %d instances in all", procfile.MaxInstances)
	}
	if limit := linux.OpenFiles(); descriptors > limit {
		return exit.Usagef("%d instances need %d open files, and the hard limit is %d; raise it, as with docker run --ulimit nofile=%[2]d", instances, descriptors, limit)
	}
	return nil
}

// A bootStage is how far an instance is from its first start during tend's boot.
type bootStage int

const (
	booted   bootStage = iota
	queued             // The instance waits for its turn.
	admitted           // The instance's turn has come, and it has not started yet.
)

// The bootQueue admits the first starts one at a time, which keeps them in file order and
// spawn-interval apart. A start that is blocked does not delay the rest.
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
		isBlocked := in.rest == backoff || in.entry.files.stalled() || in.waitsOutside() || in.awaitsChown()
		if in.boot == admitted && !isBlocked {
			return
		}
		q.current = nil
		q.nextAt = s.now.Add(s.Plan.SpawnInterval)
	}
	for len(q.queue) > 0 && q.current == nil && !q.nextAt.After(s.now) {
		in := q.queue[0]
		q.queue = q.queue[1:]
		if in.boot == queued {
			in.boot = admitted
			q.current = in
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
