package supervisor

import (
	"cmp"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
	"tend/internal/guard"
	"tend/internal/phrase"
	"tend/internal/procfile"
	"tend/internal/proctree"
)

const (
	// An instance's starts are at least startSpacing apart, or fixedSpacing under restart-delay.
	startSpacing = time.Second
	fixedSpacing = 100 * time.Millisecond
	// A run that has come up and has lasted for stableRun resets the count of consecutive failures.
	stableRun = 10 * time.Second
	// A daemon that puts itself in the background exits within backgroundWindow.
	backgroundWindow = 2 * time.Second
	// tend suggests tty after quickExitsToHint consecutive exits with status 0 within backgroundWindow.
	quickExitsToHint = 3
	// A daemon is in a crash loop after crashLoop consecutive crashes with no stable run.
	crashLoop = 2
)

// A daemon runs all the time. When a run ends, the restart setting decides whether another follows.
type daemon struct {
	commonRole
	failures   int               // This counts the runs in a row that have failed.
	crashes    int               // This counts the failures in which the run exited by itself before it was stable.
	surveyAt   time.Time         // run.survey is called at this time, once the run's children have had time to start.
	quickExits int               // This counts the runs in a row that have exited at once with status 0.
	leftBehind *proctree.Process // The last run left this process in the background.

	// When a held daemon fails on the old contents of its files, its hold is lifted. lifted keeps those contents,
	// so that the hold can be put back if the new contents fail too. liftedFrom is the definition at that time. A
	// successful reload accepts the new contents and replaces the definition, which makes lifted void.
	lifted     guard.Sources
	liftedFrom *definition
}

func (d *daemon) reset() {
	d.failures, d.crashes, d.quickExits = 0, 0, 0
	d.leftBehind, d.liftedFrom = nil, nil
}

func (d *daemon) started(s *supervisor, r *run) {
	d.surveyAt = s.after(backgroundWindow)
	r.mayDaemonize = d.quickExits == 0
	if r.health == nil {
		d.in.healthError = ""
	}
	d.commonRole.started(s, r)
}

func (d *daemon) deadline() time.Time { return d.surveyAt }

// advance notes the processes behind a run's shell once they have had time to start, and starts a new run if one
// is due.
func (d *daemon) advance(s *supervisor) {
	if s.reached(d.surveyAt) {
		d.surveyAt = never
		d.in.run.survey()
	}
	d.commonRole.advance(s)
}

func (d *daemon) ended(s *supervisor, r *run, end *outcome) {
	in := d.in
	d.surveyAt = never
	if r.dismissed {
		r.logEnd(s, end, "")
		return
	}
	wasUp := !r.upAt.IsZero() && r.exitedAt.Sub(r.upAt) >= canaryTime
	in.suspect = in.suspect && !wasUp
	d.countFailure(r, end)
	next := d.planRestart(s, r, end)
	r.logEnd(s, end, next)
	d.tryOtherContents(s, r, end)
	d.hintAtTerminal(s, r, end)
	if in.rest != done || in.next.Critical {
		in.lastError = end.text
	}
	s.shutDownIfNeeded(in)
}

func (d *daemon) countFailure(r *run, end *outcome) {
	stable := r.wasStable()
	if !end.failed || stable {
		d.failures, d.crashes = 0, 0
	}
	if end.failed {
		d.failures++
	}
	if end.failed && !stable && r.failure == "" {
		d.crashes++
	}
}

// tryOtherContents has a held daemon that keeps failing alternate between the old contents of its files and the new,
// because the cause may be a revoked secret as well as an outage that passes. A run that was killed from
// outside says nothing about the files, and does not count.
func (d *daemon) tryOtherContents(s *supervisor, r *run, end *outcome) {
	isFromOutside := r.failure == "" && (r.interrupted || end.status == exit.Killed)
	switch in := d.in; {
	case r.wasStable():
		d.liftedFrom = nil
	case !end.failed || isFromOutside:
	case r.isHeld && in.held != nil:
		s.warn("%s has failed on the old contents of its files too, and is held no longer", in.tag)
		d.lifted, d.liftedFrom = in.held, in.next
		in.held, in.lastGood = nil, nil
	case in.held == nil && d.liftedFrom == in.next:
		s.warn("%s has failed on the new contents of its files, and is held again", in.tag)
		in.held = d.lifted
	}
}

// hintAtTerminal suggests tty to a daemon that keeps exiting 0 at once, as a
// watcher does at the end of its stdin.
func (d *daemon) hintAtTerminal(s *supervisor, r *run, end *outcome) {
	if end.failed || r.leftBehind != nil || r.exitedAt.Sub(r.startedAt) >= backgroundWindow {
		d.quickExits = 0
		return
	}
	d.quickExits++
	if d.quickExits == quickExitsToHint && d.in.number == 1 && !d.in.live.TTY {
		s.warn("%s keeps exiting at once with status 0; if it quits at the end of stdin, set tty = true", d.in.entry.Name)
	}
}

// planRestart sets when the daemon starts again, if ever, and returns the end of
// the sentence that logs its exit.
func (d *daemon) planRestart(s *supervisor, r *run, end *outcome) (next string) {
	in, e := d.in, d.in.next
	// A daemon that puts itself in the background may fail on its second start, because the first copy still has
	// its port. So a failure while that copy lives counts as going into the background twice.
	portTaken := d.leftBehind != nil && end.failed && s.Kernel.Kill(d.leftBehind.PID, 0) != unix.ESRCH
	twice := portTaken || d.leftBehind != nil && r.leftBehind != nil
	if r.leftBehind != nil || twice {
		left := cmp.Or(r.leftBehind, d.leftBehind)
		next = fmt.Sprintf(", and has left %s in the background; run it in the foreground", left)
	}
	d.leftBehind = r.leftBehind
	startAt := r.startedAt.Add(fixedSpacing)
	switch {
	case in.live != e: // The run had the definition of a change that was undone, so its failures do not count.
		d.reset()
	case twice:
		end.failed, end.text = true, end.text+next
		s.record(in, end)
		s.setRest(in, failed)
		return "; giving up"
	case e.Restart == procfile.Never, e.Restart == procfile.OnFailure && !end.failed:
		s.setRest(in, end.rest())
		return next
	case d.failures > e.MaxRestarts:
		s.setRest(in, failed)
		return fmt.Sprintf("; giving up at %d failures in a row", d.failures)
	case e.RestartDelay == nil:
		startAt = r.startedAt.Add(doubled(startSpacing, d.failures, max(e.RestartDelayMax, fixedSpacing)))
	case end.failed:
		startAt = latest(startAt, s.now.Add(*e.RestartDelay))
	}
	s.backOff(in, startAt, end.text)
	if startAt.After(s.now) {
		return fmt.Sprintf("%s; restarting in %s", next, phrase.Duration(startAt.Sub(s.now)))
	}
	return next + "; restarting"
}

func (d *daemon) shutDownIfNeeded(s *supervisor) {
	in := d.in
	switch state := in.state(); {
	case !in.next.Critical:
	case state == done:
		s.beginShutdown(0, in.String())
	case state == failed:
		s.beginShutdown(cmp.Or(in.last.status, 1), in.String())
	}
}

func (d *daemon) ready() bool { return d.in.state() == running || d.in.state() == done }

func (d *daemon) countsAsUp() bool { return d.in.state() == done }

func (d *daemon) unhealthy(s *supervisor) string {
	in := d.in
	switch {
	case in.want != up, in.state() == done:
	case in.state() != running:
		return in.explain(s)
	default:
		if detail := d.detail(s); detail != "" {
			return in.tag + " is " + detail
		}
	}
	return ""
}

// detail says what is wrong with a daemon that is running.
func (d *daemon) detail(s *supervisor) string {
	r := d.in.run
	suspended := r.suspended
	// wait4 reports only the leader's suspension, so the tree is asked about the processes behind a shell.
	if r.isShell || d.in.live.Command.Shell != "" {
		suspended = r.tree.Suspended()
	}
	switch {
	case d.in.healthError != "":
		return "unhealthy (" + d.in.healthError + ")"
	case suspended && r.pollAt.IsZero():
		// A run that is being polled is not reported, because tend itself may have suspended its shell in order to
		// deliver a signal.
		return "suspended by job control; send it CONT"
	case d.crashes >= crashLoop && s.now.Sub(r.startedAt) < stableRun:
		return fmt.Sprintf("in a crash loop (%d times in a row; the last run %s)", d.crashes, d.in.last.text)
	case !d.in.isUp():
		return "waiting for its first health check to pass (" + r.health.String() + ")"
	}
	return ""
}
