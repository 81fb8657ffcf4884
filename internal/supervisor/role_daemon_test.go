package supervisor

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestRestartSpacing(t *testing.T) {
	for procfile, want := range map[string]string{
		"d: x life=0s exit=1\n restart-delay-max = 5": "0s start d.1, 1s start d.1, 3s start d.1, 7s start d.1, 12s start d.1, 17s start d.1",
		"d: x life=10s exit=1":                        "0s start d.1, 10s start d.1, 20s start d.1",
		"d: x life=6s exit=1":                         "0s start d.1, 6s start d.1, 12s start d.1, 18s start d.1",
		"d: x life=1s exit=1\n restart-delay = 8":     "0s start d.1, 9s start d.1, 18s start d.1",
		"d: x life=9s\n restart-delay = 8":            "0s start d.1, 9s start d.1, 18s start d.1",
		"d: x life=0s exit=1\n max-restarts = 3":      "0s start d.1, 1s start d.1, 3s start d.1, 7s start d.1",
		"d: x life=1s\n restart = on-failure":         "0s start d.1",
		"d: x life=1s exit=1\n restart = never":       "0s start d.1",
		"d: x life=1s orphan":                         "0s start d.1, 1s start d.1",
		"d: x life=5s exit=1 linger=3s":               "0s start d.1, 8s start d.1, 16s start d.1",
		"spawn-interval = 2\nd[x2]: x\ne: x":          "0s start d.1, 2s start d.2, 4s start e.1",
	} {
		t.Run(procfile, func(t *testing.T) {
			w := newWorld(t, procfile)
			w.run(20 * sec)
			w.expect("start", want)
		})
	}
}

func TestDaemonWhoseBackgroundedCopyHoldsThePortIsFailed(t *testing.T) {
	w := newWorld(t, "d: x life=0s orphan\nother: x")
	w.run(0)
	w.onSpawn = func(p *fakeProcess) { p.status = 1 << 8 }
	w.run(time.Minute)
	w.expectAnswer(w.ask("health"), 1, "d.1 has failed: exited with status 1 after 0s, and has left pid 3 (orphan) in the background")
}

func TestCrashLoopIsUnhealthyBetweenItsCrashes(t *testing.T) {
	w := newWorld(t, "d: x life=5s exit=1")
	w.run(12 * sec)
	w.expectAnswer(w.ask("health"), 1, "d.1 is in a crash loop")
	w.onSpawn = func(p *fakeProcess) { p.endAt = never }
	w.run(15 * sec)
	w.expectAnswer(w.ask("health"), 0, "")
}

func TestSuspendedDaemonIsUnhealthy(t *testing.T) {
	w := newWorld(t, "d: x")
	w.run(0)
	w.instance("d.1").run.leaderChanged(w.s, unix.WaitStatus(unix.SIGSTOP<<8|0x7f))
	w.expectAnswer(w.ask("health"), 1, "d.1 is suspended")
}
