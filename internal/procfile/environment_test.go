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
}

func TestNoneMayComeFromAVariable(t *testing.T) {
	t.Chdir(t.TempDir())
	e := mustLoad(t, "mkdir = a\nsecret = S\nweb: w\n mkdir = ${D:-none}\n secret = ${D:-none}\n template = ${D:-none}\n after = $N", Loader{Environ: []string{"N=None"}}).Entries[0]
	expect(t, []any{e.Folders, e.Secrets, e.Templates, e.After, e.AfterProbes}, "[[] [] [] [] []]")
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
		"from the environment":              {"secret = PW", "PW_FILE=pw", content, ""},
		"from an env-file":                  {"secret = PW\n env-file = x.env", "", content, ""},
		"from an env line":                  {"secret = A, PW\n env = D=.\n env = PW_FILE=$D/pw", "", content, ""},
		"named file":                        {"secret = PW\n secret = PW=${D:-.}/pw", "PW=other PW_FILE=nul", content, ""},
		"set directly":                      {"secret = PW", "PW=direct", "direct", ""},
		"empty is unset":                    {"secret = PW", "PW= PW_FILE=crlf", "SECRET", ""},
		"byte order mark":                   {"secret = PW=bom", "", "SECRET", ""},
		"with a default":                    {"secret = PW\n env = PW=${PW:-dev}", "PW_FILE=pw", content, ""},
		"both":                              {"secret = PW", "PW=SECRET PW_FILE=pw", "", "secret PW: both $PW and $PW_FILE are set"},
		"both by an env line":               {"secret = PW\n env = PW=x", "PW_FILE=pw", "", "both $PW and $PW_FILE"},
		"used by an env-file":               {"secret = PW\n env-file = url.env", "PW_FILE=pw", "", "secret PW: url.env:2 uses it, and is read before any secret"},
		"direct, used by an env-file":       {"secret = PW\n env-file = url.env", "PW=direct", "direct", ""},
		"used by a line that is overridden": {"secret = PW\n env-file = url.env\n env = DB=pg://u:$PW@db", "PW_FILE=pw", content, ""},
		"missing":                           {"secret = PW", "PW_FILE=SECRET", "", "secret PW: $PW_FILE: no such file"},
		"unset path":                        {"secret = PW=$WHERE", "", "", "$WHERE is not set"},
		"NUL":                               {"secret = PW=nul", "", "", "NUL"},
		"too long":                          {"secret = PW=big", "", "", "128 KiB"},
		"pipe":                              {"secret = PW=fifo", "", "", "not a regular file"},
		"device":                            {"secret = PW=/dev/zero", "", "", "not a regular file"},
	} {
		t.Run(name, func(t *testing.T) {
			plan := mustLoad(t, "web: w\n "+c.settings+"\n env = URL=<$PW>", Loader{Environ: strings.Fields(c.environ)})
			env, secrets, err := environmentOf(plan, plan.Entries[0], 1)
			if c.wantError != "" {
				expectError(t, err, c.wantError)
				return
			}
			_, hasFile := env.Lookup("PW_FILE")
			expect(t, []any{env.Get("PW"), env.Get("URL"), secrets, hasFile, err}, fmt.Sprintf("[%s <%[1]s> [%[1]s] false <nil>]", c.want))
		})
	}
}

func TestASecretThatIsMissingHidesNoOther(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "d", "read\n")
	plan := mustLoad(t, "web: w\n secret = A=absent\n secret = B C\n secret = D=d", Loader{Environ: []string{"C=direct"}})
	_, secrets, err := environmentOf(plan, plan.Entries[0], 1)
	expect(t, secrets, "[direct read]")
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
	write(t, "d.EnvLines", "TZ=Asia/Tokyo\n")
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
 env-file = d.EnvLines
 secret = S=d.pw
e[x$N]: e
 secret = N=n`, Loader{})
	expect(t, plan.Entries[3].Zone.String(), "Asia/Tokyo")
	expect(t, plan.Entries[4].Count, "3")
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

func TestLayeredEnvFiles(t *testing.T) {
	for name, c := range map[string]struct {
		file, text      string
		loader          Loader
		want, wantError string
	}{
		"local differs":      {".env.local", "\nDB=SECRET", Loader{}, "", ".env.local:2: DB differs from .env"},
		"production differs": {".env.production", "DB=SECRET", Loader{}, "", "-e none"},
		"the stage differs":  {".env.test.local", "DB=SECRET", Loader{Environ: []string{"NODE_ENV=test"}}, "", "-e .env"},
		"beyond tend":        {".env.local", "DB=$(SECRET)", Loader{}, "", "DB differs"},
		"another stage":      {".env.production", "DB=real", Loader{Environ: []string{"RAILS_ENV=test"}}, "dev [.env]", ""},
		"the same":           {".env.local", "DB='dev'\nOTHER=1\nstray", Loader{}, "dev [.env]", ""},
		"set already":        {".env.local", "DB=real", Loader{Environ: []string{"DB=own"}}, "own [.env]", ""},
		"named":              {".env.local", "DB=real", Loader{EnvFiles: []string{".env", ".env.local"}}, "real [.env .env.local]", ""},
		"none":               {".env.local", "DB=real", Loader{EnvFiles: []string{"none"}}, " []", ""},
		"none by variable":   {".env.local", "DB=real", Loader{Environ: []string{"TEND_ENV_FILE=none"}}, " []", ""},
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
	expect(t, mustLoad(t, "web: w", Loader{}).Notes, "[.env:2: $X is not set, so B has nothing in its place; set it, or write ${X:-}]")
}

func TestLinkVariablesAreNoSettings(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, environ := range []string{"TEND_PORT=udp://10.0.0.1:53", "TEND_PORT=sctp://[fd00::1]:9", "TEND_NAME=/web/tend TEND_ENV_FILE=/of/theirs TEND_PORT=tcp://172.17.0.2:80"} {
		t.Run(environ, func(t *testing.T) {
			plan := mustLoad(t, "name = app\nweb: w $PORT", Loader{Environ: strings.Fields(environ)})
			expect(t, []any{plan.Name, plan.Entries[0].Port}, "[app 5000]")
		})
	}
}

func TestAStageThatTheProcfileSetsCounts(t *testing.T) {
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

func TestAnEmptyFileIsUnsetAndLogged(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "empty", "")
	plan := mustLoad(t, "web: w\n secret = PW", Loader{Environ: []string{"PW_FILE=empty", "PW="}})
	env := evaluate(plan, plan.Entries[0], 1)
	_, isSet := env.Lookup("PW")
	expect(t, []any{isSet, env.Errors, env.Warnings}, "[false [] [secret PW: its file is empty, so it counts as not set]]")
}

func TestACrontabsEscapeIsNoted(t *testing.T) {
	t.Chdir(t.TempDir())
	expect(t, mustLoad(t, `a[@daily]: date "+\%F"`+"\n"+`b: date "+\%F"`, Loader{}).Notes, `[Procfile:1: only a crontab needs \%, and in quotes the backslash stays; write %]`)
}

func TestACommandTakesNoFilter(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := load(t, "web: w ${PW|url}", Loader{})
	expectError(t, err, "env = NAME=${PW|url}")
}

func TestAPortSettingIsNoDifferenceBetweenLayers(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, ".env", "PORT=3000")
	write(t, ".env.local", "PORT=3000")
	expect(t, mustLoad(t, "port = 8080\nweb: w", Loader{}).Env.Get("PORT"), "8080")
}

func TestPasswordOfAURL(t *testing.T) {
	t.Chdir(t.TempDir())
	plan := mustLoad(t, "web: w\n secret = S\n env = A=pg://u:$S@db\n env = B=pg://u:$V@db\n env = C=pg://u:${S|raw}@db", Loader{Environ: []string{"S=p%40/", "V=p%40"}})
	env := evaluate(plan, plan.Entries[0], 1)
	expect(t, env.Env[:3], "[A=pg://u:p%2540%2F@db B=pg://u:p%40@db C=pg://u:p%40/@db]")
}

func TestATerminalHasNoPager(t *testing.T) {
	t.Chdir(t.TempDir())
	for environ, want := range map[string]string{"A=1": "cat; ", "PAGER=less": "less; less"} {
		plan := mustLoad(t, "a: a\n tty = true\nb: b", Loader{Environ: []string{environ}})
		expect(t, each(plan, func(e *Entry) any { return evaluate(plan, e, 1).Get("PAGER") }), want)
	}
}
