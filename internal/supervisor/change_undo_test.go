package supervisor

import (
	"strings"
	"testing"
	"time"
)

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
	w.expectAnswer(w.ask("health"), 0, "")
	w.ask("restart web")
	w.ask("scale web=2")
	w.run(5 * sec)
	w.expect("start web", "0s start web.1, 20s start web.1, 31s start web.1, 32s start web.2")
}

func TestFailedRenameIsUndone(t *testing.T) {
	for name, c := range map[string]struct{ procfile, answer, events string }{
		"release fails": {"release: x life=1s exit=3\napp[x2]: x", "release.1 exited with status 3", "1s start release.1"},
		"the new name fails": {"release: x life=1s\napp: x life=0s exit=3", "app.1 exited with status 3",
			"1s start release.1, 2s TERM web.1, 2s TERM web.2, 2s start app.1, 2s start web.1, 2s start web.2"},
		"mistyped program":                           {"release: x life=0s\napp[x2]: missing", "nothing was changed: app could not start: not found", ""},
		"mistyped program that release might supply": {"release: x life=1s\napp: missing", "halted: app could not start: not found", "1s start release.1"},
		"added entry ends before the removed one returns": {"release: x life=0s\napp: x drain=2s\nbad: x life=0s exit=1", "bad.1 exited with status 1",
			"1s TERM web.1, 1s TERM web.2, 1s start app.1, 1s start bad.1, 1s TERM app.1, 3s start web.1, 3s start web.2"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "critical = true\nrelease: x life=0s\n critical = false\nweb[x2]: x")
			w.run(sec)
			w.log = nil
			w.write(strings.Replace("critical = true\n"+c.procfile, "\napp", "\n critical = false\napp", 1))
			answer := w.ask("reload")
			w.run(time.Minute)
			w.expectAnswer(answer, 1, c.answer)
			w.expect("start|TERM", c.events)
			w.expectAnswer(w.ask("health"), 0, "")
			w.expectStates("release.1 done, web.1 running, web.2 running")
		})
	}
}

func TestFailedScaleIsUndone(t *testing.T) {
	w := newWorld(t, "web: x\n critical = true\nother[x2]: x")
	w.run(0)
	w.ask("stop other.2")
	w.onSpawn = func(p *fakeProcess) {
		if p.tag == "web.3" {
			p.endAt, p.status = w.mono, 1<<8
		}
	}
	answer := w.ask("scale web=3 other=0")
	w.run(time.Minute)
	w.expectAnswer(answer, 1, "web.3 exited with status 1")
	w.expectStates("web.1 running, other.1 running, other.2 stopped")
}

func TestRemovedEntriesComeBackInTheirOrder(t *testing.T) {
	w := newWorld(t, "web: x\n after = db\ndb: x\n ready = file:/f\nother: x\n after = db")
	w.run(0)
	w.probe("db.1", nil)
	w.log = nil
	w.write("app: x life=0s exit=1")
	answer := w.ask("reload")
	w.run(5 * sec)
	w.expectAnswer(w.ask("stop other"), 0, "")
	w.probe("db.1", nil)
	w.run(5 * sec)
	w.expectAnswer(answer, 1, "app.1 exited with status 1")
	w.expect("start", "0s start app.1, 0s start db.1, 6s start web.1")
	w.expectStates("web.1 running, db.1 running, other.1 stopped")
}

func TestLaterStartsAfterAHaltUseTheOldDefinition(t *testing.T) {
	w := newWorld(t, "a: x\nb: x")
	w.run(0)
	w.write("a: x new life=20s exit=1\n critical = true\nb: x life=0s exit=1")
	w.ask("reload")
	w.run(10 * sec)
	w.onSpawn = func(p *fakeProcess) {
		if p.has("new") {
			t.Errorf("%s was started from the new file", p.tag)
		}
	}
	w.run(time.Minute)
	w.expect("start a", "0s start a.1, 0s start a.1, 20s start a.1")
}

func TestUndoLeavesTheOverlappingRunsOfAnAddedJobToFinish(t *testing.T) {
	w := newWorld(t, "web: x")
	w.run(0)
	w.write("web: x\njob[@every 2s]: x life=20s\n overlap = allow\nbad: x life=5s exit=1\n once = true")
	if note := w.halting("reload"); note != "undone\nwhat has begun is left to finish: job.1" {
		t.Errorf("got the note %q", note)
	}
	w.run(time.Minute)
	w.expect("start job|TERM", "2s start job.1, 4s start job.1")
	w.expectStates("web.1 running")
}

func TestAHaltCutsNoMigration(t *testing.T) {
	for _, exit := range []string{"0", "1"} {
		w := newWorld(t, "web: x\nmigrate: x life=0s\n once = true")
		w.run(sec)
		w.log = nil
		w.write("app: x life=500ms exit=1\nmigrate: x life=5m exit=" + exit + "\n once = true")
		answer := w.ask("reload")
		w.run(time.Minute)
		w.expectAnswer(w.ask("health"), 0, "")
		if got := w.ask("status").Report.Change; !strings.HasSuffix(got, "waiting for migrate to finish") {
			t.Errorf("status says %q of the change", got)
		}
		w.run(5 * time.Minute)
		w.expectAnswer(answer, 1, "halted: app.1 exited")
		if saysSo := strings.Contains(answer.Note, "cannot be taken back: migrate.1"); saysSo != (exit == "0") {
			t.Errorf("after exit %s, got the note %q", exit, answer.Note)
		}
		w.expect("start|TERM", "1s TERM web.1, 1s start app.1, 1s start migrate.1, 1.5s start web.1")
		w.expectStates("web.1 running, migrate.1 done")
	}
}

func TestHaltedReloadMakesNoOnceCritical(t *testing.T) {
	w := newWorld(t, "release: x life=0s\nweb: x")
	w.run(sec)
	w.write("release: x life=0s new\n critical = true\nweb: x life=0s exit=1")
	w.ask("reload")
	w.run(time.Minute)
	w.expectStates("release.1 done, web.1 running")
}

func TestAHaltedRestartSaysThatItsInstanceIsStillDown(t *testing.T) {
	w := newWorldWithFiles(t, "web[x2]: x")
	w.crashAtOnce()
	if note := w.halting("restart web"); !strings.Contains(note, "web.1 did not come up") {
		t.Errorf("got the note %q", note)
	}
}

func TestAHaltThatWaitsForAMigrationCanBeEnded(t *testing.T) {
	for request, want := range map[string]string{"stop migrate": "halted: bad.1 exited", "stop": "cancelled"} {
		w := newWorld(t, "migrate: x life=0s\n once = true\nweb: x")
		w.run(5 * sec)
		w.write("migrate: x\n once = true\nweb: x\nbad: x life=500ms exit=1")
		answer := w.ask("reload")
		w.run(time.Hour)
		w.expectAnswer(answer, -1, "")
		w.ask(request)
		w.run(sec)
		w.expectAnswer(answer, 1, want)
		w.expect("TERM migrate", "1h0m5s TERM migrate.1")
	}
}
