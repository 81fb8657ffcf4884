package supervisor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/phrase"
	"tend/internal/proctree"
)

const (
	// flushTimeout is the least time that output gets, even past the stop's deadline.
	flushTimeout = time.Second
	// What a stop is waiting for is logged after firstReminder, and then at each nextReminder.
	firstReminder, nextReminder = time.Second, 5 * time.Second
)

// A phase is how far tend's own stop has come.
type phase int

const (
	endingEntries phase = iota
	sweeping
	flushing
	endingLogger
	flushingLast
	over
)

// A shutdown is tend's own stop. Its first cause sets the exit status.
type shutdown struct {
	slot
	phase     phase
	status    int
	requested bool // by a signal or the operator
	hurried   bool // by a second INT or a kill action
	hadToKill bool
	cutShort  bool // a once has not run to its end

	timeout   time.Duration // the longest stop-timeout in force
	giveUpAt  time.Time     // on output. It is never while nobody has asked for the stop.
	phaseAt   time.Time     // when the phase began
	remindAt  time.Time
	sweepAt   time.Time
	swept     bool // in this phase
	orphans   *proctree.Sweeper
	abandoned []*proctree.Tree
}

func (s *supervisor) over() bool { return s.shutdown != nil && s.shutdown.phase == over }

func (d *shutdown) exitStatus() int {
	switch {
	case d.requested && (d.hadToKill || d.orphans.Killed):
		return exit.Signal + int(unix.SIGKILL)
	case d.requested && d.cutShort:
		return exit.Signal + int(unix.SIGTERM)
	}
	return d.status
}

// requestStop begins a stop that someone has asked for.
func (s *supervisor) requestStop(why string) {
	first := s.shutdown == nil
	s.beginStop(0, why)
	s.shutdown.requested = s.shutdown.requested || first
}

// beginStop ends everything in order, by stop-timeout.
func (s *supervisor) beginStop(status int, why string) {
	if s.shutdown == nil {
		s.log(status != 0, "stopping: %s", why)
		s.windDown(status, why)
	}
	s.shutdown.giveUpAt = earliest(s.shutdown.giveUpAt, s.after(s.shutdown.timeout))
	s.wake(s.shutdown)
}

// finish ends tend because nothing is left that could run.
func (s *supervisor) finish() {
	var last *instance
	for in := range s.instances {
		if in.gaveUp() && (last == nil || !in.last.at.Before(last.last.at)) {
			last = in
		}
	}
	if last == nil {
		s.notice("nothing is left to run")
		s.windDown(0, "")
	} else {
		s.warn("nothing is left to run, and %s has failed", last.tag)
		s.windDown(cmp.Or(last.last.status, 1), "")
	}
}

// windDown cancels the changes, and dismisses every instance.
func (s *supervisor) windDown(status int, why string) {
	d := &shutdown{slot: s.newSlot(), status: status, remindAt: s.after(firstReminder)}
	// An orphan may come from any run, so it gets the longest time.
	timeout := s.Plan.StopTimeout
	for in := range s.instances {
		if in.busy() {
			timeout.Grace, timeout.Kill = max(timeout.Grace, in.live.StopTimeout.Grace), max(timeout.Kill, in.live.StopTimeout.Kill)
		}
		d.cutShort = d.cutShort || in.isUnfinishedOnce()
	}
	d.timeout, d.sweepAt = timeout.Kill, s.after(timeout.Late())
	d.orphans = proctree.NewSweeper(s.Kernel, s.now.Add(timeout.Kill))
	s.shutdown = d
	for _, t := range slices.Clone(s.tasks.tasks) {
		if t.isChange {
			err := fmt.Errorf("%w, as %w: %s", errCancelled, control.ErrStopping, why)
			s.warn("%s: %v", t.name, err)
			s.endTask(t, err)
		}
	}
	for in := range s.instances {
		s.dismiss(in, down)
	}
	s.wake(d)
}

// killEverything is a stop with no time given to anything.
func (s *supervisor) killEverything(why string) {
	s.requestStop(why)
	s.warn("killing everything: %s", why)
	d := s.shutdown
	d.hurried, d.giveUpAt, d.sweepAt, d.orphans.KillAt = true, s.now, s.now, earliest(d.orphans.KillAt, s.now)
	for in := range s.instances {
		s.dismiss(in, down)
		if in.run != nil {
			in.run.kill(s)
		}
	}
}

func (d *shutdown) deadline() time.Time {
	switch d.phase {
	case endingEntries, sweeping:
		return earliest(d.sweepAt, d.remindAt)
	case endingLogger:
		return earliest(d.outputDeadline(), d.remindAt)
	case over:
		return never
	}
	return d.outputDeadline()
}

// outputDeadline gives output until the stop's deadline, and at least flushTimeout.
func (d *shutdown) outputDeadline() time.Time { return latest(d.giveUpAt, d.phaseAt.Add(flushTimeout)) }

func (d *shutdown) advance(s *supervisor) {
	switch d.phase {
	case endingEntries, sweeping:
		s.endProcesses()
	case flushing, flushingLast:
		if s.reached(d.outputDeadline()) {
			s.enter(d.phase + 1)
		}
	case endingLogger:
		s.endLogger()
	}
}

func (s *supervisor) enter(next phase) {
	d := s.shutdown
	if next == endingLogger && s.logger == nil {
		next = over
	}
	d.phase, d.phaseAt = next, s.now
	switch next {
	case flushing, flushingLast:
		for in := range s.instances {
			if in.stdio != nil {
				in.stdio.FinishLine() // orphans may have written since its last run ended
			}
		}
		s.background(func() event {
			s.Output.Flush()
			return func() { s.flushed(next) }
		})
	case endingLogger:
		logger := s.logger.instances[0]
		d.remindAt = s.after(firstReminder)
		s.dropStart(logger)
		if logger.run != nil {
			logger.run.dismissed = true
		}
		logger.stdio.Close()
	}
	s.wake(d)
}

// flushed takes the news that all queued output has been written.
func (s *supervisor) flushed(in phase) {
	if s.shutdown.phase == in {
		s.enter(in + 1)
	}
}

// endLogger waits for the logger, which has had its EOF.
func (s *supervisor) endLogger() {
	d, r := s.shutdown, s.logger.instances[0].run
	switch {
	case r == nil:
		s.enter(flushingLast)
	case s.reached(d.outputDeadline()):
		s.warn("the logger has not stopped in time; killing it")
		r.kill(s)
		d.phaseAt = s.now
	case s.reached(d.remindAt):
		s.remind([]string{"the logger"})
	}
}

func (s *supervisor) remind(names []string) {
	s.warn("waiting for %s", phrase.List(names))
	s.shutdown.remindAt = s.after(nextReminder)
}
