package supervisor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tend/internal/control"
	"tend/internal/phrase"
)

const (
	maxTasks = 256
	// fileTimeout is how long a task waits for a file system.
	fileTimeout = 30 * time.Second
	// tailTimeout is how long an answer waits for a failed run's last lines.
	tailTimeout = 100 * time.Millisecond
)

var errCancelled = errors.New("cancelled")

// A task is a request that cannot be answered at once, such as a stop or a reload.
type task struct {
	name    string
	number  int               // Tasks are numbered in the order in which they were asked for.
	work    func() stepResult // work is called each time the queue wakes, from the task's turn until it is done or fails.
	change  *change           // change is nil unless the task is a change. Changes run one at a time.
	begun   bool
	dropped <-chan struct{} // dropped is closed when nobody waits for the answer any more.
	answer  func(control.Response)

	stopped   []*run          // The task has stopped these runs.
	failedRun *outcome        // This is the outcome of the run that made the task fail.
	lines     []string        // These say what a change has done.
	notes     []string        // The client gets these whether the task succeeds or fails.
	launch    *control.Launch // This is what the client of tend run is to execute.

	failure  error // Once this is set, the task only waits for the last lines of failedRun.
	answerBy time.Time
}

// A stepResult says whether some work is done, has failed, or must be advanced again.
type stepResult struct {
	done   bool
	err    error
	wakeAt time.Time // The work must be advanced at this time, even if nothing changes.
}

func finished() stepResult { return stepResult{done: true} }

func halted(format string, args ...any) stepResult {
	return stepResult{err: fmt.Errorf("halted: %w", fmt.Errorf(format, args...))}
}

// The taskQueue holds the tasks in the order asked.
type taskQueue struct {
	slot
	tasks  []*task
	asked  int
	wakeAt time.Time

	// shouldPrune is set when a removed instance has ended. The pruning waits until no change is under way, as an
	// undo may bring the instance back.
	shouldPrune bool
}

func (q *taskQueue) empty() bool         { return len(q.tasks) == 0 }
func (q *taskQueue) deadline() time.Time { return q.wakeAt }

func (s *supervisor) newTask(name string, answer func(control.Response)) *task {
	s.tasks.asked++
	return &task{name: name, number: s.tasks.asked, answer: answer}
}

// addTask queues a task to do work.
func (s *supervisor) addTask(t *task, work func() stepResult) {
	t.work = work
	s.tasks.tasks = append(s.tasks.tasks, t)
	s.wake(&s.tasks)
}

func (q *taskQueue) advance(s *supervisor) {
	q.wakeAt = never
	changing := false
	for _, t := range slices.Clone(q.tasks) {
		// Changes run one at a time, and a shutdown may have ended a task during this loop.
		if t.change != nil && changing || !slices.Contains(q.tasks, t) {
			continue
		}
		if !t.begun && t.change != nil && isClosed(t.dropped) {
			s.endTask(t, errCancelled)
			continue
		}
		if !t.begun {
			s.notice("%s: begun", t.name)
		}
		t.begun = true
		if p := t.advance(s); p.done || p.err != nil {
			s.endTask(t, p.err)
		} else {
			changing = changing || t.change != nil
			q.wakeAt = earliest(q.wakeAt, p.wakeAt)
		}
	}
	if q.shouldPrune && !changing {
		q.shouldPrune = false
		s.prune()
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// advance does the task's work. After a failure it waits a little for the last lines of the run that is to blame.
func (t *task) advance(s *supervisor) stepResult {
	if t.failure == nil {
		p := t.work()
		if p.err == nil {
			return p
		}
		t.failure = p.err
		t.answerBy = s.after(tailTimeout)
	}
	if _, complete := t.failedRun.lastLines(&s.secrets); complete || s.reached(t.answerBy) {
		return stepResult{err: t.failure}
	}
	return stepResult{wakeAt: s.after(tailTimeout / 20)}
}

// endTask answers a task, unless it has been answered already.
func (s *supervisor) endTask(t *task, err error) {
	i := slices.Index(s.tasks.tasks, t)
	if i < 0 {
		return
	}
	s.tasks.tasks = slices.Delete(s.tasks.tasks, i, i+1)
	response := s.responseTo(err)
	response.Output, _ = t.failedRun.lastLines(&s.secrets)
	response.Launch = t.launch
	if err == nil {
		response.Lines = t.lines
	}
	var killedTags []string
	for _, r := range t.stopped {
		if r.stage == killed {
			killedTags = append(killedTags, r.instance.tag)
		}
	}
	if len(killedTags) > 0 {
		t.notes = slices.Insert(t.notes, 0, "had to kill "+phrase.List(killedTags)+", which did not stop within stop-timeout")
	}
	response.Note = s.secrets.Mask(strings.Join(t.notes, "\n"))
	t.answer(response)
}

// dismissFor dismisses an instance on behalf of a task.
func (s *supervisor) dismissFor(t *task, in *instance, next want) {
	if in.run != nil {
		t.stopped = append(t.stopped, in.run)
	}
	s.dismiss(in, next)
}

// awaitEnded drops from the front of the list each instance that is no longer stopping, and is done when the list
// is empty. It does not block. It fails if it comes to a run that tend has given up on stopping.
func awaitEnded(instances *[]*instance) stepResult {
	for len(*instances) > 0 {
		if in := (*instances)[0]; in.state() == stopping {
			return stepResult{err: in.stuckRun()}
		}
		*instances = (*instances)[1:]
	}
	return finished()
}
