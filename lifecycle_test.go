package main

import (
	"errors"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const term, sec = signalled(unix.SIGTERM), time.Second

func TestRestartSpacing(t *testing.T) {
	for procfile, want := range map[string]string{
		"d: x life=0s exit=1\n restart-delay-max = 5": "0s start d.1, 1s start d.1, 3s start d.1, 7s start d.1, 12s start d.1, 17s start d.1",
		"d: x life=10s exit=1":                        "0s start d.1, 10s start d.1, 20s start d.1",
		"d: x life=6s exit=1":                         "0s start d.1, 6s start d.1, 12s start d.1, 18s start d.1",
		"d: x life=1s exit=1\n restart-delay = 8":     "0s start d.1, 9s start d.1, 18s start d.1",
		"d: x life=9s\n restart-delay = 8":            "0s start d.1, 9s start d.1, 18s start d.1",
		"d: x life=0s exit=1\n max-restarts = 3":      "0s start d.1, 1s start d.1, 3s start d.1",
		"d: x life=1s\n restart = on-failure":         "0s start d.1",
		"d: x life=1s exit=1\n restart = never":       "0s start d.1",
		"d: x life=1s stray":                          "0s start d.1, 1s start d.1",
		"d: x life=5s exit=1 linger=3s":               "0s start d.1, 8s start d.1, 16s start d.1",
		"spawn-interval = 2\nd[x2]: x\ne: x":          "0s start d.1, 2s start d.2, 4s start e.1",
	} {
		w := newWorld(t, procfile)
		w.run(20 * sec)
		w.expect("start", want)
	}
}

func TestExitStatusIsThatOfTheFirstCause(t *testing.T) {
	for _, c := range []struct {
		procfile string
		status   int
		at       string
	}{
		{"a: x life=2s exit=3\n critical = true\nb: x drain=1h", 3, "30s"},
		{"a: x life=2s\n critical = true\nb: x", 0, "2s"},
		{"a: x life=2s exit=3\n critical = true\n max-restarts = 2\nb: x", 3, "4s"},
		{"release: x life=1s exit=4\nb: x", 4, "1s"},
		{"a: x\n once = true\n timeout = 5", 143, "5s"},
		{"restart = never\na: x life=2s exit=5\nb: x life=1s exit=6\nc: x life=3s", 5, "3s"},
		{"a: x\nb: missing", 127, "0s"},
		{"a: x\n ready = file:/f\n ready-timeout = 2\n restart = never\nb: x\n after = a", 143, "2s"},
		{"a[x0]: x", 0, "0s"},
		{"a[@reboot]: x life=1s exit=1", 0, "1s"},
	} {
		w := newWorld(t, c.procfile)
		w.run(time.Minute)
		w.expectExit(c.status, c.at)
	}
}

func TestStopIsOrdered(t *testing.T) {
	w := newWorld(t, "db: x\nspare[x0]: x\n after = db\nweb: x drain=1s linger=2s\n after = spare\nother: x stray")
	w.run(sec)
	w.send(term)
	w.run(time.Minute)
	w.expect("TERM", "1s TERM web.1, 1s TERM web.1, 1s TERM other.1, 3s TERM db.1, 3s TERM stray")
	w.expectExit(0, "3s")
}

func TestStopDeadlines(t *testing.T) {
	const entries = "db: x drain=1h stray=1h\njob[@reboot]: x drain=1h\n after = db"
	for setting, want := range map[string]string{
		"":                  "5s TERM job.1, 7.5s TERM db.1, 7.5s TERM stray, 28s KILL db.1, 28s KILL job.1, 28s KILL stray",
		"stop-timeout = 2s": "1s TERM job.1, 1.5s TERM db.1, 1.5s TERM stray, 2s KILL db.1, 2s KILL job.1, 2.5s KILL stray",
	} {
		w := newWorld(t, setting+"\n"+entries)
		w.run(0)
		w.send(term)
		w.run(time.Minute)
		if w.s.shutdown.exitStatus() != 137 {
			t.Errorf("exit status %d", w.s.shutdown.exitStatus())
		}
		w.expect("TERM|KILL", want)
	}
	w := newWorld(t, "stop-timeout = none\nd: x drain=100h")
	w.run(0)
	w.send(term)
	w.run(200 * time.Hour)
	w.expectExit(0, "100h0m0s")
}

func TestSecondInterruptKills(t *testing.T) {
	w := newWorld(t, "d: x drain=1h stray=1h")
	w.run(0)
	w.send(signalled(unix.SIGINT))
	w.send(term)
	w.run(sec)
	w.send(signalled(unix.SIGINT))
	w.run(sec)
	w.expectExit(137, "1s")
}

func TestLeaderIsSignalledBeforeItsGroup(t *testing.T) {
	w := newWorld(t, "d: x drain=3s linger=1s\n signal-target = leader\n stop-signal = INT")
	w.run(0)
	w.send(term)
	w.run(time.Minute)
	w.expect("INT", "0s INT d.1, 3s INT d.1")
	w.expectExit(0, "4s")
}

func TestOnlyAStopGivesUpOnAStalledReader(t *testing.T) {
	w := newWorld(t, "stop-timeout = 5\nd: x life=1s\n once = true")
	w.stalled = true
	w.run(time.Hour)
	w.send(term)
	w.run(time.Hour)
	w.expectExit(0, "1h0m5s")
}

func TestShortageIsToldOnceAndIsNoFailure(t *testing.T) {
	w := newWorld(t, "critical = true\nd[x3]: x")
	w.spawnErr = unix.EAGAIN
	w.run(time.Minute - 1)
	w.spawnErr = nil
	w.run(sec)
	w.expect("start|tend: .*(limit|again)", "0s tend: d.1 cannot start: the limit on processes is reached; trying again every second, "+
		"1m0s start d.1, 1m0s start d.2, 1m0s start d.3, 1m0s tend: processes can be started again")
}

// probe answers the attempt that an instance has under way.
func (w *world) probe(tag string, err error) {
	w.Helper()
	for w.instance(tag).run.attempt == nil {
		w.run(10 * time.Millisecond)
	}
	w.send(probed{w.instance(tag).run.attempt, err})
	w.run(0)
}

func TestHealthMissesCountInARow(t *testing.T) {
	w := newWorld(t, "d: x\n health = tcp://:1\n health-retries = 2")
	w.run(0)
	for _, err := range []error{unix.ECONNREFUSED, nil, unix.ECONNREFUSED, unix.EMFILE, unix.ECONNREFUSED} {
		w.probe("d.1", err)
	}
	w.expect("start|TERM", "0s start d.1, 50s TERM d.1, 50s start d.1")
	w.expectAnswer(w.ask("health"), 1, "d.1 is unhealthy (tcp://:1: connection refused)")
	w.probe("d.1", nil)
	w.expectAnswer(w.ask("health"), 0, "")
}

func TestLongWaitIsToldWithWhatTheProbeSaw(t *testing.T) {
	w := newWorld(t, "db: x\n ready = tcp://:1\nweb: x\n after = db")
	w.run(9 * sec)
	w.probe("db.1", errors.New("status 503"))
	w.run(sec)
	w.expect("tend: db.1 is not|start", "0s start db.1, 10s tend: db.1 is not ready after 10s (tcp://:1: status 503)")
	w.probe("db.1", nil)
	w.expect("start web", "10s start web.1")
}

func TestPauseDoesNotCountTowardsTimeouts(t *testing.T) {
	w := newWorld(t, "d: x\n once = true\n timeout = 5")
	w.run(0)
	w.freeze(time.Minute)
	w.run(time.Minute)
	w.expect("TERM|tend: resumed", "1m0s tend: resumed after a pause of at least 55s; timeouts are put off by as much, 1m5s TERM d.1")
}

func TestIdleSupervisorHasNoDeadline(t *testing.T) {
	w := newWorld(t, "d[x3]: x\nready: x\n ready = file:/f\nnightly[@daily]: x")
	w.run(0)
	w.probe("ready.1", nil)
	if !w.s.wake.IsZero() || w.s.alarm.Format(time.DateTime) != "2030-01-02 00:00:00" {
		t.Fatalf("wake at %v, alarm at %v", w.s.wake, w.s.alarm)
	}
}

func TestRestartGoesOneAtATimeAndHaltsAtABrokenOne(t *testing.T) {
	w := newWorld(t, "web[x2]: x drain=2s\n critical = true")
	w.run(0)
	answer := w.ask("restart web")
	w.run(10 * sec)
	w.expectAnswer(answer, 0, "")
	w.write("web[x2]: x life=300ms exit=3\n critical = true")
	w.send(signalled(unix.SIGUSR2))
	w.run(time.Minute)
	w.expect("start|TERM|tend: .*halted", "0s start web.1, 0s start web.2, 0s TERM web.1, 2s start web.1, 5s TERM web.2, 7s start web.2, "+
		"10s TERM web.1, 12s start web.1, 12.3s tend: reload on USR2: halted: web.1 exited with status 3 after 300ms")
	again := w.ask("reload") // must not take web.1 for done, and go on to web.2
	w.run(10 * sec)
	w.expectAnswer(again, 1, "web.1 exited with status 3")
	w.write("web[x2]: x drain=2s\n critical = true")
	answer = w.ask("reload")
	w.run(10 * sec)
	w.expectAnswer(answer, 0, "")
	w.expect("TERM web.2", "5s TERM web.2")
	w.expectAnswer(w.ask("health"), 0, "")
}

func TestReloadTouchesOnlyWhatChanged(t *testing.T) {
	w := newWorld(t, "same: x\npolicy: x\nnew-env: x\ngone: x drain=1s\nfewer[x2]: x\nscaled: x\nheld: x\ntick[@every 1h]: x life=0s")
	w.run(0)
	w.ask("scale scaled=2")
	w.ask("stop held")
	w.run(10 * sec)
	w.write("broken")
	w.expectAnswer(w.ask("reload"), 2, "Procfile:1")
	w.log = []string{}
	w.write("added: x\nsame: x # note\npolicy: x\n stop-signal = INT\nnew-env: x\n env = A=1\nfewer: x\nscaled: x\nheld: y\ntick[@every 9s]: x life=0s")
	answer := w.ask("reload")
	w.run(10 * sec)
	w.expectAnswer(answer, 0, "")
	w.ask("stop policy")
	w.run(5 * sec)
	w.expect("start|TERM|INT", "10s TERM gone.1, 11s start added.1, 12s TERM new-env.1, 12s start new-env.1, 13s TERM fewer.2, 20s INT policy.1, 22s start tick.1")
}

func TestStopCancelsAChangeThatHangs(t *testing.T) {
	w := newWorld(t, "web: x\n ready = file:/f\nother: x")
	w.run(0)
	first, second := w.ask("restart web"), w.ask("restart other")
	w.run(5 * sec)
	w.expectAnswer(second, -1, "")
	stop := w.ask("stop web.1")
	w.run(5 * sec)
	w.expectAnswer(first, 1, "cancelled")
	w.expectAnswer(second, 0, "")
	w.expectAnswer(stop, 0, "")
	third := w.ask("restart web")
	w.run(2 * time.Minute)
	w.expectAnswer(third, 1, "web.1 is still starting after 1m0s (file:/f: no answer in time)")
}

func TestControlInBackoff(t *testing.T) {
	w := newWorld(t, "d: x life=2s exit=1\n restart-delay = 1h")
	w.run(10 * sec)
	w.expectAnswer(w.ask("signal HUP d"), 1, "d.1 is in backoff")
	restart := w.ask("restart d")
	w.run(10 * sec)
	w.expectAnswer(restart, 0, "")
	w.expectAnswer(w.ask("stop d"), 0, "")
	w.run(2 * time.Hour)
	w.expectAnswer(w.ask("scale d=0"), 0, "")
	w.run(sec)
	w.expect("start", "0s start d.1, 10s start d.1")
	w.expectAnswer(w.ask("restart d"), 1, "tend scale d=1")
	w.expectAnswer(w.ask("stop dd"), 2, `did you mean "d"?`)
}

func TestFailedMigrationKeepsTheOldVersionInPlace(t *testing.T) {
	w := newWorld(t, "release: x life=0s\nweb: x life=20s old\njob[@every 20s]: x life=0s old")
	w.run(sec)
	w.write("release: x life=0s exit=3\nweb: x new\n critical = true\njob[@every 1s]: x new\nadded: x new")
	w.onSpawn = func(p *fakeProcess) {
		if _, isNew := p.words["new"]; isNew {
			t.Errorf("%s was started from the new file", p.tag)
		}
	}
	for range 2 {
		answer := w.ask("reload")
		w.run(15 * sec)
		w.expectAnswer(answer, 1, "release.1 exited with status 3")
	}
	w.expect("start", "0s start release.1, 0s start web.1, 1s start release.1, 16s start release.1, 20s start web.1, 20s start job.1")
	w.expectAnswer(w.ask("health"), 1, "added is waiting")
	w.ask("restart web")
	w.ask("scale web=2")
	w.run(5 * sec)
	w.expect("start web", "0s start web.1, 20s start web.1, 31s start web.1, 32s start web.2")
}

func TestEntryThatAReloadAddsIsWaitedFor(t *testing.T) {
	w := newWorld(t, "gone: x drain=2s\n ready = file:/f\nweb: x\n after = gone")
	w.run(0)
	w.write("migrate: x life=3s\n once = true\nweb: x\n after = migrate")
	w.ask("reload")
	w.run(10 * sec)
	w.expect("start", "0s start gone.1, 2s start migrate.1, 5s start web.1")
}

func TestReloadForgetsWhatNoLongerApplies(t *testing.T) {
	w := newWorld(t, "d: x\n health = tcp://:1\nj[@reboot]: x life=0s")
	w.run(0)
	w.probe("d.1", unix.ECONNREFUSED)
	w.write("d: x life=2s\n restart = never\nj[@every 10s]: x life=0s")
	w.ask("reload")
	w.run(15 * sec)
	w.expectAnswer(w.ask("health"), 0, "")
	w.expect("start j", "0s start j.1, 21s start j.1")
}

func TestQueuedChangeYieldsToAStopAndToItsClientLeaving(t *testing.T) {
	w := newWorld(t, "slow: x drain=5s\nd: x")
	w.run(0)
	w.ask("restart slow")
	restart := w.ask("restart d")
	w.expectAnswer(w.ask("scale d=-1"), 2, "not a count")
	w.dropped = make(chan struct{})
	w.ask("scale d=2")
	close(w.dropped)
	w.ask("stop d")
	w.run(time.Minute)
	w.expectAnswer(restart, 1, "cancelled: d.1 was stopped")
	w.expect("start d", "0s start d.1")
}

func TestStraysGetTheLongestStopTimeout(t *testing.T) {
	w := newWorld(t, "db: x drain=1m stray\n stop-timeout = 2m")
	w.run(0)
	w.send(term)
	w.run(time.Hour)
	w.expect("TERM|KILL", "0s TERM db.1, 1m0s TERM stray")
}

func TestCrashLoopsTakeNoOtherEntrysTurn(t *testing.T) {
	w := newWorld(t, "bad[x300]: x life=0s exit=1\n restart-delay = 0\ntick[@every 1s]: x life=0s")
	starts := map[string]int{}
	w.onSpawn = func(p *fakeProcess) {
		w.freeze(time.Millisecond) // so the loop never catches up
		starts[p.tag]++
		if p.tag == "tick.1" && w.mono.Sub(w.began)%sec > 20*time.Millisecond {
			t.Errorf("a tick came at %s", w.mono.Sub(w.began))
		}
	}
	w.run(3500 * time.Millisecond)
	if starts["tick.1"] != 3 || starts["bad.300"] < starts["bad.1"]/2 {
		t.Fatalf("%d ticks; bad.1 started %d times and bad.300 %d", starts["tick.1"], starts["bad.1"], starts["bad.300"])
	}
}

func TestDaemonWhoseBackgroundedCopyHoldsThePortIsFailed(t *testing.T) {
	w := newWorld(t, "d: x life=0s stray\nother: x")
	w.run(0)
	w.onSpawn = func(p *fakeProcess) { p.status = 1 << 8 }
	w.run(time.Minute)
	w.expectAnswer(w.ask("health"), 1, "d.1 has failed: exited with status 1 after 0s, and has left pid 3 (stray) in the background")
}

func TestRunIsKeptIfItsReplacementCannotStart(t *testing.T) {
	for _, broken := range []string{"web: missing", "web: x\n env-file = /no/such", "web: x ${V:?}"} {
		w := newWorld(t, "critical = true\nweb: x")
		w.run(0)
		w.write("critical = true\n" + broken)
		w.expectAnswer(w.ask("reload"), 1, "web.1 is left as it is")
		w.expect("TERM", "")
	}
}

func TestDaemonThatWasFailingAnywayBlocksNoReload(t *testing.T) {
	const failing = "bad: x life=0s exit=1\n restart = never\n"
	w := newWorld(t, failing+"web: x")
	w.run(sec)
	w.ask("restart bad")
	w.run(sec)
	w.send(signalled(unix.SIGUSR2))
	w.run(2 * sec)
	w.write(failing + "web: y")
	w.ask("reload")
	w.run(sec)
	w.expect("start web", "0s start web.1, 2s start web.1, 4s start web.1")
}

func TestWhatIsStoppedTogetherStopsInReverse(t *testing.T) {
	for _, request := range []string{"stop db web", "reload"} {
		w := newWorld(t, "db: x\nweb: x drain=2s\n after = db\nother: x")
		w.run(0)
		w.write("other: x")
		w.ask(request)
		w.run(time.Minute)
		w.expect("TERM", "0s TERM web.1, 2s TERM db.1")
	}
}

func TestScalingUpWaitsForTheInstanceThatIsLeaving(t *testing.T) {
	w := newWorld(t, "bad[x0]: missing\nslow: x drain=5s")
	w.run(0)
	w.ask("scale bad=1 slow=0")
	w.run(sec)
	w.ask("scale slow=1")
	w.run(10 * sec)
	w.expect("start", "0s start slow.1, 5s start slow.1")
}
