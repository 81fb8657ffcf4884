package integration

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// A stopScript is one of testdata/entrypoints, whose README describes the comments.
type stopScript struct {
	text     string
	comments map[string]string
}

var stopComment = regexp.MustCompile(`(?m)^# (\w+): (.*)$`)

func readStopScript(path string) stopScript {
	s := stopScript{text: string(must(os.ReadFile(path))), comments: map[string]string{}}
	for _, comment := range stopComment.FindAllStringSubmatch(s.text, -1) {
		s.comments[comment[1]] = comment[2]
	}
	return s
}

func TestStopRules(t *testing.T) {
	t.Parallel()
	need(t, "tini", "perl", "dash", "bash", "busybox", "gzip", "pgrep")
	needRoot(t)
	interpreters := map[string]string{"dash": "/bin/dash", "bash": "/bin/bash", "ash": "/bin/busybox sh"}
	inits := map[string][]string{
		"tini":     {"tini", "--", "./entrypoint"},
		"wrap":     {"tend", "--", "./entrypoint"},
		"procfile": {"tend"},
		"user":     {"tend", "--user=nobody"},
	}
	for _, path := range must(filepath.Glob("testdata/entrypoints/*.sh")) {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".sh"), func(t *testing.T) {
			t.Parallel()
			s := readStopScript(path)
			var attempts sync.WaitGroup // The attempts mostly sleep, so all of one script's run together.
			for shell := range strings.FieldsSeq(cmp.Or(s.comments["shells"], "dash bash ash")) {
				for name, argv := range inits {
					if name != "tini" || s.comments["tini"] != "fails" {
						attempts.Go(func() {
							t.Run(shell+"/"+name, func(t *testing.T) { s.stop(t, interpreters[shell], argv) })
						})
					}
				}
			}
			attempts.Wait()
		})
	}
}

// stop runs the script under an init, stops that, and checks what has happened.
func (s stopScript) stop(t *testing.T, interpreter string, init []string) {
	signal := cmp.Or(s.comments["signal"], "TERM")
	procfile := "web: ./entrypoint\n"
	if signal != "TERM" {
		procfile += "  stop-signal = " + signal + "\n"
	}
	b := newBox(t, procfile, init...)
	b.write("entrypoint", "#!"+interpreter+"\n"+s.text)
	for _, path := range must(filepath.Glob("testdata/entrypoints/bin/*")) {
		b.write("bin/"+filepath.Base(path), string(must(os.ReadFile(path))))
	}
	steps := "TEND_STOP_TIMEOUT=1000"
	if s.comments["steps"] == "short" {
		steps = shortSteps
	}
	b.cmd.Env = append(b.cmd.Env, steps, "PATH="+b.dir+"/bin:"+os.Getenv("PATH"))
	b.start()
	for name := range strings.SplitSeq(s.comments["up"], ", ") {
		b.eventually(name+" is up", func() bool { return strings.Contains(b.read("events"), name+" up\n") })
	}
	b.write("stopping", "")
	b.signal(unix.SignalNum("SIG" + signal))
	b.awaitExit()

	events, status := b.read("events"), b.cmd.ProcessState.ExitCode()
	isWrapped, want := init[len(init)-1] == "./entrypoint", s.comments["status"]
	switch {
	case isWrapped && want != "" && strconv.Itoa(status) != want:
		t.Errorf("exit status %d, want %s", status, want)
	case isWrapped && status == 137, !isWrapped && status != 0:
		t.Errorf("exit status %d, want that of a clean stop", status)
	}
	inOrder := compile(t, "(?s)"+strings.ReplaceAll(s.comments["want"], ", ", "\n.*"))
	if !inOrder.MatchString(events) || strings.Contains(events, "second signal") {
		t.Errorf("the events are:\n%swant %s, and no second signal", events, s.comments["want"])
	}
	check := exec.Command("sh", "-c", cmp.Or(s.comments["check"], "true"))
	check.Dir = b.dir
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("%s: %v, want success; it printed %q", s.comments["check"], err, out)
	}
}
