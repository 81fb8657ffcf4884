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
	// Killed is set once the Sweeper has had to send KILL. Err is the error of its last round of
	// KILLs, if some process could not be signalled.
	Killed bool
	Err    error

	family
	allSignalled bool // With no /proc, all processes get TERM at once through kill(-1). This is set once they have had it.
}

// NewSweeper returns a Sweeper that has signalled nothing yet.
func NewSweeper(sys System, killAt time.Time, rules Rules) *Sweeper {
	return &Sweeper{KillAt: killAt, family: family{sys: sys, pipes: map[string]*pipe{}, Rules: rules, familyStop: familyStop{signal: unix.SIGTERM, leftovers: true}}}
}

// IsKilling reports whether KillAt has come.
func (s *Sweeper) IsKilling(now time.Time) bool { return hasCome(s.KillAt, now) }

// HasGivenUp reports whether KillTimeout has passed since KillAt, so that tend waits no longer for
// the killed processes to end.
func (s *Sweeper) HasGivenUp(now time.Time) bool { return s.IsKilling(now.Add(-KillTimeout)) }

// Sweep sends TERM to the orphans whose turn has come, or KILL to all of them once KillAt has come.
// It spares the processes of the given runs. The caller repeats it until it returns true, which means
// that no orphan is left or that the Sweeper has given up.
//
// With no /proc, Sweep cannot see the orphans end, so the caller has to learn from wait4 that no
// child is left.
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
		s.handDown() // An error from TERM is not put in Err, as the later KILL will get the same error.
	}
	return s.HasGivenUp(now)
}
