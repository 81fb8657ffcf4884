package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tend/internal/control"
	"tend/internal/sock"
)

const (
	reconnectFirst = 100 * time.Millisecond
	reconnectMost  = 5 * time.Second
	cannotRunMost  = 30 * time.Second
	// verdictTimeout is how long past stop-timeout the server has to take a verdict.
	verdictTimeout = 2 * time.Second
)

// A tubeWorker runs its command for each job that its link reserves. This file
// keeps it connected, job.go decides on each job, and link.go talks to the server.
type tubeWorker struct {
	commonRole
	link        *link
	connectedAt time.Time
	abandonAt   time.Time
	job         *job

	failures   int // in a row, to run the command
	reconnects int // in a row
	counts     control.JobCounts
}

func (*tubeWorker) traits() traits { return traits{initial: waiting, job: true} }

func (w *tubeWorker) reset() { w.failures = 0 }

func (w *tubeWorker) advance(s *supervisor) {
	in := w.in
	if s.reached(w.deadline()) {
		w.linkEnded(s, w.link, errors.New("no reply before the stop's deadline"))
	}
	if !in.awaitsStart() || !s.mayStart(in) {
		return
	}
	def := in.next
	in.live = def
	s.beginStart(in)
	s.awaitOutside(in, func() {
		s.prepareStart(in, func() event {
			fingerprint := def.fingerprint(in.number)
			return func() {
				in.fingerprint = fingerprint
				w.connect(s)
			}
		}, nil)
	})
}

func (w *tubeWorker) deadline() time.Time {
	if w.in.run != nil {
		return never
	}
	return w.abandonAt
}

// connect opens a link. The stdio comes first, so that no job is reserved that could not run.
func (w *tubeWorker) connect(s *supervisor) {
	in := w.in
	if err := s.openStdio(in); err != nil {
		s.startFailed(in, err)
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	l := &link{worker: w, spec: in.live.Entry, cancel: cancel, verdicts: make(chan verdict, 1)}
	w.link, w.connectedAt, in.boot = l, never, booted
	s.setConnection(in, starting)
	s.dropStart(in)
	s.settle(in, waiting)
	s.background(func() event {
		err := l.work(ctx, s)
		return func() { w.linkEnded(s, l, err) }
	})
}

func (w *tubeWorker) connected(s *supervisor, l *link) {
	in, e := w.in, w.in.entry
	if w.link != l {
		return
	}
	w.connectedAt, in.lastError = s.now, ""
	s.setConnection(in, idle)
	if w.failures == 0 { // or else it is a job's start that has to show the shortage over
		s.endShortage(in)
	}
	if e.serverLost {
		e.serverLost = false
		s.warn("%s is connected to beanstalkd at %s", e.Name, l.spec.Beanstalkd.Shown)
	}
}

func (w *tubeWorker) notStarted(s *supervisor, err error) {
	in := w.in
	switch {
	case isShortage(err) && w.job != nil:
		w.failures = max(w.failures, 1)
		w.link.cancel()
		w.decide(giveBack)
		s.waitOutShortage(in, err)
	case isShortage(err):
		s.waitOutShortage(in, err)
	case w.job != nil:
		w.job.ending, w.job.bad = s.recordNotStarted(in, err).text, true
		w.cannotRun(s, false)
	default:
		text := s.recordNotStarted(in, err).text
		s.warn("%s %s", in.tag, text)
		w.rest(s, text)
	}
}

// rest puts the worker's next connection off, for longer at each failure in a row.
func (w *tubeWorker) rest(s *supervisor, reason string) time.Duration {
	w.failures++
	rest := doubled(startSpacing, w.failures, cannotRunMost)
	s.backOff(w.in, s.after(rest), reason)
	return rest
}

// linkEnded plans the next connection. err is nil if the link was cancelled.
func (w *tubeWorker) linkEnded(s *supervisor, l *link, err error) {
	in, e := w.in, w.in.entry
	if w.link != l {
		return
	}
	w.landed(s, l, err) // of a job that it was abandoned with
	l.cancel()
	planned := in.connection == stopping || err == nil || in.rest == backoff
	w.link, w.abandonAt = nil, never
	s.setConnection(in, "")
	if planned {
		return
	}
	if err = dialError(err); isShortage(err) {
		s.waitOutShortage(in, err)
		return
	}
	s.endShortage(in) // it has had its descriptors
	// A server that takes connections and then fails is not tried at full speed.
	if !w.connectedAt.IsZero() && s.now.Sub(w.connectedAt) > reconnectMost {
		w.reconnects = 0
	}
	w.reconnects++
	s.backOff(in, s.after(doubled(reconnectFirst, w.reconnects, reconnectMost)),
		fmt.Sprintf("has no connection to beanstalkd at %s: %v", l.spec.Beanstalkd.Shown, sock.Cause(err)))
	if !e.serverLost {
		e.serverLost = true
		s.warn("%s %s; trying again", e.Name, in.lastError)
	}
}

// dismiss has the link reserve no more, and gives back a job that has not begun.
func (w *tubeWorker) dismiss(s *supervisor) {
	if w.link == nil {
		return
	}
	timeout := w.in.live.StopTimeout.Kill
	if s.shutdown != nil && s.shutdown.hurried {
		timeout = 0
	}
	w.abandonAt = earliest(w.abandonAt, s.after(timeout+verdictTimeout))
	w.link.cancel()
	if w.job != nil && w.job.verdict.action == "" && w.in.run == nil {
		w.decide(giveBack)
	}
}

func (w *tubeWorker) ready() bool { return w.in.entry.cleared && w.in.state() != waiting }

func (w *tubeWorker) upAt(now time.Time, _ time.Duration) time.Time {
	if state := w.in.state(); state == idle || state == running {
		return now
	}
	return never
}

func (*tubeWorker) unhealthy(*supervisor) string { return "" }

func (w *tubeWorker) detail(*supervisor) string {
	if w.job == nil {
		return ""
	}
	return fmt.Sprint("job ", w.job.ID)
}

func (w *tubeWorker) describe(r *control.InstanceReport) { r.Jobs = new(w.counts) }
