package procfile

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"tend/internal/environ"
	"tend/internal/guard"
	"tend/internal/linux"
)

func write(t testing.TB, path, text string) {
	t.Helper()
	os.MkdirAll(filepath.Dir(path), 0o755)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// load reads text as the Procfile of the current folder.
func load(t *testing.T, text string, l Loader) (*Plan, error) {
	write(t, "Procfile", text)
	if l.Procfiles == nil {
		l.Procfiles = []string{"Procfile"}
	}
	if l.hasProgram == nil {
		l.hasProgram = func(string) bool { return true }
	}
	return l.Load()
}

func mustLoad(t *testing.T, text string, l Loader) *Plan {
	t.Helper()
	plan, err := load(t, text, l)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return plan
}

func expect[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func expectList(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("got the error %v, want one with %q and no secret", err, want)
	}
}

// each describes every entry of the plan, with "; " between them.
func each(plan *Plan, describe func(*Entry) any) string {
	var parts []string
	for _, e := range plan.Entries {
		parts = append(parts, fmt.Sprint(describe(e)))
	}
	return strings.Join(parts, "; ")
}

func summary(e *Entry) any {
	return fmt.Sprintf("%s %s x%d %s: %s", e.Name, e.Kind, e.Count, e.ScheduleText, e.Command.Source)
}

func flag(key, value string) Flag { return Flag{findSetting(key), value} }

func TestSpellings(t *testing.T) {
	t.Chdir(t.TempDir())
	env := []string{"N=3", "ON=true", "CRON=@daily", "EMPTY="}
	for want, spellings := range map[string][]string{
		"job cron x2 0 3 * * *: run": {"job[x2][@0 3 * * *]: run", "job x2 @0 3 * * *: run", "jobx2@0 3 * * *:run", "job [@0 3 * * *] [ X2 ] : run", "job[x2 @0 3 * * *]: run", "jobx2[@0 3 * * *]: run"},
		"job cron x1 @daily: run":    {"job[@daily]: run", "job@daily: run", "job@@daily: run", "job[@$CRON]: run", "job[@${NONE:-@daily}]: run"},
		"job cron x1 0 0 * * 1#2: a": {"job[@0 0 * * 1#2]: a # second Monday"},
		"job daemon x3 : run":        {"job[x$N]: run", "job[x${NONE:-3}]: run", "job x${NONE:-3}: run", "jobx3: run"},
		"job daemon x0 : run":        {"job[x0]: run", "job[x$EMPTY]: run", "job[x$NONE]: run", "job[xfalse]: run"},
		"nginx2 daemon x1 : nginx":   {"nginx2[x1]: nginx", "nginx2 x1: nginx", "nginx2[x$ON]: nginx"},
		"x11 daemon x1 : a=b c: d":   {"x11: a=b c: d"},
		"release once x1 : migrate":  {"release: migrate"},
		"web daemon x1 : a \xff":     {"web: a \xff"},
		"web daemon x1 : a  b; db daemon x1 : c": {
			"web: a  b\ndb: c", "\ufeffweb: a  b\r\n\r\n\ufeffdb: c\r\n", "web: a  b\rdb: c\r", "\t web\t:\ta  b \n  db: c # x", "// x\nweb: a  b # \\\n# y \\\ndb: c",
			"web: a \\\n b\ndb: c\\", "web: a \\  \r\n b\ndb: c\\\n", "web: a \\\n # --old \\\n b \\\n # --older\ndb:c",
			"web: a \\\n # --old\n b\ndb: c", "web: a  b \\\n #  --debug \\\ndb: c", "web: a  b \\\n  restart = never\ndb: c", "web: a  b \\\n  user\t = a\ndb x1: c", "web: a  b \\\ndb x1: c", "web: a  b\n# note: x\n user = a\ndb: c", "#old: x\n# user = a\nweb: a  b\n# Note: x\n user = a\ndb: c",
		},
		`web daemon x1 : a 'b # c' \\; db daemon x1 : c`: {"web: a 'b \\\n# c' \\\\\ndb: c"},
	} {
		for _, text := range spellings {
			t.Run(text, func(t *testing.T) {
				if got := each(mustLoad(t, text, Loader{Environ: env}), summary); got != want {
					t.Errorf("%q: got %q, want %q", text, got, want)
				}
			})
		}
	}
	if n := mustLoad(t, "a[xcpu]: b", Loader{}).Entries[0].Count; n < 1 || n > runtime.NumCPU() {
		t.Errorf("xcpu is %d, want 1 to %d", n, runtime.NumCPU())
	}
	if notes := mustLoad(t, "linux64: run", Loader{}).Notes; len(notes) != 1 || !strings.Contains(notes[0], "linu[x64]") {
		t.Errorf("a glued count gave the notes %q, want one with linu[x64]", notes)
	}
}

func TestRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range [][2]string{
		{"web: a\n--log-file-", `Procfile:2: neither "name: command"`},
		{"web: a\n  --log-file=-", `ends with \`},
		{"web: a\n  --bind 0.0.0.0:80", `end the line above with \`},
		{"w\x00e\x00", "not UTF-8 text (saved as UTF-16?)"},
		{"# nothing", "no entry"},
		{"web:", "command is missing"},
		{"web: a 'b", "never closed"},
		{"wéb: a", "not a name"},
		{"web[x2: a", "bracket"},
		{"web[2]: a", "web[x2]"},
		{"web[x2][x3]: a", "one count"},
		{"web[x-1]: a", "not a count"},
		{"web[x4097]: a", "limit of 4096"},
		{"a[x4000]: a\nb[x97]: b", "Procfile:2: over the limit of 4096"},
		{"nginx2: nginx", "write ngin[x2] or nginx2[x1]"},
		{"build-x86: make", "write build-[x86] or build-x86[x1]"},
		{"build_x64: make", "write build_[x64] or build_x64[x1]"},
		{"build.x64: make", "write build.[x64] or build.x64[x1]"},
		{"fix2024: run", "write fi[x2024] or fix2024[x1]"},
		{"box1: run", "write bo[x1] or box1[x1]"},
		{"web: a\nweb: b", "declared at Procfile:1"},
		{"web: a\n  mkdir = -p /run/a", "without -p"},
		{"web: a\n  mkdir = ~/cache", "in full"},
		{"web: a\n  mkdir = /data/{a,b}", "in full"},
		{"web: a\n  mkdir = /data/*", "in full"},
		{"web: a\n  after = tcp://$DB_HOST:5432", "$DB_HOST is not set"},
		{"web: a\n  ulimit = -n 9", "ulimit … && exec PROGRAM"},
		{"web: a\n  chown = app:app /data", "name only folders"},
		{"web: a\n  chown = -R /data", "no option"},
		{"web: a\n  template = in out:rw", "octal mode"},
		{"chown = /data\na: a\n  user = app\nb: b\n  user = db", "chown /data: a and b have different users"},
		{"web: a\n  umask = 18", "an octal mask"},
		{"web: a\n  umask = 1000", "an octal mask"},
		{"web: a\n  creates = /x", "make that a once entry"},
		{"release: a\n  creates = /data/\ndb: b\n  mkdir = /data", "a mkdir or template makes it"},
		{"release: a\n  creates = /data\n  mkdir = /data/pg/wal", "a mkdir or template makes it"},
		{"env = F=/run/x\nrelease: a\n  creates = $F\nweb: b\n  template = in /run/x", "a mkdir or template makes it"},
		{"release[x4]: a\n  creates = /data/$TEND_ENTRY", "its instances share it"},
		{"web: a\n  secret = PW_FILE", `without _FILE: "PW"`},
		{"web: a\n  restrat = never", `did you mean "restart"?`},
		{"web: a\n  restart = nevr", `did you mean "never"?`},
		{"#web: a\n  user = app\ndb: b", "Procfile:2: this setting stands under the entry that is commented out at Procfile:1"},
		{"db: b\n# web[x2]: a\n  user = app", "commented out at Procfile:2"},
		{"db: b\n// old@daily: a\n  user = app", "commented out at Procfile:2"},
		{"stop-timeout: 5\nweb: a", "write stop-timeout ="},
		{"web: a\n  env DB SECRET", "env = NAME=value"},
		{"web: a\n  env = A=1 B=SECRET", "one variable or several"},
		{"0 3 * * * /bin/backup", "name[@0 3 * * *]"},
		{"j: 0 3 * * * /bin/backup", "name[@0 3 * * *]"},
		{"exit-codes = a:2 b:2\nj: a\n  tube = t\n  on-exit = a:release b:delete", "given twice"},
		{"j: a\n  tube = t\n  beanstalkd = 11300", "not an address"},
		{"web: a\n  user: app", "write user ="},
		{"web: a\nuser = app", "indent"},
		{"web: a\n  color = never", "above the first entry"},
		{"web: a\n  user = a\n  user = b", "set at Procfile:2"},
		{"web: a\n  user =", "missing"},
		{"DEBUG=SECRET\nweb: a", "env = DEBUG="},
		{"web: a\n  env = A='SECRET", "never closed"},
		{"web: a\n  timeout = 1", "does not apply to web, which is a daemon"},
		{"web: a\n  stop-timeout = $HIDDEN", "not a duration"},
		{"web: a\n  restart = $HIDDEN", "a variable's value is not known"},
		{"web: a\n  after = $HIDDEN", "no entry is named"},
		{"web: a\n  stop-signal = TREM", `"TERM"`},
		{"on-signal = KILL:ignore\nweb: a", "cannot act on KILL"},
		{"overlap = maybe\nweb: a", "choose from skip, wait, allow"},
		{"web: a\n  after = bd\ndb: b", `did you mean "db"?`},
		{"a: a\n  after = b\nb: b\n  after = a", "a after b after a is a cycle"},
		{"a: a\n  after = a", "cycle"},
		{"web: a\n  ready = https://x/", "not a probe"},
		{"web: a\n  ready = tcp://localhost", "HOST:PORT"},
		{"web: a\n  health = notify", "only that it is ready"},
		{"web: a\n  ready = tcp://127.0.0.1:80\n  listen = :80", "always pass"},
		{"web: a | b\n  listen = :80", "direct command"},
		{"web: a\n  listen = example.com:80", "IP address"},
		{"web[x2]: a\n  port = 65535", "pass 65535"},
		{"j[@0 0 30 2 *]: a", "never fires"},
		{"j[@$NONE]: a", "$NONE is not set"},
		{"j[@daily]: a\n  timezone = Europe/Berln", `"Europe/Berlin"`},
		{"j[@daily]: a\n  env = TZ=Europe/Berln", `$TZ: unknown time zone`},
		{"j[@* 2 * 3 0L]: a\n  timezone = Europe/Berlin", "never fires in Europe/Berlin"},
		{"j[@daily]: a\n  tube = t", "does not apply"},
		{"web: a\n  env = PW=$(cat /SECRET)", "secret = NAME=PATH"},
		{"web: a\n  dir = \"`pwd`\"", "runs no `…`"},
		{"web: a\n  nice = 10", `"nice"; put nice at the start of the command`},
		{"web: a\n  stop-timeout = $NONE", "stop-timeout: empty, as $NONE is not set"},
		{"web: a\n  restart = ${NONE}", "restart: empty, as $NONE is not set"},
		{"web: a\n  ready = tcp://db:$NONE", "($NONE is not set)"},
		{"web: a\n  secret = $HIDDEN", "write NAME or NAME=PATH"},
		{"web: a\n  secret = A=", "missing"},
		{"web: a\n  mkdir = /a:0800", "octal mode"},
		{"web: a\n  mkdir = /a:$MODE", "octal mode"},
		{"web: a\n  mkdir =", "at least one"},
		{"web: a\n  mkdir =" + strings.Repeat(" /a", 257), "limit of 256"},
		{"web: a\n  template = /a", "SOURCE DEST"},
		{"web: a\n  template = /a /./a", "DEST is SOURCE"},
		{"web: a\n  after = tcp://db", "after: not an address"},
		{"web: a\n  after = db:5432", "after: not a probe"},
		{"web: a\n  health = http://:80/ Host", "Name:value"},
		{"web: a\n  health = tcp://:80 Host:a", "only an http://"},
		{"web: a\n  unhealthy-after = 2", "does not apply"},
		{"web: a\n  ready = tcp://:80\n  listen = 0.0.0.0:80", "always pass"},
		{"env = A=xx\n" + strings.Repeat("env = A=$A$A\n", 20) + "web: a", "Procfile:17: env: the value is over the 128 KiB"},
		{"env = A=" + strings.Repeat("x", 100<<10) + strings.Repeat("\nenv = B=$A", 60000) + "\nweb: a", "that Linux allows in all"},
		{strings.Repeat("env = A=$A\n", 20000) + "web: a", "Procfile:10001: env: over the limit of 10000"},
		{"web: a\n  mkdir = /data 0700", "write a mode as PATH:0700"},
		{"mkdir = /data\na: a\n  user = app\nb: b\n  user = ${U:-db}:app", "a and b have different users"},
		{"web: a\n  health = curl -f http://localhost/", "not a probe"},
		{"web: a\n  health = http://u:p@localhost/", "takes no user or password"},
		{"j: a\n  tube = -t", "a tube's name"},
		{"exit-codes = api_error:2\nj: a\n  tube = t\n  on-exit = api_eror:release", `did you mean "api_error"?`},
		{"j: a\n  tube = t\n  on-exit = 256:bury", "from 1 to 255"},
		{"j: a\n  tube = t\n  on-exit = 0:bury", "exit 0 always deletes the job"},
		{strings.Repeat("#", guard.MaxTextSize+1), "limit of 1 MiB"},
		{strings.Repeat("a: b\n", 100000), "limit of 4096 entries"},
		{strings.Repeat("stray\n", 100000), "and more"},
	} {
		t.Run(c[1], func(t *testing.T) {
			_, err := load(t, c[0], Loader{Environ: []string{"HIDDEN=SECRET"}})
			if err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("%.60q: got %v, want %q and no secret", c[0], err, c[1])
			}
		})
	}
}

func TestAllProblemsComeTogetherInOrder(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := load(t, "stop-timeout = soon\na: x && y\n  after = c\nstray\nb[x]: z", Loader{hasProgram: func(string) bool { return false }})
	var got []string
	for _, p := range err.(Problems) {
		got = append(got, p.Where)
	}
	if want := []string{"Procfile:1", "Procfile:2", "Procfile:3", "Procfile:4", "Procfile:5"}; !slices.Equal(got, want) || !strings.Contains(err.Error(), `"&&" needs a shell`) {
		t.Fatalf("got\n%v\nwant problems at %s, one that && needs a shell", err, want)
	}
}

func TestPrecedenceOfSettings(t *testing.T) {
	t.Chdir(t.TempDir())
	text := "STOP-timeout = ${T:-1}\nrestart = Never\ntimeout = 1m\na: a\nb: b\n  stop-timeout = 500ms # own\nc[@daily]: c"
	describe := func(e *Entry) any {
		return fmt.Sprint(e.StopTimeout.Kill, " ", e.Restart, " ", e.Timeout == time.Minute)
	}
	for first, l := range map[string]Loader{
		"1s": {},
		"2s": {Environ: []string{"TEND_STOP_TIMEOUT=2"}},
		"3s": {Environ: []string{"TEND_STOP_TIMEOUT=2"}, Flags: []Flag{flag("stop-timeout", "3s")}},
	} {
		t.Run(first, func(t *testing.T) {
			if got, want := each(mustLoad(t, text, l), describe), first+" never false; 500ms never false; "+first+" always true"; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestCriticalImpliesNeverOnlyAlone(t *testing.T) {
	t.Chdir(t.TempDir())
	plan := mustLoad(t, "critical = yes\na: a\nb: b\n max-restarts = 2\nc: c\n restart = on-failure", Loader{})
	expect(t, each(plan, func(e *Entry) any { return e.Restart }), "never; always; on-failure")
}

func TestPorts(t *testing.T) {
	t.Chdir(t.TempDir())
	const text = "a: a $PORT\nb: b\nc: c\n port = 5210\nweb[x2]: w\nd[x150]: sh -c 'd ${PORT}'\ne: e\n ready = tcp://:$PORT"
	for _, c := range []struct {
		text string
		l    Loader
		want string
	}{
		{text, Loader{}, "5100; 0; 5210; 5001; 5449; 5500"},
		{text, Loader{Environ: []string{"PORT=80"}, Names: []string{"e"}}, "480"},
		{text, Loader{Environ: []string{"PORT=80"}, Flags: []Flag{flag("port", "3000")}, Names: []string{"web"}}, "3001"},
		{"web: w", Loader{Environ: []string{"PORT=/dev/ttyS0"}}, "0"},
		{"api: a $PORT", Loader{}, "5000"},
		{"web[x2]: w\n listen = :$PORT", Loader{}, "5000"},
	} {
		t.Run(c.want, func(t *testing.T) {
			if got := each(mustLoad(t, c.text, c.l), func(e *Entry) any { return e.PortOf(e.Count) }); got != c.want {
				t.Errorf("%q: the last instances have %s, want %s", c.text, got, c.want)
			}
		})
	}
}

func TestOrderAndSelection(t *testing.T) {
	t.Chdir(t.TempDir())
	const text = "web: w\n after = cache\ncache: c\nrelease: r\n after = db\ndb: d\nspare[x0]: s"
	describe := func(e *Entry) any { return fmt.Sprint(e.Name, e.Count, e.After) }
	for _, c := range []struct {
		text string
		l    Loader
		want string
	}{
		{text, Loader{}, "web1 [cache release]; cache1 [release]; release1 [db]; db1 []; spare0 [release]"},
		{text, Loader{Names: []string{"web", "spare"}, Concurrency: []string{"cache=2"}}, "web1 [cache]; cache2 []; spare1 []"},
		{"after = db\nweb: w\ndb: d\n after = disk\ndisk: k", Loader{}, "web1 [db]; db1 [disk]; disk1 []"},
		{"after = a, b\na: a\nb: b\nc: c", Loader{}, "a1 []; b1 []; c1 [a b]"},
		{"", Loader{Argv: []string{"/bin/my app", "$X"}, Total: "3"}, "my-app3 []"},
	} {
		t.Run(c.want, func(t *testing.T) {
			if got := each(mustLoad(t, c.text, c.l), describe); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestDropIns(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "d/00-all", "stop-signal = INT")
	write(t, "d/10-app", "restart = never\napp[x$N]: a")
	write(t, "d/20-db", "db: d")
	write(t, "d/20-db~", "db: old")
	write(t, "d/.env", "N=2")
	plan := mustLoad(t, "", Loader{Procfiles: []string{"d"}})
	got := each(plan, func(e *Entry) any {
		return fmt.Sprint(e.Name, e.Count, " ", e.Restart, " ", linux.SignalName(e.StopSignal))
	})
	expect(t, plan.Name+": "+got, "d: app2 never INT; db1 always INT")
}

func FuzzProcfile(f *testing.F) {
	f.Add("exit-codes = e:1\nafter = b\na[x${N:-2}][@*/5 * * * *]: x \\\n y # c\nb: z $PORT\n ready = http://:$PORT/\n listen = :80\nc: w\n tube = t\n on-exit = e:release")
	f.Add("on-signal = HUP:stop\nlogger = cat\nrelease: [\"a\"]\n env = A=\"${B:?c}\"\njobx2@@daily: a && b\n timezone = UTC")
	f.Fuzz(func(t *testing.T, text string) {
		text, err := guard.AsText(text, nil)
		if err != nil || strings.Contains(text, "/dev") {
			return
		}
		plan, err := (&Loader{Procfiles: []string{"-"}, EnvFiles: []string{os.DevNull}, streams: map[string]string{"-": text}}).Load()
		if err != nil {
			return
		}
		started := map[string]bool{}
		for _, e := range plan.InOrder() {
			if !environ.IsName(e.Name) || started[e.Name] || e.Count < 0 || slices.ContainsFunc(e.After, func(name string) bool { return !started[name] }) {
				t.Fatalf("bad entry %+v", e)
			}
			started[e.Name] = true
		}
	})
}
