package supervisor

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// newWorldWithFiles returns a world in a folder that has the files "in" and "vars". A program with the
// word picky fails at once if the file "out" or its word v contains "bad".
func newWorldWithFiles(t *testing.T, procfile string) *world {
	t.Chdir(t.TempDir())
	os.WriteFile("in", []byte("good"), 0o644)
	os.WriteFile("vars", []byte("V=good"), 0o644)
	w := newWorld(t, procfile)
	w.onSpawn = func(p *fakeProcess) {
		out, _ := os.ReadFile("out")
		w.record("has " + p.tag + " " + string(out) + p.words["v"])
		if p.has("picky") && strings.Contains(string(out)+p.words["v"], "bad") {
			p.endAt, p.status = w.mono, 1<<8
		}
	}
	w.run(0)
	w.log = nil
	return w
}

func (w *world) expectFile(path, want string) {
	w.Helper()
	if got, _ := os.ReadFile(path); string(got) != want {
		w.Fatalf("%s has %q, want %q", path, got, want)
	}
}

func (w *world) expectHeld(want string) {
	w.Helper()
	var held []string
	for _, row := range w.ask("status").Report.Instances {
		if row.Held {
			held = append(held, row.Proc)
		}
	}
	if got := strings.Join(held, " "); got != want {
		w.Fatalf("held are %q, want %q", got, want)
	}
}

func (w *world) halting(request string) (note string) {
	w.Helper()
	answer := w.ask(request)
	w.run(10 * sec)
	w.expectAnswer(answer, 1, "")
	return answer.Note
}

func TestEveryDaemonWhoseFilesHaveChangedIsHeld(t *testing.T) {
	w := newWorldWithFiles(t, "before: x v=$V\n env-file = vars\nweb: x picky v=$V\n env-file = vars\nlater: x v=$V\n env-file = vars\nother: x\n template = in other")
	os.WriteFile("vars", []byte("V=bad"), 0o644)
	if note := w.halting("reload"); !strings.HasSuffix(note, "restarted: before, web, later") || !strings.Contains(note, "runs on until its next start: before.1") {
		t.Errorf("got the note %q", note)
	}
	w.expect("tend: reload: undone", "2s tend: reload: undone")
	w.expectHeld("before.1 web.1 later.1")
	w.log = nil
	w.crash("before.1")
	w.crash("later.1")
	w.expect("has", "10s has before.1 good, 15s has later.1 good")

	w.ask("restart later")
	w.run(5 * sec)
	w.expectHeld("before.1 web.1")
	w.halting("restart web")
	w.expectHeld("before.1 web.1")
	os.WriteFile("vars", []byte("V=good"), 0o644)
	w.ask("reload")
	w.run(10 * sec)
	w.expectHeld("")
}

func TestAHeldDaemonThatFailsOnItsOldFilesGetsTheNew(t *testing.T) {
	w := newWorldWithFiles(t, "web: x picky v=$V\n env-file = vars\nlater: x v=$V\n env-file = vars")
	os.WriteFile("vars", []byte("V=bad"), 0o644)
	w.halting("reload")
	w.crash("later.1")
	w.kill("later.1", unix.WaitStatus(unix.SIGKILL))
	w.crash("later.1")
	w.expect("has later|tend: later.1 has", "10s has later.1 good, 15s has later.1 good, 20s tend: later.1 has failed on the old contents of its files too, and is held no longer, 20s has later.1 bad")
	w.expectHeld("web.1")
}

func TestAnOutageThatPassesDoesNotEndAHold(t *testing.T) {
	w := newWorldWithFiles(t, "web: x picky\n template = in out")
	os.WriteFile("in", []byte("bad"), 0o644)
	w.halting("reload")
	w.run(time.Minute)
	w.log = nil
	w.crash("web.1")
	w.crash("web.1")
	w.run(time.Minute)
	w.expect("has", "1m10s has web.1 good, 1m15s has web.1 bad, 1m19s has web.1 good")
	w.expectHeld("web.1")
	w.expectAnswer(w.ask("health"), 0, "")
}

func TestAReloadThatIsRefusedHoldsToo(t *testing.T) {
	w := newWorldWithFiles(t, "web: x\n template = in out")
	os.WriteFile("in", []byte("${UNSET}"), 0o644)
	w.halting("reload")
	w.crash("web.1")
	w.expect("has", "10s has web.1 good")
}

func TestAReloadOfABadProcfileHoldsToo(t *testing.T) {
	w := newWorldWithFiles(t, "web: x\n template = in out")
	os.Remove("in")
	w.write("oops")
	w.ask("reload")
	w.crash("web.1")
	w.expect("has", "1s has web.1 good")
}

func TestADaemonThatHasCrashedIntoBadFilesIsHeldOnTheLastGoodOnes(t *testing.T) {
	w := newWorldWithFiles(t, "web: x picky\n template = in out")
	w.run(time.Minute)
	os.WriteFile("in", []byte("bad"), 0o644)
	w.crash("web.1")
	w.halting("reload")
	w.expectStates("web.1 running")
	w.expectFile("out", "good")
}

func TestADaemonThatFailsOnItsOldFilesTooHoldsUpNoLaterReload(t *testing.T) {
	w := newWorldWithFiles(t, "web: x\n template = in out")
	w.run(time.Minute)
	os.WriteFile("in", []byte("new"), 0o644)
	w.onSpawn = func(p *fakeProcess) { p.endAt, p.status = w.mono, 1<<8 }
	w.crash("web.1")
	if note := w.halting("reload"); !strings.Contains(note, "has been started on the new ones") {
		t.Errorf("got the note %q, want it to name the fallback", note)
	}
	answer := w.ask("reload")
	w.run(10 * sec)
	w.expectAnswer(answer, 0, "")
}

func TestAnEntryThatIsHeldGrowsOnItsOldFiles(t *testing.T) {
	w := newWorldWithFiles(t, "web: x picky v=$V\n template = in out\n env-file = vars")
	os.WriteFile("in", []byte("bad"), 0o644)
	os.WriteFile("vars", []byte("V=bad"), 0o644)
	w.halting("reload")
	answer := w.ask("scale web=2")
	w.run(5 * sec)
	w.expectAnswer(answer, 0, "")
	w.expect("has web.2", "10s has web.2 goodgood")
	w.expectHeld("web.1 web.2")
}

func TestAOnceDoesNotRunAgainWithoutItsEnvFile(t *testing.T) {
	w := newWorldWithFiles(t, "env-file = vars\nrelease: x life=0s\nweb: x")
	os.Remove("vars")
	w.expectAnswer(w.ask("reload"), 1, "nothing was changed: release could not start: vars is missing")
	w.expect("start", "")
}

func TestASecondHaltHoldsWhatTheFirstHasReplaced(t *testing.T) {
	w := newWorldWithFiles(t, "web: x picky\n template = in out\nother: x")
	w.write("web: x picky v2\n template = in out\nother: x life=0s exit=1")
	w.halting("reload")
	os.WriteFile("in", []byte("bad"), 0o644)
	w.write("web: x picky v2\n template = in out\nother: x")
	w.halting("reload")
	w.expectFile("out", "good")
	w.expectAnswer(w.ask("health"), 0, "")
}

func TestADaemonThatCrashesBeforeItsTurnIsHeld(t *testing.T) {
	w := newWorldWithFiles(t, "env-file = vars\nfirst: x v=$V\nweb: x picky v=$V\nlater: x picky v=$V")
	w.run(time.Minute)
	os.WriteFile("vars", []byte("V=bad"), 0o644)
	w.ask("reload")
	w.crash("later.1")
	w.run(time.Minute)
	w.expectAnswer(w.ask("health"), 0, "")
}

func TestARestartHoldsWhoeverSharesTheRejectedFile(t *testing.T) {
	w := newWorldWithFiles(t, "web: x picky\n template = in out\nsharer: x\n template = in out\nother: x\n env-file = vars\njob[@daily]: x\n env-file = vars")
	os.WriteFile("in", []byte("bad"), 0o644)
	os.WriteFile("vars", []byte("V=rotated"), 0o644)
	w.halting("restart web")
	w.expectHeld("web.1 sharer.1")
	w.expect("tend: restart web: undone", "1s tend: restart web: undone")
}

func TestAResultThatOnlyAOnceAndAJobShareIsHeld(t *testing.T) {
	w := newWorldWithFiles(t, "template = in out\nrelease: x picky life=0s\njob[@daily]: x life=0s")
	os.WriteFile("in", []byte("bad"), 0o644)
	w.ask("trigger job")
	w.run(0)
	w.halting("reload")
	w.ask("trigger job")
	w.expectFile("out", "good")
	w.expectHeld("release.1")
}

func TestAHaltPutsBackWhatANewJobHasOverwritten(t *testing.T) {
	w := newWorldWithFiles(t, "job[@every 1s]: x life=0s\nweb: x")
	os.WriteFile("theirs", []byte("theirs"), 0o644)
	w.write("job[@every 1s]: x life=0s\n template = in theirs\nweb: x\n once = true\n timeout = 3")
	w.halting("reload")
	w.expectFile("theirs", "theirs")
}

func TestAHaltRemovesNoResultOfADaemonThatRunsOn(t *testing.T) {
	w := newWorldWithFiles(t, "a: x\n template = in mine\nb: x picky")
	os.Remove("mine")
	os.WriteFile("out", []byte("bad"), 0o644)
	w.halting("restart")
	w.expectFile("mine", "good")
}

func TestAnEditThatChangesNothingIsNotRejected(t *testing.T) {
	w := newWorldWithFiles(t, "env-file = vars\nweb: x\njob[@daily]: x")
	os.WriteFile("vars", []byte("# a comment\nV=good"), 0o644)
	w.write("env-file = vars\nweb: x life=0s exit=1\njob[@daily]: x")
	if note := w.halting("reload"); note != "undone" {
		t.Errorf("got the note %q, want only undone", note)
	}
}

func TestAHaltPutsBackWhatItsTemplatesHaveWritten(t *testing.T) {
	w := newWorldWithFiles(t, "release: x life=0s\n template = in first\nweb: x picky\n template = in out")
	os.WriteFile("in", []byte("bad"), 0o644)
	os.WriteFile("theirs", []byte("theirs"), 0o640)
	os.Chmod("theirs", 0o640|os.ModeSetuid)
	w.write("release: x life=0s\n template = in first\nweb: x picky\n template = in out\n template = in added\n template = in theirs:0600")
	w.halting("reload")
	w.expectFile("first", "good")
	w.expectFile("out", "good")
	w.expectFile("theirs", "theirs")
	if info, _ := os.Stat("theirs"); info.Mode() != 0o640 {
		t.Errorf("the file has the mode %v, want 0640 and no setuid bit", info.Mode())
	}
	if _, err := os.Stat("added"); err == nil {
		t.Error("the result of a template that was added is still there")
	}
}

func TestNoJobOverwritesAHeldResult(t *testing.T) {
	w := newWorldWithFiles(t, "template = in out\nrelease: x picky life=0s\nweb: x\njob[@daily]: x life=0s")
	os.WriteFile("in", []byte("bad"), 0o644)
	w.ask("trigger job")
	w.run(0)
	w.halting("reload")
	w.expectFile("out", "good")
	w.ask("trigger job")
	w.run(0)
	w.expect("has job|tend: reload: undone", "0s has job.1 bad, 0s tend: reload: undone, 10s has job.1 good")

	os.WriteFile("in", []byte("better"), 0o644)
	w.ask("reload")
	w.run(10 * sec)
	os.WriteFile("in", []byte("best"), 0o644)
	w.ask("trigger job")
	w.expectFile("out", "best")
}

func TestAResultThatWasPutBackIsWrittenByTheNextReload(t *testing.T) {
	for name, first := range map[string]string{"a once": "conf: x life=0s\n once = true", "a daemon": "conf: x"} {
		t.Run(name, func(t *testing.T) {
			text := first + "\n template = in out\nweb: x%s\n after = conf"
			w := newWorldWithFiles(t, fmt.Sprintf(text, ""))
			os.WriteFile("in", []byte("better"), 0o644)
			w.write(fmt.Sprintf(text, " life=0s exit=1"))
			w.halting("reload")
			w.expectFile("out", "good")
			w.write(fmt.Sprintf(text, " v2"))
			w.ask("reload")
			w.run(10 * sec)
			w.expectFile("out", "better")
		})
	}
}

func TestADaemonThatIsDoneIsHeldToo(t *testing.T) {
	w := newWorldWithFiles(t, "template = in out\nweb: x picky life=0s\n restart = on-failure\njob[@daily]: x life=0s")
	os.WriteFile("in", []byte("bad"), 0o644)
	w.halting("reload")
	w.ask("trigger job")
	w.expectFile("out", "good")
}

func TestTheModeOfATemplateIsHeld(t *testing.T) {
	w := newWorldWithFiles(t, "web: x\n template = in out")
	os.Chmod("in", 0o600)
	w.write("web: x life=0s exit=1\n template = in out")
	w.halting("reload")
	w.expectHeld("web.1")
}

func TestAFileThatOnlyJobsReadIsNamedOnceUnderAnySpelling(t *testing.T) {
	const jobs = "one[@daily]: x\n env-file = vars\ntwo[@daily]: x\n env-file = ./vars\n"
	w := newWorldWithFiles(t, jobs+"web: x")
	os.WriteFile("vars", []byte("V=bad"), 0o644)
	w.write(jobs + "web: x life=0s exit=1")
	if note, want := w.halting("reload"), "vars has changed, and the jobs of one, two read it"; !strings.HasPrefix(note, want) {
		t.Errorf("got the note %q, want %q", note, want)
	}
	w.expect("tend: reload: undone", "")

	w.write(jobs + "web: x")
	w.ask("reload")
	w.run(10 * sec)
	w.write(jobs + "web: x life=0s exit=1")
	if note := w.halting("reload"); note != "undone" {
		t.Errorf("got the note %q, want only undone for a file that a reload has accepted", note)
	}
}

func TestADaemonThatAHaltHasLeftOnOtherFilesIsHeldOnItsOwn(t *testing.T) {
	const old = "web: x picky v=$V\n env-file = vars\nother: x"
	w := newWorldWithFiles(t, old)
	w.run(time.Minute)
	os.WriteFile("new", []byte("V=new"), 0o644)
	w.write("web: x picky v=$V\n env-file = new\nother: x life=0s exit=1")
	w.halting("reload")
	w.write(old)
	os.WriteFile("vars", []byte("V=bad"), 0o644)
	w.halting("reload")
	w.expectHeld("web.1")
	w.expectStates("web.1 running, other.1 running")
}

func TestAResultThatHasBeenPutBackIsNotRejected(t *testing.T) {
	const rest = "conf: x life=0s\n once = true\n template = vars made\nweb: x picky v=$V\n env-file = made\n after = conf\njob[@daily]: x\n env-file = made\n after = conf"
	w := newWorldWithFiles(t, rest)
	w.run(time.Minute)
	os.WriteFile("vars", []byte("V=bad"), 0o644)
	if note := w.halting("reload"); strings.Contains(note, "put it back") {
		t.Errorf("got the note %q", note)
	}
	w.expectFile("made", "V=good")
}

func TestARejectedFileThatJobsReadIsNamed(t *testing.T) {
	w := newWorldWithFiles(t, "env-file = vars\nweb: x picky v=$V\njob[@daily]: x life=0s v=$V\nmail: x\n tube = t\nplain[@daily]: x\n env-file = none")
	w.connectWorkers()
	os.WriteFile("vars", []byte("V=bad"), 0o644)
	const want = "vars has changed, and the jobs of job, mail read it at each start; put it back, if it is part of this change"
	if note := w.halting("reload"); !strings.HasPrefix(note, want+"\n") {
		t.Errorf("got the note %q, want %q", note, want)
	}
	w.expect("tend: reload: (undone|vars)", "1s tend: reload: "+want)
	w.ask("trigger job")
	w.run(time.Minute)
	w.expect("has job", "10s has job.1 bad")
}

func TestAJobThatTheUndoBringsBackIsNamed(t *testing.T) {
	const web = "env-file = vars\nweb: x picky v=$V"
	w := newWorldWithFiles(t, web+"\njob[@daily]: x")
	os.WriteFile("vars", []byte("V=bad"), 0o644)
	w.write(web)
	if note := w.halting("reload"); !strings.Contains(note, "the jobs of job read it") {
		t.Errorf("got the note %q, want it to name the job", note)
	}
	w.expect("tend: reload: undone", "")
}

func TestAJobThatWasScaledFromNothingIsNamed(t *testing.T) {
	const job = "job[x0][@daily]: x\n env-file = vars\n"
	w := newWorldWithFiles(t, job+"web: x")
	w.ask("scale job=1")
	w.run(5 * sec)
	os.WriteFile("vars", []byte("V=bad"), 0o644)
	w.write(job + "web: x life=0s exit=1")
	if note := w.halting("reload"); !strings.Contains(note, "the jobs of job read it") {
		t.Errorf("got the note %q, want it to name the job", note)
	}
}

func TestADaemonThatIsStillBootingIsHeld(t *testing.T) {
	w := newWorldWithFiles(t, "web: x picky\n template = in out\n ready = notify")
	os.WriteFile("in", []byte("bad"), 0o644)
	w.ask("reload")
	w.run(30 * sec)
	w.expectFile("out", "good")
	w.expectHeld("web.1")
}

func TestAResultThatAJobWroteFirstIsWrittenByTheNextReload(t *testing.T) {
	const text = "web: x\n template = in out\njob[@daily]: x life=0s\n template = in out\napi: x"
	w := newWorldWithFiles(t, text)
	w.run(time.Minute)
	os.WriteFile("in", []byte("better"), 0o644)
	w.ask("trigger job")
	w.write(text + " life=0s exit=1")
	w.halting("reload")
	w.expectFile("out", "good")
	w.write(text)
	w.ask("reload")
	w.run(10 * sec)
	w.expectFile("out", "better")
}

func TestAnUndoWritesNoRejectedResultOverAHeldOne(t *testing.T) {
	const text = "web: x\n template = in out\nside: x\n template = in out\n restart = never\napi: x"
	w := newWorldWithFiles(t, text)
	w.crash("side.1")
	os.WriteFile("in", []byte("bad"), 0o644)
	w.write(text + " life=0s exit=1")
	w.halting("reload")
	w.expectFile("out", "good")
}

func TestADaemonThatCrashesDuringAMigrationIsHeld(t *testing.T) {
	const web = "web: x\n template = in out\n"
	w := newWorldWithFiles(t, web+"release: x life=0s")
	w.run(time.Minute)
	os.WriteFile("in", []byte("bad"), 0o644)
	w.write(web + "release: x life=20s exit=1")
	answer := w.ask("reload")
	w.crash("web.1")
	w.run(time.Minute)
	if !strings.Contains(answer.Note, "runs on until its next start: web.1") {
		t.Errorf("got the note %q, want it to name web.1", answer.Note)
	}
	if got := w.ask("status web").Report.Instances[0].Detail; got != "runs on the rejected files" {
		t.Errorf("status says %q", got)
	}
	w.expectHeld("web.1")
	w.expectFile("out", "good")
}

func TestAFileThatASecondReloadHasAcceptedIsNotRejectedLater(t *testing.T) {
	const text = "env-file = vars\nrelease: x life=0s\njob[@daily]: x\nweb: x"
	w := newWorldWithFiles(t, text)
	os.WriteFile("vars", []byte("V=new"), 0o644)
	w.write(text + " life=0s exit=1")
	w.halting("reload")
	w.write(text)
	w.ask("reload")
	w.run(10 * sec)
	w.write(text + " life=0s exit=1")
	if note := w.halting("reload"); note != "undone" {
		t.Errorf("got the note %q, want only undone", note)
	}
}

func TestStatusSaysWhichInstancesRunOnRejectedFiles(t *testing.T) {
	w := newWorldWithFiles(t, "web[x3]: x\n template = in out")
	expectDetails := func(want ...string) {
		t.Helper()
		for i, row := range w.ask("status").Report.Instances {
			if row.Detail != want[i] {
				t.Errorf("status says %q of %s, want %q", row.Detail, row.Proc, want[i])
			}
		}
	}
	os.WriteFile("in", []byte("new"), 0o644)
	answer := w.ask("reload")
	w.run(3500 * time.Millisecond)
	w.crash("web.2")
	w.expectAnswer(answer, 1, "halted: web.2")
	expectDetails("runs on the rejected files", "", "")
	w.crash("web.1")
	expectDetails("", "", "")
	w.expectHeld("web.1 web.2 web.3")
}
