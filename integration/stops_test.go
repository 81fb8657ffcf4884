package integration

import (
	"os"
	"syscall"
	"testing"
)

// drainingApp takes NAME [MILLISECONDS]. Like much real code it dies of a second TERM, and
// of a broken pipe. It is Node, which undoes the ignored signals of an & job.
const drainingApp = `#!/usr/bin/node
const fs = require('fs'), say = text => fs.writeSync(1, process.argv[2] + ' ' + text + '\n')
process.once('SIGTERM', () => {
	say('draining')
	setTimeout(() => { say('drained'); process.exit() }, process.argv[3] || 400)
})
setInterval(() => {}, 1000)
setTimeout(() => { say('up'); fs.writeFileSync('up.' + process.argv[2], '') }, 200)
`

// shortSteps has tend assume Fly.io's grace of 5 s, so the Jobs step comes at 2.5 s and Late at 3.75 s.
const shortSteps = "FLY_MACHINE_ID=1"

// forwardingTrap pauses, so that a signal from tend would come first.
const forwardingTrap = `trap 'sleep 0.3; echo trap began; kill $pid; wait $pid; exit 0' TERM; `

var (
	byTheTrap = []string{"trap began", "app draining", "app drained"}
	inOrder   = []string{"app drained", "db draining"}
	logged    = []string{"read: app draining", "read: app drained", "end of input"}
)

// An entrypoint is a script that runs ./app app, and what a clean stop of it prints.
type entrypoint struct {
	name, shell, script string
	want                []string
	beyondTini          bool // The script does not stop cleanly under tini.
	needsRoot           bool
	needsJobsStep       bool // The script's foreground worker gets the signal only when half of the grace has passed.
}

var entrypoints = []entrypoint{
	{name: "usual-dash", shell: "dash", script: forwardingTrap + `./app app & pid=$!; wait $pid`, want: byTheTrap},
	{name: "usual-bash", shell: "bash", script: forwardingTrap + `./app app & pid=$!; wait $pid`, want: byTheTrap},
	{name: "usual-busybox", shell: "busybox sh", script: forwardingTrap + `./app app & pid=$!; wait $pid`, want: byTheTrap},
	{name: "job-control", shell: "bash", script: `set -m; ` + forwardingTrap + `./app app & pid=$!; wait $pid`, want: byTheTrap},
	{name: "job-in-a-pipeline", shell: "bash", script: forwardingTrap + `./app app | cat & pid=$(jobs -p); wait`, want: byTheTrap},
	{name: "job-that-changes-user", shell: "dash", needsRoot: true, want: byTheTrap, script: forwardingTrap + `perl -e '
		$| = 1; $< = $> = 65534; $SIG{QUIT} = sub {};
		$SIG{TERM} = sub { print "app draining\napp drained\n"; exit };
		open F, ">up.app"; select undef, undef, undef, 0.05 while 1' & pid=$!; wait`},
	{name: "trap-and-logger", shell: "bash", script: `exec > >(tee log) 2>&1; ` + forwardingTrap + `./app app & pid=$!; wait $pid`, want: []string{"trap began", "app draining"}},
	{name: "worker-then-redis", shell: "dash", want: []string{"app drained", "PONG", "Redis is now ready to exit"}, script: `
		trap 'kill $pid; wait $pid; redis-cli ping; kill $db; wait $db; exit' TERM
		redis-server --save '' & db=$!
		until redis-cli ping >/dev/null 2>&1; do sleep 0.05; done
		./app app & pid=$!; wait`},
	{name: "db-in-the-background", shell: "dash", want: []string{"app drained", "db is alive"}, script: `
		(sleep 1000 & echo $! >db)
		trap 'kill $pid; wait $pid; kill -0 $(cat db) && echo db is alive; exit' TERM
		./app app & pid=$!; wait`},
	{name: "exec-with-a-job", shell: "dash", script: `(sleep 1000 &); sleep 1000 & exec ./app app`, want: byTheTrap[1:]},
	{name: "exec-with-a-producer", shell: "bash", script: `exec ./app app < <(./app producer)`, want: byTheTrap[1:]},
	{name: "two-jobs-on-one-line", shell: "bash", script: forwardingTrap + `sleep 1000 & ./app app & pid=$!; wait -n`, want: byTheTrap},
	{name: "jobs-from-a-list", shell: "bash", script: forwardingTrap + `echo app >list; while read -r name; do ./app $name & pid=$!; done <list; wait`, want: byTheTrap},
	{name: "job-with-a-console", shell: "dash", script: forwardingTrap + `mkfifo console; exec 3<>console; ./app app <console & pid=$!; wait`, want: byTheTrap},
	{name: "flag-under-set-e", shell: "bash", want: append(inOrder, "cleanup"), script: `set -e; trap 'stop=1' TERM
		./app db & db=$!; ` + awaitDB + `
		./app app & pid=$!
		until [ "$stop" ]; do sleep 1; done; kill $pid; wait $pid; kill $db; wait $db; echo cleanup`},
	{name: "short-sleeps", shell: "dash", script: `set -e; ` + forwardingTrap + `./app app & pid=$!; while :; do sleep 0.2; done`, want: byTheTrap},

	{name: "long-sleep-dash", shell: "dash", beyondTini: true, script: longSleep, want: inOrder},
	{name: "long-sleep-bash", shell: "bash", beyondTini: true, script: longSleep, want: inOrder},
	{name: "long-sleep-one-line", shell: "bash", beyondTini: true, want: byTheTrap,
		script: forwardingTrap + `sleep 1000 & ./app app & pid=$!; while :; do sleep 600; done`},
	{name: "foreground-script", shell: "dash", beyondTini: true, needsJobsStep: true, script: `trap 'echo trap began' TERM; bash -c './app app; :'`, want: byTheTrap[1:]},
	{name: "loop-in-a-job", shell: "dash", beyondTini: true, want: []string{"app drained", "loop ended"},
		script: `(trap 'echo loop ended; exit' TERM; while :; do sleep 600; done) & exec ./app app`},
	{name: "setsid-helper", shell: "dash", beyondTini: true, script: `(setsid ./app db &); ` + awaitDB + `./app app; :`, want: inOrder},

	{name: "pipe-perl", shell: "dash", beyondTini: true, script: `./app app | perl -ne '$| = 1; print "read: $_"; END { print "end of input\n" }'`, want: logged},
	{name: "pipe-python", shell: "bash", beyondTini: true, want: logged, script: `./app app | python3 -uc '
import sys
for line in sys.stdin: print("read:", line, end="")
print("end of input")'`},
	{name: "pipe-xargs", shell: "dash", beyondTini: true, script: `./app app | xargs -L1 echo read:`, want: logged[:2]},
	{name: "pipe-gzip", shell: "dash", beyondTini: true, script: `./app app | gzip | gunzip`, want: byTheTrap[1:]},
	{name: "pipe-svlogd", shell: "dash", beyondTini: true, script: `mkdir log; echo 'e*' >log/config; ./app app | svlogd log`, want: byTheTrap[1:]},
	{name: "pipe-slow-loop", shell: "busybox sh", beyondTini: true, want: logged,
		script: `./app app | { while read -r line; do sleep 0.5 && echo "read: $line"; done; echo end of input; }`},
	{name: "pipe-of-exec", shell: "bash", beyondTini: true, want: logged,
		script: `exec > >(while read -r line; do sleep 0.5 && echo "read: $line"; done; echo end of input); exec ./app app`},
	{name: "pipe-from-a-fifo", shell: "dash", beyondTini: true, want: []string{"stopped with its input open"},
		script: `mkfifo fifo; cat fifo | perl -e '$SIG{TERM} = sub { print "stopped with its input open\n"; exit }; open F, ">up.app"; 1 while <STDIN>; print "end of input\n"'`},
	{name: "pipe-to-a-deaf-reader", shell: "dash", beyondTini: true, want: []string{"waits for the end of an input that was cut short; killing it"},
		script: `mkfifo fifo; cat fifo | perl -e '$SIG{TERM} = "IGNORE"; open F, ">up.app"; 1 while <STDIN>; exit 9'`},
	{name: "pipe-into-the-daemon", shell: "dash", beyondTini: true, script: `tail -f /dev/null | ./app app`, want: byTheTrap[1:]},

	{name: "su", shell: "dash", beyondTini: true, needsRoot: true, script: `exec su nobody -s /bin/sh -c './app app 3000'`, want: byTheTrap[1:]},
	{name: "su-under-a-trap", shell: "dash", beyondTini: true, needsJobsStep: true, needsRoot: true, script: `trap : TERM; su nobody -s /bin/bash -c './app app 3000'`, want: byTheTrap[1:]},
	{name: "runuser", shell: "dash", beyondTini: true, needsRoot: true, script: `runuser -u nobody -- ./app app 3000 | cat`, want: byTheTrap[1:]},
}

const (
	awaitDB   = `until test -e up.db; do sleep 0.05; done; `
	longSleep = `./app db & db=$!; ` + awaitDB + `./app app & pid=$!
		trap 'kill $pid; wait $pid; kill $db; wait $db; exit' TERM
		while :; do sleep 600; done`
)

// Whatever stops cleanly under tini stops cleanly under tend: in both modes, and
// as another user, whose descriptors Docker's root cannot simply read.
func TestEntrypointsStopNoWorseThanUnderTini(t *testing.T) {
	for _, e := range entrypoints {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			tini := -1
			if !e.beyondTini {
				t.Run("tini", func(t *testing.T) { tini = e.stop(t, "", "--entrypoint=tini", "./entrypoint") })
			}
			t.Run("wrap", func(t *testing.T) {
				if got := e.stop(t, "", "-i", "./entrypoint"); got == 137 || tini >= 0 && got != tini {
					t.Errorf("exit status %d, and under tini %d", got, tini)
				}
			})
			for name, setting := range map[string]string{"procfile": "", "user": " user = nobody"} {
				if setting != "" && e.needsRoot {
					continue
				}
				t.Run(name, func(t *testing.T) {
					if got := e.stop(t, "web: ./entrypoint\n"+setting, "-i"); got != 0 {
						t.Errorf("exit status %d, want 0", got)
					}
				})
			}
		})
	}
}

// stop runs the script in a container, stops that, and returns its exit status.
// Unless the script needs the Jobs step, tend has far more time than the test, so that nothing passes by running out of it.
func (e entrypoint) stop(t *testing.T, procfile, flag string, args ...string) int {
	b := newFolder(t, procfile)
	b.write("app", drainingApp)
	b.write("entrypoint", "#!/usr/bin/"+e.shell+"\n"+e.script+"\n")
	timeline := "TEND_STOP_TIMEOUT=1000"
	if e.needsJobsStep {
		timeline = shortSteps
	}
	b.inDebian([]string{"-e", timeline, flag}, args).start()
	b.eventually("the application is up", func() bool {
		_, err := os.Stat(b.dir + "/up.app")
		return err == nil
	})
	b.signal(syscall.SIGTERM) // docker run passes it on.
	b.awaitExit()
	b.expectOrder(e.want...)
	return b.cmd.ProcessState.ExitCode()
}
