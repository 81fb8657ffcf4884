package main

import (
	"slices"

	"tend/internal/procfile"
)

// reloadAndRestart is the reload action of a signal.
func (s *supervisor) reloadAndRestart(signalName string) {
	name := "reload on " + signalName
	if s.shutdown != nil || slices.ContainsFunc(s.tasks, func(t *task) bool { return t.name == name && !t.begun }) {
		return // one that has yet to begin will see all that this one would
	}
	t := &task{name: name, change: true, finish: func(err error) {
		if err == nil {
			s.notice("%s is done", name)
		}
	}}
	t.then(do(func() error { return s.planReload(t, true) }))
	s.tasks = append(s.tasks, t)
}

// planReload reads the files again, and adds the steps that lead from what runs
// to what they say: first what is gone, then each entry in its order. A reload
// that halts leaves the rest as it is, for the next one to take up.
func (s *supervisor) planReload(t *task, restartDaemons bool) error {
	plan, err := s.load()
	if err != nil {
		err = &exitError{statusUsage, err}
	}
	var listeners map[string]*listener
	if err == nil {
		listeners, err = s.openListeners(plan)
	}
	if err != nil {
		s.warn("%s changed nothing: %v", t.name, err)
		return err
	}
	s.notice("reloading")
	if plan.Name != s.plan.Name || plan.Socket != s.plan.Socket || loggerCommand(plan) != loggerCommand(s.plan) {
		s.warn("name, socket and logger stay as they were until tend itself is restarted")
	}
	plan.Name, plan.Socket, plan.Logger = s.plan.Name, s.plan.Socket, s.plan.Logger
	s.adopt(plan, listeners)

	var leaving []*instance
	for _, e := range s.ordered {
		if e.removed {
			s.resize(e, 0)
			leaving = append(leaving, e.instances...)
		}
	}
	t.then(awaitEnded(leaving))
	for _, e := range s.ordered {
		if e.removed {
			continue
		}
		recount := e.Count != e.declared // or else a count that scale has set stands
		for _, in := range e.instances {
			if in.want == up && !(recount && in.number > e.Count) &&
				(s.outdated(in) || restartDaemons && e.Kind == procfile.Daemon && in.fingerprint != 0 && in.state() != done) {
				s.replace(t, in)
			}
		}
		if recount {
			t.then(do(func() error { e.declared, e.scaled = e.Count, false; return nil }))
			s.setCount(t, e, e.Count)
		}
	}
	return nil
}

// outdated reports whether a start now would differ from the instance's last.
// If not, its run takes on the new settings as it is.
func (s *supervisor) outdated(in *instance) bool {
	e := in.entry
	if in.fingerprint == 0 || e.Kind == procfile.Cron { // a job in flight is left to finish
		return false
	}
	l, _ := prepare(s.plan, e.Entry, in.number, &e.Command)
	if takeFingerprint(e.Entry, l) != in.fingerprint {
		return true
	}
	if in.run != nil {
		in.run.spec = e.Entry
	}
	return false
}

func loggerCommand(plan *procfile.Plan) string {
	if plan.Logger == nil {
		return ""
	}
	return plan.Logger.Command.Source
}
