package supervisor

import (
	"time"

	"tend/internal/beanstalk"
	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/procfile"
)

// A role is what makes an instance a daemon, a once, a cron job or a tube
// worker: what starts a run, and what follows its end.
type role interface {
	// reset forgets the role's past failures, for an instance that starts afresh.
	reset()
	// advance starts what is due.
	advance(*supervisor)
	deadline() time.Time
	// fire asks a cron job for one run, and returns an error if the run is refused. Other roles always refuse.
	// await gets the run's outcome, or nil if the run is stopped before it begins. If await is nil, as for a
	// schedule's tick, fire also logs the refusal.
	fire(s *supervisor, await func(*outcome)) error
	// started, notStarted and ended tell the role of a run's start and end. After a failed start,
	// ended gets a run that never had a process.
	started(*supervisor, *run)
	notStarted(*supervisor, error)
	ended(*supervisor, *run, *outcome)
	// dismiss ends the role's work outside the run, and drops what it has planned.
	dismiss(*supervisor)
	// shutDownIfNeeded stops tend if the instance's end calls for that.
	shutDownIfNeeded(*supervisor)

	// ready reports whether the instance's dependents may start.
	ready() bool
	// countsAsUp reports whether a change may count the instance as up with no further wait.
	countsAsUp() bool
	// unhealthy returns why the instance fails tend health, or "".
	unhealthy(*supervisor) string
	// detail returns what tend status adds to the state of a running instance.
	detail(*supervisor) string
	// describe adds to the instance's row of a report.
	describe(*control.InstanceReport)
}

// assignRole gives a new instance the role of its entry's kind.
func (in *instance) assignRole() {
	common := commonRole{in}
	in.initial = waiting
	switch {
	case in.entry.Foreground:
		in.role = &foreground{once{commonRole: common}}
	case in.entry.Kind == procfile.Once:
		in.role = &once{commonRole: common}
	case in.entry.Kind == procfile.Cron:
		in.role = &cronJob{commonRole: common, history: new(cronHistory)}
		in.initial = idle
	case in.entry.Kind == procfile.Tube:
		in.role = &tubeWorker{commonRole: common, counts: map[beanstalk.Action]int{}}
	default:
		in.role = &daemon{commonRole: common}
		in.isService = true
	}
}

// commonRole has the default methods of a role.
type commonRole struct{ in *instance }

func (commonRole) detail(*supervisor) string    { return "" }
func (commonRole) reset()                       {}
func (commonRole) deadline() time.Time          { return never }
func (commonRole) dismiss(*supervisor)          {}
func (commonRole) shutDownIfNeeded(*supervisor) {}

func (c commonRole) advance(s *supervisor) {
	if c.in.awaitsStart() && c.in.mayStart(s) {
		c.in.startRun(s)
	}
}

func (c commonRole) fire(*supervisor, func(*outcome)) error {
	return exit.Usagef("%s is a %s entry, and has no schedule; use tend restart %[1]s", c.in.entry.Name, c.in.entry.Kind)
}

func (c commonRole) started(s *supervisor, r *run) { s.notice("%s started, pid %d", c.in.tag, r.pid) }

func (c commonRole) notStarted(s *supervisor, err error) { c.in.failStart(s, err) }

func (c commonRole) describe(r *control.InstanceReport) { r.Restarts = max(c.in.starts-1, 0) }

// A streak counts the consecutive jobs that have failed or were skipped.
type streak struct {
	length   int
	lastMiss string
}

func (st *streak) count(missed bool, how string) {
	if missed {
		st.length, st.lastMiss = st.length+1, how
	} else {
		st.length = 0
	}
}

// isTooLong reports whether the streak has reached the entry's unhealthy-after.
func (st *streak) isTooLong(e *entry) bool {
	return e.UnhealthyAfter > 0 && st.length >= e.UnhealthyAfter
}
