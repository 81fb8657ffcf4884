package proctree

import (
	"time"

	"tend/internal/procfile"
)

// A Timeline has the times of a stop's Jobs, Late and Kill steps, which docs/lifecycle.md
// describes. It serves a run, tend's own stop and wrap mode alike. A step whose time is zero
// never comes, so the zero Timeline stands for no stop. JobsAt concerns only scripts with a
// trap: see procfile.StopTimeout.Traps.
type Timeline struct {
	JobsAt, LateAt, KillAt time.Time
}

// NewTimeline returns the timeline of a stop that began at the given time.
func NewTimeline(timeout procfile.StopTimeout, began time.Time) Timeline {
	if timeout.Kill == procfile.Forever {
		return Timeline{JobsAt: began.Add(timeout.Traps())}
	}
	return Timeline{JobsAt: began.Add(timeout.Traps()), LateAt: began.Add(timeout.Late()), KillAt: began.Add(timeout.Kill)}
}

// orphanTimeout is the least time from TERM to KILL for what a run has left behind.
const orphanTimeout = time.Second

// OrphansKillAt returns when to kill orphans that get TERM at termAt. That is the time step, or
// orphanTimeout after termAt if that is later. A zero step means never, and is returned as it is.
func OrphansKillAt(step, termAt time.Time) time.Time {
	if least := termAt.Add(orphanTimeout); !step.IsZero() && step.Before(least) {
		return least
	}
	return step
}

// At says how far the stop has come at the time now.
func (t Timeline) At(now time.Time) Timing {
	timing := Timing{UntilJobs: procfile.Forever, Late: hasCome(t.LateAt, now)}
	if !t.JobsAt.IsZero() {
		timing.UntilJobs = t.JobsAt.Sub(now)
	}
	return timing
}

func hasCome(step, now time.Time) bool { return !step.IsZero() && !now.Before(step) }

// Timing says how far a stop has come on its timeline.
type Timing struct {
	UntilJobs time.Duration // UntilJobs is negative after the Jobs step.
	Late      bool          // The Late step has come.
}
