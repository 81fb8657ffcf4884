package supervisor

import (
	"context"
	"fmt"
	"time"
)

// A step is a task's work. It is called whenever an instance has changed, until
// it is done or fails.
type step func() progress

type progress struct {
	done   bool
	err    error
	wakeAt time.Time // to be called again, even if nothing changes
}

func finished() progress { return progress{done: true} }

func halted(format string, args ...any) progress {
	return progress{err: fmt.Errorf("halted: "+format, args...)}
}

func failWith(err error) step { return func() progress { return progress{err: err} } }

// inTurn makes one step of several.
func inTurn(steps ...step) step {
	return func() progress {
		for ; len(steps) > 0; steps = steps[1:] {
			if p := steps[0](); !p.done {
				return p
			}
		}
		return finished()
	}
}

// later makes a step that is planned only when its turn comes, from the state
// that things are in by then.
func later(plan func() step) step {
	var planned step
	return func() progress {
		if planned == nil {
			planned = plan()
		}
		return planned()
	}
}

// onFailure makes a step that, if work fails, runs the step that follows from
// that to its end, and only then fails.
func onFailure(work step, follow func(error) step) step {
	var failure error
	return func() progress {
		p := work()
		if p.err != nil && failure == nil {
			failure, work = p.err, follow(p.err)
			p = work()
		}
		if failure != nil && (p.done || p.err != nil) {
			return progress{err: failure}
		}
		return p
	}
}

// regardless makes a step that is done when work fails, too.
func regardless(work step) step {
	return func() progress {
		p := work()
		return progress{done: p.done || p.err != nil, wakeAt: p.wakeAt}
	}
}

// offLoop makes a step that runs work on the file system, and goes on with the
// step that follows from it. discard, if not nil, is for a result that comes too late.
func (s *supervisor) offLoop(w *fileQueue, work func() (then func() step), discard func()) step {
	return later(func() step {
		var next step
		ctx, cancel := context.WithCancel(context.Background())
		deadline := s.after(fileTimeout)
		w.push(s, fileCall{ctx: ctx, urgent: true, work: func() event {
			then := work()
			return func() {
				if ctx.Err() == nil {
					next = later(then)
					s.wake(&s.tasks)
				} else if discard != nil {
					discard()
				}
				cancel()
			}
		}})
		return func() progress {
			switch {
			case next != nil:
				return next()
			case s.reached(deadline):
				cancel()
				return halted("%s is %s", w.owner, w)
			}
			return progress{wakeAt: deadline}
		}
	})
}
