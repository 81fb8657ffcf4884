package supervisor

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestRenameWaitsForWhatIsOutsideBeforeItStopsAnything(t *testing.T) {
	w := newWorld(t, "web: x")
	w.run(0)
	w.write("worker: x\nsite: x\n after = tcp://db:5432")
	answer := w.ask("reload")
	w.run(30 * sec)
	w.expectAnswer(w.ask("health"), 0, "")
	w.run(time.Minute)
	w.expectAnswer(answer, 1, "halted: site cannot start: gave up after 1m0s on tcp://db:5432")
	w.expect("start|TERM", "0s start web.1")
}

func TestHealthFailsInTheGapOfARename(t *testing.T) {
	w := newWorld(t, "old: x drain=2s\nother: x")
	w.run(0)
	w.write("new: x\n ready = tcp://:1\nother: x")
	answer := w.ask("reload")
	w.run(sec)
	w.expectAnswer(w.ask("health"), 1, "new is not up yet")
	if got := w.ask("status old").Report.Instances; len(got) != 1 || got[0].State != "stopping" {
		t.Errorf("got %+v, want old.1 stopping", got)
	}
	w.expectAnswer(w.ask("signal HUP old.1"), 0, "")
	w.expectAnswer(w.ask("restart old"), 1, "old is being removed")
	w.expectAnswer(w.ask("scale old=2"), 1, "old is being removed")
	w.run(2 * sec)
	w.expectAnswer(w.ask("health"), 1, "new is not up yet")
	w.probe("new.1", nil)
	w.run(sec)
	w.expectAnswer(answer, 0, "")
	w.expectAnswer(w.ask("health"), 0, "")
}

func TestChangeThatWaitsForAStoppedEntryHaltsAtOnce(t *testing.T) {
	w := newWorld(t, "db: x")
	w.run(0)
	w.ask("stop db")
	w.run(0)
	w.write("db: x\nweb: x\n after = db")
	answer := w.ask("reload")
	w.run(0)
	w.expectAnswer(answer, 1, "web.1 is after db, which is stopped")
}

func TestHaltedRestartLetsASlowStartGoOn(t *testing.T) {
	w := newWorld(t, "db: x\n ready = tcp://:1")
	w.run(0)
	w.probe("db.1", nil)
	answer := w.ask("restart db")
	w.run(61 * sec)
	w.expectAnswer(answer, 1, "db.1 is still starting after 1m0s")
	w.probe("db.1", nil)
	w.expect("start|TERM", "0s start db.1, 0s TERM db.1, 0s start db.1")
	w.expectStates("db.1 running")
}

// As when a password has been revoked, and only web.2 still has a connection.
func TestReloadGivesUpNoInstanceWhileAnotherFailsOnTheSameFiles(t *testing.T) {
	file := filepath.Join(t.TempDir(), "env")
	os.WriteFile(file, []byte("PW=old"), 0o600)
	w := newWorld(t, "web[x2]: x\n env-file = "+file)
	w.run(0)
	os.WriteFile(file, []byte("PW=wrong"), 0o600)
	w.onSpawn = func(p *fakeProcess) { p.endAt, p.status = w.mono, 1<<8 }
	for range 2 {
		answer := w.ask("reload")
		w.run(time.Minute)
		w.expectAnswer(answer, 1, "halted: web.1 exited with status 1")
	}
	w.expect("TERM web.2", "")
}
