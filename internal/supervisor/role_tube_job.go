package supervisor

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"tend/internal/beanstalk"
	"tend/internal/exit"
	"tend/internal/linux"
	"tend/internal/procfile"
	"tend/internal/sock"
)

// A job is one that is reserved, from then until its verdict has landed.
type job struct {
	*beanstalk.Job
	body    int // a descriptor, which the link closes
	verdict verdict
	ending  string // how its run ended; empty if it never had one
	bad     bool
}

// A verdict is what the server is to be told of a job.
type verdict struct {
	action procfile.JobAction
	delay  time.Duration
}

var giveBack = verdict{action: procfile.Release}

// reserved starts a job.
func (w *tubeWorker) reserved(s *supervisor, l *link, j *job) {
	in := w.in
	if w.link != l {
		l.verdicts <- giveBack
		return
	}
	w.job = j
	s.setConnection(in, running)
	switch {
	case in.connection == stopping:
		w.decide(giveBack)
	case j.Size > s.bodies.size:
		j.ending = fmt.Sprintf("has a body of %d MiB, and bodies may take %d MiB, half of the container's memory", j.Size>>20, s.bodies.size>>20)
		j.bad = true
		w.decide(verdict{action: procfile.Bury})
	default:
		s.beginStart(in)
		s.launch(in, j.body, "TEND_JOB_ID="+strconv.FormatUint(j.ID, 10), "TEND_JOB_TUBE="+j.Tube, "TEND_JOB_TRIES="+strconv.FormatUint(j.Reserves, 10))
	}
}

func (w *tubeWorker) decide(v verdict) {
	w.job.verdict = v
	w.link.verdicts <- v
}

// started logs nothing: a job's one notice comes at its end.
func (w *tubeWorker) started(s *supervisor, r *run) {
	if w.in.live.Timeout == procfile.Forever {
		r.expireAt = s.after(w.job.TTR)
	}
}

// cannotRun gives the job back and rests the worker: the cause is most likely in
// the command, and would bury every job in the tube. A job that may itself be
// the cause is kept back for longer than the rest, so that others can pass it.
func (w *tubeWorker) cannotRun(s *supervisor, suspect bool) {
	v := giveBack
	if w.in.connection != stopping {
		if rest := w.rest(s, w.job.ending); suspect {
			v.delay = max(rest+time.Second, doubled(startSpacing, int(min(w.job.Reserves, 10)), 2*cannotRunMost))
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
	switch {
	case (r.stageAtExit >= signalled || r.interrupted) && r.failure == "":
		// Its exit code is ignored: one that exits 0 on TERM may not have finished.
		w.decide(giveBack)
		return
	case key == "0":
		action, j.bad = procfile.Delete, false
	case !mapped && (key == "126" || key == "127"):
		w.cannotRun(s, j.Reserves > 1)
		return
	case !mapped:
		action = cmp.Or(e.OnExit["default"], procfile.Bury)
	}
	w.failures, w.in.lastError = 0, ""
	switch {
	case action == procfile.Bury && !mapped && s.shutdown != nil:
		w.decide(giveBack) // the stop itself may be why it failed
	case action == procfile.Release && j.Reserves >= uint64(e.MaxTries):
		j.ending += fmt.Sprint(", on try ", j.Reserves)
		w.decide(verdict{action: procfile.Bury})
	default:
		w.decide(verdict{action, e.ReleaseDelay})
	}
}

// exitKey returns what on-exit calls the end of a run.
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

// landed takes the server's answer to a verdict.
func (w *tubeWorker) landed(s *supervisor, l *link, err error) {
	j := w.job
	if w.link != l || j == nil {
		return
	}
	w.job = nil
	s.setConnection(w.in, idle)
	if j.ending == "" {
		return
	}
	result, count := "buried", &w.counts.Buried
	switch j.verdict.action {
	case procfile.Delete:
		result, count = "deleted", &w.counts.Deleted
	case procfile.Release:
		result, count = "released", &w.counts.Released
	}
	switch {
	case err == beanstalk.Buried:
		result = "buried, as the server had no memory to release it"
		w.counts.Buried++
	case err == beanstalk.NotFound:
		result = "not " + result + ", as its reservation had run out"
	case err != nil:
		result = fmt.Sprintf("not %s (%v), so it may run again", result, sock.Cause(err))
	case j.verdict.action == procfile.Release && j.verdict.delay > 0:
		result += " with a delay of " + j.verdict.delay.String()
		fallthrough
	default:
		*count++
	}
	s.log(j.bad || err != nil, "%s job %d %s; %s", w.in.tag, j.ID, j.ending, result)
}
