package proctree

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
)

// scenario_test.go explains the notation of the trees and the steps.

func TestASecondSignal(t *testing.T) {
	play(t, []scenario{{
		name: "a second stop signals the master again",
		tree: `
			sh
				app
					pool`,
		steps: `
			stop INT -> INT sh, STOP sh, INT app
			exit sh 0
			stop INT -> INT app`,
	}, {
		name: "a repeat signals the master again, and not its children",
		tree: `
			app
				pool`,
		steps: `
			stop TERM   -> TERM app
			repeat TERM -> TERM app`,
	}, {
		name: "once the leader has exited, finish spares a master that has had a signal",
		tree: `
			sh
				app
					pool`,
		steps: `
			stop INT   -> INT sh, STOP sh, INT app
			exit sh 0
			finish TERM
			exit app 0 -> TERM pool`,
	}, {
		name: "finish signals a leader that has outlived a signal",
		tree: `
			java`,
		steps: `
			stop QUIT   -> QUIT java
			finish TERM -> TERM java`,
	}, {
		name: "a master that has outlived another signal gets TERM at the Late step",
		tree: `
			sh
				java`,
		steps: `
			stop QUIT -> QUIT sh, STOP sh, QUIT java
			exit sh 0
			finish TERM
			late      -> TERM java`,
	}, {
		name: "finish signals a background command that ignored the first signal",
		tree: `
			sh
				job [ignores=INT]`,
		steps: `
			stop INT    -> INT sh, INT job
			exit sh 0
			finish TERM -> TERM job`,
	}})
}

func TestTheEndOfARun(t *testing.T) {
	play(t, []scenario{{
		name: "finish signals the children of a leader that exited by itself",
		tree: `
			sh
				app
					pool`,
		steps: `
			exit sh 0
			finish TERM -> TERM app`,
	}, {
		name: "kill reaches every descendant, and a poll kills those that are born later",
		tree: `
			app
				job [setsid]`,
		steps: `
			kill          -> KILL app, KILL job
			exit app 0    -> KILL job
			fork job late -> KILL job, KILL late`,
	}, {
		name: "a pid that has been reused is not signalled",
		tree: `
			app
				job [setsid]`,
		steps: `
			stop TERM -> TERM app
			reuse-pid job
			exit app 0
			expect-gone
			kill`,
	}, {
		name: "a group id that has been reused is not signalled",
		tree: `
			app`,
		steps: `
			stop TERM -> TERM app
			exit app 0
			expect-gone
			fork tend new
			kill
			forward HUP
			stop TERM`,
	}})
}

func TestForward(t *testing.T) {
	play(t, []scenario{{
		name: "if a process handles HUP, those that would die of it are spared",
		tree: `
			sh
				gunicorn [catches=HUP]
					worker
				quiet [ignores=HUP]`,
		steps: `
			forward HUP -> HUP gunicorn, HUP quiet`,
	}, {
		name: "a program that handles HUP gets it in place of its helpers and orphans, whose handlers may end them",
		tree: `
			nginx [catches=HUP]
				gzip [stdin=pipe1 catches=HUP]
				sh
					exporter [catches=HUP]
			agent [catches=HUP]`,
		steps: `
			forward HUP -> HUP nginx`,
	}, {
		name: "a script with a trap on HUP is left to pass it on",
		tree: `
			sh [catches=HUP]
				exporter [& catches=HUP]
				nginx [& catches=HUP]`,
		steps: `
			forward HUP -> HUP sh`,
	}, {
		name: "each server behind a shell with no trap gets HUP",
		tree: `
			sh
				nginx [& catches=HUP]
				gunicorn [catches=HUP]`,
		steps: `
			forward HUP -> HUP nginx, HUP gunicorn`,
	}, {
		name: "if no process handles HUP, all get it",
		tree: `
			sh
				app [ignores=HUP]
					job`,
		steps: `
			forward HUP -> HUP sh, HUP app, HUP job`,
	}, {
		name: "a process that waits for HUP in sigwait counts as handling it",
		tree: `
			sh
				app [awaits=HUP]`,
		steps: `
			forward HUP -> HUP app`,
	}, {
		name: "a master outside the group gets HUP, and its children do not",
		tree: `
			sh
				master [setsid catches=HUP]
					smtpd [catches=HUP]`,
		steps: `
			forward HUP -> HUP master`,
	}, {
		name: "where the kernel hides handlers, the master is taken to have them",
		tree: `
			sh [unknown=HUP]
				nginx [unknown=HUP unknown=QUIT]
					worker [unknown=HUP]`,
		steps: `
			forward HUP   -> HUP nginx
			graceful TERM -> TERM sh
			exit sh 0     -> QUIT nginx`,
	}, {
		name: "all get WINCH, as it harms none",
		tree: `
			sh
				git [catches=WINCH]
					vi [catches=WINCH]`,
		steps: `
			forward WINCH -> WINCH sh, WINCH git, WINCH vi`,
	}})
}

func TestFinishAfterACtrlC(t *testing.T) {
	const serverAndHelper = `
		sh
			server [catches=INT catches=TERM]
			helper [& ignores=INT]`
	play(t, []scenario{{
		name: "a server keeps its logger for as long as it drains",
		tree: `
			sh
				server [& stdout=pipe1 catches=INT]
				tee [stdin=pipe1 ignores=INT]`,
		steps: `
			exit sh 130
			group-got INT
			finish TERM
			wait 3s
			exit server 0
			exit tee 0
			expect-gone`,
	}, {
		name:   "group spares a server that has had the terminal's INT",
		target: procfile.Group,
		tree:   serverAndHelper,
		steps: `
			exit sh 130
			group-got INT
			finish TERM
			exit server 0 -> TERM helper`,
	}, {
		name:   "group spares a server that has had tend's INT",
		target: procfile.Group,
		tree:   serverAndHelper,
		steps: `
			stop INT    -> INT sh, INT server, INT helper
			exit sh 130
			finish TERM -> TERM helper`,
	}})
}

func TestSignalTargets(t *testing.T) {
	play(t, []scenario{{
		name:   "group signals the whole group at once, with no graceful signal",
		target: procfile.Group,
		tree: `
			nginx [catches=QUIT catches=HUP]
				worker
					job [setsid]`,
		steps: `
			forward HUP   -> HUP nginx, HUP worker
			graceful TERM -> TERM nginx, TERM worker
			exit nginx 0
			exit worker 0 -> TERM job`,
	}, {
		name:   "leader signals the master behind a shell, and not its children",
		target: procfile.Leader,
		tree: `
			sh [catches=INT]
				app
					pool [catches=HUP]`,
		steps: `
			forward HUP -> HUP app
			stop INT    -> INT sh, STOP sh, INT app
			exit app 0  -> INT pool, CONT sh`,
	}, {
		name:   "leader leaves the foreground of a script with a trap alone",
		target: procfile.Leader,
		tree: `
			sh [catches=TERM]
				app [catches=TERM]`,
		steps: `
			stop TERM -> TERM sh
			wait 5s
			exit sh 0 -> TERM app`,
	}, {
		name:   "leader forwards to a shell that has no command",
		target: procfile.Leader,
		tree: `
			sh`,
		steps: `
			forward HUP -> HUP sh`,
	}})
}

func TestWithNoProc(t *testing.T) {
	play(t, []scenario{{
		name: "the whole group is signalled at once",
		tree: `
			app [catches=HUP]
				pool`,
		steps: `
			unmount-proc
			forward HUP -> HUP app, HUP pool
			stop TERM   -> TERM app, TERM pool, CONT app, CONT pool
			exit app 0
			kill        -> KILL pool
			exit pool 0
			expect-gone`,
	}, {
		name:   "with the target leader, the group is signalled when the leader has exited",
		target: procfile.Leader,
		tree: `
			app
				pool`,
		steps: `
			unmount-proc
			forward HUP -> HUP app
			stop TERM   -> TERM app, CONT app
			poll
			exit app 0  -> TERM pool, CONT pool
			poll`,
	}})
}

func TestARefusalIsReported(t *testing.T) {
	f := newFake(t, `
		su
			app [protected]`)
	tree := f.newTree(Rules{})
	stopErr := tree.Stop(unix.SIGTERM)
	if killErr := tree.Kill(); stopErr != unix.EPERM || killErr != unix.EPERM {
		t.Errorf("Stop gave %v and Kill %v, want EPERM", stopErr, killErr)
	}
}

func TestHint(t *testing.T) {
	for _, c := range []struct{ name, tree, want string }{{
		name: "a master whose children have had no signal is named",
		tree: `
			app
				pool`,
		want: "waiting for pid 2 (app), whose children have had no signal; if it does not pass that on, use -g",
	}, {
		name: "a script is named with its foreground command, and not its background command",
		tree: `
			sh [catches=TERM]
				db [&]
				renew`,
		want: "waiting for pid 2 (sh), a script that is held up by pid 4 (renew); if that is a server, start it with exec, or have the trap stop it",
	}, {
		name: "a script is named with a command that has a group of its own",
		tree: `
			sh [catches=TERM]
				timeout [setpgid]`,
		want: "waiting for pid 2 (sh), a script that is held up by pid 3 (timeout); if that is a server, start it with exec, or have the trap stop it",
	}, {
		name: "a master with no children gives no hint",
		tree: `
			app`,
		want: "",
	}} {
		t.Run(c.name, func(t *testing.T) {
			tree := newFake(t, c.tree).newTree(Rules{})
			tree.Stop(unix.SIGTERM)
			if got := tree.Hint("use -g"); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestTheHintNamesACommandThatAScriptHasStartedAfterItsSignal(t *testing.T) {
	f := newFake(t, "sh [catches=TERM]")
	tree := f.newTree(Rules{})
	tree.Stop(unix.SIGTERM)
	f.fork("sh", "sleep 60")
	tree.Poll()
	if got, want := tree.Hint("use -g"), "held up by pid 3 (sleep)"; !strings.Contains(got, want) {
		t.Errorf("got %q, want it to have %q", got, want)
	}
}

func TestSuspendedAndForwardRememberNoProcess(t *testing.T) {
	f := newFake(t, "sh")
	tree := f.newTree(Rules{})
	tree.Survey()
	f.fork("sh", "late [setsid ignores=WINCH]")
	tree.Suspended()
	tree.Forward(unix.SIGWINCH)
	f.expect("WINCH sh, WINCH late")
	f.exit("sh", 0)
	tree.LeaderEnded()
	tree.Kill()
	f.expect("")
}

func TestAStopReadsNoOtherRun(t *testing.T) {
	f := newFake(t, "app")
	for range 1000 {
		f.fork("tend", "other [setsid]")
	}
	f.newTree(Rules{}).Finish(unix.SIGTERM, true)
	if f.reads > 5 {
		t.Errorf("read %d processes, want 5 at most", f.reads)
	}
}

func TestARunIsSuspendedIfItsMasterIsAndNotIfAWorkerIs(t *testing.T) {
	f := newFake(t, `
		sh
			app
				pool [suspended]`)
	tree := f.newTree(Rules{})
	if tree.Suspended() {
		t.Error("a worker that is stopped has made the run count as suspended")
	}
	f.named("app").Stopped = true
	if !tree.Suspended() {
		t.Error("the master is stopped, and the run does not count as suspended")
	}
}
