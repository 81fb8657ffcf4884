package supervisor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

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
	requested bool // A signal or the operator asked for the stop.
	hurried   bool // A second INT or a kill action has cut the stop short.
	hadToKill bool
	cutShort  bool // A once had yet to succeed when the stop began.

	timeout   time.Duration // timeout is the longest stop-timeout in force.
	giveUpAt  time.Time     // tend gives up on its output at this time. It is zero, for never, if tend has simply run out of work.
	phaseAt   time.Time     // The current phase began at this time.
	remindAt  time.Time
	sweepAt   time.Time
	orphans   *proctree.Sweeper
	abandoned []*proctree.Tree
}

func (s *supervisor) over() bool { return s.shutdown != nil && s.shutdown.phase == over }

func (d *shutdown) exitStatus() int {
	switch {
	case d.requested && (d.hadToKill || d.orphans.Killed):
		return exit.Killed
	case d.requested && d.cutShort:
		return exit.Terminated
	}
	return d.status
}

// requestShutdown begins a shutdown that a signal or the operator has asked for.
func (s *supervisor) requestShutdown(why string) {
	first := s.shutdown == nil
	s.beginShutdown(0, why)
	s.shutdown.requested = s.shutdown.requested || first
}

// beginShutdown stops everything in order, and limits the wait for output to stop-timeout.
func (s *supervisor) beginShutdown(status int, why string) {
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
		s.fail("nothing is left to run, and %s has failed", last.tag)
		s.windDown(cmp.Or(last.last.status, 1), "")
	}
}

// windDown begins tend's own stop with the given exit status. It cancels the changes, giving why as the reason,
// and dismisses every instance but the logger.
func (s *supervisor) windDown(status int, why string) {
	d := &shutdown{slot: s.newSlot(), status: status, remindAt: s.after(firstReminder)}
	// An orphan may come from any run, so orphans get the longest stop-timeout of the plan and the busy instances.
	timeout := s.Plan.StopTimeout
	for in := range s.instances {
		if in.busy() {
			timeout.Grace = max(timeout.Grace, in.live.StopTimeout.Grace)
			timeout.Kill = max(timeout.Kill, in.live.StopTimeout.Kill)
		}
		d.cutShort = d.cutShort || in.isUnfinishedOnce()
	}
	steps := proctree.NewTimeline(timeout, s.now)
	d.timeout, d.sweepAt = timeout.Kill, steps.LateAt
	d.orphans = proctree.NewSweeper(s.Kernel, proctree.OrphansKillAt(steps.KillAt, steps.LateAt), proctree.Rules{
		Timing: func() proctree.Timing { return steps.At(s.now) },
		Warn:   s.warn,
	})
	s.shutdown = d
	for _, t := range slices.Clone(s.tasks.tasks) {
		if t.change != nil {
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

// killEverything kills every orphan, and every run but the logger's, at once. It also cuts short the wait for
// output.
func (d *shutdown) killEverything(s *supervisor, why string) {
	s.warn("killing everything: %s", why)
	d.hurried = true
	d.giveUpAt, d.sweepAt = s.now, s.now
	d.orphans.KillAt = earliest(d.orphans.KillAt, s.now)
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

// outputDeadline returns when the current phase gives up on output. That is the stop's deadline, but at least
// flushTimeout after the phase began.
func (d *shutdown) outputDeadline() time.Time { return latest(d.giveUpAt, d.phaseAt.Add(flushTimeout)) }

func (d *shutdown) advance(s *supervisor) {
	switch d.phase {
	case endingEntries, sweeping:
		d.endProcesses(s)
	case flushing, flushingLast:
		if s.reached(d.outputDeadline()) {
			d.enter(s, d.phase+1)
		}
	case endingLogger:
		d.endLogger(s)
	}
}

// endProcesses signals the orphans once every entry has ended, or sooner at the Late step. When no entry or orphan
// is left it goes on to flush the output, and until then it logs what it is waiting for.
func (d *shutdown) endProcesses(s *supervisor) {
	if s.totals.busy == 0 && d.phase == endingEntries {
		d.phase, d.sweepAt = sweeping, s.now
		if d.orphans.Names() == nil && !d.hurried {
			// Orphans that are first found now still get time to act on their TERM.
			d.orphans.KillAt = proctree.OrphansKillAt(d.orphans.KillAt, s.now)
		}
		s.reap()
	}
	swept := false
	if s.reached(d.sweepAt) {
		swept = d.sweep(s)
	}
	if d.phase == sweeping && (swept || s.childless) {
		if d.orphans.Err != nil && !s.childless {
			s.warn("cannot kill %s: %v; tend needs the capability KILL", phrase.List(d.orphans.Names()), d.orphans.Err)
		}
		d.enter(s, flushing)
	} else if s.reached(d.remindAt) {
		var busy []string
		for in := range s.instances {
			if in.busy() {
				busy = append(busy, in.tag)
			}
		}
		d.remind(s, append(busy, d.orphans.Names()...)...)
	}
}

// sweep signals the orphans as is due, and reports whether none is left to wait for.
func (d *shutdown) sweep(s *supervisor) (over bool) {
	d.sweepAt = s.after(proctree.PollInterval)
	runs := slices.Clone(d.abandoned)
	for _, in := range s.instancesAndLogger() {
		if in.run != nil {
			runs = append(runs, in.run.tree)
		}
	}
	return d.orphans.Sweep(s.now, runs...)
}

// enter begins a phase that comes after the processes have ended: a flush of the output, the end of the logger, or
// over. With no logger, the first flush leads straight to over.
func (d *shutdown) enter(s *supervisor, next phase) {
	if next == endingLogger && s.logger == nil {
		next = over
	}
	d.phase, d.phaseAt = next, s.now
	switch next {
	case flushing, flushingLast:
		for in := range s.instances {
			if in.stdio != nil {
				in.stdio.FinishLine() // Orphans may have written since the last run ended.
			}
		}
		s.background(func() event {
			s.Output.Flush()
			return func() {
				if d.phase == next { // The phase may have timed out meanwhile.
					d.enter(s, next+1)
				}
			}
		})
	case endingLogger:
		logger := s.logger.instances[0]
		d.remindAt = s.after(firstReminder)
		logger.beginSpawned(s)
		s.dropStart(logger)
		if logger.run != nil {
			logger.run.dismissed = true
		}
		logger.stdio.Close()
	}
	s.wake(d)
}

// endLogger waits for the logger, which has had its EOF.
func (d *shutdown) endLogger(s *supervisor) {
	switch r := s.logger.instances[0].run; {
	case r == nil:
		d.enter(s, flushingLast)
	case s.reached(d.outputDeadline()):
		s.warn("the logger has not stopped in time; killing it")
		r.kill(s)
		d.phaseAt = s.now
	case s.reached(d.remindAt):
		d.remind(s, "the logger")
	}
}

func (d *shutdown) remind(s *supervisor, names ...string) {
	s.warn("waiting for %s", phrase.List(names))
	d.remindAt = s.after(nextReminder)
}
