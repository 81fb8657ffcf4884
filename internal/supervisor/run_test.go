package supervisor

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestReadyMayComeBeforeTheExecHelpersReport(t *testing.T) {
	w := newWorld(t, "web: x helped\n ready = notify")
	w.run(0)
	r := w.instance("web.1").start.spawned
	t.Cleanup(r.closeNotify)
	w.send(func() { r.notified(w.s, "READY=1") })
	w.expectStates("web.1 running")
}

// In a busy loop, a command or a message may come before the run's end has been handled.
func TestARunThatHasExitedBeforeTheExecHelpersReportCanBeLookedAt(t *testing.T) {
	for _, probe := range []string{"health = tcp://:1", "ready = notify"} {
		w := newWorld(t, "web: x helped life=0s exit=1\n "+probe)
		w.run(0)
		in := w.instance("web.1")
		r := in.start.spawned
		w.send(func() {
			r.begin(w.s)
			in.detail(w.s)
			r.notified(w.s, "READY=1")
		})
		if in.last == nil || in.last.status != 1 || !r.readyAt.IsZero() {
			t.Errorf("%s: it has ended with %+v and was ready at %s; want status 1, and never ready", probe, in.last, r.readyAt)
		}
	}
}

func TestAMarkerOnADeadMountHardlyDelaysTheStopOfAOnce(t *testing.T) {
	w := newWorld(t, "db: x\ninit: x\n once = true\n after = db\n creates = "+t.TempDir()+"/done")
	w.run(sec)
	w.hung["init"], w.hungAt["init"] = true, w.mono
	w.signal(unix.SIGTERM)
	w.run(time.Minute)
	w.expect("TERM", "1s TERM init.1, 2s TERM db.1")
}
