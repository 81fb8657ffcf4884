package integration

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"tend/internal/linux"
)

// separateStdout starts the box with a pipe of its own for stdout, and returns the read end.
func (b *box) separateStdout() *os.File {
	r, w := pipe(b.T)
	b.cmd.Stdout = w
	b.start()
	w.Close()
	return r
}

// expectFloods checks every line of so many children, in order.
func expectFloods(t *testing.T, r io.Reader, children, lines int) {
	t.Helper()
	next := map[string]int{}
	for scanner := bufio.NewScanner(r); scanner.Scan(); {
		tag := strings.Fields(scanner.Text())[1]
		if want := fmt.Sprintf("%-10s | %[1]s %d %s", tag, next[tag], strings.Repeat("x", next[tag]%200)); scanner.Text()[9:] != want {
			t.Fatalf("got %q, want %q", scanner.Text(), want)
		}
		next[tag]++
	}
	for n := 1; n <= children; n++ {
		if got := next[fmt.Sprint("flood.", n)]; got != lines {
			t.Errorf("flood.%d: got %d lines, want %d", n, got, lines)
		}
	}
}

func TestFloodsLoseAndTearNothing(t *testing.T) {
	t.Parallel()
	b := newBox(t, "once = true\nflood[x8]: child flood 50000")
	expectFloods(t, b.separateStdout(), 8, 50000)
	b.expectExit(0)
}

func TestNonBlockingStdoutLosesNothing(t *testing.T) {
	t.Parallel()
	var ends [2]int
	syscall.Pipe2(ends[:], syscall.O_CLOEXEC|syscall.O_NONBLOCK)
	r, w := os.NewFile(uintptr(ends[0]), "r"), os.NewFile(uintptr(ends[1]), "w")
	b := newBox(t, "once = true\nflood: child flood 100000")
	b.cmd.Stdout = w
	b.start()
	syscall.SetNonblock(ends[1], true)
	w.Close()
	expectFloods(t, r, 1, 100000)
}

func TestHugeLinePassesInBoundedMemory(t *testing.T) {
	t.Parallel()
	b := newBox(t, "log-time = none\nd: head -c 100000000 /dev/zero; echo; exec sleep 1000")
	const pieces, prefix = 96, len("d.1        | ")
	if _, err := io.CopyN(io.Discard, b.separateStdout(), int64(100e6+pieces*(prefix+1))); err != nil {
		t.Fatal(err)
	}
	if peak := b.procNumber("VmHWM"); peak > 20<<10 && !raced {
		t.Fatalf("tend held %d KiB, want at most 20 MiB", peak)
	}
}

func TestFormatsAndStreams(t *testing.T) {
	t.Parallel()
	b := newBox(t, "once = true\nnotices = false\nlog-format = json\nj: echo out; echo err >&2; exit 1\n after = r i\nr: printf raw\n log-format = raw\ni: echo inherited\n log-format = inherit\n after = r")
	stdout := string(must(io.ReadAll(b.separateStdout())))
	b.expectExit(1)
	var got []string
	for line := range strings.Lines(stdout + b.out.String()) {
		var record struct{ Time, Proc, Stream, Message string }
		if json.Unmarshal([]byte(line), &record) == nil && record.Time != "" {
			line = record.Proc + " " + record.Stream + " " + strings.Fields(record.Message)[0] + "\n"
		}
		got = append(got, line)
	}
	if all := strings.Join(got, ""); !strings.Contains(all, "raw\n") || !strings.Contains(all, "inherited\n") ||
		!strings.HasSuffix(all, "j.1 stdout out\nj.1 stderr err\ntend stderr j.1\ntend stderr stopping:\n") {
		t.Fatalf("got %q, want raw and inherited as plain lines, and at the end j.1's two records and tend's two", all)
	}
}

func TestStalledReaderDelaysNothing(t *testing.T) {
	t.Parallel()
	b := newBox(t, "stop-timeout = 4s\nflood: yes\ncrash: echo dying; exit 1\n restart-delay = 0\nsick: yes\n health = file:/no\n health-interval = 1s")
	b.separateStdout()
	b.awaitNth(3, "crash.1 started")
	before := b.descriptors()
	b.awaitNth(45, "crash.1 started")
	if after := b.descriptors(); after > before+2 { // A fork in progress holds two more.
		t.Errorf("got %d descriptors, want at most %d", after, before+2)
	}
	b.run("tend restart flood", 0, "")
	b.expectCount(1, "sick.1 started") // The checks that sick.1 missed during the stall did not count.
	b.stop()
}

func TestStalledReaderLosesNothing(t *testing.T) {
	t.Parallel()
	b := newBox(t, "flood: child flood 100000\n once = true\ncrash: printf x; exit 1\n restart-delay = 0\n max-restarts = 11\n log-format = raw")
	stdout := b.separateStdout()
	b.await("giving up")
	b.expectCount(0, "flood.1 exited")
	text := "\n" + string(must(io.ReadAll(stdout)))
	for got := range 12 {
		if !strings.Contains(text, "\nx\n") {
			t.Fatalf("got the last line of %d runs on a line of its own, want 12", got)
		}
		text = strings.Replace(text, "\nx\n", "\n", 1)
	}
	expectFloods(t, strings.NewReader(text[1:]), 1, 100000)
}

func TestBrokenStdoutIsLoggedOnce(t *testing.T) {
	t.Parallel()
	for cause, start := range map[string]func(*box){
		"broken pipe": func(b *box) { b.separateStdout().Close() },
		"no space left": func(b *box) {
			b.cmd.Stdout = must(os.OpenFile("/dev/full", os.O_WRONLY, 0))
			b.start()
		},
	} {
		t.Run(cause, func(t *testing.T) {
			b := newBox(t, "flood: child flood 100000; exit 1\n restart-delay = 0")
			start(b)
			b.awaitNth(3, "flood.1 exited")
			b.stop()
			b.expectCount(1, "cannot write to stdout: "+cause)
		})
	}
}

func TestWrapIsNotHeldUpByAStalledStderr(t *testing.T) {
	t.Parallel()
	b := newBox(t, "", "env", "TEND_STOP_TIMEOUT=1500ms", "tend", "-w", "sh", "-c", "trap '' TERM; yes >&2 & (true &); sleep 0.2; exit 3")
	_, b.cmd.Stderr = pipe(t)
	b.start().expectExit(3)
}

func TestUnfinishedLinesShareOneCap(t *testing.T) {
	t.Parallel()
	const children, size = 50, 1_000_000
	half := fmt.Sprintf("[x%d]: head -c %d /dev/zero >&%%d; touch $PS.done; exec sleep 1000\n", children/2, size)
	b := newBox(t, "log-format = raw\nnotices = false\nshort: printf half; until test -e go; do sleep 0.1; done; echo way; exec sleep 1000\n"+
		fmt.Sprintf("out"+half+"err"+half, 1, 2))
	var stdout bytes.Buffer
	b.cmd.Stdout = &stdout
	b.start().eventually("all have written", func() bool { return len(must(filepath.Glob(b.dir+"/*.done"))) == children })
	if peak := b.procNumber("VmHWM"); peak > 30<<10 && !raced {
		t.Errorf("tend held %d KiB, want at most 30 MiB", peak)
	}
	b.write("go", "")
	b.eventually("the short line has ended", func() bool {
		out, _ := output(t, b.inside("pgrep", "-cfx", "sleep 1000"), b.timeout)
		return out == fmt.Sprintln(children+1)
	})
	b.stop()
	if got := strings.Count(stdout.String()+b.out.String(), "\x00"); got != children*size {
		t.Errorf("got %d bytes, want %d", got, children*size)
	}
	if !strings.Contains(stdout.String(), "halfway\n") {
		t.Error("the short line was cut, want only the longest ones cut")
	}
}

// tend writes to each kind of file in a different way.
func TestEveryKindOfStdoutMayStall(t *testing.T) {
	t.Parallel()
	plainPipe := func() (ends [2]int) {
		syscall.Pipe2(ends[:], syscall.O_CLOEXEC)
		return ends
	}
	for name, c := range map[string]struct {
		ends func() [2]int
		argv []string
	}{
		"pipe":               {ends: plainPipe},
		"pipe without /proc": {plainPipe, []string{"sh", "-c", "mount -t tmpfs none /proc && exec tend -f Procfile"}},
		"socket": {ends: func() [2]int {
			return must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
		}},
		"terminal": {ends: func() [2]int {
			terminal := must(linux.OpenPTY())
			terminal.Reset()
			return [2]int{terminal.Master, terminal.Slave}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ends := c.ends()
			r, w := os.NewFile(uintptr(ends[0]), "r"), os.NewFile(uintptr(ends[1]), "w")
			defer r.Close()
			b := newBox(t, "color = never\nflood: child flood 50000\n once = true\ncrash: exit 1\n restart-delay = 0\n max-restarts = 30", c.argv...)
			b.cmd.Stdout = w
			b.start().await("giving up")
			if flags := must(unix.FcntlInt(uintptr(ends[1]), unix.F_GETFL, 0)); flags&unix.O_NONBLOCK != 0 {
				t.Error("tend made the stdout that it shares non-blocking")
			}
			w.Close()
			expectFloods(t, r, 1, 50000)
		})
	}
}

func TestStalledReaderHoldsBackTerminals(t *testing.T) {
	t.Parallel()
	b := newBox(t, "log-format = raw\nflood: seq 500000\n once = true\n"+
		"crash: echo >> runs; seq -f 'run %g' 1000; printf end; exit 1\n tty = true\n restart-delay = 0\n max-restarts = 20")
	stdout := b.separateStdout()
	b.await("crash.1 exited")
	text := string(must(io.ReadAll(stdout)))
	runs := len(b.read("runs"))
	if lines, ends := strings.Count(text, "run "), strings.Count(text, "\nend\n"); lines != 1000*runs || ends != runs {
		t.Errorf("got %d lines and %d whole last lines, want 1000 and 1 for each of %d runs", lines, ends, runs)
	}
}

func TestStalledReaderHoldsBackSyslog(t *testing.T) {
	t.Parallel()
	b := newBox(t, "syslog = true\nflood: child syslog-flood 50000\n once = true\ncrash: exit 1\n restart-delay = 0\n max-restarts = 30",
		"sh", "-c", "mount -t tmpfs none /mnt && touch /mnt/null && mount --bind /dev/null /mnt/null && mount --move /mnt /dev && exec tend -f Procfile")
	stdout := b.separateStdout()
	b.await("giving up")
	b.expectCount(0, "flood.1 exited")
	expectFloods(t, stdout, 1, 50000)
}

func TestFirstCommandHasStdoutToItself(t *testing.T) {
	t.Parallel()
	b := newBox(t, "tagged: echo one\n once = true\nplain: echo two\n once = true\n log-format = inherit\ntask: echo result\n after = tagged plain", "tend", "run", "-f", "Procfile", "--after", "tagged,plain", "task")
	if got := string(must(io.ReadAll(b.separateStdout()))); got != "result\n" {
		t.Errorf("got %q on stdout, want only the command's own line", got)
	}
	b.expectExit(0)
	b.expectCount(1, `tagged.1 +\| one$`)
	b.expectCount(1, `^two$`)
}
