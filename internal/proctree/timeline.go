package proctree

import (
	"time"

	"tend/internal/procfile"
)

// A Timeline has the times of a stop's Jobs, Late and Kill steps, which docs/lifecycle.md
// describes. It serves a run, tend's own stop and wrap mode alike. A step whose time is zero
// never comes, so the zero Timeline stands for no stop, or for one with no timeout.
type Timeline struct {
	JobsAt, LateAt, KillAt time.Time
}

// NewTimeline returns the timeline of a stop that began at the given time.
func NewTimeline(timeout procfile.StopTimeout, began time.Time) Timeline {
	if timeout.Kill == procfile.Forever {
		return Timeline{}
	}
	return Timeline{JobsAt: began.Add(timeout.Jobs()), LateAt: began.Add(timeout.Late()), KillAt: began.Add(timeout.Kill)}
}

// At says how far the stop has come at the time now.
func (t Timeline) At(now time.Time) Timing {
	const distant = procfile.Forever / 2 // This is UntilJobs with no timeout. Scripts idle with sleep 2147483647, which must count as longer.
	timing := Timing{UntilJobs: distant, Late: !t.LateAt.IsZero() && !now.Before(t.LateAt)}
	if !t.JobsAt.IsZero() {
		timing.UntilJobs = t.JobsAt.Sub(now)
	}
	return timing
}

// Timing says how far a stop has come on its timeline.
type Timing struct {
	UntilJobs time.Duration // UntilJobs is negative after the Jobs step.
	Late      bool          // The Late step has come.
}
