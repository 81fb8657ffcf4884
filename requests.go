package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tend/internal/procfile"
)

// requested is the event of a control request. answer is called exactly once,
// unless tend exits first, and must not block.
type requested struct {
	request
	answer func(response)
}

func (ev requested) apply(s *supervisor) {
	t := &task{name: ev.Command, finish: func(err error) { ev.answer(responseTo(err)) }}
	var err error
	switch {
	case ev.Command == "status":
		report, err := s.report(ev.Args)
		answer := responseTo(err)
		answer.Report = report
		ev.answer(answer)
		return
	case ev.Command == "health":
		err = s.health()
	case ev.Command == "signal":
		err = s.signalByName(ev.Args)
	case ev.Command == "stop" && len(ev.Args) == 0:
		s.requestStop("asked by tend stop")
	case s.shutdown != nil:
		err = errStopping
	case len(s.tasks) >= maxTasks:
		err = errors.New("too many requests are waiting")
	case ev.Command == "stop":
		err = s.planStop(t, ev.Args)
	case ev.Command == "trigger":
		err = s.planTrigger(t, ev.Args)
	case ev.Command == "restart":
		t.change, t.steps = true, []step{do(func() error { return s.planRestarts(t, ev.Args) })}
	case ev.Command == "scale":
		t.change, t.steps = true, []step{do(func() error { return s.planScale(t, ev.Args) })}
	case ev.Command == "reload":
		t.change, t.steps = true, []step{do(func() error { return s.planReload(t, false) })}
	default:
		err = usageError("unknown request %.40q", ev.Command)
	}
	if err != nil || len(t.steps) == 0 {
		t.finish(err)
	} else {
		s.tasks = append(s.tasks, t)
	}
}

var errStopping = errors.New("tend is stopping")

// health returns the reasons for which the container is not healthy.
func (s *supervisor) health() error {
	if s.shutdown != nil {
		return errStopping
	}
	var reasons []error
	for _, e := range s.entries {
		for _, in := range e.instances {
			if e.Kind != procfile.Daemon && e.Kind != procfile.Once || in.want != up && (e.Kind == procfile.Daemon || in.resting == done) {
				continue
			}
			if state := in.state(); !in.ready() {
				reasons = append(reasons, errors.New(strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", in.tag, stateInWords(state), in.detail(s.now)), ": ")))
			} else if in.sickness != "" {
				reasons = append(reasons, fmt.Errorf("%s is %s", in.tag, in.detail(s.now)))
			}
		}
	}
	return errors.Join(reasons...)
}

func stateInWords(s state) string {
	if s == backoff {
		return "in backoff"
	}
	return string(s)
}

// namedOrDaemons takes no names for every daemon.
func (s *supervisor) namedOrDaemons(names []string) ([]*instance, error) {
	found, err := s.findInstances(names)
	switch {
	case len(names) == 0:
		if found = s.daemons(); len(found) == 0 {
			err = errors.New("there is no daemon; name an entry")
		}
	case err == nil && len(found) == 0:
		err = fmt.Errorf("%s has no instances; use tend scale %[1]s=1", names[0])
	}
	return found, err
}

func (s *supervisor) signalByName(args []string) error {
	if len(args) == 0 {
		return usageError("name a signal")
	}
	sig, err := procfile.ParseSignal(args[0])
	if err != nil {
		return usageError("%.40q is %v", args[0], err)
	}
	instances, err := s.namedOrDaemons(args[1:])
	var others []string
	sent := 0
	for _, in := range instances {
		r := in.run
		if r == nil {
			others = append(others, in.tag+" is "+stateInWords(in.state()))
			continue
		}
		if sent++; sig == r.spec.StopSignal && r.spec.Kind == procfile.Tube {
			r.signalled = true // so that an exit 0 does not delete unfinished work
		}
		if failure := s.signal(r, sig); failure != nil {
			err = fmt.Errorf("%s: %w", in.tag, failure)
		}
	}
	if err == nil && sent == 0 {
		err = fmt.Errorf("no process to signal: %s", someOf(others))
	}
	return err
}

// planStop takes effect at once, ahead of any change, and cancels those that
// would start the instances again.
func (s *supervisor) planStop(t *task, names []string) error {
	instances, err := s.findInstances(names)
	if err != nil {
		return err
	}
	s.cancelChanges(someOf(names)+" was stopped", func(change *task) bool {
		return slices.ContainsFunc(change.hands, func(in *instance) bool { return slices.Contains(instances, in) })
	})
	for _, in := range instances {
		if in.state() != done {
			s.dismiss(in, down)
		}
	}
	t.then(awaitEnded(instances))
	return nil
}

func (s *supervisor) planRestarts(t *task, names []string) error {
	instances, err := s.namedOrDaemons(names)
	for _, in := range instances {
		s.replace(t, in)
	}
	return err
}

func (s *supervisor) planScale(t *task, pairs []string) error {
	counts := map[*entry]int{}
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		e, err := s.findEntry(name)
		if text == "" {
			return usageError("%.70q is not NAME=N", pair)
		} else if err != nil {
			return err
		}
		if counts[e], err = procfile.ParseCount(text); err != nil {
			return usageError("%.70s: %v", pair, err)
		}
		if e.PortOf(counts[e]) > 65535 {
			return usageError("%s: its ports would pass 65535", pair)
		}
	}
	total := 0
	for _, e := range s.ordered {
		count, changes := counts[e]
		if !changes {
			count = len(e.instances)
		}
		if total += count; total > procfile.MaxInstances {
			return usageError("over the limit of %d instances in all", procfile.MaxInstances)
		}
		if changes {
			t.then(do(func() error { e.scaled = true; return nil }))
			s.setCount(t, e, count)
		}
	}
	return nil
}

// planTrigger is no change: a long job holds up nothing else.
func (s *supervisor) planTrigger(t *task, names []string) error {
	if len(names) != 1 {
		return usageError("name one cron entry")
	}
	instances, err := s.namedOrDaemons(names)
	if err != nil {
		return err
	} else if e := instances[0].entry; e.Kind != procfile.Cron {
		return usageError("%s is a %s entry, and has no schedule; use tend restart %[1]s", e.Name, e.Kind)
	} else if !e.cleared {
		return fmt.Errorf("%s is still waiting for %s", e.Name, e.awaited())
	}
	// Each copy is watched at every pass, before a later run can replace its outcome.
	var watches []func() bool
	for _, in := range instances {
		if in.overlap {
			continue
		}
		runner, refusal := s.fire(in)
		if refusal != nil {
			err = cmp.Or(err, refusal)
			continue
		}
		ends := runner.ends + 1
		if runner.run != nil {
			ends++
		}
		watches = append(watches, func() bool {
			switch last := runner.last; {
			case runner.ends >= ends && last.failed:
				err = cmp.Or(err, failure(cmp.Or(last.status, 1), "%s %s", runner.tag, last.text))
			case runner.ends < ends && !runner.due && runner.run == nil:
				err = cmp.Or(err, fmt.Errorf("%s was stopped before it ran", runner.tag))
			case runner.ends < ends:
				return false
			}
			return true
		})
	}
	t.then(func() (bool, error) {
		if watches = slices.DeleteFunc(watches, func(ended func() bool) bool { return ended() }); len(watches) > 0 {
			return false, nil
		}
		return true, err
	})
	return nil
}
