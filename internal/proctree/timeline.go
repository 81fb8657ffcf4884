package proctree

import (
	"time"

	"tend/internal/procfile"
)

// A Timeline has the times of the steps of one stop, for a run, for tend's own stop and for wrap mode alike.
// The zero Timeline is that of no stop, and a step that is the zero time never comes.
type Timeline struct {
	JobsAt, LateAt, KillAt time.Time
}

// NewTimeline returns that of a stop which begins at a time.
func NewTimeline(timeout procfile.StopTimeout, began time.Time) Timeline {
	if timeout.Kill == procfile.Forever {
		return Timeline{}
	}
	return Timeline{JobsAt: began.Add(timeout.Jobs()), LateAt: began.Add(timeout.Late()), KillAt: began.Add(timeout.Kill)}
}

// At says how far the stop has come at a time.
func (t Timeline) At(now time.Time) Timing {
	timing := Timing{UntilJobs: procfile.Forever, Late: !t.LateAt.IsZero() && !now.Before(t.LateAt)}
	if !t.JobsAt.IsZero() {
		timing.UntilJobs = t.JobsAt.Sub(now)
	}
	return timing
}

// Timing says how far a stop has come on its timeline.
type Timing struct {
	UntilJobs time.Duration // It is negative after the Jobs step.
	Late      bool          // The Late step has come.
}
