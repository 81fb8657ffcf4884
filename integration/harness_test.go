package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A box is a folder, and a command that runs in it as PID 1 of its own namespace
// or as a container. Either way it has a network of its own, with loopback up.
// By default its stdout and stderr are one pipe.
type box struct {
	*testing.T
	dir       string
	cmd       *exec.Cmd
	out       *stream
	exited    chan struct{}
	drain     func()        // drain waits for the last of a terminal's output.
	container string        // container is the container's name, or empty for a namespace.
	scratch   bool          // The container has no PATH.
	timeout   time.Duration // timeout bounds each wait and each command.
}

// namespaced returns a command that runs argv as PID 1 of new namespaces.
func namespaced(argv ...string) *exec.Cmd {
	cmd := exec.Command(bin+"/child", append([]string{"enter"}, argv...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL, Setsid: true}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	return cmd
}

var namespacesWork = sync.OnceValue(func() error { return namespaced("child", "exit", "0").Run() })

// newFolder makes a box that has a Procfile and no command.
func newFolder(t *testing.T, procfile string) *box {
	readSource()
	b := &box{T: t, dir: must(os.MkdirTemp("", "tend")), out: new(stream), timeout: defaultTimeout}
	t.Cleanup(func() { os.RemoveAll(b.dir) })
	os.Chmod(b.dir, 0o777)
	b.write("Procfile", procfile)
	return b
}

// newBox prepares argv, which by default is tend on the Procfile.
func newBox(t *testing.T, procfile string, argv ...string) *box {
	t.Helper()
	return newFolder(t, procfile).inNamespace(argv...)
}

// sibling returns a box with the same folder, and no command or output yet.
func (b *box) sibling() *box {
	return &box{T: b.T, dir: b.dir, out: new(stream), timeout: b.timeout}
}

// inNamespace makes argv the box's command.
func (b *box) inNamespace(argv ...string) *box {
	b.Helper()
	if err := namespacesWork(); err != nil {
		skipWithout(b.T, "PID namespaces: "+err.Error())
	}
	if argv == nil {
		argv = []string{"tend", "-f", "Procfile"}
	}
	b.cmd = namespaced(argv...)
	b.cmd.Dir = b.dir
	b.cmd.Env = os.Environ()
	b.cmd.Stdout, b.cmd.Stderr = b.out, b.out
	return b
}

// onTestNetwork leaves the box on the network of the test, and so of other such boxes.
func (b *box) onTestNetwork() *box {
	b.cmd.SysProcAttr.Cloneflags &^= syscall.CLONE_NEWNET
	return b
}

// boot starts a new box.
func boot(t *testing.T, procfile string, argv ...string) *box {
	t.Helper()
	return newBox(t, procfile, argv...).start()
}

// start runs the box's command until the test ends. It returns when a namespace
// is set up, so that it can be entered.
func (b *box) start() *box {
	b.Helper()
	r, w := pipe(b.T)
	defer r.Close()
	if b.container == "" {
		b.cmd.ExtraFiles = []*os.File{w} // The child program closes this pipe as it executes the command.
	}
	if err := b.cmd.Start(); err != nil {
		b.Fatal(err)
	}
	w.Close()
	io.Copy(io.Discard, r)
	b.exited = make(chan struct{})
	go func() {
		b.cmd.Wait()
		if b.drain != nil {
			b.drain()
		}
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
	// A fork while the file is open would make it too busy to execute.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		err = os.WriteFile(path+".new", []byte(text), 0o755)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		b.Fatal(err)
	}
}

func (b *box) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(b.dir, name))
	return string(text)
}

func (b *box) signal(sig syscall.Signal) { b.cmd.Process.Signal(sig) }

func (b *box) running() bool {
	select {
	case <-b.exited:
		return false
	default:
		return b.exited != nil
	}
}

func (b *box) awaitExit() {
	b.Helper()
	select {
	case <-b.exited:
	case <-time.After(b.timeout):
		b.Fatalf("still running after %v, want an exit", b.timeout)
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
	if b.scratch {
		argv = append([]string{filepath.Join("/", argv[0])}, argv[1:]...)
	}
	if b.container != "" {
		return exec.Command("docker", append([]string{"exec", b.container}, argv...)...)
	}
	need(b.T, "nsenter")
	enter := []string{"-t", strconv.Itoa(b.cmd.Process.Pid), "-p", "-m", "-w"}
	if b.cmd.SysProcAttr.Cloneflags&syscall.CLONE_NEWNET != 0 {
		enter = append(enter, "-n")
	}
	if os.Getuid() != 0 {
		enter = append(enter, "-U", "--preserve-credentials")
	}
	return exec.Command("nsenter", append(enter, argv...)...)
}

// spawn starts a command that adds to the box's output, and whose stdin stays open.
func (b *box) spawn(cmd *exec.Cmd) {
	b.Helper()
	must(cmd.StdinPipe())
	cmd.Stdout, cmd.Stderr = b.out, b.out
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	go cmd.Wait()
}

// output runs a command for at most timeout, and returns its stdout and stderr as one.
func output(t *testing.T, cmd *exec.Cmd, timeout time.Duration) (text string, status int) {
	t.Helper()
	var out stream
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &out, time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	timer := time.AfterFunc(timeout, func() { cmd.Process.Kill() })
	cmd.Wait()
	if !timer.Stop() {
		t.Fatalf("%.300s: still running after %v, want an exit; it printed %.2000q", cmd, timeout, out.String())
	}
	return out.String(), cmd.ProcessState.ExitCode()
}

// expectRun checks a command's status, and that its output matches a pattern.
func expectRun(t *testing.T, cmd *exec.Cmd, status int, pattern string) string {
	t.Helper()
	out, got := output(t, cmd, commandTimeout)
	if got != status || !compile(t, pattern).MatchString(out) {
		t.Fatalf("%.300s: got status %d and %q, want status %d and %#q", cmd, got, out, status, pattern)
	}
	return out
}

// run runs a command line of plain words inside the box.
func (b *box) run(words string, status int, pattern string) string {
	b.Helper()
	return expectRun(b.T, b.inside(strings.Fields(words)...), status, pattern)
}

// kill signals a process in the box. Its status is not checked, as it dies with
// the namespace if the signal ends that.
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

// procField returns a value from tend's own /proc status.
func (b *box) procField(key string) string {
	_, rest, _ := strings.Cut("\n"+string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", b.cmd.Process.Pid)))), "\n"+key+":")
	return strings.Fields(rest)[0]
}

// procNumber is procField for a number.
func (b *box) procNumber(key string) int { return must(strconv.Atoi(b.procField(key))) }

func (b *box) descriptors() int {
	return len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", b.cmd.Process.Pid))))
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
	copied := make(chan struct{})
	go func() {
		io.Copy(b.out, master) // Copy returns once nobody has the slave open.
		close(copied)
	}()
	b.drain = func() {
		slave.Close()
		<-copied
	}
	b.Cleanup(func() { master.Close(); slave.Close() })
	return master
}
