package proctree

import "testing"

// scenario_test.go explains the notation of the trees and the steps.

func TestAReaderSeesTheEndOfItsInputIfTheWriterExitsZero(t *testing.T) {
	play(t, []scenario{{
		name: "the readers of a pipeline get no signal, and end with their input",
		tree: `
			sh
				app [stdout=pipe1]
					pool [stdout=pipe1]
				tee [stdin=pipe1 stdout=pipe2]
				sed [stdin=pipe2]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM app
			exit app 0 -> EOF tee, TERM pool
			exit pool 1
			exit tee 0
			exit sed 0
			expect-gone`,
	}, {
		name: "a reading script and its commands get no signal until the Late step",
		tree: `
			sh
				app [stdout=pipe1]
				loop [script forked stdin=pipe1]
					sleep [stdin=pipe1]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM app
			exit app 0 -> EOF loop
			exit sleep 0
			fork loop date [stdin=pipe1]
			wait 5s
			late
			wait 100ms -> TERM loop`,
	}, {
		name: "a reader gets no signal at the Late step while a master still writes to it",
		tree: `
			sh
				app [stdout=pipe1]
				tee [stdin=pipe1]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM app
			late
			exit app 0 -> EOF tee
			wait 100ms -> TERM tee`,
	}, {
		name: "a reader that is its writer's child sees the end",
		tree: `
			app [stdout=pipe1]
				tee [stdin=pipe1]`,
		steps: `
			stop TERM  -> TERM app
			exit app 0 -> EOF tee`,
	}, {
		name: "a launcher that dies of the signal does not cut the pipe of its command",
		tree: `
			sh
				flock [stdout=pipe1]
					app [stdout=pipe1]
				tee [stdin=pipe1]`,
		steps: `
			stop TERM      -> TERM sh
			exit sh 0      -> TERM flock
			exit flock 143 -> TERM app
			wait 1s
			exit app 0     -> EOF tee`,
	}, {
		name: "the status of sudo, whose streams are hidden, stands for its command's",
		tree: `
			sh
				sudo [hidden-streams]
					app [stdout=pipe1]
				gzip [stdin=pipe1]`,
		steps: `
			stop TERM   -> TERM sh
			exit sh 0   -> TERM sudo
			exit app 0
			exit sudo 0 -> EOF gzip`,
	}, {
		name: "a process with hidden streams is taken to be the writer",
		tree: `
			sh
				app [hidden-streams]
				tee [stdin=pipe1]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM app
			exit app 0 -> EOF tee`,
	}, {
		name: "a reader in the foreground of a script with a trap sees the end",
		tree: `
			sh [catches=TERM]
				app [stdout=pipe1 catches=TERM]
				gzip [stdin=pipe1 catches=TERM]`,
		steps: `
			stop TERM  -> TERM sh
			wait 5s    -> STOP sh
			poll       -> TERM app
			exit app 0 -> EOF gzip, CONT sh`,
	}})
}

func TestAReaderIsSignalledIfTheWriterFails(t *testing.T) {
	play(t, []scenario{{
		name: "the reader is signalled when it has read all",
		tree: `
			sh
				dump [stdout=pipe1]
				gzip [stdin=pipe1 unread]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM dump
			exit dump 1
			wait 1s
			read-all gzip
			wait 100ms -> TERM gzip
			exit gzip 0
			expect-gone`,
	}, {
		name: "a reader that does not read is signalled after 2 s",
		tree: `
			sh
				yes [stdout=pipe1]
				app [stdin=pipe1 unread]`,
		steps: `
			stop TERM -> TERM sh
			exit sh 0 -> TERM yes
			exit yes 1
			wait 1s
			wait 1s   -> TERM app`,
	}, {
		name: "each later reader is signalled too, though the one before it exits 0",
		tree: `
			sh
				dump [stdout=pipe1]
				sed [stdin=pipe1 stdout=pipe2]
				sub [script stdin=pipe2]
					gzip [stdin=pipe2]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM dump
			exit dump 1
			wait 100ms -> TERM sed
			exit sed 0
			wait 100ms -> TERM sub
			exit sub 0
			wait 100ms -> TERM gzip
			exit gzip 0
			expect-gone`,
	}, {
		name: "a filter that is started after the writer has failed does not make the next pipe whole by exiting 0",
		tree: `
			sh
				dump [stdout=pipe1]
				filter [script stdin=pipe1 stdout=pipe2]
				upload [stdin=pipe2]`,
		steps: `
			stop TERM       -> TERM sh
			exit sh 0       -> TERM dump
			exit dump 1
			fork filter sed [stdin=pipe1 stdout=pipe2]
			wait 100ms      -> TERM filter
			exit filter 143 -> TERM sed
			exit sed 0
			wait 100ms      -> TERM upload`,
	}, {
		name: "a launcher that fails cuts the pipe, though its command exits 0",
		tree: `
			sh
				python [stdout=pipe1 catches=TERM]
					part [stdout=pipe1]
				upload [stdin=pipe1]`,
		steps: `
			stop TERM     -> TERM sh
			exit sh 0     -> TERM python
			exit python 1 -> TERM part
			exit part 0
			wait 100ms    -> TERM upload`,
	}, {
		name: "one writer that fails cuts the pipe, though another exits 0",
		tree: `
			sh
				helper [stdout=pipe1]
				dump [stdout=pipe1]
				upload [stdin=pipe1]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM helper, TERM dump
			exit helper 0
			exit dump 1
			wait 100ms -> TERM upload`,
	}, {
		name: "a hidden process that exits 0 beside the writer does not make the pipe whole",
		tree: `
			sh
				other [hidden-streams]
				dump [stdout=pipe1]
				upload [stdin=pipe1]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM other, TERM dump
			exit other 0
			exit dump 143
			wait 100ms -> TERM upload`,
	}, {
		name: "a repeated signal does not make a cut pipe whole",
		tree: `
			sh
				dump [stdout=pipe1]
				sed [stdin=pipe1 stdout=pipe2]
				upload [stdin=pipe2]`,
		steps: `
			stop TERM   -> TERM sh
			exit sh 0   -> TERM dump
			exit dump 1
			wait 100ms  -> TERM sed
			repeat TERM -> TERM sed
			exit sed 0
			wait 100ms  -> TERM upload`,
	}, {
		name: "a reader behind a shell that outlives the signal is signalled",
		tree: `
			sh [catches=INT]
				dump [stdout=pipe1]
				sub [script catches=INT stdin=pipe1]
					gzip [stdin=pipe1]`,
		steps: `
			stop INT    -> INT sh, STOP sh, INT dump
			exit dump 1 -> KILL sh
			exit sh 1
			wait 100ms  -> INT sub
			wait 100ms  -> STOP sub
			poll        -> INT gzip
			exit gzip 1 -> KILL sub`,
	}, {
		name: "a reader in the foreground of a script with a trap is signalled",
		tree: `
			sh [catches=TERM]
				dump [stdout=pipe1 catches=TERM]
				gzip [stdin=pipe1 catches=TERM]`,
		steps: `
			stop TERM   -> TERM sh
			wait 5s     -> STOP sh
			poll        -> TERM dump
			exit dump 1 -> KILL sh
			exit sh 1
			wait 100ms  -> TERM gzip`,
	}, {
		name: "a reader that is started just after the script's signal is signalled",
		tree: `
			sh [catches=TERM]
				dump [stdout=pipe1 catches=TERM]`,
		steps: `
			stop TERM     -> TERM sh
			fork sh gzip [stdin=pipe1]
			wait 5s       -> STOP sh
			poll          -> TERM dump
			exit dump 143 -> KILL sh
			exit sh 1
			wait 100ms    -> TERM gzip`,
	}})
}

func TestAReaderThatWaitsOnACutPipeIsKilled(t *testing.T) {
	play(t, []scenario{{
		name: "a reader that handles the signal and reads on is killed at the Late step",
		tree: `
			java [stdout=pipe1]
				logger [stdin=pipe1 catches=TERM]`,
		steps: `
			stop TERM  -> TERM java
			exit java 143
			wait 100ms -> TERM logger
			wait 5s
			late       -> KILL logger`,
	}, {
		name: "a reader that ignores the signal is killed 2 s after its last read",
		tree: `
			sh
				dump [stdout=pipe1]
				upload [stdin=pipe1 ignores=TERM unread]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM dump
			exit dump 1
			wait 1s
			read-all upload
			wait 100ms -> TERM upload
			wait 1s
			wait 1s    -> KILL upload`,
	}, {
		name: "a command that a deaf reader starts after the writer has failed is killed too",
		tree: `
			sh
				dump [stdout=pipe1]
				upload [script stdin=pipe1 ignores=TERM]`,
		steps: `
			stop TERM       -> TERM sh
			exit sh 0       -> TERM dump
			exit dump 1
			fork upload cat [stdin=pipe1 ignores=TERM]
			wait 100ms      -> TERM upload
			wait 2s         -> KILL upload
			exit upload 137 -> TERM cat
			wait 2s         -> KILL cat`,
	}, {
		name: "a reader is killed if both it and its script ignore the signal",
		tree: `
			sh [ignores=TERM]
				dump [stdout=pipe1 catches=TERM]
				gzip [stdin=pipe1 ignores=TERM]`,
		steps: `
			stop TERM   -> TERM sh
			wait 5s     -> STOP sh
			poll        -> TERM dump
			exit dump 1 -> KILL sh
			exit sh 1
			wait 100ms  -> TERM gzip
			wait 2s     -> KILL gzip`,
	}})
}

func TestTheOrderOfSignalsInAPipeline(t *testing.T) {
	play(t, []scenario{{
		name: "in a job, each reader is signalled after its writer, though that exits 0",
		job:  true,
		tree: `
			sh
				dump [stdout=pipe1]
				sed [stdin=pipe1 stdout=pipe2]
				gzip [stdin=pipe2]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM dump
			wait 1s
			exit dump 0
			wait 100ms -> TERM sed
			exit sed 0
			wait 100ms -> TERM gzip
			exit gzip 0
			expect-gone`,
	}, {
		name: "in a job, a reader is signalled if its writer closes the pipe and waits for it",
		job:  true,
		tree: `
			perl [stdout=pipe1]
				upload [stdin=pipe1]`,
		steps: `
			stop TERM  -> TERM perl
			close-stdout perl
			wait 100ms -> TERM upload`,
	}, {
		name: "each member of a ring of pipes that cannot be held is signalled once",
		tree: `
			sh
				nc [stdin=pipe1 stdout=pipe2 unholdable]
				app [stdin=pipe2 stdout=pipe1 unholdable]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0
			late
			wait 100ms -> TERM app, TERM nc`,
	}, {
		name: "the reader is signalled before the writer if the pipe cannot be held open",
		tree: `
			sh
				dump [stdout=pipe1]
				upload [stdin=pipe1 unholdable]
					worker [stdin=pipe1 unholdable]`,
		steps: `
			stop TERM -> TERM sh
			exit sh 0 -> TERM upload, TERM dump`,
	}, {
		name: "a writer's signal waits for a reader that has only just been forked",
		tree: `
			sh
				dump [stdout=pipe1]
				upload [script just-forked stdin=pipe1]`,
		steps: `
			stop TERM -> TERM sh
			exit sh 0
			wait 1s   -> TERM dump
			exit dump 1
			poll`,
	}, {
		name: "a reader's signal waits for a writer that has only just been forked",
		tree: `
			sh
				cat [script just-forked]
				upload [stdin=pipe1]`,
		steps: `
			stop TERM -> TERM sh
			exit sh 0
			wait 1s   -> TERM cat, TERM upload`,
	}, {
		name: "a master that reads from its child is signalled first",
		tree: `
			app [stdin=pipe1]
				source [stdout=pipe1 catches=TERM]`,
		steps: `
			stop TERM -> TERM app`,
	}, {
		name: "a program whose writer had ended before the stop is signalled in its turn",
		tree: `
			sh
				app [stdin=pipe1]`,
		steps: `
			stop TERM -> TERM sh
			exit sh 0 -> TERM app`,
	}, {
		name: "a ring of pipes is signalled at the Late step",
		tree: `
			sh
				nc [stdin=pipe1 stdout=pipe2]
				app [stdin=pipe2 stdout=pipe1]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0
			late
			wait 100ms -> TERM nc, TERM app`,
	}})
}

func TestAWriterThatOnlyKeepsAnInputOpenGoesLast(t *testing.T) {
	play(t, []scenario{{
		name: "a tail of /dev/null is signalled when its reader has exited",
		tree: `
			sh [catches=TERM]
				tail -f /dev/null [stdout=pipe1]
				dump [stdin=pipe1]`,
		steps: `
			stop TERM   -> TERM sh
			wait 5s
			exit dump 0 -> TERM tail`,
	}, {
		name: "a tail of /dev/null is recognised whatever the order of its arguments",
		tree: `
			sh [catches=TERM]
				tail /dev/null -n 0 -f [stdout=pipe1]
				dump [stdin=pipe1]`,
		steps: `
			stop TERM   -> TERM sh
			wait 5s
			exit dump 0 -> TERM tail`,
	}, {
		name: "under a shell with no trap, the reader of a sleep is signalled before the sleep",
		tree: `
			sh
				sleep 1h [stdout=pipe1]
				app [stdin=pipe1]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM app
			exit app 0 -> TERM sleep`,
	}, {
		name: "a sleep is signalled at the Late step even if its reader lives",
		tree: `
			sh [catches=TERM]
				sleep 1h [stdout=pipe1]
				cat [stdin=pipe1]`,
		steps: `
			stop TERM -> TERM sh
			wait 5s
			late      -> TERM sleep`,
	}, {
		name: "the script is killed if the reader of a sleep fails after its signal",
		tree: `
			sh [catches=TERM]
				sleep 1h [stdout=pipe1]
				dump [stdin=pipe1 catches=TERM]`,
		steps: `
			stop TERM   -> TERM sh
			wait 5s     -> STOP sh
			poll        -> TERM dump
			exit dump 1 -> KILL sh
			exit sh 1   -> TERM sleep`,
	}, {
		name: "a tail of a file is a real writer, and is signalled at once",
		tree: `
			sh [catches=TERM]
				tail -f log [stdout=pipe1]
				sed [stdin=pipe1]`,
		steps: `
			stop TERM -> TERM sh, TERM tail`,
	}})
}

func TestHowLongAPipeIsHeldOpen(t *testing.T) {
	play(t, []scenario{{
		name: "the pipe is released if the writer outlives the stop",
		tree: `
			java [stdout=pipe1]
				gzip [stdin=pipe1]`,
		steps: `
			stop QUIT -> QUIT java
			abandon   -> EOF gzip
			exit java 1
			wait 1s`,
	}, {
		name: "the pipe is held at a second stop, though the writer trapped the first",
		tree: `
			sh [stdout=pipe1 catches=QUIT]
				upload [stdin=pipe1]`,
		steps: `
			stop QUIT  -> QUIT sh
			stop TERM  -> TERM sh
			exit sh 1
			wait 100ms -> TERM upload`,
	}, {
		name: "the pipe is released when the run has been killed",
		tree: `
			app [stdout=pipe1]
				tee [stdin=pipe1]`,
		steps: `
			stop TERM  -> TERM app
			kill       -> KILL app, KILL tee
			exit app 1 -> KILL tee
			exit tee 0
			expect-gone`,
	}, {
		name: "the pipe is released if the writer closes it and waits for its reader",
		tree: `
			perl [stdout=pipe1]
				gzip [stdin=pipe1]`,
		steps: `
			stop TERM         -> TERM perl
			poll
			close-stdout perl -> EOF gzip`,
	}, {
		name: "the pipe from a script with a trap to its own logger is not held",
		job:  true,
		tree: `
			sh [stdout=pipe1 catches=TERM]
				tee [stdin=pipe1]
				sleep 60 [stdout=pipe1]`,
		steps: `
			stop TERM -> TERM sh, TERM sleep
			exit sleep 1
			exit sh 1
			wait 3s
			exit tee 0
			expect-gone`,
	}, {
		name: "the pipe from a script with a trap is held once tend signals a command that writes to it",
		tree: `
			sh [stdout=pipe1 catches=TERM]
				upload [stdin=pipe1]
				dump [& stdout=pipe1]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM dump
			exit dump 1
			wait 100ms -> TERM upload`,
	}, {
		name: "the pipe from a script with a trap is held too if that command is the end of a pipeline",
		tree: `
			sh [stdout=pipe1 catches=TERM]
				upload [stdin=pipe1]
				dump [& stdout=pipe2]
				gzip [stdin=pipe2 stdout=pipe1]`,
		steps: `
			stop TERM     -> TERM sh
			exit sh 1     -> TERM dump
			exit dump 1
			wait 100ms    -> TERM gzip
			exit gzip 143
			wait 100ms    -> TERM upload`,
	}, {
		name: "the reader of a cut pipe is not signalled while its command handles the last line",
		tree: `
			sh
				app [stdout=pipe1]
				loop [script stdin=pipe1]`,
		steps: `
			stop TERM    -> TERM sh
			exit sh 143  -> TERM app
			exit app 143
			fork loop date [just-forked]
			wait 500ms
			exit date 0  -> TERM loop`,
	}, {
		name: "the logger of a script that exits 0 sees the end, though a helper dies of the signal",
		tree: `
			sh [stdout=pipe1 catches=TERM]
				gzip [stdin=pipe1]
				helper [& stdout=pipe1]`,
		steps: `
			stop TERM       -> TERM sh
			exit sh 0       -> TERM helper
			exit helper 143 -> EOF gzip`,
	}})
}

func TestATrapThatKillsTheWriterOfAPipeline(t *testing.T) {
	play(t, []scenario{{
		name: "the readers are signalled if the script reaps a writer with no handler, and exits",
		tree: `
			sh [catches=TERM in-wait]
				dump [& stdout=pipe1]
				gzip [stdin=pipe1 stdout=pipe2]
				upload [stdin=pipe2]`,
		steps: `
			stop TERM  -> TERM sh
			run sh
			exit dump 143
			exit sh 0
			wait 100ms -> TERM gzip
			exit gzip 0
			wait 100ms -> TERM upload
			exit upload 143
			expect-gone`,
	}, {
		name: "the reader is signalled if the script exits first, and the writer then fails",
		tree: `
			sh [catches=TERM in-wait]
				dump [& stdout=pipe1 catches=TERM]
				upload [stdin=pipe1]`,
		steps: `
			stop TERM  -> TERM sh
			exit sh 0  -> TERM dump
			exit dump 143
			wait 100ms -> TERM upload`,
	}, {
		name: "a writer that was taken for a sleep cuts the pipeline too",
		tree: `
			sh [catches=TERM in-wait]
				sleep 99 [& stdout=pipe1]
				gzip [stdin=pipe1 stdout=pipe2]
				upload [stdin=pipe2]`,
		steps: `
			stop TERM   -> TERM sh
			run sh
			exit sleep 143
			exit sh 143 -> TERM gzip
			exit gzip 0
			wait 100ms  -> TERM upload`,
	}, {
		name: "the readers see the end if the script reaps a writer with a handler, and exits",
		tree: `
			sh [catches=TERM in-wait]
				app [& stdout=pipe1 catches=TERM]
				sed [stdin=pipe1 stdout=pipe2]
				gzip [stdin=pipe2]`,
		steps: `
			stop TERM   -> TERM sh
			run sh
			exit app 0
			exit sh 143 -> EOF sed
			exit sed 0  -> EOF gzip`,
	}, {
		name: "a filter that fails by itself after the script has exited cuts the next pipe",
		tree: `
			sh [catches=TERM in-wait]
				app [& stdout=pipe1 catches=TERM]
				sed [stdin=pipe1 stdout=pipe2]
				gzip [stdin=pipe2]`,
		steps: `
			stop TERM  -> TERM sh
			exit app 0 -> EOF sed
			exit sh 0
			exit sed 1
			wait 100ms -> TERM gzip`,
	}, {
		name: "a script that waits for its pipeline is left to itself, even in a job",
		job:  true,
		tree: `
			sh [catches=TERM in-wait]
				dump [& stdout=pipe1]
				gzip [stdin=pipe1 stdout=pipe2]
				upload [stdin=pipe2]`,
		steps: `
			stop TERM   -> TERM sh
			run sh
			exit dump 143
			block sh    -> EOF gzip
			exit gzip 0 -> EOF upload
			exit upload 0
			exit sh 0
			expect-gone`,
	}, {
		name: "a script that is suspended does not keep its reader waiting",
		tree: `
			sh [catches=TERM in-wait]
				app [& stdout=pipe1 catches=TERM]
				gzip [stdin=pipe1]`,
		steps: `
			stop TERM  -> TERM sh
			suspend sh -> CONT sh
			run sh
			exit app 0
			suspend sh -> EOF gzip, CONT sh`,
	}, {
		name: "a released pipe is held again when tend signals a writer that is left",
		tree: `
			sh [catches=TERM in-wait]
				launcher [& stdout=pipe1]
					dump [stdout=pipe1]
				upload [stdin=pipe1]`,
		steps: `
			stop TERM         -> TERM sh
			exit launcher 143 -> EOF upload
			exit sh 0         -> TERM dump
			exit dump 1
			wait 100ms        -> TERM upload`,
	}, {
		name: "a FIFO is left to the script",
		tree: `
			sh [catches=TERM in-wait]
				app [& stdout=/run/fifo]
				gzip [stdin=/run/fifo]`,
		steps: `
			stop TERM -> TERM sh
			run sh
			exit app 143
			exit sh 143
			wait 3s`,
	}, {
		name: "the pipe to a reader that was started before its writer is left to the script",
		tree: `
			sh [catches=TERM in-wait]
				gzip [stdin=pipe1]
				app [& stdout=pipe1]`,
		steps: `
			stop TERM -> TERM sh
			run sh
			exit app 143
			exit sh 143
			wait 3s`,
	}, {
		name: "a pipe that cannot be held is left to the script",
		tree: `
			sh [catches=TERM in-wait]
				dump [& stdout=pipe1]
				upload [stdin=pipe1 unholdable]`,
		steps: `
			stop TERM -> TERM sh
			exit dump 143
			wait 3s`,
	}})
}

func TestTheLoggerOfARunThatEndsByItself(t *testing.T) {
	play(t, []scenario{{
		name: "the logger is signalled only when it has read nothing for 2 s",
		tree: `
			sh [stdout=pipe1]
				tee [stdin=pipe1 unread]
				helper`,
		steps: `
			poll
			exit sh 1
			finish TERM -> TERM helper
			wait 1s
			read-all tee
			wait 1s
			wait 1s     -> TERM tee`,
	}, {
		name: "a process that has only just been forked is not signalled, as it may become the logger",
		tree: `
			sh [stdout=pipe1]
				tee [script just-forked]`,
		steps: `
			exit sh 1
			finish TERM
			poll
			wait 1s -> TERM tee`,
	}})
}
