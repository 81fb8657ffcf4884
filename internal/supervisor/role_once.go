package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
)

// A once runs to its end. Its dependents wait for it to exit 0, and its failure stops tend.
type once struct {
	commonRole
	marking *marking
}

// A marking makes or checks a once's marker after a run. The marker is the file that the creates setting
// names. A stop waits for the marking, or the next boot would run the once again.
type marking struct {
	run *run
	end *outcome

	cancel   context.CancelFunc
	giveUpAt time.Time
	retryAt  time.Time
	shortage string // This names the shortage that the last try met.
}

func (o *once) ended(s *supervisor, r *run, end *outcome) {
	if r.marker == nil {
		o.conclude(s, r, end)
		return
	}
	o.marking = &marking{run: r, end: end}
	s.setRoleState(o.in, running)
	o.mark(s)
}

// hasFinished reports whether the run has come to its end by itself, with success.
func (m *marking) hasFinished() bool { return !m.end.failed && !m.run.wasCutShort() }

// mark makes the marker after a run that has succeeded. After any other run, it logs an error if the marker exists.
func (o *once) mark(s *supervisor) {
	in, m := o.in, o.marking
	marker, hasFinished := m.run.marker, m.hasFinished()
	var ctx context.Context
	ctx, m.cancel = context.WithCancel(context.Background())
	switch {
	case !hasFinished: // Only a notice depends on the answer, so a dead mount must not hold up a stop.
		m.giveUpAt = s.after(stuckAfter)
	case m.giveUpAt.IsZero() || in.roleState != stopping:
		m.giveUpAt = s.after(min(fileTimeout, in.live.StopTimeout.Grace+stuckAfter))
	}
	m.retryAt = never
	in.entry.files.push(s, fileCall{ctx: ctx, work: func() event {
		var err error
		if hasFinished {
			err = marker.Make()
		}
		isPremature := !hasFinished && marker.Exists()
		return func() {
			switch {
			case o.marking != m:
			case isShortage(err):
				if m.shortage == "" {
					s.warn("%s cannot make %s: %s; trying again every second", in.tag, marker.Shown, shortageOf(err))
				}
				m.shortage = shortageOf(err)
				m.cancel()
				m.retryAt = s.after(time.Second)
				s.wake(in)
			default:
				if isPremature {
					s.fail("%s has not finished, but %s exists, so the next boot will skip it", in.tag, marker.Shown)
				}
				o.marked(s, err)
			}
		}
	}})
}

// marked ends the marking. An error turns a run that had succeeded into a failure.
func (o *once) marked(s *supervisor, err error) {
	in, m := o.in, o.marking
	m.cancel()
	o.marking = nil
	if err != nil && m.hasFinished() {
		m.end.status, m.end.failed = 1, true
		m.end.text = fmt.Sprintf("%s, but %v", m.end.text, err)
		s.record(in, m.end)
	}
	m.run.dismissed = m.run.dismissed || in.roleState == stopping
	s.setRoleState(in, "")
	o.conclude(s, m.run, m.end)
}

func (o *once) deadline() time.Time {
	if o.marking == nil {
		return never
	}
	return earliest(o.marking.giveUpAt, o.marking.retryAt)
}

func (o *once) advance(s *supervisor) {
	switch m := o.marking; {
	case m == nil:
	case s.reached(m.giveUpAt) && m.shortage != "":
		o.marked(s, fmt.Errorf("cannot make %s: %s", m.run.marker.Shown, m.shortage))
	case s.reached(m.giveUpAt):
		o.marked(s, fmt.Errorf("is %s", o.in.entry.files))
	case s.reached(m.retryAt):
		o.mark(s)
	}
	o.commonRole.advance(s)
}

func (o *once) conclude(s *supervisor, r *run, end *outcome) {
	in := o.in
	r.logEnd(s, end, "")
	if r.dismissed {
		return
	}
	if end.failed {
		in.lastError = end.text
	}
	s.setRest(in, end.rest())
	s.shutDownIfNeeded(in)
}

func (o *once) shutDownIfNeeded(s *supervisor) {
	switch in := o.in; {
	case in.state() == failed:
		s.beginShutdown(cmp.Or(in.last.status, 1), in.String())
	case in.state() == done && in.next.Critical && in.entry.tally.unready == 0:
		s.beginShutdown(0, in.String())
	}
}

func (o *once) ready() bool { return o.in.state() == done }

func (o *once) countsAsUp() bool { return o.ready() }

func (o *once) unhealthy(s *supervisor) string {
	if o.ready() {
		return ""
	}
	return o.in.explain(s)
}

// A foreground is the command of tend run: a once that has tend's stdin and
// terminal, and whose exit status becomes tend's own.
type foreground struct{ once }

func (*foreground) started(*supervisor, *run) {}

func (f *foreground) ended(s *supervisor, r *run, end *outcome) {
	if r.failure != "" {
		r.logEnd(s, end, "")
	}
	if r.pid != 0 {
		// tend takes the terminal back, which raises TTOU as tend is in the background. A child would inherit an
		// ignored TTOU, but ignoring it is safe here, as tend will start nothing more.
		signal.Ignore(unix.SIGTTOU)
		s.Terminal.PassForeground(r.pid, unix.Getpgrp())
	}
	s.setRest(f.in, end.rest())
	if s.shutdown == nil {
		s.windDown(0, "its command has ended")
	}
	// If the command was stopped because a dependency failed, the status of that failure stands.
	if !r.dismissed || s.shutdown.status == 0 {
		s.shutdown.status = end.status
	}
	if r.failure != "" && s.shutdown.status == 0 {
		s.shutdown.status = exit.Terminated
	}
	s.shutdown.requested = false
}

func (f *foreground) unhealthy(s *supervisor) string {
	if f.in.state() == running {
		return ""
	}
	return f.in.explain(s)
}

// dismiss sets tend's exit status to 143, as for TERM, if tend is stopped before the command has begun and no
// failure has set a status.
func (f *foreground) dismiss(s *supervisor) {
	if d := s.shutdown; f.in.run == nil && f.in.last == nil && d.status == 0 {
		d.status = exit.Terminated
	}
}
