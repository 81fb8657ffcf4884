package supervisor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/beanstalk"
)

// connectWorkers plays the server for each link: it ends one that is cancelled and has no job, and accepts a new one.
func (w *world) connectWorkers() {
	for range 2 {
		for _, in := range slices.Collect(w.s.instances) {
			worker, ok := in.role.(*tubeWorker)
			switch {
			case !ok || worker.link == nil:
			case w.cancelled[worker.link] && worker.job == nil:
				w.send(func() { worker.linkEnded(w.s, worker.link, nil) })
			case in.roleState == starting:
				l := worker.link
				l.cancel = func() { w.cancelled[l], w.hasCancelledLink = true, true }
				w.send(func() { worker.connected(w.s, l) })
			}
		}
	}
}

// give hands a worker a job, as soon as it takes one.
func (w *world) give(tag string) *tubeWorker {
	w.Helper()
	in := w.instance(tag)
	worker := in.role.(*tubeWorker)
	w.connectWorkers()
	for limit := w.mono.Add(time.Minute); in.state() != idle; w.connectWorkers() {
		if w.mono.After(limit) {
			w.Fatalf("%s takes no job", tag)
		}
		w.run(100 * time.Millisecond)
	}
	w.send(func() { worker.reserved(w.s, worker.link, &job{Job: &beanstalk.Job{TTR: time.Hour, Reserves: 1}}) })
	return worker
}

// verdict waits for the end of a worker's job, and settles it.
func (w *world) verdict(worker *tubeWorker) beanstalk.Verdict {
	w.Helper()
	w.run(0)
	for limit := w.mono.Add(time.Hour); len(worker.link.Verdicts) == 0; w.run(100 * time.Millisecond) {
		if w.mono.After(limit) {
			w.Fatal("the job has no verdict")
		}
	}
	v := <-worker.link.Verdicts
	w.send(func() { worker.settled(w.s, worker.link, nil) })
	return v
}

func (w *world) work(tag string) beanstalk.Verdict { return w.verdict(w.give(tag)) }

func (w *world) expectAction(got beanstalk.Verdict, want beanstalk.Action) {
	w.Helper()
	if got.Action != want {
		w.Fatalf("got %+v, want %s", got, want)
	}
}

func TestAWorkerWhoseJobsAllFailPausesUntilOneSucceeds(t *testing.T) {
	w := newWorld(t, "j: x life=0s exit=1\n tube = t")
	w.run(0)
	for range 9 {
		w.expectAction(w.work("j.1"), beanstalk.Bury)
	}
	w.onSpawn = func(p *fakeProcess) { p.status = 0 }
	w.work("j.1")
	w.onSpawn = nil
	w.work("j.1")
	w.work("j.1")
	w.expect("start", strings.Repeat("0s start j.1, ", 5)+"1s start j.1, 3s start j.1, 7s start j.1, 12s start j.1, 17s start j.1, 17s start j.1, 17s start j.1")
	w.expect("tend: j.1 has", "0s tend: j.1 has failed 5 jobs in a row, and pauses between jobs until one succeeds; to turn that off, set on-exit = default:bury, "+
		"17s tend: j.1 has had a job succeed, and pauses no more")
}

func TestAFailureThatOnExitNamesCausesNoPause(t *testing.T) {
	for _, onExit := range []string{"default:bury", "1:bury"} {
		w := newWorld(t, "j: x life=0s exit=1\n tube = t\n on-exit = "+onExit)
		w.run(0)
		for range 7 {
			w.work("j.1")
		}
		w.expect("start", strings.Repeat("0s start j.1, ", 6)+"0s start j.1")
	}
}

func TestAReloadTurnsThePauseOff(t *testing.T) {
	w := newWorld(t, "j: x life=0s exit=1\n tube = t")
	w.run(0)
	for range 5 {
		w.work("j.1")
	}
	w.write("j: x life=0s exit=1\n tube = t\n on-exit = default:bury")
	w.ask("reload")
	w.log = nil
	w.work("j.1")
	w.work("j.1")
	w.expect("start", "1s start j.1, 1s start j.1")
}

func TestUnhealthyAfterCountsTheJobsOfAllInstances(t *testing.T) {
	for _, code := range []string{"1", "127"} {
		w := newWorld(t, "j[x2]: x life=0s exit="+code+"\n tube = t\n unhealthy-after = 2")
		w.run(0)
		w.work("j.1")
		w.expectAnswer(w.ask("health"), 0, "")
		w.work("j.2")
		w.expectAnswer(w.ask("health"), 1, "the last 2 jobs of j have failed; the last exited with status "+code)
		w.onSpawn = func(p *fakeProcess) { p.status = 0 }
		w.work("j.1")
		w.expectAnswer(w.ask("health"), 0, "")
	}
}

func TestAWorkerThatCannotStartIsUnhealthy(t *testing.T) {
	w := newWorld(t, "j: missing\n tube = t")
	w.run(0)
	w.connectWorkers()
	w.expectAnswer(w.ask("health"), 1, "j.1 cannot start: not found")
	w.hasAllPrograms = true
	w.run(recheckInterval)
	w.expectAnswer(w.ask("health"), 0, "")

	w.spawnErr = unix.ENOEXEC // No check sees this.
	w.expectAction(w.work("j.1"), beanstalk.Release)
	w.expectAnswer(w.ask("health"), 1, "j.1 cannot start: exec format error")
	w.spawnErr = nil
	w.give("j.1")
	w.expectAnswer(w.ask("health"), 0, "")
}

func TestAReloadLeavesAJobToFinishAndDoesNotWait(t *testing.T) {
	w := newWorld(t, "j: x life=1m\n tube = t")
	w.run(0)
	worker := w.give("j.1")
	w.write("j: x life=1s new\n tube = t")
	answer := w.ask("reload")
	w.expectAnswer(answer, 0, "")
	w.expectLines(answer, "j: updated for its next job, as its command changed")
	w.expectAction(w.verdict(worker), beanstalk.Delete)
	w.work("j.1")
	w.expect("TERM|tend: j.1 job", "1m0s tend: j.1 job 0 exited with status 0 after 1m0s; deleted, 1m1s tend: j.1 job 0 exited with status 0 after 1s; deleted")
}

func TestAWorkerThatGoesFinishesItsJob(t *testing.T) {
	const rest = ": x life=1m\n tube = t\n"
	for name, c := range map[string]struct{ request, procfile, line, states string }{
		"removed":     {request: "reload", procfile: "web: x", line: "j: stopped, as it is gone; what it has begun is left to finish", states: "web.1 running"},
		"renamed":     {request: "reload", procfile: "web: x\nk" + rest, line: "k: started, as it is new", states: "web.1 running, k.1 idle"},
		"a new count": {request: "reload", procfile: "web: x\nj" + rest, line: "j: stopped 1, as its count is now 1; what it has begun is left to finish", states: "web.1 running, j.1 idle"},
		"scaled away": {request: "scale j=0", line: "j: its count is now 0; what it has begun is left to finish", states: "web.1 running, j off"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "web: x\nj[x2]"+rest)
			w.run(0)
			worker := w.give("j.2")
			w.write(c.procfile)
			answer := w.ask(c.request)
			w.connectWorkers()
			w.expectAnswer(answer, 0, "")
			if !slices.Contains(answer.Lines, c.line) {
				t.Errorf("got the lines %q, want %q among them", answer.Lines, c.line)
			}
			if got := w.ask("status j.2").Report.Instances[0].Detail; got != "removed, and left to finish" {
				t.Errorf("status says %q", got)
			}
			w.expectAction(w.verdict(worker), beanstalk.Delete)
			w.connectWorkers()
			w.expect("TERM|tend: j.2 job", "1m0s tend: j.2 job 0 exited with status 0 after 1m0s; deleted")
			w.expectStates(c.states)
			if slices.Contains(slices.Collect(w.s.instances), worker.in) {
				t.Error("the worker has ended, and is not forgotten")
			}
		})
	}
}

func TestTheLastWorkerCanBeScaledAwayInAJobAndBack(t *testing.T) {
	w := newWorld(t, "j: x life=1m\n tube = t")
	w.run(0)
	for _, isBackInTime := range []bool{true, false} {
		worker := w.give("j.1")
		w.ask("scale j=0")
		if isBackInTime {
			w.ask("scale j=1")
		}
		w.expectAction(w.verdict(worker), beanstalk.Delete)
		w.connectWorkers()
	}
	w.ask("scale j=1")
	w.expectAction(w.work("j.1"), beanstalk.Delete)
}

func TestAJobThatIsLeftToFinishKeepsItsNameAndCanBeStopped(t *testing.T) {
	const text = "web: x\nj[@daily]: x"
	w := newWorld(t, text)
	w.run(0)
	w.ask("trigger j")
	w.write("web: x")
	w.expectAnswer(w.ask("reload"), 0, "")
	w.write(text)
	answer := w.ask("reload")
	w.run(61 * sec)
	w.expectAnswer(answer, 1, "halted: j is still running")
	answer = w.ask("reload")
	w.ask("stop j")
	w.run(10 * sec)
	w.expectAnswer(answer, 0, "")
	w.expect("TERM", "1m6s TERM j.1")
	w.expectStates("web.1 running, j.1 idle")
}

func TestWorkersTakeNoJobWhileAReloadWaitsForTheirName(t *testing.T) {
	for life, want := range map[string]string{"8s": "j.1 running", "5m": "j.1 idle, j.2 idle"} {
		t.Run(life, func(t *testing.T) {
			w := newWorld(t, "j[x2]: x life="+life+"\n tube = t")
			w.run(0)
			worker := w.give("j.1")
			w.write("j: x")
			w.ask("reload")
			w.connectWorkers()
			w.expectStates("j.1 running, j.2 waiting")
			w.expectAction(w.verdict(worker), beanstalk.Delete)
			w.connectWorkers()
			w.run(5 * sec)
			w.expectStates(want)
		})
	}
}

func TestADaemonIsNotRestartedUnderTheJobsThatAreAfterIt(t *testing.T) {
	for name, c := range map[string]struct {
		life, queue string
		status      int
		events      string
	}{
		"a short job":         {life: "8s", queue: "x new", events: "8s TERM queue.1, 8s start queue.1"},
		"a job that goes on":  {life: "5m", queue: "x new", events: "28s TERM queue.1, 28s start queue.1"},
		"a reload that halts": {life: "8s", queue: "x life=0s exit=1", status: 1, events: "8s TERM queue.1, 8s start queue.1, 8s start queue.1"},
	} {
		t.Run(name, func(t *testing.T) {
			workers := "\nj[x2]: x life=" + c.life + "\n tube = t\n after = queue"
			w := newWorld(t, "queue: x"+workers)
			w.run(0)
			worker := w.give("j.1")
			w.log = nil
			w.write("queue: " + c.queue + workers)
			answer := w.ask("reload")
			w.connectWorkers()
			w.expectStates("queue.1 running, j.1 running, j.2 waiting")
			w.expectAnswer(w.ask("health"), 0, "")
			w.expectAction(w.verdict(worker), beanstalk.Delete)
			w.connectWorkers()
			w.run(5 * sec)
			w.connectWorkers()
			w.expectAnswer(answer, c.status, "")
			w.expect("start|TERM", c.events)
			w.expectStates("queue.1 running, j.1 idle, j.2 idle")
		})
	}
}

func TestAfterAHaltTheNextJobHasTheOldDefinition(t *testing.T) {
	w := newWorld(t, "j: x life=0s\n tube = t\nweb: x")
	w.run(0)
	w.connectWorkers()
	w.write("j: x life=0s exit=1\n tube = t\nweb: x life=0s exit=1")
	answer := w.ask("reload")
	w.connectWorkers()
	w.run(5 * sec)
	w.expectAnswer(answer, 1, "halted: web.1")
	w.expectAction(w.work("j.1"), beanstalk.Delete)
}

func TestExitZeroAfterTheStopSignalIsTrustedOnlyIfOnExitSaysSo(t *testing.T) {
	for onExit, want := range map[string]beanstalk.Action{"none": beanstalk.Release, "0:delete": beanstalk.Delete} {
		w := newWorld(t, "j: x life=6s drain=1h\n tube = t\n on-exit = "+onExit)
		w.run(0)
		worker := w.give("j.1")
		w.ask("restart j")
		w.expectAction(w.verdict(worker), want)
		w.expect("TERM", "5s TERM j.1")
	}
}

func TestWorkerWithNoServerIsUnhealthyAfterTenSeconds(t *testing.T) {
	w := newWorld(t, "w: x\n tube = t")
	w.run(0)
	worker := w.instance("w.1").role.(*tubeWorker)
	w.send(func() { worker.connected(w.s, worker.link) })
	w.run(time.Minute)
	w.send(func() { worker.linkEnded(w.s, worker.link, unix.ECONNRESET) })
	w.run(9 * sec)
	w.expectAnswer(w.ask("health"), 0, "")
	w.run(sec)
	w.expectAnswer(w.ask("health"), 1, "w.1 has no connection to beanstalkd")
	w.send(func() { worker.connected(w.s, worker.link) })
	w.expectAnswer(w.ask("health"), 0, "")
}

func TestAJobThatIsLeftToFinishDoesNotOutlastTendsStop(t *testing.T) {
	w := newWorld(t, "web: x\nj[@daily]: x\n after = web\n overlap = wait")
	w.run(0)
	running, queued := w.ask("trigger j"), w.ask("trigger j")
	w.write("web: x")
	w.expectAnswer(w.ask("reload"), 0, "")
	w.expectAnswer(queued, 1, "j.1 was stopped before it ran")
	w.expectAnswer(w.ask("trigger j"), 1, "j is being removed")
	w.ask("stop")
	w.run(time.Minute)
	w.expectAnswer(running, 143, "j.1 was stopped by TERM")
	w.expect("TERM", "5s TERM j.1, 5s TERM web.1")
	w.expectExit(0, "5s")
}

func TestADaemonIsNotRenamedUnderTheJobsThatAreAfterIt(t *testing.T) {
	const text = "%s: x\nj[x2]: x life=8s\n tube = t\n after = %[1]s"
	w := newWorld(t, fmt.Sprintf(text, "old"))
	w.run(0)
	worker := w.give("j.1")
	w.log = nil
	w.write(fmt.Sprintf(text, "new"))
	answer := w.ask("reload")
	w.connectWorkers()
	if got := w.ask("status").Report.Change; got != "reload: waiting for the jobs that need old" {
		t.Errorf("status says %q of the change", got)
	}
	w.expectAction(w.verdict(worker), beanstalk.Delete)
	w.connectWorkers()
	w.run(5 * sec)
	w.connectWorkers()
	w.expectAnswer(answer, 0, "")
	w.expect("start|TERM", "8s TERM old.1, 8s start new.1")
	w.expectStates("new.1 running, j.1 idle, j.2 idle")
}

func TestAWorkerIsHealthyOnceAWaitThatHadTimedOutHasPassed(t *testing.T) {
	w := newWorld(t, "w: x\n tube = t\n after = tcp://:1\n ready-timeout = 5")
	w.run(7 * sec)
	w.expectAnswer(w.ask("health"), 1, "after tcp://:1")
	w.probe("w.1", nil)
	w.connectWorkers()
	w.expectAnswer(w.ask("health"), 0, "")
}
