// Package integration drives the built binary as PID 1 of a new namespace, and
// in Docker. Nothing here runs tend's supervisor outside one or the other.
package integration

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// patience only bounds a test that has already failed.
const patience = 90 * time.Second

var (
	full = flag.Bool("full", false, "run the long versions of the stress tests")

	bin   string // holds tend and child, static and readable by all
	tend  string // the one for namespaces, which has the race detector if the tests do
	raced bool
)

func TestMain(m *testing.M) {
	bin = must(os.MkdirTemp("", "tend-bin"))
	defer os.RemoveAll(bin)
	defer removeImage()
	os.Chmod(bin, 0o755)
	build := func(cgo string, args ...string) {
		cmd := exec.Command("go", append([]string{"build", "-trimpath"}, args...)...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED="+cgo), os.Stderr
		if cmd.Run() != nil {
			os.Exit(1)
		}
	}
	build("0", "-o", bin, "..", "./child")
	tend = bin + "/tend"
	info, _ := debug.ReadBuildInfo()
	raced = slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if raced {
		tend = bin + "/race/tend"
		build("1", "-race", "-o", tend, "..")
	}
	os.Setenv("PATH", filepath.Dir(tend)+":"+bin+":"+os.Getenv("PATH")+":/usr/sbin")
	os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	os.Unsetenv("PORT")
	os.Unsetenv("NO_COLOR")
	m.Run()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// lacking skips a test for want of something, except in CI, which must have it all.
func lacking(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("CI lacks", what)
	}
	t.Skip("needs", what)
}

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			lacking(t, program)
		}
	}
}

func needRoot(t *testing.T) {
	t.Helper()
	if os.Getuid() != 0 {
		lacking(t, "root")
	}
}

func scaled(quick, long int) int {
	if *full {
		return long
	}
	return quick
}

// A stream collects output, and wakes those who wait for it.
type stream struct {
	mu      sync.Mutex
	text    strings.Builder
	changed chan struct{}
}

func (s *stream) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
	return s.text.Write(b)
}

func (s *stream) snapshot() (string, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.text.String(), s.changed
}

func (s *stream) String() string {
	text, _ := s.snapshot()
	return text
}

// A box is a folder, and a command that runs in it as PID 1 of its own namespace
// or as a container. By default its stdout and stderr are one pipe.
type box struct {
	*testing.T
	dir       string
	cmd       *exec.Cmd
	out       *stream
	exited    chan struct{}
	container string
}

func namespaced(argv ...string) *exec.Cmd {
	cmd := exec.Command(bin+"/child", append([]string{"enter"}, argv...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL, Setsid: true}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	return cmd
}

var namespacesWork = sync.OnceValue(func() error { return namespaced("child", "exit", "0").Run() })

// readSource tells go test, which caches results by the files that a test has
// opened, what the binary is built from.
var readSource = sync.OnceFunc(func() {
	for _, pattern := range []string{"../*.go", "../internal/*/*.go", "child/*.go"} {
		for _, file := range must(filepath.Glob(pattern)) {
			os.Stat(file)
		}
	}
})

func newFolder(t *testing.T, procfile string) *box {
	readSource()
	b := &box{T: t, dir: must(os.MkdirTemp("", "tend")), out: new(stream), exited: make(chan struct{})}
	t.Cleanup(func() { os.RemoveAll(b.dir) })
	os.Chmod(b.dir, 0o777)
	b.write("Procfile", procfile)
	return b
}

// newBox prepares argv, which by default is tend on the Procfile.
func newBox(t *testing.T, procfile string, argv ...string) *box {
	t.Helper()
	if err := namespacesWork(); err != nil {
		lacking(t, "PID namespaces: "+err.Error())
	}
	b := newFolder(t, procfile)
	if argv == nil {
		argv = []string{"tend", "-f", "Procfile"}
	}
	b.cmd = namespaced(argv...)
	b.cmd.Dir, b.cmd.Env, b.cmd.Stdout, b.cmd.Stderr = b.dir, os.Environ(), b.out, b.out
	return b
}

func boot(t *testing.T, procfile string, argv ...string) *box {
	t.Helper()
	return newBox(t, procfile, argv...).start()
}

func (b *box) start() *box {
	b.Helper()
	if err := b.cmd.Start(); err != nil {
		b.Fatal(err)
	}
	go func() {
		b.cmd.Wait()
		close(b.exited)
	}()
	b.Cleanup(func() {
		b.cmd.Process.Kill()
		<-b.exited
		text := b.out.String()
		if strings.Contains(text, "DATA RACE") || strings.Contains(text, "\ngoroutine ") {
			b.Error("tend crashed")
		}
		if b.Failed() {
			b.Logf("output:\n%s", text[max(len(text)-6000, 0):])
		}
	})
	return b
}

// write replaces a file at once, so that nobody reads half of it.
func (b *box) write(name, text string) {
	path := filepath.Join(b.dir, name)
	if err := os.WriteFile(path+".new", []byte(text), 0o755); err != nil || os.Rename(path+".new", path) != nil {
		b.Fatal(err)
	}
}

func (b *box) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(b.dir, name))
	return string(text)
}

// awaitNth waits for the nth match of a pattern, and returns its last group.
func (b *box) awaitNth(n int, pattern string) string {
	b.Helper()
	re, timeout := regexp.MustCompile("(?m)"+pattern), time.After(patience)
	for from, ended := 0, false; ; {
		text, changed := b.out.snapshot()
		for m := re.FindStringSubmatchIndex(text[from:]); m != nil; m = re.FindStringSubmatchIndex(text[from:]) {
			n--
			if n == 0 {
				return text[from+m[len(m)-2] : from+m[len(m)-1]]
			}
			from += m[1]
		}
		if ended {
			b.Fatalf("%d more of %q never came", n, pattern)
		}
		select {
		case <-changed:
		case <-b.exited:
			ended = true
		case <-timeout:
			ended = true
		}
	}
}

func (b *box) await(pattern string) string {
	b.Helper()
	return b.awaitNth(1, pattern)
}

// eventually is for what sends no event, and can only be looked at.
func (b *box) eventually(what string, holds func() bool) {
	b.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatal("never happened:", what)
		}
	}
}

func (b *box) count(pattern string) int {
	return len(regexp.MustCompile("(?m)"+pattern).FindAllStringIndex(b.out.String(), -1))
}

func (b *box) expectCount(want int, pattern string) {
	b.Helper()
	if got := b.count(pattern); got != want {
		b.Fatalf("%q came %d times, not %d", pattern, got, want)
	}
}

// expectOrder checks that the output so far holds these, in this order.
func (b *box) expectOrder(patterns ...string) {
	b.Helper()
	if b.count(strings.Join(patterns, "(?s:.*)")) == 0 {
		b.Fatalf("the output does not hold, in order, %q", patterns)
	}
}

func (b *box) signal(sig syscall.Signal) { b.cmd.Process.Signal(sig) }

func (b *box) awaitExit() {
	b.Helper()
	select {
	case <-b.exited:
	case <-time.After(patience):
		b.Fatal("it did not exit")
	}
}

func (b *box) expectExit(want int) {
	b.Helper()
	b.awaitExit()
	if got := b.cmd.ProcessState.ExitCode(); got != want {
		b.Fatalf("exit status %d, want %d", got, want)
	}
}

func (b *box) stop() {
	b.Helper()
	b.signal(syscall.SIGTERM)
	b.expectExit(0)
}

// inside returns a command that runs in the box, as docker exec does.
func (b *box) inside(argv ...string) *exec.Cmd {
	if b.container != "" {
		return exec.Command("docker", slices.Concat([]string{"exec", b.container, "/" + argv[0]}, argv[1:])...)
	}
	need(b.T, "nsenter")
	enter := []string{"-t", strconv.Itoa(b.cmd.Process.Pid), "-p", "-m", "-w"}
	if os.Getuid() != 0 {
		enter = append(enter, "-U", "--preserve-credentials")
	}
	return exec.Command("nsenter", append(enter, argv...)...)
}

// expectRun checks a command's status, and that its output matches a pattern.
func expectRun(t *testing.T, cmd *exec.Cmd, status int, pattern string) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status || !regexp.MustCompile("(?m)"+pattern).Match(out) {
		t.Fatalf("%.300s: %v, and %q; want status %d and %q", cmd, err, out, status, pattern)
	}
	return string(out)
}

// run runs a command line of plain words inside the box.
func (b *box) run(words string, status int, pattern string) string {
	b.Helper()
	return expectRun(b.T, b.inside(strings.Fields(words)...), status, pattern)
}

// kill is not checked itself, as it dies with the namespace if its signal ends that.
func (b *box) kill(sig, pid string) { b.inside("sh", "-c", "kill -"+sig+" "+pid).Run() }

type instance struct {
	Proc, State, Kind string
	PID, Restarts     int
	Memory            int `json:"memory_bytes"`
	Jobs              struct{ Deleted, Released, Buried int }
}

func (b *box) status() map[string]instance {
	b.Helper()
	var report struct{ Instances []instance }
	if err := json.Unmarshal([]byte(b.run("tend status --json", 0, "")), &report); err != nil {
		b.Fatal(err)
	}
	byProc := map[string]instance{}
	for _, in := range report.Instances {
		byProc[in.Proc] = in
	}
	return byProc
}

// statusLine returns a value from tend's own /proc status.
func (b *box) statusLine(key string) string {
	_, rest, _ := strings.Cut("\n"+string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", b.cmd.Process.Pid)))), "\n"+key+":")
	return strings.Fields(rest)[0]
}

func (b *box) figure(key string) int { return must(strconv.Atoi(b.statusLine(key))) }

func (b *box) descriptors() int {
	return len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", b.cmd.Process.Pid))))
}

var lastPort = struct {
	sync.Mutex
	n int
}{n: 20000 + os.Getpid()%100*100}

// freePort is below the range of outgoing connections, which could take it.
func freePort() string {
	lastPort.Lock()
	defer lastPort.Unlock()
	for {
		lastPort.n += 2 // and the one after, for a second instance
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", lastPort.n)); err == nil {
			l.Close()
			return strconv.Itoa(lastPort.n)
		}
	}
}

// onTerminal gives the box a new terminal, and returns its other end.
func (b *box) onTerminal() *os.File {
	master := must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	var number uint32
	must(master.SyscallConn()).Control(func(fd uintptr) {
		unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0)
		unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 100})
		number = must(unix.IoctlGetUint32(int(fd), unix.TIOCGPTN))
	})
	slave := must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0))
	b.cmd.Stdin, b.cmd.Stdout, b.cmd.Stderr = slave, slave, slave
	b.cmd.SysProcAttr.Setctty = true
	go io.Copy(b.out, master)
	b.Cleanup(func() { master.Close(); slave.Close() })
	return master
}
