package supervisor

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestExitStatusIsThatOfTheFirstCause(t *testing.T) {
	for _, c := range []struct {
		procfile string
		status   int
		at       string
	}{
		{"a: x life=2s exit=3\n critical = true\nb: x drain=1h", 3, "30s"},
		{"a: x life=2s\n critical = true\nb: x", 0, "2s"},
		{"a: x life=2s exit=3\n critical = true\n max-restarts = 2\nb: x", 3, "6s"},
		{"release: x life=1s exit=4\nb: x", 4, "1s"},
		{"a: x\n once = true\n timeout = 5", 143, "5s"},
		{"restart = never\na: x life=2s exit=5\nb: x life=1s exit=6\nc: x life=3s", 5, "3s"},
		{"a: x\nb: missing", 127, "0s"},
		{"a: x\n ready = file:/f\n ready-timeout = 2\n restart = never\nb: x\n after = a", 143, "2s"},
		{"a[x0]: x", 0, "0s"},
		{"a[@reboot]: x life=1s exit=1", 0, "1s"},
	} {
		t.Run(c.procfile, func(t *testing.T) {
			w := newWorld(t, c.procfile)
			w.run(time.Minute)
			w.expectExit(c.status, c.at)
		})
	}
}

func TestShortageIsLoggedOnceAndIsNoFailure(t *testing.T) {
	w := newWorld(t, "critical = true\nd[x3]: x")
	w.spawnErr = unix.EAGAIN
	w.run(time.Minute - 1)
	w.spawnErr = nil
	w.run(sec)
	w.expect("start|tend: .*(limit|again)", "0s tend: d.1 cannot start: the limit on processes is reached; trying again every second, "+
		"1m0s start d.1, 1m0s start d.2, 1m0s start d.3, 1m0s tend: processes can be started again")
}

func TestPauseDoesNotCountTowardsTimeouts(t *testing.T) {
	w := newWorld(t, "d: x\n once = true\n timeout = 5")
	w.run(0)
	w.freeze(time.Minute)
	w.run(time.Minute)
	w.expect("TERM|tend: resumed", "1m0s tend: resumed after a pause of at least 59.8s; timeouts are put off by as much, 1m5s TERM d.1")
}

func TestPauseDuringASpawnDoesNotCountEither(t *testing.T) {
	w := newWorld(t, "d: x\n once = true\n timeout = 5\nlater: x")
	w.onSpawn = func(p *fakeProcess) {
		if p.tag == "later.1" {
			w.freeze(time.Minute)
		}
	}
	w.run(2 * time.Minute)
	w.expect("TERM d|tend: resumed", "1m0s tend: resumed after a pause of at least 1m0s; timeouts are put off by as much, 1m5s TERM d.1")
}

func TestIdleSupervisorHasNoDeadline(t *testing.T) {
	w := newWorld(t, "d[x3]: x\nready: x\n ready = file:/f\nnightly[@daily]: x")
	w.run(0)
	w.probe("ready.1", nil)
	w.run(backgroundWindow) // By then each new run has been surveyed.
	if wake, alarm := w.s.agenda.next(), w.s.ticks.next(); !wake.IsZero() || alarm.Format(time.DateTime) != "2030-01-02 00:00:00" {
		t.Fatalf("got a wake-up at %v and an alarm at %v, want none and midnight", wake, alarm)
	}
}

func TestCrashLoopsTakeNoOtherEntrysTurn(t *testing.T) {
	w := newWorld(t, "bad[x300]: x life=0s exit=1\n restart-delay = 0\ntick[@every 1s]: x life=0s")
	starts := map[string]int{}
	w.onSpawn = func(p *fakeProcess) {
		w.freeze(time.Millisecond) // Each spawn takes time, so the loop never catches up.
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

// Actors are counted, not time, so that the test holds on any machine.
func TestEventWakesOnlyWhatItConcerns(t *testing.T) {
	work := func(n int) int {
		text := "e0: x\n"
		for i := 1; i < n; i++ {
			text += fmt.Sprintf("e%d: x\n after = e%d\n health = tcp://:1\n", i, i-1)
		}
		w, woken := newWorld(t, text), 0
		w.observe = func() {
			woken += len(w.s.agenda) - len(slices.DeleteFunc(slices.Clone(w.s.agenda), func(a actor) bool { return w.s.reached(a.place().at) }))
		}
		w.run(sec)
		w.probe("e1.1", nil)
		w.run(sec)
		woken = 0
		w.probe("e2.1", nil)
		return woken
	}
	if few, many := work(10), work(200); few != many {
		t.Errorf("a probe's result woke %d actors among 200 instances, and %d among 10", many, few)
	}
}

func TestEntryOnADeadMountHoldsUpNoOther(t *testing.T) {
	w := newWorld(t, "stuck[x3]: dead\ndb: x life=5s exit=1\ntick[@every 2s]: dead")
	w.run(7 * sec)
	w.expect("start|tend: .* stuck", "1s tend: stuck is stuck: the file system does not answer, "+
		"1s tend: tick is stuck: the file system does not answer, 1s start db.1, "+
		"4s tend: tick.1 is starting: stuck: the file system does not answer; skipping this run, 6s tend: tick.1 is starting: stuck: the file system does not answer; skipping this run, 6s start db.1")
	w.expectAnswer(w.ask("health"), 1, "stuck.1 is starting: stuck: the file system does not answer")
	w.signal(unix.SIGTERM)
	w.run(time.Minute)
	w.expectExit(0, "7s")
}
