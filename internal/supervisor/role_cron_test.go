package supervisor

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A world begins at 00:00:30.

func TestCronOverlap(t *testing.T) {
	for policy, want := range map[string]string{
		"skip":  "30s start j.1, 3m30s start j.1",
		"wait":  "30s start j.1, 2m40s start j.1",
		"allow": "30s start j.1, 1m30s start j.1, 2m30s start j.1, 3m30s start j.1",
	} {
		t.Run(policy, func(t *testing.T) {
			w := newWorld(t, "j[@* * * * *]: x life=130s\n overlap = "+policy)
			w.run(4 * time.Minute)
			w.expect("start", want)
			if policy == "wait" {
				w.expect("tend: .*skipping", "2m30s tend: j.1 has a run waiting already; skipping this run")
			}
		})
	}
}

func TestCronOverlapIsBounded(t *testing.T) {
	w := newWorld(t, "j[@every 1s]: x\n overlap = allow")
	w.run(5 * time.Minute)
	if len(w.procs) != maxOverlap {
		t.Fatalf("%d runs", len(w.procs))
	}
}

func TestCronThatIsScaledBackBesideAnOverlappingRunFiresAgain(t *testing.T) {
	w := newWorld(t, "j[@* * * * *]: x life=90s\n overlap = allow")
	w.run(125 * sec) // The first run has ended, and the second goes on.
	w.ask("scale j=0")
	w.ask("scale j=1")
	w.run(100 * sec)
	w.expect("start|TERM", "30s start j.1, 1m30s start j.1, 2m30s start j.1, 3m30s start j.1")
}

func TestCronCopiesTimeoutAndFailure(t *testing.T) {
	w := newWorld(t, "j[x2][@* * * * *]: x drain=1h\n timeout = 10\n stop-timeout = 5\ntypo[@reboot]: missing")
	w.run(95 * sec)
	w.expect("start|TERM|KILL|tend: typo.1", "0s tend: typo.1 cannot start: not found, 30s start j.1, 30s start j.2, 40s TERM j.1, 40s TERM j.2, "+
		"45s KILL j.1, 45s KILL j.2, 1m30s start j.1, 1m30s start j.2")
}

func TestStopLetsAJobInFlightFinish(t *testing.T) {
	w := newWorld(t, "j[@every 2s]: x life=4s\n overlap = wait")
	w.run(5 * sec)
	w.signal(unix.SIGTERM)
	w.run(time.Minute)
	w.expect("start|TERM", "2s start j.1")
	w.expectExit(0, "6s")
}

func TestTickWaitsForWhatItIsAfter(t *testing.T) {
	w := newWorld(t, "release: x life=100s\nj[@* * * * *]: x life=0s")
	w.run(160 * sec)
	w.expect("start j", "1m40s start j.1, 2m30s start j.1")
}

func TestTriggerReturnsTheJobsStatus(t *testing.T) {
	w := newWorld(t, "j[@daily]: x life=2s exit=7\nd: x")
	w.run(0)
	first := w.ask("trigger j")
	w.run(sec)
	w.expectAnswer(w.ask("trigger j"), 1, "has been running for 1s")
	w.expectAnswer(w.ask("trigger d"), 2, "no schedule")
	w.run(sec)
	w.expectAnswer(first, 7, "exited with status 7")
	w.ask("stop j")
	byHand := w.ask("trigger j")
	w.run(48 * time.Hour)
	w.expectAnswer(byHand, 7, "")
	w.expect("start j", "0s start j.1, 2s start j.1")
}

func TestTicksThatAPauseSkipsMakeOneRun(t *testing.T) {
	w := newWorld(t, "j[@hourly]: x life=0s")
	w.run(0)
	w.freeze(5 * time.Hour)
	w.run(time.Hour)
	w.expect("start|tend: j was", "5h0m0s tend: j was due at 2030-01-01T01:00:00Z, and runs once now, 5h0m0s start j.1, 5h59m30s start j.1")
}

func TestCronEntryWithNoInstanceSaysThatItIsOff(t *testing.T) {
	w := newWorld(t, "b[x$IS_SCHEDULER][@daily]: x\nd: x")
	w.expect("tend: b", "0s tend: b is off: its count is 0")
}

func TestUnhealthyAfterCountsFailedAndSkippedRuns(t *testing.T) {
	w := newWorld(t, "j[@every 10s]: x life=15s exit=1\n unhealthy-after = 2")
	w.run(22 * sec)
	w.expectAnswer(w.ask("health"), 0, "")
	w.run(5 * sec)
	w.expectAnswer(w.ask("health"), 1, "j.1 has failed or skipped its last 2 runs")
	w.onSpawn = func(p *fakeProcess) { p.endAt, p.status = w.mono, 0 }
	w.run(5 * sec)
	w.expectAnswer(w.ask("health"), 0, "")
}
