package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tend/internal/procfile"
)

const (
	// comeUpPatience is how long a change waits for an instance that has no
	// ready-timeout. With no limit, one bad version would block every later change.
	comeUpPatience = time.Minute
	maxTasks       = 256
)

// A task is a request that takes more than one pass.
type task struct {
	name   string
	steps  []step
	change bool        // changes run one at a time, in the order asked
	hands  []*instance // those that it has yet to finish with; stopping one cancels it
	begun  bool
	finish func(error)
}

// A step is called at each pass until it is done or fails. It may add steps.
type step func() (done bool, err error)

func (t *task) then(steps ...step) { t.steps = append(t.steps, steps...) }

// do makes a step of what takes no time.
func do(act func() error) step { return func() (bool, error) { return true, act() } }

// takeSteps goes as far as it can in this pass.
func takeSteps(steps *[]step) (done bool, err error) {
	for ; len(*steps) > 0; *steps = (*steps)[1:] {
		if done, err := (*steps)[0](); !done || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (s *supervisor) advanceTasks() {
	changing := false
	for _, t := range slices.Clone(s.tasks) {
		if t.change && changing {
			continue
		}
		changing, t.begun = changing || t.change, true
		if done, err := takeSteps(&t.steps); done || err != nil {
			s.endTask(t, err)
		}
	}
}

func (s *supervisor) endTask(t *task, err error) {
	s.tasks = slices.DeleteFunc(s.tasks, func(other *task) bool { return other == t })
	if err != nil && t.change && len(t.hands) > 0 {
		s.warn("%s halted: %v", t.name, err)
	}
	t.finish(err)
	s.again()
}

func (s *supervisor) cancelChanges(why string, which func(*task) bool) {
	for _, t := range slices.Clone(s.tasks) {
		if t.change && which(t) {
			s.endTask(t, errors.New("cancelled: "+why))
		}
	}
}

// replace ends an instance's run, starts another, and waits for it to come up.
func (s *supervisor) replace(t *task, in *instance) {
	t.hands = append(t.hands, in)
	t.then(do(func() error {
		if in.want != gone {
			s.dismiss(in, up)
			in.revive()
			in.onTrial = true
		}
		return nil
	}), s.awaitUp(in), do(func() error {
		t.hands = slices.DeleteFunc(t.hands, func(other *instance) bool { return other == in })
		return nil
	}))
}

// awaitUp waits until an instance does its job, and fails if it ends first.
func (s *supervisor) awaitUp(in *instance) step {
	var giveUpAt time.Time
	return func() (bool, error) {
		e, state := in.entry, in.state()
		switch {
		case in.want == gone, state == done, state == idle, state == running && e.Kind != procfile.Daemon && e.Kind != procfile.Once:
			return true, nil
		case in.trouble != "":
			return false, fmt.Errorf("%s %s", in.tag, in.trouble)
		case state == waiting && e.blockedBy != nil:
			return false, fmt.Errorf("%s is after %s, which is not coming up", in.tag, e.blockedBy.Name)
		case state == running:
			// A daemon may be "ready", with or without a probe, just before it dies.
			return e.Kind == procfile.Daemon && s.due(in.run.readyAt.Add(settleTime)), nil
		case state == stopping, state == starting && e.ReadyTimeout != procfile.Forever:
			giveUpAt = time.Time{}
			return false, nil
		case giveUpAt.IsZero():
			giveUpAt = s.now.Add(comeUpPatience)
		}
		if s.due(giveUpAt) {
			return false, fmt.Errorf("%s is still %s after %s (%s)", in.tag, state, comeUpPatience, in.detail(s.now))
		}
		return false, nil
	}
}

// awaitEnded waits until none of the instances has a dismissed run or worker.
func awaitEnded(instances []*instance) step {
	return func() (bool, error) {
		return !slices.ContainsFunc(instances, func(in *instance) bool { return in.state() == stopping }), nil
	}
}

// setCount adds the steps that give an entry count instances.
func (s *supervisor) setCount(t *task, e *entry, count int) {
	var waits []step
	t.then(do(func() error {
		changed := s.resize(e, count)
		s.restyle()
		waits = []step{awaitEnded(changed)}
		for _, in := range changed {
			if in.want == up {
				in.onTrial = true
				t.hands, waits = append(t.hands, in), append(waits, s.awaitUp(in))
			}
		}
		return nil
	}), func() (bool, error) { return takeSteps(&waits) })
}
