package supervisor

import (
	"cmp"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
	"tend/internal/procfile"
)

// A once runs to its end. What is after it waits for exit 0, and a failure stops everything.
type once struct{ commonRole }

func (*once) traits() traits { return traits{initial: waiting} }

func (o *once) ended(s *supervisor, r *run, end *outcome) {
	in := o.in
	r.logEnd(s, end, "")
	if r.dismissed {
		return
	}
	if end.failed {
		in.lastError = end.text
	}
	s.settle(in, end.rest())
	o.stopIfVital(s)
}

func (o *once) stopIfVital(s *supervisor) {
	switch in := o.in; {
	case in.trial.isOpen():
	case in.state() == failed:
		s.beginStop(cmp.Or(in.last.status, 1), in.String())
	case in.state() == done && in.next.Critical && in.entry.tally.unready == 0:
		s.beginStop(0, in.String())
	}
}

func (o *once) ready() bool { return o.in.state() == done }

func (o *once) upAt(now time.Time, _ time.Duration) time.Time {
	if o.ready() {
		return now
	}
	return never
}

// unhealthy leaves out a once that a change runs again: what it prepared is still there.
func (o *once) unhealthy(s *supervisor) string {
	if o.ready() || o.in.trial.isOpen() {
		return ""
	}
	return s.explain(o.in)
}

// isUnfinishedOnce reports whether a stop now would leave a step undone.
func (in *instance) isUnfinishedOnce() bool {
	return in.entry.Kind == procfile.Once && in.next.Critical && in.want != gone && in.rest != done && !in.trial.isOpen()
}

// A foreground is the command of tend run: a once that has tend's stdin and
// terminal, and whose status is tend's however it ends.
type foreground struct{ once }

func (f *foreground) advance(s *supervisor) {
	if in := f.in; in.awaitsStart() && s.mayStart(in) {
		s.startRun(in, 0)
	}
}

func (*foreground) started(*supervisor, *run) {}

func (f *foreground) ended(s *supervisor, r *run, end *outcome) {
	if r.failure != "" {
		r.logEnd(s, end, "")
	}
	if r.pid != 0 {
		signal.Ignore(unix.SIGTTOU) // tend is in the background, and will start nothing that could inherit this
		s.Terminal.PassForeground(r.pid, unix.Getpgrp())
	}
	s.settle(f.in, end.rest())
	if s.shutdown == nil {
		s.windDown(0, "its command has ended")
	}
	if !r.dismissed || s.shutdown.status == 0 { // or else what it is after has failed, and that status stands
		s.shutdown.status = end.status
	}
	if r.failure != "" && s.shutdown.status == 0 {
		s.shutdown.status = exit.Signal + int(unix.SIGTERM)
	}
	s.shutdown.requested = false
}

func (f *foreground) unhealthy(s *supervisor) string {
	if f.in.state() == running {
		return ""
	}
	return s.explain(f.in)
}

// dismiss gives a command that has not begun the status of one that was cut short.
func (f *foreground) dismiss(s *supervisor) {
	if d := s.shutdown; f.in.run == nil && f.in.last == nil && d.status == 0 {
		d.status = exit.Signal + int(unix.SIGTERM)
	}
}
