package proctree

import (
	"time"

	"golang.org/x/sys/unix"
)

// A Sweeper stops the orphans that are in no run, and their descendants. They get TERM by the
// same rules as a run's processes. A docker exec shell is no descendant of tend's, and is left
// alone.
type Sweeper struct {
	// KillAt is when the processes that are left are killed, or zero for never. The caller may change it.
	KillAt time.Time
	// Killed says that KILL was needed, and Err why some process could not be killed.
	Killed bool
	Err    error

	family
	allSignalled bool // All processes have had TERM together, as there is no /proc.
}

// NewSweeper returns a Sweeper that has signalled nothing yet.
func NewSweeper(sys System, killAt time.Time, rules Rules) *Sweeper {
	return &Sweeper{KillAt: killAt, family: family{sys: sys, pipes: map[string]*pipe{}, Rules: rules, familyStop: familyStop{signal: unix.SIGTERM, leftovers: true}}}
}

// IsKilling reports whether KillAt has come.
func (s *Sweeper) IsKilling(now time.Time) bool { return hasCome(s.KillAt, now) }

// HasGivenUp reports whether what was killed has had its time to end.
func (s *Sweeper) HasGivenUp(now time.Time) bool { return s.IsKilling(now.Add(-KillTimeout)) }

// Sweep signals the orphans that are due, and reports whether there is nothing more to wait
// for. It spares the processes of the given runs.
//
// With no /proc, Sweep cannot see the orphans end. The caller learns that from wait4.
func (s *Sweeper) Sweep(now time.Time, runs ...*Tree) (over bool) {
	spared := map[int]bool{} // The keys are pids and group ids.
	for _, t := range runs {
		spared[t.leader] = spared[t.leader] || !t.groupEnded
		for pid := range t.byPID {
			spared[pid] = true
		}
	}
	s.update()
	adopted := s.adopt(true, func(orphan Orphan) bool { return !spared[orphan.PID] && !spared[orphan.Group] })
	// With no /proc, PID 1 can still signal all other processes together.
	_, err := s.sys.Process(1)
	noProc := err != nil && len(runs) == 0 && s.sys.Self() == 1
	due := s.IsKilling(now)
	switch {
	case noProc && due:
		s.kill(-1, unix.SIGKILL)
		s.Killed = true
		s.Err = s.refusal
	case noProc && !s.allSignalled:
		s.allSignalled = true
		s.kill(-1, unix.SIGTERM)
		s.kill(-1, unix.SIGCONT)
	case noProc:
	case len(s.members) == 0 && adopted == 0:
		return true
	case due:
		s.killAll()
		s.Killed = s.Killed || len(s.members) > 0
		s.Err = s.refusal
	default:
		s.handDown() // A refused signal is not reported here, as the KILL will be refused too.
	}
	return s.HasGivenUp(now)
}
