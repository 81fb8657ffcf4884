package procfile

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/environ"
	"tend/internal/shellwords"
)

func TestSettingsOfAnEntry(t *testing.T) {
	t.Chdir(t.TempDir())
	env := environ.Env{"BAD=a\r\nX: y", "HOST=db", "PATHS=/a b:0700", "WAIT=cache tcp://mq:5672"}
	expand := func(v shellwords.Value) string {
		text, _ := v.Expand(env.Lookup)
		return text
	}
	folders := func(e *Entry) any {
		var list []string
		for _, f := range e.Folders {
			list = append(list, fmt.Sprintf("%s %o", expand(f.Path), cmp.Or(f.Mode.Bits, 0o755)))
		}
		return strings.Join(list, ", ")
	}
	after := func(e *Entry) any {
		list := slices.Clone(e.After)
		for _, p := range e.AfterProbes {
			target, _ := p.Target(env)
			list = append(list, p.Shown+"="+target.File+target.Address.Addr)
		}
		return list
	}
	headers := func(e *Entry) any {
		target, err := e.Health.Target(env)
		return fmt.Sprintf("%s %q %v", target.HTTPPath, target.Headers, err)
	}
	for name, c := range map[string]struct {
		text     string
		describe func(*Entry) any
		want     string
	}{
		"mkdir adds up":                         {"mkdir = /run/a\na: a\n mkdir = '/b c':700 /d:2775 # why\nb: b", folders, "/run/a 755, /b c 700, /d 2775; /run/a 755"},
		"mkdir takes commas":                    {"a: a\n mkdir = /a, /b:0700,'/c,d'", folders, "/a 755, /b 700, /c,d 755"},
		"a value is one path":                   {"a: a\n mkdir = $PATHS ${NONE:-/x:y}", folders, "/a b:0700 755, /x:y 755"},
		"template":                              {"a: a\n template = $PATHS \"/run/$HOST conf\"", func(e *Entry) any { return expand(e.Templates[0].Source) + "|" + expand(e.Templates[0].Dest) }, "/a b:0700|/run/db conf"},
		"after mixes":                           {"a: a\n after = b,tcp://${HOST:-x}:5432 file:/ok b\nb: b", after, "[b tcp://${HOST:-x}:5432=db:5432 file:/ok=/ok]; []"},
		"after from a variable":                 {"a: a\n after = $WAIT\ncache: c", after, "[cache $WAIT=mq:5672]; []"},
		"after as a default":                    {"after = db unix:/s\ndb: d\na: a\nb: b\n after = a\nc: c\n after =", after, "[]; [db unix:/s=/s]; [a]; []"},
		"headers":                               {"a: a\n health = http://:80/up Host:$HOST X-A: b \"X-B: c d\"", headers, `/up ["Host: db" "X-A: b" "X-B: c d"] <nil>`},
		"no header injection":                   {"a: a\n secret = S\n health = http://:80/ Host:$BAD", headers, "/ [] the header Host holds a line break or another control character"},
		"umask":                                 {"umask = 027\na: a\nb: b\n umask = 0", func(e *Entry) any { return fmt.Sprintf("%o", *e.Umask) }, "27; 0"},
		"tube = none":                           {"tube = t\na: a\nb: b\n tube = none", func(e *Entry) any { return e.Kind }, "tube; daemon"},
		"tty":                                   {"log-format = inherit\na: a\n tty = true\nb: b", func(e *Entry) any { return fmt.Sprint(e.TTY, " ", e.LogFormat) }, "true raw; false inherit"},
		"signals":                               {"a: a\nb: b\n stop-signal = TERM\n signal-target = leader", func(e *Entry) any { return fmt.Sprint(e.StopSignalSet, " ", e.SignalTarget) }, "false auto; true leader"},
		"a default critical leaves out steps":   {"critical = true\nrelease: r\na: a\n once = true\nb: b\n once = true\n critical = true\nc: c\n after = a b\nd: d\n once = true\n after = c", func(e *Entry) any { return e.Critical }, "false; false; true; true; true"},
		"unhealthy-after":                       {"unhealthy-after = 2\na[@daily]: a\nb[@daily]: b\n unhealthy-after = none\nc: c", func(e *Entry) any { return e.UnhealthyAfter }, "2; 0; 0"},
		"listen":                                {"a: a\n listen = 0.0.0.0:1\nb: b\n listen = :2\nc: c\n listen = [::]:3\nd: d\n listen = localhost:4", func(e *Entry) any { return e.Listen.Network }, "tcp4; tcp; tcp; tcp4"},
		"a default sees each entry's variables": {"health-retries = ${N:-1}\na: a\nb: b\n env = M=2\n env = N=$M\nc: c", func(e *Entry) any { return e.HealthRetries }, "1; 2; 1"},
		"a shared default stays as it is":       {"on-exit = 1:delete\ntube = t\na: a\n on-exit = 1:release\nb: b", func(e *Entry) any { return e.OnExit }, "map[1:release]; map[1:delete]"},
		"a default probe gets each shell":       {"ready = exec a | b\na: a\n shell = zsh\nb: b", func(e *Entry) any { return e.Ready.Exec.Shell }, "zsh; /bin/sh"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, each(mustLoad(t, c.text, Loader{Environ: env}), c.describe), c.want) })
	}
}

func TestStopTimeoutIsThePlatforms(t *testing.T) {
	t.Chdir(t.TempDir())
	for variables, want := range map[string]StopTimeout{
		"DYNO=":                            {10 * time.Second, 28 * time.Second},
		"DYNO=web.1":                       {28 * time.Second, 28 * time.Second},
		"KUBERNETES_SERVICE_HOST=10.0.0.1": {28 * time.Second, 28 * time.Second},
		"ECS_CONTAINER_METADATA_URI_V4=x":  {28 * time.Second, 28 * time.Second},
		"DYNO=web.1 TEND_STOP_TIMEOUT=5":   {5 * time.Second, 5 * time.Second},
	} {
		t.Run(variables, func(t *testing.T) {
			plan := mustLoad(t, "logger = cat\na: a", Loader{Environ: strings.Fields(variables)})
			expect(t, plan.StopTimeout, want)
			expect(t, plan.Logger.StopTimeout, want)
			expect(t, plan.Entries[0].StopTimeout, want)
		})
	}
}

func TestZoneOfTheLog(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := syscall.Mkfifo("fifo", 0o600); err != nil {
		t.Fatal(err)
	}
	fifo, _ := filepath.Abs("fifo")
	for name, c := range map[string]struct {
		zone, offset string
		notes        int
	}{
		"POSIX":   {"CST-8", "+0800", 0},
		"unknown": {"Mars/Olympus", "+0000", 1},
		"pipe":    {fifo, "+0000", 1},
	} {
		t.Run(name, func(t *testing.T) {
			plan := mustLoad(t, "a: a", Loader{Environ: []string{"TZ=" + c.zone}})
			expect(t, time.Unix(0, 0).In(plan.Zone).Format("-0700"), c.offset)
			expect(t, len(plan.Notes), c.notes)
		})
	}
	_, err := load(t, "a[@daily]: a\n timezone = "+fifo, Loader{})
	expectError(t, err, "not a zone file")
}

func TestBashSyntaxGoesToBash(t *testing.T) {
	t.Chdir(t.TempDir())
	plan := mustLoad(t, "a: a &> log\nb: b > log\nc: c &> log\n shell = /bin/sh\nd: d $UID", Loader{Environ: []string{"UID=1"}})
	expect(t, each(plan, func(e *Entry) any { return e.Command.Shell }), "/bin/bash; /bin/sh; /bin/sh; /bin/sh")
	_, err := load(t, "a: a |& b", Loader{hasProgram: func(shell string) bool { return shell == "/bin/sh" }})
	expectError(t, err, `"|&" needs bash`)
}

// This test measures memory, which unlike time does not depend on the machine's load.
func TestLoadGrowsWithTheFile(t *testing.T) {
	t.Chdir(t.TempDir())
	repeat := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			text.WriteString(strings.NewReplacer("{i}", strconv.Itoa(i), "{next}", strconv.Itoa(i+1)).Replace(format))
		}
		return text.String()
	}
	for name, file := range map[string]func(n int) string{
		"default env": func(n int) string {
			return "health-retries = $V1\n" + repeat(n, "env = V{i}=1\n") + repeat(n, "e{i}[@daily]: a\n env = A=$V{i}\nd{i}: a\n")
		},
		"after chain": func(n int) string {
			return repeat(n, "e{i}: a\n after = e{next}\n") + fmt.Sprintf("e%d: a\nrelease: r", n)
		},
		"default after": func(n int) string {
			return "after =" + repeat(n, " d{i}") + "\n" + repeat(n, "d{i}: a\n") + repeat(n, "e{i}: a\n") + "release: r\n after ="
		},
	} {
		t.Run(name, func(t *testing.T) {
			allocated := func(n int) uint64 {
				var before, after runtime.MemStats
				text := file(n)
				runtime.ReadMemStats(&before)
				mustLoad(t, text, Loader{})
				runtime.ReadMemStats(&after)
				return after.TotalAlloc - before.TotalAlloc
			}
			if small, large := allocated(100), allocated(1000); large > 20*small {
				t.Errorf("ten times the file took %d bytes against %d, want at most 20 times as many", large, small)
			}
		})
	}
}

func TestAnImagesStopSignalStops(t *testing.T) {
	for _, c := range []struct {
		name, variable string
		terminal       bool
		usr1, winch    SignalAction
	}{
		{name: "any image", variable: "A=1", usr1: Forward},
		{name: "haproxy", variable: "HAPROXY_VERSION=3.2.4", terminal: true, usr1: Stop},
		{name: "httpd", variable: "HTTPD_VERSION=2.4.41", usr1: Forward, winch: Stop},
		{name: "httpd on a terminal", variable: "HTTPD_VERSION=2.4.41", terminal: true, usr1: Forward},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := defaultSignalActions(environ.Env{c.variable}, c.terminal)
			if got[unix.SIGUSR1] != c.usr1 || got[unix.SIGWINCH] != c.winch {
				t.Errorf("USR1 is %q and WINCH %q, want %q and %q", got[unix.SIGUSR1], got[unix.SIGWINCH], c.usr1, c.winch)
			}
		})
	}
}

func TestFoldersThatMayNotClashAreAccepted(t *testing.T) {
	t.Chdir(t.TempDir())
	mustLoad(t, "mkdir = $HOME/.cache\na: a\n user = postgres\nb: b\n user = postfix", Loader{Environ: []string{"HOME=/root"}})
	mustLoad(t, "mkdir = /data\na: a\n user = www-data\nb: b\n user = 33\nc: c\n user = 33:4", Loader{})
}

func TestNoneClearsWhatAnEntryInherits(t *testing.T) {
	t.Chdir(t.TempDir())
	const defaults = "env = A=1\nenv-file = e\nsecret = S\nmkdir = /m\nchown = /c\ntemplate = in out\nafter = db file:/f\non-exit = 1:delete\ndb: d\njob: j\n tube = t\n"
	type lengths struct{ lines, envFiles, secrets, folders, templates, after, onExit int }
	inherited := lengths{lines: 1, envFiles: 1, secrets: 1, folders: 2, templates: 1, after: 2, onExit: 1}
	for settings, change := range map[string]func(*lengths){
		"":                       func(*lengths) {},
		" env = none":            func(l *lengths) { l.lines = 0 },
		" env-file = None # why": func(l *lengths) { l.envFiles = 0 },
		" secret = none":         func(l *lengths) { l.secrets = 0 },
		" mkdir = none":          func(l *lengths) { l.folders = 1 },
		" chown = none":          func(l *lengths) { l.folders = 1 },
		" mkdir = ./none":        func(l *lengths) { l.folders = 3 },
		" template = none":       func(l *lengths) { l.templates = 0 },
		" after = none":          func(l *lengths) { l.after = 0 },
		" on-exit = none":        func(l *lengths) { l.onExit = 0 },
		" env = none\n env = B=2\n secret = none\n secret = A B": func(l *lengths) { l.secrets = 2 },
	} {
		t.Run(settings, func(t *testing.T) {
			want := inherited
			change(&want)
			e := mustLoad(t, defaults+settings, Loader{}).Entries[1]
			lines := slices.DeleteFunc([]string{"A", "B"}, func(name string) bool { return !e.EnvLines.Has(name) })
			got := lengths{
				lines:     len(lines),
				envFiles:  len(e.EnvFiles),
				secrets:   len(e.Secrets),
				folders:   len(e.Folders),
				templates: len(e.Templates),
				after:     len(e.After) + len(e.AfterProbes),
				onExit:    len(e.OnExit),
			}
			expect(t, got, want)
		})
	}
}
