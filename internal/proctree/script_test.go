package proctree

import (
	"math"
	"slices"
	"testing"
	"time"

	"tend/internal/procfile"

	"golang.org/x/sys/unix"
)

// scenario_test.go explains the notation of the trees and the steps.

func TestAScriptWithATrapIsLeftToItself(t *testing.T) {
	play(t, []scenario{{
		name: "a script's background commands are not signalled until it has exited",
		tree: `
			sh [catches=TERM]
				db [& catches=TERM]
				app [& catches=TERM]
					pool`,
		steps: `
			stop TERM -> TERM sh
			exit app 0
			wait 5s
			late
			exit sh 0 -> TERM db, TERM pool`,
	}, {
		name: "a foreground command with no handler is not signalled until the script has exited",
		tree: `
			sh [catches=TERM]
				renew`,
		steps: `
			stop TERM -> TERM sh
			wait 5s
			late
			exit sh 0 -> TERM renew`,
	}, {
		name: "a script that ignores the signal may finish its command",
		tree: `
			sh [ignores=TERM]
				dump [catches=TERM]`,
		steps: `
			stop TERM -> TERM sh
			wait 4s
			exit dump 0
			exit sh 0
			expect-gone`,
	}, {
		name: "a command that the trap starts is not signalled until the script has exited",
		tree: `
			sh [catches=TERM]
				sleep 1h`,
		steps: `
			stop TERM -> TERM sh, TERM sleep
			exit sleep 0
			fork sh cleanup
			poll
			exit sh 0 -> TERM cleanup`,
	}, {
		name: "a shell whose handlers the kernel hides is taken to have a trap",
		tree: `
			sh [unknown=TERM]
				app [&]`,
		steps: `
			stop TERM -> TERM sh
			exit sh 0 -> TERM app`,
	}})
}

func TestAServerThatKeepsATrapWaitingIsSignalledAtTheJobsStep(t *testing.T) {
	play(t, []scenario{{
		name: "a server in the foreground is signalled, and a background command is not",
		tree: `
			sh [catches=TERM]
				db [& catches=TERM]
				app [catches=TERM]
					pool`,
		steps: `
			stop TERM  -> TERM sh
			wait 4s
			wait 1s    -> STOP sh
			poll       -> TERM app
			poll
			exit app 0 -> TERM pool, CONT sh`,
	}, {
		name: "a server behind su and a shell is signalled",
		tree: `
			sh [catches=TERM]
				su [catches=TERM]
					bash [setsid]
						app [catches=TERM]`,
		steps: `
			stop TERM -> TERM sh
			wait 5s   -> STOP bash
			poll      -> TERM app`,
	}, {
		name: "an inner script with a trap is signalled as a server is",
		tree: `
			sh [catches=TERM]
				bash [catches=TERM]`,
		steps: `
			stop TERM -> TERM sh
			fork bash sleep 60
			wait 5s   -> STOP sh
			poll      -> TERM bash
			poll      -> TERM sleep`,
	}, {
		name: "an older background command is not taken for the foreground once the server has exited",
		tree: `
			bash [catches=TERM]
				db [catches=TERM]
				app [catches=TERM]`,
		steps: `
			stop TERM  -> TERM bash
			wait 5s    -> STOP bash
			poll       -> TERM app
			exit app 0 -> CONT bash
			enter-trap bash
			poll`,
	}, {
		name: "a server that an inner shell starts after the signal is not signalled",
		tree: `
			sh [catches=TERM]
				bash`,
		steps: `
			stop TERM -> TERM sh
			fork bash app [catches=TERM]
			wait 5s`,
	}, {
		name: "in a job, a server in the foreground is not signalled",
		job:  true,
		tree: `
			sh [catches=TERM]
				dump [catches=TERM]`,
		steps: `
			stop TERM -> TERM sh
			wait 5s
			late`,
	}, {
		name: "a server with a stdin of its own is not signalled",
		tree: `
			sh [catches=TERM]
				app [stdin=pipe1 catches=TERM]`,
		steps: `
			stop TERM -> TERM sh
			wait 5s
			late`,
	}, {
		name: "a server with a group of its own, as under set -m, is not signalled",
		tree: `
			sh [catches=TERM]
				app [setpgid catches=TERM]`,
		steps: `
			stop TERM -> TERM sh
			wait 5s`,
	}, {
		name: "a server with hidden streams is not signalled",
		tree: `
			sh [catches=TERM]
				app [hidden-streams catches=TERM]`,
		steps: `
			stop TERM -> TERM sh
			wait 5s`,
	}, {
		name: "a server is not signalled if a younger command is in the foreground",
		tree: `
			sh [catches=TERM]
				app [catches=TERM]
				renew`,
		steps: `
			stop TERM -> TERM sh
			wait 5s`,
	}, {
		name: "a server is not signalled if the trap has run and is waiting",
		tree: `
			bash [catches=TERM]
				app [catches=TERM]`,
		steps: `
			stop TERM -> TERM bash
			enter-trap bash
			wait 5s`,
	}, {
		name: "a server is not signalled if the trap has started a command",
		tree: `
			bash [catches=TERM]
				app [catches=TERM]`,
		steps: `
			stop TERM -> TERM bash
			fork bash save
			wait 5s`,
	}, {
		name: "a server is not signalled while the script is in its wait command",
		tree: `
			sh [catches=TERM in-wait]
				app [catches=TERM]`,
		steps: `
			stop TERM -> TERM sh
			wait 5s`,
	}})
}

func TestAnIdleCommandThatKeepsATrapWaitingIsSignalledAtOnce(t *testing.T) {
	play(t, []scenario{{
		name: "a long sleep is signalled, even in a job",
		job:  true,
		tree: `
			sh [catches=TERM]
				sleep 1m`,
		steps: `
			stop TERM -> TERM sh, TERM sleep`,
	}, {
		name: "a tail that follows a file is signalled",
		tree: `
			sh [catches=TERM]
				tail -n0 -F log`,
		steps: `
			stop TERM -> TERM sh, TERM tail`,
	}, {
		name: "the sleep of a background command with a trap is signalled, as they share /dev/null",
		tree: `
			sh
				loop [script & catches=TERM]
					sleep 600 [&]`,
		steps: `
			stop TERM -> TERM sh
			exit sh 0 -> TERM loop
			poll      -> TERM sleep`,
	}, {
		name: "a tail that will end by itself is not signalled",
		tree: `
			sh [catches=TERM]
				tail -n 1 file`,
		steps: `
			stop TERM -> TERM sh
			wait 5s`,
	}, {
		name: "a sleep that ends by the Jobs step is not signalled",
		tree: `
			sh [catches=TERM]
				sleep 5.5`,
		steps: `
			stop TERM -> TERM sh
			poll
			wait 4s`,
	}, {
		name: "a sleep in the background is not signalled",
		tree: `
			sh [catches=TERM]
				sleep infinity [&]`,
		steps: `
			stop TERM -> TERM sh
			wait 5s`,
	}, {
		name: "a sleep that the trap starts is not signalled, even by a repeated stop",
		tree: `
			sh [catches=TERM]`,
		steps: `
			stop TERM   -> TERM sh
			fork sh sleep 60
			wait 5s
			repeat TERM -> TERM sh
			poll`,
	}})
}

func TestTheWarningForACommandThatKeepsATrapWaiting(t *testing.T) {
	for _, c := range []struct {
		name, tree string
		want       []string
	}{{
		name: "signalling a command that does work is logged",
		tree: `
			sh [catches=TERM]
				dump [catches=TERM]`,
		want: []string{"pid 3 (dump) keeps the trap of pid 2 (sh) waiting; signalling it"},
	}, {
		name: "signalling a sleep is not logged",
		tree: `
			sh [catches=TERM]
				sleep 1h`,
	}} {
		t.Run(c.name, func(t *testing.T) {
			f := newFake(t, c.tree)
			tree := f.newTree(Rules{})
			tree.Stop(unix.SIGTERM)
			f.pass(5 * time.Second)
			tree.Poll()
			if got := f.warnings; !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestASleepForEverOutlastsAStopWithNoTimeout(t *testing.T) {
	timing := NewTimeline(procfile.StopTimeout{Grace: procfile.Forever, Kill: procfile.Forever}, time.Now()).At(time.Now())
	if timing.Late || timing.UntilJobs.Seconds() >= math.MaxInt32 {
		t.Errorf("got %+v, want no Late step, and less than %d s until the Jobs step", timing, math.MaxInt32)
	}
}
