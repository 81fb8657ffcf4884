package supervisor

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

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

func TestAReloadSaysWhatItDid(t *testing.T) {
	w := newWorld(t, "same: x\ngone: x\nshape: x\nweb: x\npool[x2]: x\nfew[x2]: x\njob[@daily]: x")
	w.run(0)
	w.expectLines(w.ask("reload"), "nothing has changed that needs a start or a stop")
	w.write("same: x\nshape[@daily]: x\nweb: y\n env = A=1\n tty = true\npool[x4]: x\nfew: x\njob[@hourly]: x\nnew: x")
	answer := w.ask("reload")
	w.run(time.Minute)
	w.expectLines(answer, "shape: stopped, as it is now a cron entry", "gone: stopped, as it is gone", "shape: started, as it is new",
		"web: restarted, as its command and variables and tty changed", "pool: started 2 more, as its count is now 4", "few: stopped 1, as its count is now 1",
		"job: updated for its next job, as its schedule changed", "new: started, as it is new")
	w.signal(unix.SIGUSR2)
	w.run(time.Minute)
	w.expect("tend: reload on USR2: same", "1m10s tend: reload on USR2: same: restarted on USR2")
}

func TestAReloadSaysWhatHasChangedInEntriesThatDoNotRun(t *testing.T) {
	const text = "db: x\n ready = notify\nweb: %s\n after = db\nmail: %[1]s\n tube = t\n after = db\nstopped: %[1]s"
	w := newWorldWithFiles(t, fmt.Sprintf(text, "x"))
	w.ask("stop stopped")
	w.run(0)
	w.write(fmt.Sprintf(text, "y"))
	const updated = ": updated for its next start, as its command changed"
	w.expectLines(w.ask("reload"), "stopped"+updated, "web"+updated, "mail"+updated)
	w.expectLines(w.ask("reload"), "nothing has changed that needs a start or a stop")
}

func TestEntryThatAReloadAddsIsWaitedFor(t *testing.T) {
	w := newWorld(t, "gone: x drain=2s\n ready = file:/f\nweb: x\n after = gone")
	w.run(0)
	w.write("migrate: x life=3s\n once = true\nweb: x\n after = migrate")
	w.ask("reload")
	w.run(10 * sec)
	w.expect("start", "0s start gone.1, 0s start migrate.1, 5s start web.1")
}

func TestNewEntriesStartTogetherUnlessOneWaitsForAnother(t *testing.T) {
	w := newWorld(t, "old: x\nweb: x")
	w.run(0)
	w.log = nil
	w.write("a: x\nold: x\nb: x life=2s\n once = true\nc: x life=2s\n once = true\nd: x\n after = a\nweb: x new")
	answer := w.ask("reload")
	w.run(sec)
	if got := w.ask("status").Report.Change; got != "reload: waiting for b.1 to come up" {
		t.Errorf("status says %q of the change", got)
	}
	w.run(10 * sec)
	w.expect("start|TERM", "0s start a.1, 0s start b.1, 0s start c.1, 2s TERM web.1, 2s start web.1, 3s start d.1")
	w.expectAnswer(answer, 0, "")
}

func TestAnEntryThatWaitsHoldsUpNoOther(t *testing.T) {
	w := newWorld(t, "old: x")
	w.run(0)
	w.write("old: x\na: x\nb: x\n after = a\nc: x\nd: x\n after = c")
	w.ask("reload")
	w.run(5 * sec)
	w.expect("start", "0s start old.1, 0s start a.1, 0s start c.1, 1s start b.1, 1s start d.1")
}

func TestAnEntryThatAReloadFreesIsTried(t *testing.T) {
	const db = "db: x\n ready = notify\n"
	w := newWorldWithFiles(t, db+"web: x life=0s exit=1\n after = db")
	w.write(db + "web: x life=0s exit=1")
	w.halting("reload")
	w.expectStates("db.1 starting, web.1 waiting")
	w.write(db + "web: x\n after = db other\nother: x")
	answer := w.ask("reload")
	w.run(10 * sec)
	w.expectLines(answer, "other: started, as it is new", "web: updated for its next start, as its command changed")
	w.write(db + "web: x\nother: x")
	answer = w.ask("reload")
	w.run(10 * sec)
	w.expectLines(answer, "web: started, as its after changed")
}

func TestReloadForgetsWhatNoLongerApplies(t *testing.T) {
	w := newWorld(t, "d: x\n health = tcp://:1\nj[@reboot]: x life=0s")
	w.run(0)
	w.probe("d.1", nil)
	w.probe("d.1", unix.ECONNREFUSED)
	w.write("d: x life=2s\n restart = never\nj[@every 10s]: x life=0s")
	w.ask("reload")
	w.run(15 * sec)
	w.expectAnswer(w.ask("health"), 0, "")
	w.expect("start j", "0s start j.1, 21s start j.1")
}

func TestReloadHeedsOnlyAChangedWait(t *testing.T) {
	w := newWorld(t, "web: x\n after = tcp://:1\nother: x")
	w.run(sec)
	w.write("web: x\n after = tcp://:1\nother: y")
	answer := w.ask("reload")
	w.run(2 * sec)
	w.expectAnswer(answer, 0, "")
	w.write("web: x\n after = tcp://:2\nother: y")
	w.ask("reload")
	w.run(2 * sec)
	if got := proberOf(w.instance("web.1")).Shown; got != "tcp://:2" {
		t.Fatalf("web.1 waits for %s, want tcp://:2", got)
	}
	w.probe("web.1", nil)
	w.run(2 * sec)
	w.write("web: x\n after = tcp://:3\nother: y")
	w.ask("reload")
	w.run(2 * sec)
	w.expectStates("web.1 running, other.1 running")
	w.expect("TERM web", "")
}

func TestRunIsKeptIfItsReplacementCannotStart(t *testing.T) {
	for _, broken := range []string{"web: missing", "web: x\n env-file = /no/such", "web: x ${V:?}"} {
		t.Run(broken, func(t *testing.T) {
			w := newWorld(t, "critical = true\nweb: x")
			w.run(0)
			w.write("critical = true\n" + broken)
			w.expectAnswer(w.ask("reload"), 1, "web.1 is left as it is")
			w.expect("TERM", "")
		})
	}
}

func TestDaemonThatWasFailingAnywayBlocksNoReload(t *testing.T) {
	const failing = "bad: x life=0s exit=1\n restart = never\n"
	w := newWorld(t, failing+"web: x")
	w.run(sec)
	w.ask("restart bad")
	w.run(sec)
	w.signal(unix.SIGUSR2)
	w.run(2 * sec)
	w.write(failing + "web: y")
	w.ask("reload")
	w.run(sec)
	w.expect("start web", "0s start web.1, 2s start web.1, 4s start web.1")
}

func TestAJobThatCouldNotStartAnywayBlocksNoReloadUntilItsCommandIsEdited(t *testing.T) {
	w := newWorldWithFiles(t, "job[@daily]: missing\nweb: x")
	w.write("env = A=1\njob[@daily]: missing\nweb: x")
	answer := w.ask("reload")
	w.run(5 * sec)
	w.expectAnswer(answer, 0, "")
	w.write("env = A=1\njob[@daily]: missing still\nweb: x")
	w.expectAnswer(w.ask("reload"), 1, "nothing was changed: job could not start: not found")
}

func TestAReloadCutsNoMigration(t *testing.T) {
	w := newWorldWithFiles(t, "release: x life=100s\nweb: x")
	w.write("release: x life=1s\nweb: x")
	first := w.ask("reload")
	w.run(70 * sec)
	w.expectAnswer(first, 1, "halted: release is still running")
	second := w.ask("reload")
	w.run(time.Minute)
	w.expectAnswer(second, 0, "")
	w.expect("start release|TERM release", "1m40s start release.1")
}

func TestARenamedMigrationFinishesBeforeItsSuccessorBegins(t *testing.T) {
	w := newWorldWithFiles(t, "old: x life=20s\n once = true\nweb: x")
	w.write("new: x life=1s\n once = true\nweb: x")
	answer := w.ask("reload")
	w.run(time.Minute)
	w.expectAnswer(answer, 0, "")
	w.expect("start|TERM", "20s start new.1")
}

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

func TestHealthFailsDuringTheOutageOfARename(t *testing.T) {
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

// This happens when a password has been revoked, and only web.2 still has a connection.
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

// The tick at 30s comes while the reload waits for web to stop.
func TestATickInTheMiddleOfAReloadComesLate(t *testing.T) {
	const job = "[@* * * * *]: x life=0s\n"
	for name, c := range map[string]struct{ procfile, want string }{
		"a rename":            {"new" + job, "34s start new.1"},
		"a removal is undone": {"bad: x life=0s exit=1", "34s start old.1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "web: x drain=6s\nold"+job)
			w.run(28 * sec)
			w.write(c.procfile)
			w.ask("reload")
			w.run(30 * sec)
			w.expect("start (old|new)", c.want)
		})
	}
}
