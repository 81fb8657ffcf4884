package main

import (
	"fmt"
	"slices"
	"time"

	"tend/internal/procfile"
)

const (
	// A daemon may be ready, with or without a probe, just before it dies. So a
	// new one is up when it has stayed ready for settleTime. The first of several
	// has to for longer, as it decides whether the others are given up.
	settleTime = time.Second
	canaryTime = 3 * time.Second
	// comeUpPatience is how long a change waits for an instance that has no
	// ready-timeout. With no limit, one bad version would block every later change.
	comeUpPatience = time.Minute
	maxTasks       = 256
)

// A task is a request that takes more than one pass.
type task struct {
	name    string
	number  int // in the order asked
	work    step
	change  bool // changes run one at a time
	begun   bool
	dropped <-chan struct{} // closed when nobody waits for the answer any more
	answer  func(error)
}

// A step is called at each pass until it is done or fails.
type step func() (done bool, err error)

// inTurn makes one step of several.
func inTurn(steps ...step) step {
	return func() (bool, error) {
		for ; len(steps) > 0; steps = steps[1:] {
			if done, err := steps[0](); !done || err != nil {
				return false, err
			}
		}
		return true, nil
	}
}

// later makes a step that is planned only when its turn comes, from the state
// that things are in by then.
func later(plan func() (step, error)) step {
	var planned step
	return func() (done bool, err error) {
		if planned == nil {
			if planned, err = plan(); err != nil {
				return false, err
			}
		}
		return planned()
	}
}

func (s *supervisor) newTask(name string, answer func(error)) *task {
	s.tasksAsked++
	return &task{name: name, number: s.tasksAsked, answer: answer}
}

func (s *supervisor) advanceTasks() {
	changing := false
	for _, t := range slices.Clone(s.tasks) {
		if t.change && changing {
			continue
		}
		if !t.begun {
			select {
			case <-t.dropped:
				s.endTask(t, errCancelled)
				continue
			default:
				s.notice("%s: begun", t.name)
			}
		}
		changing, t.begun = changing || t.change, true
		if done, err := t.work(); done || err != nil {
			s.endTask(t, err)
		}
	}
}

func (s *supervisor) endTask(t *task, err error) {
	s.tasks = slices.DeleteFunc(s.tasks, func(other *task) bool { return other == t })
	if t.change && err != nil {
		s.warn("%s: %v", t.name, err)
	} else if t.change {
		s.notice("%s: done", t.name)
	}
	s.closeUnusedListeners()
	t.answer(err)
	s.again()
}

// replace gives each instance a new run, one at a time. Those that are not
// running go first, so that one that serves is not risked while they are down.
func (s *supervisor) replace(t *task, instances []*instance) step {
	isDown := func(in *instance) bool { return in.state() != running || in.onTrial }
	var first, then []step
	tried := map[*entry]bool{}
	for _, in := range instances {
		replacement := later(func() (step, error) {
			if in.stoppedBy > t.number {
				return nil, fmt.Errorf("%w: %s was stopped", errCancelled, in.tag)
			}
			// A run is not given up for one that plainly cannot start.
			if e := in.entry; in.busy() && e.Kind != procfile.Cron {
				if err := e.try(s.kernel, in.number, &e.Command); err != nil {
					return nil, fmt.Errorf("halted: %s is left as it is, as it could not start again: %v", in.tag, err)
				}
			}
			hold := settleTime
			if !tried[in.entry] && slices.ContainsFunc(instances, func(other *instance) bool { return other != in && other.entry == in.entry }) {
				hold = canaryTime
			}
			tried[in.entry] = true
			if in.want != gone {
				s.dismiss(in, up)
				in.revive()
				in.onTrial = true
			}
			return s.awaitUp(in, hold), nil
		})
		if isDown(in) {
			first = append(first, replacement)
		} else {
			then = append(then, replacement)
		}
	}
	return inTurn(append(first, then...)...)
}

// awaitUp waits until an instance does its job, and fails if it ends first.
func (s *supervisor) awaitUp(in *instance, hold time.Duration) step {
	var giveUpAt time.Time
	return func() (bool, error) {
		e, state := in.entry, in.state()
		switch {
		case in.want == down:
			return false, fmt.Errorf("%w: %s was stopped", errCancelled, in.tag)
		case in.want == gone, s.isUp(in, hold):
			in.onTrial, in.unproven = false, false
			return true, nil
		case in.trouble != "":
			return false, fmt.Errorf("halted: %s %s", in.tag, in.trouble)
		case state == waiting && e.blockedBy != nil:
			return false, fmt.Errorf("halted: %s is after %s, which is not coming up", in.tag, e.blockedBy.Name)
		case state == running, state == stopping, state == starting && e.ReadyTimeout != procfile.Forever:
			giveUpAt = time.Time{}
		case giveUpAt.IsZero():
			giveUpAt = s.now.Add(comeUpPatience)
		}
		if s.due(giveUpAt) {
			return false, fmt.Errorf("halted: %s is still %s after %s (%s)", in.tag, state, comeUpPatience, in.detail(s.now))
		}
		return false, nil
	}
}

func (s *supervisor) isUp(in *instance, hold time.Duration) bool {
	if state := in.state(); state != running {
		return state == done || state == idle && !in.due
	} else if in.entry.Kind == procfile.Daemon {
		return s.due(in.run.readyAt.Add(hold))
	}
	return in.entry.Kind != procfile.Once
}

// awaitEnded waits until none of the instances has a dismissed run or worker.
func awaitEnded(instances []*instance) step {
	return func() (bool, error) {
		return !slices.ContainsFunc(instances, func(in *instance) bool { return in.state() == stopping }), nil
	}
}

// setCount gives an entry count instances, and returns the wait for them.
func (s *supervisor) setCount(e *entry, count int) step {
	changed := s.resize(e, count)
	s.restyle()
	waits := []step{awaitEnded(changed)}
	for _, in := range changed {
		if in.want == up {
			in.onTrial, waits = true, append(waits, s.awaitUp(in, settleTime))
		}
	}
	return inTurn(waits...)
}
