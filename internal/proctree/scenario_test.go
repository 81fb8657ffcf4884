package proctree

import (
	"cmp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/linux"
	"tend/internal/procfile"
)

// A scenario is a tree of fake processes, and the steps of a stop.
//
// The tree has one process to a line: its command, and then any attributes in brackets. A child
// is one tab deeper than its parent. The first line is the run's leader, and any other line
// at that depth is an orphan. Pids count up from 2. The attributes are:
//
//	catches=SIG     It has a handler for SIG, which in a shell is a trap.
//	ignores=SIG     It ignores SIG.
//	awaits=SIG      It waits for SIG in sigwait.
//	unknown=SIG     The kernel does not say what it does with SIG.
//	script          It is a bash script that has this name.
//	in-wait         It is dash, in its wait command.
//	title=WORD      It has overwritten its command line with a title.
//	&               It was started with &, so its stdin is /dev/null.
//	stdin=PIPE      It reads the pipe of that name.
//	stdout=PIPE     It writes to the pipe of that name.
//	unread          Its stdin holds data that it has yet to read.
//	unholdable      Its stdin cannot be held open.
//	hidden-streams  Its streams cannot be read, as with sudo.
//	setsid          It has a session and a group of its own.
//	setpgid         It has a group of its own.
//	forked          It has not called exec since its fork.
//	just-forked     It was forked this instant, and may yet redirect its streams.
//	suspended       It has been stopped by a signal.
//	protected       tend may not signal it.
//	ps=TAG          Its $PS is TAG. The run's is d.1.
//	mark=own|other  It has this run's mark, or another's.
//	older-than-run  It was started before the leader.
//
// The steps are one to a line: an action, and after -> all the signals that tend sends, in
// order. A step with no arrow must send none. "EOF NAME" means that tend lets NAME see the end
// of its input. Each action but forward and kill is followed by one Tree.Poll. No process ends
// until a step says so, even after KILL. These actions call the Tree:
//
//	stop SIG, repeat SIG, finish SIG, forward SIG, kill, abandon
//	                   Each calls the method of that name.
//	graceful SIG       Finish is called with TERM and byName, and must report that it chose SIG.
//	group-got SIG      NoteGroupSignal is called.
//	adopt              AdoptOrphans is called.
//	late               The Late step comes, and Escalate is called.
//	poll               Some of the run must be left.
//	expect-gone        None of the run may be left, and no pipe held open.
//
// These actions change the fake system:
//
//	wait DURATION      Time passes. The Jobs step comes after 5s in all.
//	exit NAME STATUS   The process exits. A status of 143 is what TERM gives.
//	fork PARENT LINE   PARENT starts a child, which is written as in the tree.
//	exec NAME          The process calls exec, and all its signals get their default action.
//	enter-trap NAME    The shell has begun its trap, and waits inside it.
//	run NAME           The process wakes up, and runs.
//	block NAME         The process waits for something.
//	suspend NAME       Something other than tend suspends the process.
//	resume NAME        Something other than tend continues the process.
//	read-all NAME      The process empties its stdin.
//	close-stdout NAME  The process closes its stdout.
//	reuse-pid NAME     The process has ended, and an unrelated one has its pid.
//	unmount-proc       There is no /proc from now on.
type scenario struct {
	name   string
	target procfile.SignalTarget // The default is procfile.Auto.
	job    bool
	tree   string
	steps  string
}

// play runs each scenario as a subtest.
func play(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			f := newFake(t, s.tree)
			tree := f.newTree(Rules{Target: cmp.Or(s.target, procfile.Auto), IsFinite: s.job})
			for step := range strings.Lines(strings.TrimSpace(s.steps)) {
				t.Log(strings.TrimSpace(step))
				action, want, _ := strings.Cut(step, "->")
				if err := f.act(tree, strings.TrimSpace(action)); err != nil {
					t.Fatal(err)
				}
				f.expect(strings.TrimSpace(want))
			}
		})
	}
}

// act does the action of one step, and returns the error of the Tree's method.
func (f *fake) act(tree *Tree, action string) (err error) {
	verb, arg, _ := strings.Cut(action, " ")
	switch verb {
	case "stop":
		err = tree.Stop(f.parseSignal(arg))
	case "repeat":
		err = tree.Repeat(f.parseSignal(arg))
	case "finish":
		tree.Finish(f.parseSignal(arg), false)
	case "group-got":
		tree.NoteGroupSignal(f.parseSignal(arg))
	case "forward":
		return tree.Forward(f.parseSignal(arg))
	case "kill":
		return tree.Kill()
	case "abandon":
		tree.AbandonStop()
	case "graceful":
		tree.Finish(unix.SIGTERM, true)
		if chosen := cmp.Or(tree.Graceful, unix.SIGTERM); chosen != f.parseSignal(arg) {
			f.Errorf("reported %s, want %s", linux.SignalName(chosen), arg)
		}
	case "adopt":
		tree.AdoptOrphans(Origin{Tag: "d.1"})
	case "late":
		f.timing.Late = true
		tree.Escalate()
	case "poll", "expect-gone": // These only check the poll below.
	case "wait":
		d, err := time.ParseDuration(arg)
		if err != nil {
			f.Fatal(err)
		}
		f.pass(d)
	case "exit":
		name, status, _ := strings.Cut(arg, " ")
		code, err := strconv.Atoi(status)
		if err != nil {
			f.Fatal(err)
		}
		if pid := f.exit(name, code); pid == leader {
			tree.LeaderEnded()
		}
	case "fork":
		parent, line, _ := strings.Cut(arg, " ")
		f.fork(parent, line)
	case "exec":
		f.named(arg).Forked = false
		clear(f.named(arg).handling)
	case "enter-trap":
		f.named(arg).call.Stack = "in the trap"
	case "run", "block":
		f.named(arg).Asleep = verb == "block"
	case "suspend", "resume":
		f.named(arg).Stopped = verb == "suspend"
	case "read-all":
		f.named(arg).unread = 0
	case "close-stdout":
		f.named(arg).Out = [2]string{"", "log"}
	case "reuse-pid":
		f.named(arg).Started++
		f.named(arg).Parent = 0
	case "unmount-proc":
		f.noProc = true
	default:
		f.Fatalf("unknown action %q", action)
	}
	alive := tree.Poll()
	if verb == "poll" && !alive {
		f.Error("none of the run is left, want some")
	}
	if verb == "expect-gone" && (alive || f.holds != 0) {
		f.Errorf("alive is %v and %d pipes are held, want false and 0", alive, f.holds)
	}
	return err
}

func (f *fake) parseSignal(name string) syscall.Signal {
	sig, err := linux.ParseSignal(name)
	if err != nil {
		f.Fatal(err)
	}
	return sig
}
