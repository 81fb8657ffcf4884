package procfile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"tend/internal/environ"
	"tend/internal/guard"
)

func TestEnvironment(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, ".env", "A=dotenv\nB=dotenv\nC=dotenv\nD=dotenv\nSEEN=${B}")
	plan := mustLoad(t, "web[x2]: w\n env-file = late.env\n env = D=$C:$PORT\n env = J={\"a\": 1}",
		Loader{Environ: []string{"B=own", "C=own", "HOME=/root"}, Flags: []Flag{flag("env", "F=a$b #c")}})
	write(t, "late.env", "C=file\nD=file")
	env, _, err := environmentOf(plan, plan.Entries[0], 2)
	want := environ.Env{"A=dotenv", "B=own", "C=file", "D=file:5001", "F=a$b #c", "HOME=/root", `J={"a": 1}`, "PORT=5001", "PS=web.2",
		"PYTHONUNBUFFERED=1", "SEEN=own", "TEND_ENTRY=web", "TEND_INSTANCE=2"}
	if err != nil || !slices.Equal(env, want) {
		t.Fatalf("got %q (%v), want %q", env, err, want)
	}
	os.Remove("late.env")
	syscall.Mkfifo("late.env", 0o600)
	if _, _, err := environmentOf(plan, plan.Entries[0], 1); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Fatalf("a pipe as env-file gave %v, want it refused", err)
	}
}

func evaluate(plan *Plan, e *Entry, n int) environ.Environment {
	return plan.EnvironmentOf(e, n).Evaluate(new(guard.Reader))
}

// environmentOf returns the variables, the secrets and the first error.
func environmentOf(plan *Plan, e *Entry, n int) (environ.Env, []string, error) {
	env := evaluate(plan, e, n)
	return env.Env, env.Secrets, cmp.Or(env.Errors...)
}

func TestTheLoadSeesWhatAStartWill(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "vars", "NAME=web")
	plan := mustLoad(t, "web: w\n listen = unix:${HOME}/$SOCKET\n env = SOCKET=$NAME.sock\n env-file = vars\n user = daemon", Loader{Environ: []string{"HOME=/root"}})
	env := evaluate(plan, plan.Entries[0], 1)
	expect(t, plan.Entries[0].Listen.Addr, env.Get("HOME")+"/web.sock")
	if os.Geteuid() == 0 && env.Get("HOME") == "/root" {
		t.Error("HOME is root's, want that of the entry's user")
	}

	write(t, "stage", "live")
	write(t, "t.live", "7s")
	plan = mustLoad(t, "release: r\n secret = STAGE=stage\n secret = T=t.${STAGE}\n timeout = $T", Loader{})
	expect(t, plan.Entries[0].Timeout, 7*time.Second)
}

func TestNoneMayComeFromAVariable(t *testing.T) {
	t.Chdir(t.TempDir())
	const text = "secret = S\ntemplate = a b\numask = 077\nweb: w\n secret = ${D:-none}\n template = ${D:-none}\n after = $N\n umask = ${D:+027}$N"
	e := mustLoad(t, text, Loader{Environ: []string{"N=None"}}).Entries[0]
	if left := len(e.Secrets) + len(e.Templates) + len(e.After) + len(e.AfterProbes); left != 0 || e.Umask != nil {
		t.Errorf("%d items and the umask %v are left, want none", left, e.Umask)
	}
	write(t, "a.env", "A=1\nF=${NEXT:-}")
	write(t, "b.env", "B=2")
	for next, want := range map[string]string{"NEXT=b.env": "12", "NEXT=": ""} {
		plan := mustLoad(t, "web: w\n env-file = a.env\n env-file = ${F:-none}", Loader{Environ: []string{next}})
		env := evaluate(plan, plan.Entries[0], 1)
		expect(t, env.Get("A")+env.Get("B"), want)
		expect(t, len(env.Errors), 0)
	}
	expect(t, mustLoad(t, "tube = t\nweb: w\n tube = none # It was $QUEUE.", Loader{}).Entries[0].Kind, Daemon)
	_, err := load(t, "mail: m\n tube = ${T:-none}", Loader{})
	expectError(t, err, "[x$VAR]")
}

func TestEnvFileThatExistsCountsAtLoad(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "job.env", "TZ=Asia/Tokyo\nN=3")
	plan := mustLoad(t, "job[x$N][@daily]: a\n env-file = job.env\noff[x$N][@$NONE]: b", Loader{Environ: []string{"TEND_PORT=tcp://127.0.0.1:80"}})
	expect(t, each(plan, func(e *Entry) any { return fmt.Sprint(e.Count, " ", e.Zone) }), "3 Asia/Tokyo; 0 UTC")
}

func TestSecrets(t *testing.T) {
	t.Chdir(t.TempDir())
	const content = "SECRET $A \"b\" 'c' #d\r\n${e}"
	write(t, "pw", content+"\n\r\n\n")
	write(t, "crlf", "SECRET\r\n")
	write(t, "bom", "\ufeffSECRET\r\n")
	write(t, "nul", "SECRET\x00")
	write(t, "big", strings.Repeat("SECRET", 1<<15))
	write(t, "x.env", "PW_FILE=pw")
	write(t, "url.env", "A=${A:-}\nDB=pg://app:$PW@db")
	if err := syscall.Mkfifo("fifo", 0o600); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ settings, environ, want, wantError string }{
		"from the environment":              {settings: "secret = PW", environ: "PW_FILE=pw", want: content},
		"from an env-file":                  {settings: "secret = PW\n env-file = x.env", want: content},
		"from an env line":                  {settings: "secret = A, PW\n env = D=.\n env = PW_FILE=$D/pw", want: content},
		"named file":                        {settings: "secret = PW\n secret = PW=${D:-.}/pw", environ: "PW=other PW_FILE=nul", want: content},
		"set directly":                      {settings: "secret = PW", environ: "PW=direct", want: "direct"},
		"empty is unset":                    {settings: "secret = PW", environ: "PW= PW_FILE=crlf", want: "SECRET"},
		"byte order mark":                   {settings: "secret = PW=bom", want: "SECRET"},
		"with a default":                    {settings: "secret = PW\n env = PW=${PW:-dev}", environ: "PW_FILE=pw", want: content},
		"both":                              {settings: "secret = PW", environ: "PW=SECRET PW_FILE=pw", wantError: "secret PW: both $PW and $PW_FILE are set"},
		"both by an env line":               {settings: "secret = PW\n env = PW=x", environ: "PW_FILE=pw", wantError: "both $PW and $PW_FILE"},
		"used by an env-file":               {settings: "secret = PW\n env-file = url.env", environ: "PW_FILE=pw", wantError: "secret PW: url.env:2 uses it, and is read before any secret"},
		"direct, used by an env-file":       {settings: "secret = PW\n env-file = url.env", environ: "PW=direct", want: "direct"},
		"used by a line that is overridden": {settings: "secret = PW\n env-file = url.env\n env = DB=pg://u:$PW@db", environ: "PW_FILE=pw", want: content},
		"missing":                           {settings: "secret = PW", environ: "PW_FILE=SECRET", wantError: "secret PW: $PW_FILE: no such file"},
		"unset path":                        {settings: "secret = PW=$WHERE", wantError: "$WHERE is not set"},
		"NUL":                               {settings: "secret = PW=nul", wantError: "NUL"},
		"too long":                          {settings: "secret = PW=big", wantError: "128 KiB"},
		"pipe":                              {settings: "secret = PW=fifo", wantError: "not a regular file"},
		"device":                            {settings: "secret = PW=/dev/zero", wantError: "not a regular file"},
	} {
		t.Run(name, func(t *testing.T) {
			plan := mustLoad(t, "web: w\n "+c.settings+"\n env = URL=<$PW>", Loader{Environ: strings.Fields(c.environ)})
			env, secrets, err := environmentOf(plan, plan.Entries[0], 1)
			if c.wantError != "" {
				expectError(t, err, c.wantError)
				return
			}
			_, hasFile := env.Lookup("PW_FILE")
			expect(t, err, nil)
			expect(t, env.Get("PW"), c.want)
			expect(t, env.Get("URL"), "<"+c.want+">")
			expect(t, hasFile, false)
			expectList(t, secrets, c.want)
		})
	}
}

func TestASecretThatIsMissingHidesNoOther(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "d", "read\n")
	plan := mustLoad(t, "web: w\n secret = A=absent\n secret = B C\n secret = D=d", Loader{Environ: []string{"C=direct"}})
	_, secrets, err := environmentOf(plan, plan.Entries[0], 1)
	expectList(t, secrets, "direct", "read")
	if !errors.Is(err, environ.ErrSecret) {
		t.Errorf("got %v, want ErrSecret", err)
	}
}

func TestLoadTouchesOnlyWhatItNeeds(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "n", "3\n")
	// Opening a pipe waits for a writer, so the load ends only if it leaves these alone.
	for _, name := range []string{"a.env", "a.pw", "b.env", "c.env", "d.pw"} {
		if err := syscall.Mkfifo(name, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(t, "d.env", "TZ=Asia/Tokyo\n")
	plan := mustLoad(t, `
a: a $X
 env-file = a.env
 secret = S=a.pw
 dir = $D
 health = http://$HOST:$PORT/
b[@every 1s]: b
 env-file = b.env
c[@daily]: c
 env-file = c.env
 timezone = UTC
d[@daily]: d
 env-file = d.env
 secret = S=d.pw
e[x$N]: e
 secret = N=n`, Loader{})
	expect(t, plan.Entries[3].Zone.String(), "Asia/Tokyo")
	expect(t, plan.Entries[4].Count, 3)
}

func TestReleaseMayWriteTheFilesEnvFile(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		"env-file = x.env\nrelease: r\n after = db\ndb: d\nweb: w\njob: j\n once = true": "true; true; false; false",
		"env-file = x.env\nafter = setup\nsetup: s\n once = true\nweb: w":                "true; false",
		"release: r\n env-file = x.env":                                                  "false",
	} {
		t.Run(want, func(t *testing.T) {
			plan := mustLoad(t, text, Loader{})
			expect(t, each(plan, func(e *Entry) any {
				_, _, err := environmentOf(plan, e, 1)
				return err == nil
			}), want)
		})
	}
}

func TestAFileThatOverridesDotenv(t *testing.T) {
	for name, c := range map[string]struct {
		file, text      string
		loader          Loader
		want, wantError string
	}{
		"local differs":           {file: ".env.local", text: "\nDB=SECRET", wantError: ".env.local:2: DB differs from .env"},
		"production differs":      {file: ".env.production", text: "DB=SECRET", wantError: "-e none"},
		"the mode's file differs": {file: ".env.test.local", text: "DB=SECRET", loader: Loader{Environ: []string{"NODE_ENV=test"}}, wantError: "-e .env"},
		"beyond tend":             {file: ".env.local", text: "DB=$(SECRET)", wantError: "DB differs"},
		"cannot be expanded":      {file: ".env.local", text: "DB=${SECRET:?}", wantError: "DB differs"},
		"another mode":            {file: ".env.production", text: "DB=real", loader: Loader{Environ: []string{"RAILS_ENV=test"}}, want: "dev [.env]"},
		"the same":                {file: ".env.local", text: "DB='dev'\nOTHER=1\nstray", want: "dev [.env]"},
		"set already":             {file: ".env.local", text: "DB=real", loader: Loader{Environ: []string{"DB=own"}}, want: "own [.env]"},
		"named":                   {file: ".env.local", text: "DB=real", loader: Loader{EnvFiles: []string{".env", ".env.local"}}, want: "real [.env .env.local]"},
		"none":                    {file: ".env.local", text: "DB=real", loader: Loader{EnvFiles: []string{"none"}}, want: " []"},
		"none by variable":        {file: ".env.local", text: "DB=real", loader: Loader{Environ: []string{"TEND_ENV_FILE=none"}}, want: " []"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			write(t, ".env", "DB=dev")
			write(t, c.file, c.text)
			if c.wantError != "" {
				_, err := load(t, "web: w", c.loader)
				expectError(t, err, c.wantError)
				return
			}
			plan := mustLoad(t, "web: w", c.loader)
			expect(t, fmt.Sprint(plan.Env.Get("DB"), " ", plan.EnvFiles), c.want)
		})
	}
}

func TestUnsetVariableInAnEnvFileIsNoted(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, ".env", "A=${X:-}$X\nB=pg://${X}/")
	expectList(t, mustLoad(t, "web: w", Loader{}).Notes, ".env:2: $X is not set, so B has nothing in its place; set it, write ${X:-}, or use single quotes to keep the $ as text")
}

func TestLinkVariablesAreNoSettings(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, variables := range []string{"TEND_PORT=udp://10.0.0.1:53", "TEND_PORT=sctp://[fd00::1]:9", "TEND_NAME=/web/tend TEND_ENV_FILE=/of/theirs TEND_PORT=tcp://172.17.0.2:80"} {
		t.Run(variables, func(t *testing.T) {
			plan := mustLoad(t, "name = app\nweb: w $PORT", Loader{Environ: strings.Fields(variables)})
			expect(t, plan.Name, "app")
			expect(t, plan.Entries[0].Port, 5000)
		})
	}
}

func TestAModeThatTheProcfileSetsCounts(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, ".env", "DB=dev\nRAILS_ENV=development")
	write(t, ".env.staging", "DB=SECRET")
	for _, text := range []string{"env = RAILS_ENV=staging\nweb: w", "a: a\nweb: w\n env = RAILS_ENV=staging", "web: NODE_ENV=staging w"} {
		t.Run(text, func(t *testing.T) {
			_, err := load(t, text, Loader{})
			expectError(t, err, ".env.staging:1: DB differs")
		})
	}
	mustLoad(t, "web: w\noff[x0]: RAILS_ENV=staging a\nother: RAILS_ENV=staging a", Loader{Names: []string{"web"}})
	mustLoad(t, "web: w\noff[x0]: RAILS_ENV=staging a", Loader{})
}

func TestDotenvCannotUseASecret(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, ".env", "PW=dev\nDB=pg://app:$PW@db")
	write(t, "pw", "SECRET")
	plan := mustLoad(t, "web: w\n secret = PW=pw", Loader{})
	_, _, err := environmentOf(plan, plan.Entries[0], 1)
	expectError(t, err, ".env:2 uses it")
}

func TestAnEnvFileGivesASecretWholeOrIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	const refused = ".env:1 uses it"
	for _, c := range []struct{ file, value, secret, want string }{
		{file: ".env", value: "pg://u:${PW}@db", secret: "a#b", want: "pg://u:a%23b@db"},
		{file: ".env", value: "pg://u:${PW}@db", secret: "a%41b", want: refused},
		{file: ".env", value: "http://h/?token=${PW}", secret: "a+b", want: refused},
		{file: ".env", value: "pg://u:${PW|url}@db", secret: "a%41b", want: "pg://u:a%2541b@db"},
		{file: "own.env", value: "pg://u:${PW}@db", secret: "a%41b", want: "pg://u:a%2541b@db"},
	} {
		write(t, ".env", "")
		write(t, "own.env", "")
		write(t, c.file, "URL="+c.value)
		plan := mustLoad(t, "web: w\n secret = PW\n env-file = own.env", Loader{Environ: []string{"PW=" + c.secret}})
		env, _, err := environmentOf(plan, plan.Entries[0], 1)
		if c.want == refused {
			expectError(t, err, refused)
		} else if got := env.Get("URL"); got != c.want || err != nil {
			t.Errorf("%+v: got %q (%v)", c, got, err)
		}
	}
}

func TestASecretThatAnEnvFileUsesHasAValue(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, file := range []string{".env", "own.env"} {
		for _, variables := range [][]string{nil, {"PW="}} {
			for value, isRefused := range map[string]bool{"${PW}": true, "$PW": true, "${PW:-}": false, "${PW:+:$PW@}": false} {
				write(t, ".env", "")
				write(t, "own.env", "")
				write(t, file, "URL=redis://"+value)
				plan := mustLoad(t, "web: w\n secret = PW\n env-file = own.env", Loader{Environ: variables})
				_, _, err := environmentOf(plan, plan.Entries[0], 1)
				if isRefused {
					expectError(t, err, file+":1: $PW is")
				} else if err != nil {
					t.Errorf("%s in %s: %v", value, file, err)
				}
			}
		}
	}
}

func TestAnEmptyFileIsUnsetAndLogged(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "empty", "")
	plan := mustLoad(t, "web: w\n secret = PW", Loader{Environ: []string{"PW_FILE=empty", "PW="}})
	env := evaluate(plan, plan.Entries[0], 1)
	_, isSet := env.Lookup("PW")
	expect(t, isSet, false)
	expect(t, errors.Join(env.Errors...), nil)
	expectList(t, env.Warnings, "secret PW: its file is empty, so it counts as not set")
}

func TestACrontabsEscapeIsNoted(t *testing.T) {
	t.Chdir(t.TempDir())
	expectList(t, mustLoad(t, `a[@daily]: date "+\%F"`+"\n"+`b: date "+\%F"`, Loader{}).Notes, `Procfile:1: only a crontab needs \%, and in quotes the backslash stays; write %`)
}

func TestACommandTakesNoFilter(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := load(t, "web: w ${PW|url}", Loader{})
	expectError(t, err, "env = NAME=${PW|url}")
}

func TestAPortSettingIsNoDifferenceBetweenEnvFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, ".env", "PORT=3000")
	write(t, ".env.local", "PORT=3000")
	expect(t, mustLoad(t, "port = 8080\nweb: w", Loader{}).Env.Get("PORT"), "8080")
}

func TestPasswordOfAURL(t *testing.T) {
	t.Chdir(t.TempDir())
	plan := mustLoad(t, "web: w\n secret = S\n env = A=pg://u:$S@db\n env = B=pg://u:$V@db\n env = C=pg://u:${S|raw}@db", Loader{Environ: []string{"S=p%40/", "V=p%40"}})
	env := evaluate(plan, plan.Entries[0], 1)
	expectList(t, env.Env[:3], "A=pg://u:p%2540%2F@db", "B=pg://u:p%40@db", "C=pg://u:p%40/@db")
}

func TestATerminalHasNoPager(t *testing.T) {
	t.Chdir(t.TempDir())
	for variable, want := range map[string]string{"A=1": "cat; ", "PAGER=less": "less; less"} {
		plan := mustLoad(t, "a: a\n tty = true\nb: b", Loader{Environ: []string{variable}})
		expect(t, each(plan, func(e *Entry) any { return evaluate(plan, e, 1).Get("PAGER") }), want)
	}
}

func TestAProcfileOnANamedPipeKeepsItsWriter(t *testing.T) {
	t.Chdir(t.TempDir())
	syscall.Mkfifo("pipe", 0o600)
	for range 100 {
		go os.WriteFile("pipe", []byte("web: w"), 0)
		expect(t, len(mustLoad(t, "", Loader{Procfiles: []string{"pipe"}}).Entries), 1)
	}
}

func TestTheLoadFollowsAVariableThroughEnvFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "a.env", "ONE=1\nSTEM=b\nNEXT=$STEM.env\nN=9")
	write(t, "b.env", "TWO=2\nN=$ONE$TWO\nONE=7")
	write(t, "c.env", "N=$ONE$TEND_INSTANCE")
	plan := mustLoad(t, "env-file = a.env\na[x$N]: a\nb[x$N]: b\n env-file = $NEXT\nc[x$M]: c\n env-file = c.env\n env = M=${N}0", Loader{})
	expect(t, each(plan, func(e *Entry) any { return e.Count }), "9; 12; 110")
}
