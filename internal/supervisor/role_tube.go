package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"tend/internal/beanstalk"
	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/linux"
	"tend/internal/prepare"
	"tend/internal/procfile"
	"tend/internal/sock"
)

const (
	reconnectFirst = 100 * time.Millisecond
	reconnectMost  = 5 * time.Second
	cannotRunMost  = 30 * time.Second
	// A worker that has had no server for lostTimeout fails tend health.
	lostTimeout = 10 * time.Second
	// verdictTimeout is how long past stop-timeout tend waits for the server to answer a job's delete, release or bury.
	verdictTimeout = 2 * time.Second
)

// A tubeWorker keeps a link to beanstalkd, runs its command for each job that the link reserves, and
// decides what becomes of the job.
type tubeWorker struct {
	commonRole
	link        *link
	connectedAt time.Time
	lostAt      time.Time // The worker has had no server since this time.
	abandonAt   time.Time // A stop waits for the server until this time.
	job         *job

	failures         int    // This counts the tries in a row that could not run the command.
	unmappedFailures int    // This counts the jobs in a row that have failed in a way that on-exit does not name.
	startError       string // This says why tend could not start the last job.
	prepareError     string // This says why the worker could not get as far as connecting.
	reconnects       int    // This counts the connections in a row that have failed.
	counts           map[beanstalk.Action]int
}

// A link is one connection to beanstalkd, which works off the loop.
type link struct {
	beanstalk.Worker
	cancel    context.CancelFunc // cancel makes the link reserve no more jobs.
	isRetired bool               // A change has cancelled the link, so its end is not a failure.
}

func (w *tubeWorker) reset() {
	w.failures, w.unmappedFailures = 0, 0
	w.startError, w.prepareError = "", ""
	w.lostAt = never
}

// isOutdated reports whether the worker's next job is to have another definition. Such a worker closes its
// link and connects again.
func (w *tubeWorker) isOutdated() bool { return w.in.live != w.in.next }

func (w *tubeWorker) advance(s *supervisor) {
	in := w.in
	if s.reached(w.deadline()) {
		w.linkEnded(s, w.link, errors.New("no reply before the stop's deadline"))
	}
	if w.link != nil && (w.isOutdated() || in.entry.isPaused) {
		w.link.isRetired = true
		w.link.cancel()
	}
	if !in.awaitsStart() || !in.mayStart(s) || in.entry.isPaused {
		return
	}
	in.startAfterOutside(s, func() {
		def := in.live
		in.prepareStart(s, func() event {
			fingerprint := def.fingerprint(in.number)
			err := prepare.CheckServer(def.plan, def.Entry, in.number)
			return func() {
				in.fingerprint = fingerprint
				if err != nil {
					in.startFailed(s, err)
				} else {
					w.connect(s)
				}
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

// connect opens a link. It opens the stdio first, so that no job is reserved that could not run for lack of pipes.
func (w *tubeWorker) connect(s *supervisor) {
	in := w.in
	if err := in.openStdio(s); err != nil {
		in.startFailed(s, err)
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	l, server := &link{cancel: cancel}, in.live.Beanstalkd
	l.Worker = beanstalk.Worker{
		Dial:  func(ctx context.Context) (net.Conn, error) { return sock.Dial(ctx, server) },
		Tubes: in.live.Tubes, Bodies: &s.bodies, Verdicts: make(chan beanstalk.Verdict, 1),
		Watching: func() { s.events <- func() { w.connected(s, l) } },
		Reserved: func(j *beanstalk.Job) { s.events <- func() { w.reserved(s, l, &job{Job: j}) } },
		Settled:  func(err error) { s.events <- func() { w.settled(s, l, err) } },
	}
	w.link = l
	w.prepareError = ""
	w.connectedAt = never
	w.lostAt = earliest(w.lostAt, s.now)
	in.boot = booted
	s.setRoleState(in, starting)
	s.dropStart(in)
	s.setRest(in, waiting)
	s.background(func() event {
		err := l.Work(ctx)
		return func() { w.linkEnded(s, l, err) }
	})
}

func (w *tubeWorker) connected(s *supervisor, l *link) {
	in, e := w.in, w.in.entry
	if w.link != l {
		return
	}
	w.connectedAt, w.lostAt = s.now, never
	in.lastError = ""
	s.setRoleState(in, idle)
	// A connection ends a shortage, unless a job has failed to start. Then only the start of another job shows
	// that the shortage is over.
	if w.failures == 0 {
		in.endShortage(s)
	}
	if e.serverLost {
		e.serverLost = false
		s.warn("%s is connected to beanstalkd at %s", e.Name, in.live.Beanstalkd.Shown)
	}
}

func (w *tubeWorker) notStarted(s *supervisor, err error) {
	in := w.in
	switch {
	case isShortage(err) && w.job != nil:
		w.failures = max(w.failures, 1)
		w.link.cancel()
		w.decide(giveBack)
		in.waitOutShortage(s, err)
	case isShortage(err):
		in.waitOutShortage(s, err)
	case w.job != nil:
		end := in.recordNotStarted(s, err)
		w.job.ending, w.job.bad = end.text, true
		w.startError = w.job.ending
		w.cannotRun(s, false)
	default:
		text := in.recordNotStarted(s, err).text
		s.fail("%s %s", in.tag, text)
		w.prepareError = text
		w.backOff(s, text)
	}
}

// backOff puts the worker's next connection off, for longer at each failure in a row.
func (w *tubeWorker) backOff(s *supervisor, reason string) time.Duration {
	w.failures++
	delay := doubled(startSpacing, w.failures, cannotRunMost)
	s.backOff(w.in, s.after(delay), reason)
	return delay
}

// linkEnded records the end of a link. If tend did not mean the link to end, it logs the loss and sets a backoff
// before the next connection. A link that was cancelled may end with or without an error.
func (w *tubeWorker) linkEnded(s *supervisor, l *link, err error) {
	in, e := w.in, w.in.entry
	if w.link != l {
		return
	}
	w.settled(s, l, err) // The link may have ended with a job still in hand.
	l.cancel()
	planned := in.roleState == stopping || in.want != up || err == nil || in.rest == backoff || l.isRetired
	w.link, w.abandonAt = nil, never
	s.setRoleState(in, "")
	if planned {
		return
	}
	if isShortage(err) {
		in.waitOutShortage(s, err)
		return
	}
	in.endShortage(s) // The link has failed for another reason, so any shortage is over.
	// A server that takes connections and then fails is not tried at full speed.
	if !w.connectedAt.IsZero() && s.now.Sub(w.connectedAt) > reconnectMost {
		w.reconnects = 0
	}
	w.reconnects++
	w.lostAt = earliest(w.lostAt, s.now)
	s.backOff(in, s.after(doubled(reconnectFirst, w.reconnects, reconnectMost)),
		fmt.Sprintf("has no connection to beanstalkd at %s: %v", in.live.Beanstalkd.Shown, err))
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
	w.link.cancel()
	if w.in.roleState != stopping {
		// A change has left the worker's job to finish, so no deadline is set for the link.
		return
	}
	timeout := w.in.live.StopTimeout.Kill
	if s.shutdown != nil && s.shutdown.hurried {
		timeout = 0
	}
	w.abandonAt = earliest(w.abandonAt, s.after(timeout+verdictTimeout))
	if w.job != nil && w.job.verdict.Action == "" && w.in.run == nil {
		w.decide(giveBack)
	}
}

func (w *tubeWorker) ready() bool { return w.in.entry.dependenciesReady && w.in.state() != waiting }

func (w *tubeWorker) countsAsUp() bool { return w.in.state() == idle || w.in.state() == running }

func (w *tubeWorker) unhealthy(s *supervisor) string {
	in, e := w.in, w.in.entry
	hasNothingToTry := in.state() == idle && s.now.Sub(w.connectedAt) >= lostTimeout
	switch {
	case in.want != up:
	case !w.lostAt.IsZero() && s.now.Sub(w.lostAt) >= lostTimeout:
		return in.tag + " " + cmp.Or(in.lastError, "has no answer from beanstalkd")
	case w.prepareError != "":
		return in.tag + " " + w.prepareError
	case w.startError != "" && !hasNothingToTry:
		return in.tag + " " + w.startError
	case e.checkErr != nil:
		return fmt.Sprintf("%s cannot start: %v", in.tag, e.checkErr)
	case e.misses.isTooLong(e):
		return fmt.Sprintf("%s: the last %d jobs of %s have failed; the last %s", in.tag, e.misses.length, e.Name, e.misses.lastMiss)
	}
	return ""
}

func (w *tubeWorker) detail(*supervisor) string {
	if w.job == nil {
		return ""
	}
	return fmt.Sprint("job ", w.job.ID)
}

func (w *tubeWorker) describe(r *control.InstanceReport) {
	r.Jobs = &control.JobCounts{Deleted: w.counts[beanstalk.Delete], Released: w.counts[beanstalk.Release], Buried: w.counts[beanstalk.Bury]}
}

const (
	// After failuresToPause failures in a row that on-exit does not name, a worker pauses between jobs.
	failuresToPause = 5
	longestPause    = 5 * time.Second
)

// A job is a beanstalkd job, from its reservation until the server has answered its verdict.
type job struct {
	*beanstalk.Job
	verdict beanstalk.Verdict
	ending  string // This says how the job ended, for the log. It is empty for a job that was given back untried.
	bad     bool
}

var giveBack = beanstalk.Verdict{Action: beanstalk.Release}

// reserved takes a job that the link has reserved, and starts the command for it. It gives the job back if the
// worker is stopping or outdated, and buries the job if its body could never fit in memory.
func (w *tubeWorker) reserved(s *supervisor, l *link, j *job) {
	in := w.in
	if w.link != l {
		l.Verdicts <- giveBack
		return
	}
	w.job = j
	s.setRoleState(in, running)
	switch {
	case in.roleState == stopping, in.want != up, w.isOutdated():
		w.decide(giveBack)
	case j.Size > s.bodies.Size:
		j.ending = fmt.Sprintf("has a body of %d MiB, and bodies may take %d MiB, half of the container's memory", j.Size>>20, s.bodies.Size>>20)
		j.bad = true
		w.decide(beanstalk.Verdict{Action: beanstalk.Bury})
	default:
		s.beginStart(in)
		in.launch(s, j.Body, prepare.JobVariables(j.ID, j.Tube, j.Reserves)...)
	}
}

func (w *tubeWorker) decide(v beanstalk.Verdict) {
	w.job.verdict = v
	w.link.Verdicts <- v
}

// started logs nothing: a job's one notice comes at its end.
func (w *tubeWorker) started(s *supervisor, r *run) {
	w.startError, w.in.entry.checkErr = "", nil
	if w.in.live.Timeout == procfile.Forever {
		r.expireAt = s.after(w.job.TTR)
	}
}

// cannotRun gives the job back and puts the worker in backoff, when the command could not be run. The fault is
// most likely not the job's, so burying would soon empty the tube. suspect says that the job may be at fault after
// all. The job is then delayed for longer than the backoff, so that other jobs can pass it.
func (w *tubeWorker) cannotRun(s *supervisor, suspect bool) {
	v := giveBack
	if w.in.roleState != stopping {
		delay := w.backOff(s, w.job.ending)
		if suspect {
			v.Delay = max(delay+time.Second, doubled(startSpacing, int(min(w.job.Reserves, 10)), 2*cannotRunMost))
		}
	}
	w.link.cancel()
	w.decide(v)
}

// ended decides what becomes of the job.
func (w *tubeWorker) ended(s *supervisor, r *run, end *outcome) {
	j, e := w.job, w.in.live
	j.ending, j.bad = end.text, true
	key := exitKey(e.Entry, r, end.status)
	action, mapped := e.OnExit[key]
	if r.wasCutShort() && r.failure == "" && !(key == "0" && mapped) {
		// A job that was signalled to stop is given back whatever its status, since even one that exits 0 may not
		// have finished. The exception is an exit 0 when on-exit lists 0.
		w.decide(giveBack)
		return
	}
	succeeded := key == "0"
	w.in.entry.misses.count(!succeeded, end.text)
	switch {
	case succeeded:
		action, j.bad = beanstalk.Delete, false
	case !mapped && (key == "126" || key == "127"):
		w.cannotRun(s, j.Reserves > 1)
		return
	case !mapped:
		action = cmp.Or(e.OnExit["default"], beanstalk.Bury)
	}
	w.failures, w.in.lastError = 0, ""
	w.pauseIfFailing(s, succeeded, mapped)
	switch {
	case action == beanstalk.Bury && !mapped && s.shutdown != nil:
		w.decide(giveBack) // The stop itself may be why the job failed.
	case action == beanstalk.Release && j.Reserves >= uint64(e.MaxTries):
		j.ending += fmt.Sprint(", on try ", j.Reserves)
		w.decide(beanstalk.Verdict{Action: beanstalk.Bury})
	default:
		w.decide(beanstalk.Verdict{Action: action, Delay: e.ReleaseDelay})
	}
}

// pauseIfFailing slows down a worker whose jobs all fail, because a typo in its command would
// otherwise bury a whole tube in seconds.
func (w *tubeWorker) pauseIfFailing(s *supervisor, succeeded, mapped bool) {
	in, wasPausing := w.in, w.unmappedFailures >= failuresToPause
	switch {
	case succeeded && wasPausing:
		s.warn("%s has had a job succeed, and pauses no more", in.tag)
		w.unmappedFailures = 0
	case succeeded, mapped && !wasPausing, in.live.OnExit["default"] != "":
		w.unmappedFailures = 0
	default:
		w.unmappedFailures++
	}
	if w.unmappedFailures == failuresToPause {
		s.fail("%s has failed %d jobs in a row, and pauses between jobs until one succeeds; to turn that off, set on-exit = default:bury", in.tag, w.unmappedFailures)
	}
	if w.unmappedFailures >= failuresToPause && in.roleState != stopping && !w.isOutdated() {
		s.backOff(in, s.after(doubled(startSpacing, w.unmappedFailures-failuresToPause+1, longestPause)), "pauses, as its jobs keep failing")
		w.link.cancel()
	}
}

// exitKey returns the key under which on-exit lists the end of a run.
func exitKey(e *procfile.Entry, r *run, status int) string {
	code := strconv.Itoa(status)
	signalByShell := e.Command.Shell != "" && status > exit.Signal && status <= exit.Signal+int(linux.RTMax)
	switch {
	case r.failure != "":
		return "timeout"
	case r.status.Signaled(), signalByShell && e.OnExit[code] == "":
		return "signal"
	}
	return code
}

// settled ends the worker's job, and logs and counts what became of it. err is the server's answer to the verdict,
// or the error with which the link ended.
func (w *tubeWorker) settled(s *supervisor, l *link, err error) {
	j := w.job
	if w.link != l || j == nil {
		return
	}
	w.job = nil
	s.setRoleState(w.in, idle)
	if j.ending == "" {
		return
	}
	action := j.verdict.Action
	result := action.Done()
	switch {
	case err == beanstalk.Buried:
		result = "buried, as the server had no memory to release it"
		w.counts[beanstalk.Bury]++
	case err == beanstalk.NotFound:
		result = "not " + result + ", as its reservation had run out"
	case err != nil:
		result = fmt.Sprintf("not %s (%v), so it may run again", result, err)
	case action == beanstalk.Release && j.verdict.Delay > 0:
		result += " with a delay of " + j.verdict.Delay.String()
		fallthrough
	default:
		w.counts[action]++
	}
	s.log(j.bad || err != nil, "%s job %d %s; %s", w.in.tag, j.ID, j.ending, result)
}
