package integration

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestKilledDaemonIsBackAndItsGroupIsStoppedFirst(t *testing.T) {
	t.Parallel()
	b := boot(t, `web: (trap 'echo helper drained; exit' TERM; echo helper up; while :; do sleep 1 & wait; done) & exec sleep 1000`)
	b.await("helper up")
	b.kill("KILL", b.await(`web.1 started, pid (\d+)\n`))
	b.awaitNth(2, "helper up")
	b.expectOrder("helper drained", "web.1 was killed by KILL after .*; restarting", "web.1 started")
	b.stop()
	b.expectCount(2, "helper drained")
}

func TestOrphansLeaveNoZombieAndNoLine(t *testing.T) {
	t.Parallel()
	b := boot(t, fmt.Sprintf("d: sleep 1000\nmaker: child orphans %d; sh -c 'sleep 0.1 &'\n once = true", scaled(2000, 10000)))
	b.await("maker.1 exited with status 0")
	b.eventually("only tend and its daemon are left", func() bool {
		return strings.Count(expectRun(t, b.inside("sh", "-c", "echo /proc/[0-9]*"), 0, ""), "/proc/") == 3
	})
	b.expectCount(3, "\n")
}

func TestSignalsReachDaemonsButNotJobs(t *testing.T) {
	t.Parallel()
	b := boot(t, "on-signal = TSTP:forward ALRM:ignore\nstop-timeout = 1s\nd: child signals\nj[@reboot]: child signals")
	b.awaitNth(2, "listening")
	for _, sig := range []syscall.Signal{syscall.SIGALRM, syscall.SIGWINCH, syscall.SIGSEGV, syscall.SIGABRT, syscall.SIGPIPE, syscall.SIGURG} {
		b.signal(sig)
	}
	b.await("got WINCH, which is not forwarded")
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGTSTP, 37, 64} {
		b.signal(sig)
		b.await(fmt.Sprintf(`d.1 +\| signal %d$`, sig))
	}
	b.expectCount(5, `\| signal`)
}

func TestChildrenInheritNothingOfTends(t *testing.T) {
	t.Parallel()
	b := boot(t, "d: grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; ls /proc/self/fd | xargs; readlink /proc/self/fd/0; echo $GOMAXPROCS $(env | grep -c ^TEND)\n once = true",
		"sh", "-c", "ls /proc/self/fd | xargs; ulimit -Sn 500; trap '' HUP INT; GOMAXPROCS=64 exec tend -f Procfile")
	b.expectExit(0)
	b.expectOrder(`SigBlk:\s+0+$`, `SigIgn:\s+0+$`, `\| 500$`, `\| `+b.await(`\A.*$`)+"$", `\| /dev/null$`, `\| 64 2$`)
}

func TestStopReachesEveryDescendantButNoVisitor(t *testing.T) {
	t.Parallel()
	b := boot(t, "d: setsid -f child signals; exec sleep 1000\nj[@reboot]: child signals &")
	b.awaitNth(2, "listening")
	visitor := b.inside("sh", "-c", "trap '' TERM; echo in; read x")
	must(visitor.StdinPipe())
	visitor.Stdout = b.out
	visitor.Start()
	go visitor.Wait()
	b.await("^in$")
	b.stop()
	b.expectCount(2, "signal 15")
	b.expectCount(0, "waiting for")
}

func TestWhatIgnoresTermIsNamedAndKilled(t *testing.T) {
	t.Parallel()
	b := boot(t, "stop-timeout = 1500ms\nd: trap '' TERM; echo up; sleep 1000")
	b.await(`\| up`)
	b.signal(syscall.SIGTERM)
	b.expectExit(137)
	b.expectOrder("waiting for d.1", "killing it")
}

func TestStoppedDaemonIsContinuedToStop(t *testing.T) {
	t.Parallel()
	b := boot(t, "d: child signals")
	b.await("listening")
	b.kill("STOP", b.await(`pid (\d+)\n`))
	b.stop()
}

func TestAsSubreaperOnlyDescendantsAreSignalled(t *testing.T) {
	t.Parallel()
	b := boot(t, "d: setsid -f child signals; exec sleep 1000", "sh", "-c",
		"sleep 1000 & bystander=$!; tend -f Procfile & echo tend is $!; wait $!; echo status $?; kill -0 $bystander && echo spared")
	b.await("listening")
	b.kill("TERM", b.await(`tend is (\d+)\n`))
	b.expectExit(0)
	b.expectOrder("signal 15", "status 0", "spared")
}

func TestDaemonThatForksAwayIsFailed(t *testing.T) {
	t.Parallel()
	b := boot(t, "d: setsid -f sleep 1000")
	b.expectExit(1)
	b.expectCount(2, "d.1 started")
	b.expectOrder(`left pid \d+ .* in the background; run it in the foreground; giving up`)
}

func TestCommandsThatCannotRunSayWhy(t *testing.T) {
	t.Parallel()
	for entry, want := range map[string]string{
		"nope":                   "127 nope: not found in PATH",
		"$SECRET x":              `127 \$SECRET: not found`,
		"orphan":                 "127 write ./orphan",
		"./orphan":               "127 its #! interpreter /no/such is not",
		"./crlf":                 "127 Windows line endings",
		"./plain":                "126 not executable",
		"./binary":               "126 neither a program for this CPU",
		"true\n dir = /no":       "126 dir /no: no such file",
		"true\n user = nosuch":   "126 user nosuch: not in /etc/passwd",
		"./bare\n once = true":   "7 d.1 exited with status 7",
		"x ${V:?set V}\n once=1": `126 \$V is not set: set V`,
	} {
		b := newBox(t, "other: sleep 1000\nd: "+entry)
		b.cmd.Env = append(b.cmd.Env, "SECRET=hunter2")
		for name, text := range map[string]string{"orphan": "#!/no/such -x\n", "crlf": "#!/bin/sh\r\n", "plain": "", "binary": "\x7fELF\x00\x00", "bare": "exit 7\n"} {
			b.write(name, text)
		}
		os.Chmod(b.dir+"/plain", 0o644)
		status, message, _ := strings.Cut(want, " ")
		b.start().expectExit(must(strconv.Atoi(status)))
		b.expectOrder(message)
		b.expectCount(0, "hunter2")
	}
}

func TestBadProcfileStartsNothing(t *testing.T) {
	t.Parallel()
	b := boot(t, "a: touch started\nb: true\n  restrat = never\n")
	b.expectExit(2)
	if got := b.out.String(); got != "Procfile:3: unknown setting \"restrat\"; did you mean \"restart\"?\n    restrat = …\n" {
		t.Fatalf("got %q", got)
	}
}

func TestOnceCanPrepareWhatIsAfterIt(t *testing.T) {
	t.Parallel()
	b := newBox(t, "release: mkdir sub && echo 'WORD=\"late; $(text)\"' > made.env\nweb[x2]: echo $PS $PORT $WORD $BAKED $PWD\n env-file = made.env\n dir = sub\n restart = never")
	b.write(".env", "BAKED=in\nPORT=1")
	b.cmd.Env = append(b.cmd.Env, "PORT=8000")
	b.start().expectExit(0)
	b.expectOrder(`web.2 +\| web.2 8001 late; \$\(text\) in ` + b.dir + "/sub$")
}

func TestUserSwitch(t *testing.T) {
	t.Parallel()
	needRoot(t)
	b := newBox(t, "once = true\nnamed: child whoami\n user = app\nnumber: child whoami\n user = 4242\nboth: child whoami\n user = app:extra\nuid: child whoami\n user = 7",
		"sh", "-c", "mount --bind passwd /etc/passwd && mount --bind group /etc/group && USER=app exec tend -f Procfile")
	b.write("passwd", "app:x:1000:100::/home/app:\nwheel:x:7:0::/w:\n")
	b.write("group", "extra:x:200:other,app\nthird:x:300:app\n")
	b.start().expectExit(0)
	for _, want := range []string{`named.1 .* 1000 100 \[100 200 300\] /home/app app`, `number.1 .* 4242 4242 \[4242\] / 4242`, `both.1 .* 1000 200 \[200\]`, `uid.1 .* 7 7 \[7\] /w wheel`} {
		b.expectCount(2, want) // through /dev/stdout and /dev/stderr
	}
}

func TestTotalKeepsCopiesOfOneCommand(t *testing.T) {
	t.Parallel()
	b := boot(t, "", "tend", "start", "--total", "3", "--name", "pool", "--", "child", "signals")
	b.awaitNth(3, `pool.\d +\| listening`)
	b.run("tend list", 0, `^pool +1 `)
	b.stop()
}

func TestTerminal(t *testing.T) {
	t.Parallel()
	t.Run("second Ctrl-C kills", func(t *testing.T) {
		b := newBox(t, "d: trap '' TERM; echo up; sleep 1000")
		keys := b.onTerminal()
		b.start().await("\x1b\\[36m.* d.1 +\\|\x1b\\[0m up")
		keys.WriteString("\x03")
		b.await("stopping")
		keys.WriteString("\x03")
		b.expectExit(137)
	})
	t.Run("hanging up stops", func(t *testing.T) {
		b := newBox(t, "d: child signals")
		keys := b.onTerminal()
		b.start().await("listening")
		keys.Close()
		b.expectExit(0)
	})
}

func TestCronFires(t *testing.T) {
	t.Parallel()
	b := boot(t, "tick[@every 100ms]: echo tick\nboot[@reboot]: echo boot\ntypo[@every 100ms]: nope")
	b.awaitNth(3, `\| tick$`)
	b.awaitNth(2, "typo.1 cannot start")
	b.await(`\| boot$`)
	b.stop()
	b.expectCount(1, `\| boot$`)
}

func TestExample(t *testing.T) {
	t.Parallel()
	b := boot(t, string(must(os.ReadFile("../Procfile.example"))))
	b.await("web.2 would listen on 5001")
	b.await("flaky.1 .* giving up")
	b.await(`clock.1 +\| `)
	b.stop()
}
