package proctree

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"tend/internal/linux"

	"golang.org/x/sys/unix"
)

// A fake is a System in which no process ends until the test says so.
type fake struct {
	*testing.T
	procs    map[int]*fakeProcess
	lastPID  int
	spawned  int // the one child of tend's that is no orphan, if any
	noProc   bool
	sent     []string
	reads    int
	timing   Timing
	warnings []string
	watched  map[int]*unix.WaitStatus
	holds    int // So many pipes are held open.
}

type fakeProcess struct {
	Process
	Streams
	Lineage
	args       []string
	call       Call
	unread     int
	unholdable bool // its stdin cannot be opened
	handling   map[syscall.Signal]Disposition
	protected  bool // tend may not signal it
}

const (
	leader    = 2
	spawnTick = 100
)

var marks = map[string]Mark{"own": 1, "other": 2}

// newFake starts processes as start does. The first is the leader.
func newFake(t *testing.T, processes ...string) *fake {
	f := &fake{T: t, lastPID: 1, spawned: leader, timing: Timing{UntilJobs: 5 * time.Second}, watched: map[int]*unix.WaitStatus{}, procs: map[int]*fakeProcess{1: {Process: Process{PID: 1, Group: 1, Name: "tend"}}}}
	for _, text := range processes {
		f.start(text)
	}
	return f
}

// start takes "PARENT>NAME WORD…". A child of tend's joins the leader's group.
func (f *fake) start(text string) *fakeProcess {
	words := strings.Fields(text)
	parent, name, _ := strings.Cut(words[0], ">")
	f.lastPID++
	above := f.named(parent)
	p := &fakeProcess{args: []string{name}, call: Call{Kind: AwaitsChild, Stack: "top"}, handling: map[syscall.Signal]Disposition{}}
	p.Process = Process{PID: f.lastPID, Parent: above.PID, Group: max(above.Group, leader), Session: above.Session, Name: name,
		Started: spawnTick, Age: time.Second, Asleep: true}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		sig, _ := linux.ParseSignal(value)
		switch key {
		case "setsid":
			p.Group, p.Session = p.PID, p.PID
		case "script":
			p.args[0] = "bash"
		case "title":
			p.args[0] = value
		case "arg":
			p.args = append(p.args, value)
		case "unread":
			p.unread = 1
		case "unholdable":
			p.unholdable = true
		case "dash-wait":
			p.call = Call{Kind: AwaitsSignal}
		case "new":
			p.Forked, p.Asleep, p.Age = true, false, 0
		case "in":
			p.In, p.Piped = "pipe:"+value, true
		case "out":
			p.Out[0] = "pipe:" + value
		case "&":
			p.NullInput = true
		case "earlier":
			p.Started--
		case "hidden":
			p.Hidden = true
		case "setpgid":
			p.Group = p.PID
		case "stopped":
			p.Stopped = true
		case "forked":
			p.Forked = true
		case "protected":
			p.protected = true
		case "ps":
			p.Tag = value
		case "mark":
			p.Mark = marks[value]
		case "catches":
			p.handling[sig] = Caught
		case "ignores":
			p.handling[sig] = Ignored
		case "hides":
			p.handling[sig] = Unknown
		case "awaits":
			p.handling[sig] = Awaited
		default:
			f.Fatalf("unknown word %q", word)
		}
	}
	f.procs[p.PID] = p
	return p
}

func (f *fake) named(name string) *fakeProcess {
	for _, p := range f.procs {
		if p.Name == name {
			return p
		}
	}
	f.Fatalf("no process is named %q", name)
	return nil
}

// newTree returns the tree of the leader, on the fake's time.
func (f *fake) newTree(rules Rules) *Tree {
	return New(f, leader, f.wire(rules))
}

func (f *fake) wire(rules Rules) Rules {
	rules.Timing = func() Timing { return f.timing }
	rules.Warn = func(format string, args ...any) { f.warnings = append(f.warnings, fmt.Sprintf(format, args...)) }
	return rules
}

func (f *fake) pass(d time.Duration) {
	f.timing.UntilJobs -= d
	for _, p := range f.procs {
		p.Age += d
	}
}

func (f *fake) end(name string) (pid int) { return f.exit(name, 0) }

// exit ends a process. As in Linux, its status is lost if a parent other than tend is free to reap it.
func (f *fake) exit(name string, code int) (pid int) {
	pid = f.named(name).PID
	parent := f.procs[f.procs[pid].Parent]
	if status := f.watched[pid]; status != nil && (parent.PID == 1 || parent.Stopped) {
		*status = unix.WaitStatus(code << 8)
	}
	delete(f.procs, pid)
	for _, p := range f.procs {
		if p.Parent == pid {
			p.Parent = 1
		}
	}
	return pid
}

// expect checks the signals that have been sent since its last call.
func (f *fake) expect(want string) {
	f.Helper()
	if got := strings.Join(f.sent, ", "); got != want {
		f.Fatalf("sent %q, want %q", got, want)
	}
	f.sent = nil
}

func (f *fake) sorted() (procs []*fakeProcess) {
	for _, pid := range slices.Sorted(maps.Keys(f.procs)) {
		procs = append(procs, f.procs[pid])
	}
	return procs
}

func (*fake) Self() int { return 1 }

func (f *fake) Kill(pid int, sig syscall.Signal) error {
	var err error = unix.ESRCH
	for _, p := range f.sorted()[1:] {
		switch {
		case pid != p.PID && pid != -p.Group && pid != -1:
		case !p.protected:
			err = nil
			p.Stopped = p.Stopped && sig != unix.SIGCONT && sig != unix.SIGKILL || sig == unix.SIGSTOP
			if text := linux.SignalName(sig) + " " + p.Name; sig != 0 && (sig != unix.SIGKILL || !slices.Contains(f.sent, text)) {
				f.sent = append(f.sent, text)
			}
		case err != nil:
			err = unix.EPERM
		}
	}
	return err
}

func (f *fake) Process(pid int) (Process, error) {
	f.reads++
	if f.noProc {
		return Process{}, unix.ENOSYS
	} else if f.procs[pid] == nil {
		return Process{}, unix.ESRCH
	}
	return f.procs[pid].Process, nil
}

func (f *fake) Children(parent Process) (children []int) {
	for _, p := range f.sorted() {
		if p.Parent == parent.PID {
			children = append(children, p.PID)
		}
	}
	return children
}

func (f *fake) Orphans(bool) (orphans []Orphan) {
	for _, pid := range f.Children(Process{PID: 1}) {
		if pid != f.spawned && !f.noProc {
			orphans = append(orphans, Orphan{pid, f.procs[pid].Group})
		}
	}
	return orphans
}

func (f *fake) Lineage(pid int) Lineage { return f.procs[pid].Lineage }
func (*fake) Birth(int) Birth           { return Birth{Mark: marks["own"], At: spawnTick} }
func (f *fake) Args(pid int) []string   { return f.procs[pid].args }
func (f *fake) Call(pid int) Call       { return f.procs[pid].call }
func (f *fake) Unread(pid int) int      { return f.procs[pid].unread }
func (f *fake) Streams(pid int) Streams { return f.procs[pid].Streams }

func (f *fake) Disposition(pid int, sig syscall.Signal) Disposition {
	if f.procs[pid] == nil {
		return Default
	}
	return f.procs[pid].handling[sig]
}

func (f *fake) Watch(pid int, status *unix.WaitStatus) { f.watched[pid] = status }

// HoldInput records "EOF NAME" if the release lets a reader see the end of its input.
func (f *fake) HoldInput(pid int) (release func(), err error) {
	if f.procs[pid].unholdable {
		return nil, unix.EMFILE
	}
	f.holds++
	pipe := f.procs[pid].In
	return func() {
		f.holds--
		for _, p := range f.sorted() {
			if p.In == pipe {
				f.sent = append(f.sent, "EOF "+p.Name)
				return
			}
		}
	}, nil
}
