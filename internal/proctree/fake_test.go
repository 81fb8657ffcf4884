package proctree

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/linux"
)

// A fake is a System in which no process ends until the test says so.
type fake struct {
	*testing.T
	procs    map[int]*fakeProcess
	lastPID  int
	spawned  int // spawned is the one child of tend's that is no orphan, or 0.
	noProc   bool
	sent     []string
	reads    int
	timing   Timing
	warnings []string
	watched  map[int]*unix.WaitStatus
	holds    int // holds counts the pipes that are held open.
}

type fakeProcess struct {
	Process
	Streams
	Lineage
	args       []string
	call       Syscall
	unread     int
	unholdable bool // HoldInput fails on the process.
	handling   map[syscall.Signal]Disposition
	protected  bool // tend may not signal the process.
}

const (
	leader    = 2
	spawnTick = 100
)

var marks = map[string]Mark{"own": 1, "other": 2}

// newFake starts the processes of a tree, in the notation that scenario_test.go explains.
func newFake(t *testing.T, tree string) *fake {
	tend := &fakeProcess{Process: Process{PID: 1, Group: 1, Name: "tend"}}
	f := &fake{
		T:       t,
		procs:   map[int]*fakeProcess{1: tend},
		lastPID: 1,
		spawned: leader,
		timing:  Timing{UntilJobs: 5 * time.Second},
		watched: map[int]*unix.WaitStatus{},
	}
	indent := func(line string) int { return len(line) - len(strings.TrimLeft(line, "\t")) }
	lines := strings.Split(strings.TrimPrefix(tree, "\n"), "\n")
	ancestors := []*fakeProcess{tend}
	for _, line := range lines {
		depth := indent(line) - indent(lines[0])
		if depth < 0 || depth >= len(ancestors) {
			t.Fatalf("%q is wrongly indented", line)
		}
		child := f.startChild(ancestors[depth], line)
		ancestors = append(ancestors[:depth+1], child)
	}
	return f
}

// fork starts a child of the named process. The line is one of a tree.
func (f *fake) fork(parent, line string) { f.startChild(f.named(parent), line) }

func (f *fake) startChild(parent *fakeProcess, line string) *fakeProcess {
	command, attributes, _ := strings.Cut(strings.TrimSuffix(line, "]"), "[")
	f.lastPID++
	p := &fakeProcess{
		args:     strings.Fields(command),
		call:     Syscall{Kind: AwaitsChild, Stack: "top"},
		handling: map[syscall.Signal]Disposition{},
	}
	p.Process = Process{
		PID:     f.lastPID,
		Parent:  parent.PID,
		Group:   max(parent.Group, leader), // A child of tend's joins the leader's group.
		Session: parent.Session,
		Name:    p.args[0],
		Started: spawnTick,
		Age:     time.Second,
		Asleep:  true,
	}
	for word := range strings.FieldsSeq(attributes) {
		key, value, _ := strings.Cut(word, "=")
		sig, _ := linux.ParseSignal(value)
		switch key {
		case "setsid":
			p.Group, p.Session = p.PID, p.PID
		case "script":
			p.args[0] = "bash"
		case "title":
			p.args[0] = value
		case "unread":
			p.unread = 1
		case "unholdable":
			p.unholdable = true
		case "in-wait":
			p.call = Syscall{Kind: AwaitsSignal}
		case "just-forked":
			p.Forked = true
			p.Asleep = false
			p.Age = 0
		case "stdin":
			p.In, p.Piped = value, true
		case "stdout":
			p.Out[0] = value
		case "&":
			p.NullInput = true
		case "older-than-run":
			p.Started--
		case "hidden-streams":
			p.Hidden = true
		case "setpgid":
			p.Group = p.PID
		case "suspended":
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
		case "unknown":
			p.handling[sig] = Unknown
		case "awaits":
			p.handling[sig] = Awaited
		default:
			f.Fatalf("unknown attribute %q", word)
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

// wire returns rules with the fake's clock and log.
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

// Kill records each signal that arrives. A second KILL to a process in one step is left out.
func (f *fake) Kill(pid int, sig syscall.Signal) error {
	var err error = unix.ESRCH
	for _, p := range f.sorted()[1:] {
		switch {
		case pid != p.PID && pid != -p.Group && pid != -1:
		case !p.protected:
			err = nil
			p.Stopped = p.Stopped && sig != unix.SIGCONT && sig != unix.SIGKILL || sig == unix.SIGSTOP
			text := linux.SignalName(sig) + " " + p.Name
			if sig != 0 && (sig != unix.SIGKILL || !slices.Contains(f.sent, text)) {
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
func (f *fake) Syscall(pid int) Syscall { return f.procs[pid].call }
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
