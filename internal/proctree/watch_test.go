package proctree

import (
	"testing"

	"golang.org/x/sys/unix"
)

// scenario_test.go explains the notation of the trees and the steps.

func TestAShellWithNoTrapIsSuspendedIfItOutlivesTheSignal(t *testing.T) {
	play(t, []scenario{{
		name: "a shell's own handler for INT is no trap, so its command is signalled at once",
		tree: `
			sh [catches=INT]
				app [&]`,
		steps: `
			stop INT   -> INT sh, STOP sh, INT app
			exit app 0 -> CONT sh
			fork sh next
			poll`,
	}, {
		name: "bash's ignoring QUIT is no trap, so its command is signalled at once",
		tree: `
			bash [ignores=QUIT catches=TERM]
				app [&]`,
		steps: `
			stop QUIT -> QUIT bash, STOP bash, QUIT app`,
	}, {
		name: "a shell outlives WINCH, so its command is signalled at once",
		tree: `
			sh
				app`,
		steps: `
			stop WINCH -> WINCH sh, STOP sh, WINCH app`,
	}, {
		name: "the shell is killed if its command fails",
		tree: `
			bash [ignores=QUIT]
				dump`,
		steps: `
			stop QUIT   -> QUIT bash, STOP bash, QUIT dump
			exit dump 1 -> KILL bash`,
	}, {
		name: "the shell above is killed too if an inner script's command fails",
		tree: `
			bash [ignores=QUIT]
				backup [script ignores=QUIT]
					dump`,
		steps: `
			stop QUIT   -> QUIT bash, QUIT backup, STOP backup, QUIT dump
			exit dump 1 -> KILL bash, KILL backup`,
	}, {
		name: "a script that reads a cut pipe is killed if its last command fails",
		tree: `
			sh
				dump [stdout=pipe1]
				up [script ignores=QUIT stdin=pipe1]
					cat [stdin=pipe1 stdout=pipe2]
					put [stdin=pipe2]`,
		steps: `
			stop QUIT  -> QUIT sh, STOP sh, QUIT dump
			exit sh 1
			exit dump 1
			wait 100ms -> QUIT up
			wait 100ms -> STOP up
			poll       -> QUIT cat
			exit cat 0 -> CONT up
			wait 100ms -> STOP up
			poll       -> QUIT put
			exit put 1 -> KILL up`,
	}, {
		name: "the shell is killed if a background command that it may be waiting for fails",
		tree: `
			bash [ignores=QUIT]
				dump [&]
				ticker [& ignores=QUIT]`,
		steps: `
			stop QUIT   -> QUIT bash, STOP bash, QUIT ticker, QUIT dump
			exit dump 1 -> KILL bash`,
	}, {
		name: "the shell is killed if a command that ignored the signal until its exec fails",
		tree: `
			bash [ignores=QUIT]
				dump [just-forked ignores=QUIT]`,
		steps: `
			stop QUIT   -> QUIT bash
			exec dump   -> STOP bash
			poll        -> QUIT dump
			exit dump 1 -> KILL bash`,
	}, {
		name: "the shell goes on if a background command fails and its foreground command exits 0",
		tree: `
			bash [ignores=QUIT]
				node [&]
				nginx`,
		steps: `
			stop QUIT    -> QUIT bash, QUIT node, STOP bash, QUIT nginx
			exit node 1
			exit nginx 0 -> CONT bash`,
	}, {
		name: "the shell is not suspended for a sleep, as it may have a trap on INT alone",
		tree: `
			sh [catches=INT]
				sleep 1d`,
		steps: `
			stop INT -> INT sh, INT sleep
			exit sleep 143`,
	}, {
		name: "the shell is continued at the next stop, so that its trap on TERM can run",
		tree: `
			bash [ignores=QUIT catches=TERM]
				java [& catches=QUIT catches=TERM]`,
		steps: `
			stop QUIT -> QUIT bash, STOP bash, QUIT java
			stop TERM -> TERM bash, CONT bash
			exit java 143`,
	}, {
		name: "a forwarded CONT leaves the shell suspended",
		tree: `
			bash [ignores=QUIT]
				dump`,
		steps: `
			stop QUIT    -> QUIT bash, STOP bash, QUIT dump
			forward CONT -> CONT dump`,
	}, {
		name: "the shell is suspended again if it is continued from outside",
		tree: `
			bash [ignores=QUIT]
				dump`,
		steps: `
			stop QUIT   -> QUIT bash, STOP bash, QUIT dump
			resume bash -> STOP bash
			poll`,
	}})
}

func TestAScriptWithATrapNeverGoesOnWithCutWork(t *testing.T) {
	play(t, []scenario{{
		name: "the script is killed if its command exits with the signal's status",
		tree: `
			sh [catches=TERM]
				java [catches=TERM]`,
		steps: `
			stop TERM     -> TERM sh
			wait 5s       -> STOP sh
			poll          -> TERM java
			exit java 143 -> KILL sh`,
	}, {
		name: "the script and an inner shell are killed if the command fails",
		tree: `
			sh [catches=TERM]
				db [& catches=TERM]
				bash
					dump [catches=TERM]`,
		steps: `
			stop TERM   -> TERM sh
			wait 5s     -> STOP bash
			poll        -> TERM dump
			exit dump 1 -> KILL sh, KILL bash
			exit bash 1
			exit sh 1   -> TERM db`,
	}, {
		name: "the script is killed if its command fails after the Late step",
		tree: `
			sh [catches=TERM]
				app [catches=TERM]`,
		steps: `
			stop TERM  -> TERM sh
			wait 5s    -> STOP sh
			poll       -> TERM app
			late
			exit app 1 -> KILL sh`,
	}, {
		name: "the script is killed if a wrapper dies of the signal, and the wrapper's child is signalled",
		tree: `
			sh [catches=TERM]
				npm [catches=TERM]
					app`,
		steps: `
			stop TERM    -> TERM sh
			wait 5s      -> STOP sh
			poll         -> TERM npm
			exit npm 143 -> TERM app, KILL sh`,
	}, {
		name: "the script goes on if its command fails before it has had the signal",
		tree: `
			sh [catches=TERM]
				work [catches=TERM]`,
		steps: `
			stop TERM   -> TERM sh
			wait 5s     -> STOP sh
			exit work 1 -> CONT sh`,
	}, {
		name: "su is not continued until the command of the script below it has exited",
		tree: `
			su
				sh [catches=TERM]
					app [catches=TERM]`,
		steps: `
			stop TERM  -> TERM sh
			wait 5s    -> STOP sh
			suspend su -> TERM app
			poll
			exit app 0 -> CONT su, CONT sh`,
	}, {
		name: "the command is signalled at the Late step even if the script does not stay suspended",
		tree: `
			sh [catches=TERM]
				app [catches=TERM]`,
		steps: `
			stop TERM -> TERM sh
			wait 5s   -> STOP sh
			resume sh -> STOP sh
			late      -> TERM app`,
	}, {
		name: "the script is continued if its command outlives the stop",
		tree: `
			sh [catches=TERM]
				app [catches=TERM]`,
		steps: `
			stop TERM -> TERM sh
			wait 5s   -> STOP sh
			poll      -> TERM app
			abandon   -> CONT sh
			abandon`,
	}, {
		name: "the script stays suspended through a second stop, and is killed if its command fails",
		tree: `
			sh [catches=TERM catches=QUIT]
				app [catches=QUIT]`,
		steps: `
			stop QUIT  -> QUIT sh
			wait 5s    -> STOP sh
			poll       -> QUIT app
			stop TERM  -> TERM sh, TERM app
			exit app 1 -> KILL sh`,
	}})
}

func TestACommandKeepsItsSignalIfItsShellDiesBeforeItIsSuspended(t *testing.T) {
	f := newFake(t, `
		sh
			entry [script]
				nginx`)
	tree := f.newTree(Rules{})
	tree.Stop(unix.SIGQUIT)
	f.expect("QUIT sh, STOP sh, QUIT entry, STOP entry")
	f.exit("sh", 131)
	tree.LeaderEnded()
	tree.Finish(unix.SIGTERM, false)
	f.expect("QUIT nginx")
}

func TestAScriptThatIsKilledHasTheStatusOfItsCommand(t *testing.T) {
	f := newFake(t, `
		sh
			bash
				dump`)
	tree := f.newTree(Rules{})
	tree.Stop(unix.SIGINT)
	tree.Poll()
	tree.Poll()
	f.exit("dump", 3)
	tree.Poll()
	f.exit("bash", 137)
	tree.Poll()
	if got := tree.Status(unix.WaitStatus(unix.SIGKILL)); got.ExitStatus() != 3 {
		t.Errorf("the status is %#x, want an exit with 3", got)
	}
}
