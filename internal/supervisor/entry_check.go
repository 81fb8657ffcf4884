package supervisor

import (
	"context"
	"time"

	"tend/internal/procfile"
)

// recheckInterval is how often tend looks again at a worker that could not start a job.
const recheckInterval = 5 * time.Second

// checkJobs looks for what would keep a cron or tube entry's jobs from starting, so
// that this shows at boot, and not when the first of them is due.
func (e *entry) checkJobs(s *supervisor) {
	def := e.definition
	e.checkAt = never
	e.files.push(s, fileCall{ctx: context.Background(), work: func() event {
		sources, err := def.check(s.Kernel, 1)
		return func() {
			if e.accepted == nil {
				e.accepted = sources
			}
			s.takeCheck(e, err)
		}
	}})
}

// takeCheck records the result of a job's check, and logs a failure that is new.
func (s *supervisor) takeCheck(e *entry, err error) {
	if err != nil && e.checkErr == nil {
		s.warn("%s could not start a job now: %v", e.Name, err)
	}
	e.checkErr = err
	if err != nil && e.Kind == procfile.Tube && !e.removed { // It fails tend health meanwhile.
		e.checkAt = s.after(recheckInterval)
		s.wake(e)
	}
}
