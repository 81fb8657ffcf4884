package supervisor

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestStopOfOneRun(t *testing.T) {
	for name, c := range map[string]struct{ procfile, pattern, want string }{
		"a child waits for its master": {"d: x drain=2s child", "TERM", "0s TERM d.1, 2s TERM d.1"},
		"group signals all at once":    {"d: x drain=2s child\n signal-target = group", "TERM", "0s TERM d.1, 0s TERM d.1"},
		"a known daemon gets its own signal first": {"d: x nginx drain=9s", "QUIT|TERM|tend: .*QUIT",
			"0s QUIT d.1, 0s tend: d.1 is being stopped with QUIT, its graceful signal, 7.5s TERM d.1, 7.5s tend: d.1 has not stopped on QUIT; sending TERM, 9s tend: d.1 was stopped by QUIT after 9s"},
		"stop-signal wins": {"d: x nginx\n stop-signal = TERM", "QUIT|TERM", "0s TERM d.1"},
		"a long wait on a master hints at group": {"d: x drain=6s child", "tend: .*signal-target",
			"5s tend: d.1 is waiting for pid 2 (d.1), whose children have had no signal; if it does not pass that on, set signal-target = group"},
		"a job's hint comes before Docker's KILL": {"j[@reboot]: x drain=9s child", "tend: .*signal-target",
			"7.5s tend: j.1 is waiting for pid 2 (j.1), whose children have had no signal; if it does not pass that on, set signal-target = group"},
		"unfinished lines are written before Docker's KILL": {"d: x drain=9s", "finish", "7.5s finish d.1, 9s finish d.1"},
		"a daemon that is still needed says so": {"db: x\nd: x drain=9s\n after = db", "tend: db.1 has",
			"7.5s tend: db.1 has to be stopped while something that is after it still runs; to give that more time, raise stop-timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.procfile)
			w.run(0)
			w.signal(unix.SIGTERM)
			w.run(time.Minute)
			w.expect(c.pattern, c.want)
		})
	}
}

func TestLeaderIsSignalledBeforeItsGroup(t *testing.T) {
	w := newWorld(t, "d: x drain=3s child=1s\n signal-target = leader\n stop-signal = INT")
	w.run(0)
	w.signal(unix.SIGTERM)
	w.run(time.Minute)
	w.expect("INT", "0s INT d.1, 3s INT d.1")
	w.expectExit(0, "4s")
}

func TestWhatIsStoppedTogetherStopsInReverse(t *testing.T) {
	for _, request := range []string{"stop db web", "reload"} {
		t.Run(request, func(t *testing.T) {
			w := newWorld(t, "db: x\nweb: x drain=2s\n after = db\nother: x")
			w.run(0)
			w.write("other: x")
			w.ask(request)
			w.run(time.Minute)
			w.expect("TERM", "0s TERM web.1, 2s TERM db.1")
		})
	}
}

func TestATendSignalIsCarriedOnForAWhile(t *testing.T) {
	w := newWorld(t, "d: x drain=10h")
	w.run(0)
	w.ask("signal QUIT d")
	w.run(sec)
	if w.instance("d.1").run.pollAt.IsZero() {
		t.Error("the run is not polled, so a trap's sleep would get no signal")
	}
	w.run(time.Hour)
	if next := w.s.agenda.next(); !next.IsZero() {
		t.Errorf("the loop wakes at %v, want it idle once the run has outlived the signal", next)
	}
}

func TestCommandsSayWhenTheyHadToKill(t *testing.T) {
	for _, request := range []string{"stop d", "restart d", "scale d=0"} {
		t.Run(request, func(t *testing.T) {
			w := newWorld(t, "d: x drain=1h")
			w.run(0)
			answer := w.ask(request)
			w.run(time.Minute)
			if want := "had to kill d.1"; answer.Status != 0 || !strings.HasPrefix(answer.Note, want) {
				t.Errorf("got %+v, want status 0 and the note %q", *answer, want)
			}
		})
	}
}

func TestWhatCannotBeSignalledGetsNoSecondCopy(t *testing.T) {
	w := newWorld(t, "d: x protected\n ready = tcp://:1\n ready-timeout = 30")
	w.run(0)
	for _, request := range []string{"stop d", "restart d", "scale d=0"} {
		w.expectAnswer(w.ask(request), 1, "d.1 cannot be signalled, and is still running")
	}
	w.run(time.Hour)
	w.expect("start", "0s start d.1")
	w.expectAnswer(w.ask("health"), 1, "capability KILL")
}

func TestWhatSurvivesKillGetsNoSecondCopy(t *testing.T) {
	w := newWorld(t, "d: x drain=10m immortal")
	w.run(0)
	answer := w.ask("restart d")
	w.run(time.Minute)
	w.expectAnswer(answer, 1, "d.1 has survived KILL, and is still running")
	w.expectAnswer(w.ask("health"), 1, "has survived KILL")
	w.run(9*time.Minute + sec)
	w.expect("start", "0s start d.1, 10m0s start d.1")

	w.signal(unix.SIGTERM)
	w.run(time.Minute)
	w.expect("tend: d.1 could", "10m30s tend: d.1 could not be stopped")
	w.expectExit(137, "10m30s")
}

func TestLeadersDeathIsLoggedAtOnce(t *testing.T) {
	w := newWorld(t, "d: x life=1s exit=2 linger=5s")
	w.run(2 * sec)
	w.expect("tend: d.1 exited", "1s tend: d.1 exited with status 2 after 1s; stopping the rest of its processes")
}
