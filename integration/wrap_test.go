package integration

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestWrapExitStatus(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args    string
		status  int
		message string
	}{
		{"child|exit|7", 7, `\A\z`}, {"-sg|-e|7|--|child|exit|7", 0, `\A\z`}, {"sh|-c|kill -9 $$", 137, `\A\z`}, {"-e143|sh|-c|kill $$", 0, `\A\z`},
		{"-vv|true", 0, "true started"}, {"-w|sh|-c|(true &); sleep 0.5", 0, "reaped an orphan"}, {"--|status", 127, "status: not found"},
		{"stauts", 127, "did you mean tend status"}, {"/etc/passwd", 126, "not executable"}, {"-r|15:nope|true", 2, "not a signal"}, {"-c", 2, "name a program"},
	} {
		b := boot(t, "", append([]string{"tend"}, strings.Split(c.args, "|")...)...)
		b.expectExit(c.status)
		b.expectOrder(c.message)
	}
}

func TestWrapChangesNothingForTheChild(t *testing.T) {
	t.Parallel()
	const script = `'cat; echo three >&3; grep -E "^Sig(Blk|Ign)" /proc/self/status; env | sort'`
	b := newBox(t, "", "sh", "-c", "export GOMAXPROCS=64; exec 3>&1; echo in | sh -c "+script+"; echo ==; echo in | tend sh -c "+script)
	b.write(".env", "BAKED=in")
	b.start().expectExit(0)
	if plain, wrapped, _ := strings.Cut(b.out.String(), "==\n"); plain != wrapped || !strings.HasPrefix(plain, "in\nthree\n") {
		t.Fatal("the two differ")
	}
}

func TestWrapSignals(t *testing.T) {
	t.Parallel()
	const two = "child signals & exec child signals"
	group := boot(t, "", "tend", "-r", "HUP:USR2", "--rewrite=2:0", "sh", "-c", two)
	group.awaitNth(2, "listening")
	group.signal(syscall.SIGINT)
	for sent, got := range map[syscall.Signal]int{syscall.SIGHUP: 12, syscall.SIGWINCH: 28, syscall.SIGALRM: 14, 40: 40} {
		group.signal(sent)
		group.awaitNth(2, fmt.Sprint("^signal ", got, "$"))
	}
	group.stop()
	group.expectCount(0, "^signal [12]$")

	for _, argv := range [][]string{{"tend", "-c"}, {"env", "DUMB_INIT_SETSID=0", "tend"}} {
		single := boot(t, "", append(argv, "sh", "-c", two)...)
		single.awaitNth(2, "listening")
		single.signal(syscall.SIGUSR1)
		single.await("signal 10")
		single.stop()
		single.expectCount(1, "signal 10")
		single.expectCount(2, "signal 15") // the other by the sweep
	}
}

func TestWrapKillsWhatWillNotStop(t *testing.T) {
	t.Parallel()
	b := boot(t, "", "env", "TEND_STOP_TIMEOUT=1500ms", "tend", "sh", "-c", "trap '' TERM; setsid -f sleep 1000; exit 3")
	b.expectExit(3)
	b.expectOrder(`waiting for pid \d+ \(sleep\)`)
}

func TestWrapParentDeath(t *testing.T) {
	t.Parallel()
	b := boot(t, "", "sh", "-c", "sh -c 'echo parent $$; tend -p TERM child signals; :'; sleep 1000")
	b.await("listening")
	b.kill("KILL", b.await(`parent (\d+)\n`))
	b.await("signal 15")
}

func TestWrapOnATerminal(t *testing.T) {
	t.Parallel()
	t.Run("Ctrl-Z is undone under PID 1, and Ctrl-C works", func(t *testing.T) {
		b := newBox(t, "", "tend", "sh", "-c", "echo up; exec cat")
		keys := b.onTerminal()
		b.start().await("up")
		keys.WriteString("\x1a")
		b.await(`\^Z`)
		keys.WriteString("again\n")
		b.awaitNth(2, "again")
		keys.WriteString("\x03")
		b.expectExit(130)
	})
	t.Run("a shell above has job control", func(t *testing.T) {
		b := newBox(t, "", "tend", "sh", "-i")
		keys := b.onTerminal()
		b.start()
		keys.WriteString("tend sh -c 'echo $((6*7)); read x; echo got $x'\n")
		b.await("42")
		keys.WriteString("\x1a")
		b.await("Stopped")
		keys.WriteString("fg\nword\n")
		b.await("got word")
		keys.WriteString("exit 5\n")
		b.expectExit(5)
	})
}

func TestWrapIsNotHeldUpByAStalledStderr(t *testing.T) {
	t.Parallel()
	b := newBox(t, "", "env", "TEND_STOP_TIMEOUT=1500ms", "tend", "-w", "sh", "-c", "trap '' TERM; yes >&2 & (true &); sleep 0.2; exit 3")
	r, w, _ := os.Pipe()
	defer r.Close()
	b.cmd.Stderr = w
	b.start().expectExit(3)
}

func TestWrapSweepsWithNoProc(t *testing.T) {
	t.Parallel()
	const program = `sh -c 'child signals > log & until grep -q listening log; do sleep 0.05; done'`
	for _, tend := range []string{"exec tend", "tend"} {
		b := boot(t, "", "sh", "-c", "mount -t tmpfs none /proc && "+tend+" "+program+"; exit")
		b.expectExit(0)
		if !strings.Contains(b.read("log"), "signal 15") {
			t.Errorf("%s: the stray had no TERM", tend)
		}
	}
}
