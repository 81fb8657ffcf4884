package supervisor

import (
	"errors"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestHealthMissesCountInARow(t *testing.T) {
	w := newWorld(t, "d: x\n health = tcp://:1\n health-retries = 2")
	w.run(0)
	for _, err := range []error{nil, unix.ECONNREFUSED, nil, unix.ECONNREFUSED, unix.EMFILE, unix.ECONNREFUSED} {
		w.probe("d.1", err)
	}
	w.expect("start|TERM", "0s start d.1, 50s TERM d.1, 50s start d.1")
	w.expectAnswer(w.ask("health"), 1, "d.1 is unhealthy (tcp://:1: connection refused)")
	if got := w.ask("status d").Report.Instances[0].LastFailure.Cause; !strings.HasPrefix(got, "missed 2 health checks (tcp://:1: connection refused)") {
		t.Errorf("got the cause %q, want the probe's error in it", got)
	}
	w.probe("d.1", nil)
	w.expectAnswer(w.ask("health"), 0, "")
}

func TestLongWaitIsLoggedWithWhatTheProbeSaw(t *testing.T) {
	w := newWorld(t, "db: x\n ready = tcp://:1\nweb: x\n after = db")
	w.run(9 * sec)
	w.probe("db.1", errors.New("status 503"))
	w.run(sec)
	w.expect("tend: db.1 is not|start", "0s start db.1, 10s tend: db.1 is not ready after 10s (tcp://:1: status 503)")
	w.probe("db.1", nil)
	w.expect("start web", "10s start web.1")
}

func TestSlowStarterIsNotKilledBeforeItsFirstPass(t *testing.T) {
	for setting, want := range map[string]string{"": "1m0s TERM d.1", " ready-timeout = 90": "1m30s TERM d.1"} {
		t.Run(setting, func(t *testing.T) {
			w := newWorld(t, "d: x\n health = tcp://:1\n"+setting)
			w.run(0)
			for w.instance("d.1").starts == 1 {
				w.probe("d.1", unix.ECONNREFUSED)
			}
			w.expect("TERM", want)
		})
	}
}

func TestWaitForWhatIsOutside(t *testing.T) {
	w := newWorld(t, "web: x\n after = tcp://db:5432\nother: x")
	w.run(0)
	w.probe("web.1", unix.ECONNREFUSED)
	w.expect("start|tend: web", "0s start other.1, 0s tend: web is waiting for tcp://db:5432: connection refused")
	w.expectAnswer(w.ask("health"), 1, "web.1 is waiting: after tcp://db:5432: connection refused")
	w.probe("web.1", nil)
	w.ask("restart web") // A restart does not wait again.
	w.run(sec)
	w.expect("start web", "10ms start web.1, 10ms start web.1")
}

func TestWaitForWhatIsOutsideIsBoundedByReadyTimeout(t *testing.T) {
	w := newWorld(t, "release: x\n after = tcp://db:5432\n ready-timeout = 7")
	w.run(time.Minute)
	w.expect("tend: release.1", "7s tend: release.1 cannot start: gave up after 7s on tcp://db:5432: no answer yet")
	w.expectExit(1, "7s")
}

func TestTryMayLastTheHealthInterval(t *testing.T) {
	w := newWorld(t, "health-interval = 30\nd: x\n ready = tcp://:1\n health = tcp://:1\n health-retries = 1")
	w.run(29 * sec)
	w.probe("d.1", nil)
	w.expectAnswer(w.ask("health"), 1, "waiting for its first health check")
	w.probe("d.1", nil)
	w.run(59 * sec)
	w.probe("d.1", nil)
	w.run(time.Minute)
	w.expect("tend: d.1 is ready|TERM", "29s tend: d.1 is ready after 29s, 2m28s TERM d.1")
}

func TestDaemonIsUpOnlyOnceACheckHasPassed(t *testing.T) {
	w := newWorld(t, "d: x\n health = tcp://:1\nnext: x\n after = d")
	w.run(0)
	w.expect("start", "0s start d.1, 0s start next.1")
	w.probe("d.1", unix.ECONNREFUSED)
	w.expectAnswer(w.ask("health"), 1, "d.1 is waiting for its first health check to pass (tcp://:1: connection refused)")
	w.probe("d.1", nil)
	w.expectAnswer(w.ask("health"), 0, "")
	w.expect("ask health|tend: d.1 is", "0s ask health, 10ms ask health")
}

func TestReloadThatBreaksTheHealthCheckIsUndone(t *testing.T) {
	w := newWorld(t, "d[x2]: x\n health = tcp://:1")
	w.run(0)
	w.probe("d.1", nil)
	w.probe("d.2", nil)
	w.write("d[x2]: x new\n health = tcp://:1")
	answer := w.ask("reload")
	w.run(0)
	for w.instance("d.1").starts == 2 {
		w.probe("d.2", nil)
		w.expectAnswer(w.ask("health"), 0, "")
	}
	w.probe("d.1", nil)
	w.run(2 * sec)
	w.expectAnswer(answer, 1, "halted: d.1 ")
	w.expect("start", "0s start d.1, 0s start d.2, 0s start d.1, 1m0s start d.1")
}

func TestTryThatCouldNotBeMadeKillsNothing(t *testing.T) {
	w := newWorld(t, "d: x\n health = tcp://:1\n health-retries = 1")
	w.run(0)
	w.probe("d.1", nil)
	for range 10 {
		w.probe("d.1", errCommandStuck)
	}
	w.expect("TERM", "")
	w.expectAnswer(w.ask("health"), 1, "not tried")
}

func TestTryThatReachesNothingIsRepeatedSoon(t *testing.T) {
	for err, want := range map[error]time.Duration{unix.ECONNREFUSED: 50 * time.Millisecond, unix.ENOENT: 50 * time.Millisecond, errors.New("status 503"): sec / 2} {
		w := newWorld(t, "d: x\n ready = tcp://:1")
		w.run(4 * sec)
		w.probe("d.1", err)
		if got := proberOf(w.instance("d.1")).nextAt.Sub(w.s.now); got != want {
			t.Errorf("after %v at 4s: got a pause of %v, want %v", err, got, want)
		}
	}
}

func TestInstancesOnOnePortAreRestartedInTurn(t *testing.T) {
	for _, c := range []struct{ broken, interval, want string }{
		{"d.1", "1", "2s TERM d.1"},
		{"d.3", "1", "2s TERM d.1, 5s TERM d.2, 8s TERM d.3"},
		{"d.3", "10", "20s TERM d.1, 50s TERM d.2, 1m20s TERM d.3"},
	} {
		t.Run(c.broken+" every "+c.interval, func(t *testing.T) {
			t.Chdir(t.TempDir())
			w := newWorld(t, "d[x3]: x drain=1s\n listen = unix:d.sock\n health = http://:1/\n health-retries = 2\n health-interval = "+c.interval)
			w.runProbing(0, passing)
			bad := w.instance(c.broken).run
			w.runProbing(2*time.Minute, func(*instance) error {
				if bad.exited() {
					return nil
				}
				return unix.ECONNRESET
			})
			w.expect("TERM", c.want)
			w.expectAnswer(w.ask("health"), 0, "")
		})
	}
}

// The checks of the instances are a moment apart, and the first is back before the second is checked.
func TestAnInstanceOnASharedPortGetsACheckIntervalToBoot(t *testing.T) {
	t.Chdir(t.TempDir())
	w := newWorld(t, "spawn-interval = 200ms\nd[x2]: x\n listen = unix:d.sock\n health = http://:1/\n health-retries = 1")
	w.runProbing(sec, passing)
	w.runProbing(25*sec, func(*instance) error { return unix.ECONNRESET })
	w.expect("TERM", "10s TERM d.1, 20.2s TERM d.2")
}

func TestAnInstanceThatNeverComesBackHoldsUpNoRestartForGood(t *testing.T) {
	t.Chdir(t.TempDir())
	w := newWorld(t, "d[x2]: x\n listen = unix:d.sock\n ready = exec true\n health = http://:1/\n health-interval = 1\n health-retries = 2")
	w.runProbing(0, passing)
	w.runProbing(2*time.Minute, func(*instance) error { return unix.ECONNRESET })
	w.expect("TERM", "2s TERM d.1, 1m13s TERM d.2")
}
