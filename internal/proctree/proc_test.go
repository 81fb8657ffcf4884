package proctree

import (
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestParseStat(t *testing.T) {
	const stat = "7 (a) b\n(c) Z 1 5 6 0 -1 4194368 11 12 9 9 1 2 3 4 20 0 2 0 300 999 10 0\n"
	want := Process{PID: 7, Parent: 1, Group: 5, Session: 6, Name: "a) b (c", Started: 300, Threads: 2, Forked: true,
		Age: 2 * time.Second, CPU: 100 * time.Millisecond, Memory: 10 * int64(os.Getpagesize())}
	if got, err := parseStat([]byte(stat), 5*time.Second); got != want || err != nil {
		t.Errorf("got %#v, %v, want %#v", got, err, want)
	}
}

func TestProcShowsAChild(t *testing.T) {
	shell := exec.Command("/bin/sh", "-c", "trap : HUP; trap '' USR1; echo; read line")
	shell.Env = []string{"PS=web.1"}
	stdin, _ := shell.StdinPipe()
	stdout, _ := shell.StdoutPipe()
	if !mounted() {
		t.Skip("needs /proc")
	}
	if err := shell.Start(); err != nil {
		t.Skip("needs /bin/sh")
	}
	defer shell.Wait()
	defer stdin.Close()
	stdout.Read(make([]byte, 1))
	pid := shell.Process.Pid

	kernelLists := listsChildren
	defer func() { listsChildren = kernelLists }()
	for _, lists := range []bool{kernelLists(), false} {
		listsChildren = func() bool { return lists }
		if got, want := new(Proc).Children(Process{PID: self}), []int{pid}; !slices.Equal(got, want) {
			t.Errorf("with children files %v: children are %v, want %v", lists, got, want)
		}
	}
	var proc Proc // This Proc has spawned nothing.
	if program, ps := programOf(proc.Args(pid)), proc.Lineage(pid).Tag; program != "sh" || ps != "web.1" {
		t.Errorf("program is %q and $PS %q, want sh and web.1", program, ps)
	}
	if s := proc.Streams(pid); !s.Piped || !strings.HasPrefix(s.Out[0], "pipe:") || s.Out[1] != os.DevNull || s.NullInput {
		t.Errorf("its streams are %+v, want two pipes and /dev/null", s)
	}
	for sig, want := range map[unix.Signal]Disposition{unix.SIGHUP: Caught, unix.SIGUSR1: Ignored, unix.SIGUSR2: Default} {
		if got := proc.Disposition(pid, sig); got != want && !signal.Ignored(sig) {
			t.Errorf("disposition of %v is %v, want %v", sig, got, want)
		}
	}
}

func TestUsages(t *testing.T) {
	got := Usages([]Process{
		{PID: 1, Memory: 1000},
		{PID: 2, Parent: 1, Group: 2, Memory: 1, CPU: 1},
		{PID: 3, Parent: 2, Group: 3, Memory: 2, CPU: 1}, // This process has called setsid.
		{PID: 4, Parent: 1, Group: 2, Memory: 4},         // This is an orphan in the run's group.
		{PID: 5, Parent: 1, Group: 5, Memory: 8},         // This process is in no run.
	}, []int{0, 2})
	if want := (map[int]Usage{2: {Memory: 7, CPU: 2}}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyTheChildHasTheMark(t *testing.T) {
	var before, after unix.Rlimit
	unix.Getrlimit(unix.RLIMIT_LOCKS, &before)
	if !mounted() || before.Max < uint64(2*firstMark) {
		t.Skip("needs /proc, and no hard limit on file locks")
	}
	var proc Proc
	cat := exec.Command("cat")
	stdin, _ := cat.StdinPipe()
	pid, err := proc.Spawn(true, func() (int, error) {
		if err := cat.Start(); err != nil {
			return 0, err
		}
		return cat.Process.Pid, nil
	})
	if err != nil {
		t.Skip("needs cat")
	}
	defer cat.Wait()
	defer stdin.Close()
	if given, shown := proc.Birth(pid).Mark, proc.Lineage(pid).Mark; given != shown || given == 0 {
		t.Errorf("gave the mark %v, and /proc shows %v", given, shown)
	}
	unix.Getrlimit(unix.RLIMIT_LOCKS, &after)
	if after != before {
		t.Errorf("the parent's limit is %v, want %v", after, before)
	}
	if orphans := proc.Orphans(true); len(orphans) > 0 {
		t.Errorf("got the orphans %v, want none", orphans)
	}
}
