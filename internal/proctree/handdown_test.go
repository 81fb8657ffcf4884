package proctree

import "testing"

// scenario_test.go explains the notation of the trees and the steps.

func TestAProcessIsSignalledWhenItsParentHasExited(t *testing.T) {
	play(t, []scenario{{
		name: "a pool is signalled when its master has exited, and its child when the pool has",
		tree: `
			celery
				pool
					job`,
		steps: `
			stop TERM     -> TERM celery
			poll
			exit celery 0 -> TERM pool
			exit pool 0   -> TERM job
			exit job 0
			expect-gone`,
	}, {
		name: "the signal goes down through a shell and a script, one exit at a time",
		tree: `
			sh
				entry [script]
					celery
						pool`,
		steps: `
			stop TERM    -> TERM sh
			exit sh 0    -> TERM entry
			exit entry 0 -> TERM celery
			exit pool 0
			exit celery 0
			expect-gone`,
	}, {
		name: "siblings are signalled together when their parent has exited",
		tree: `
			sh
				one
				two`,
		steps: `
			stop TERM -> TERM sh
			exit sh 0 -> TERM one, TERM two`,
	}, {
		name: "the signal goes down through wrappers that die of it, and stops at the program",
		tree: `
			npm
				sh
					node
						job`,
		steps: `
			stop TERM  -> TERM npm
			exit npm 0 -> TERM sh
			exit sh 0  -> TERM node`,
	}, {
		name: "a process whose parent exits unsignalled waits for the master above",
		tree: `
			worker
				sh
					job [setsid]`,
		steps: `
			stop TERM     -> TERM worker
			exit sh 0
			exit worker 0 -> TERM job`,
	}, {
		name: "a master that has called setsid is still signalled in its turn",
		tree: `
			sh
				master [setsid]
					smtpd`,
		steps: `
			stop TERM     -> TERM sh
			exit sh 0     -> TERM master
			exit master 0 -> TERM smtpd
			exit smtpd 0
			expect-gone`,
	}, {
		name: "a process that was signalled between fork and exec is signalled again after its exec",
		tree: `
			sh
				sleep [forked script]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM sleep
			poll
			exec sleep -> TERM sleep
			poll`,
	}, {
		name: "a suspended process is continued, even before its turn",
		tree: `
			app
				pool [suspended]`,
		steps: `
			stop TERM -> TERM app, CONT pool`,
	}})
}

func TestWrappersThatMishandleTheSignalArePassedOver(t *testing.T) {
	play(t, []scenario{{
		name: "su gets no signal, and its command does",
		tree: `
			su [catches=TERM awaits=HUP]
				app [setsid catches=HUP]`,
		steps: `
			forward HUP -> HUP app
			stop TERM   -> TERM app
			late
			exit app 0`,
	}, {
		name: "runuser is signalled if it has no command yet",
		tree: `
			runuser`,
		steps: `
			stop TERM -> TERM runuser`,
	}, {
		name: "mariadbd-safe gets no signal, and its server does",
		tree: `
			mariadbd-safe [script ignores=TERM]
				mariadbd`,
		steps: `
			stop TERM -> TERM mariadbd`,
	}, {
		name: "mysqld_safe gets no signal, and each command that it starts does",
		tree: `
			mysqld_safe [script ignores=TERM]
				check`,
		steps: `
			stop TERM                   -> TERM check
			exit check 0
			fork mysqld_safe mysqld [&] -> TERM mysqld`,
	}})
}

func TestOrphansAreSignalledAfterTheMasters(t *testing.T) {
	play(t, []scenario{{
		name: "an orphan in the group is signalled when all masters have exited",
		tree: `
			sh
				a
				b
			helper
				job
			other [setsid]`,
		steps: `
			stop TERM -> TERM sh
			exit sh 0 -> TERM a, TERM b
			exit a 0
			exit b 0  -> TERM helper`,
	}, {
		name: "an adopted orphan outside the group gets TERM in place of the stop signal",
		tree: `
			app
			helper [setsid ps=d.1]`,
		steps: `
			stop INT -> INT app
			exit app 0
			adopt    -> TERM helper
			late`,
	}, {
		name: "an orphan that appears during the stop is signalled when the master has exited",
		tree: `
			app`,
		steps: `
			stop TERM  -> TERM app
			fork tend helper
			exit app 0 -> TERM helper`,
	}, {
		name: "a process that detached before the stop is not signalled, though a poll saw it",
		tree: `
			sh
				pg_ctl
					postgres [setsid]`,
		steps: `
			poll
			fork sh app
			exit pg_ctl 0
			stop TERM -> TERM sh
			exit sh 0 -> TERM app
			exit app 0
			expect-gone`,
	}})
}

func TestAProcessThatIgnoresTheSignal(t *testing.T) {
	play(t, []scenario{{
		name: "a process that ignores the signal is killed at the Late step if a master that handled it has exited",
		tree: `
			app [catches=TERM]
				helper [ignores=TERM]
				worker [catches=TERM]
			orphan [ignores=TERM]`,
		steps: `
			stop TERM     -> TERM app
			exit app 0    -> TERM helper, TERM worker
			wait 5s
			late          -> KILL helper
			exit helper 0
			exit worker 0 -> TERM orphan, KILL orphan`,
	}, {
		name: "a process that ignores the signal is not killed if the shell above it merely died",
		tree: `
			sh
				work [script ignores=TERM]`,
		steps: `
			stop TERM -> TERM sh
			exit sh 0 -> TERM work
			late
			poll`,
	}})
}
