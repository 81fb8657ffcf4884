package procfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestEnvironment(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, ".env", "A=dotenv\nB=dotenv\nC=dotenv\nD=dotenv\nSEEN=${B}")
	plan := mustLoad(t, "web[x2]: w\n env-file = late.env\n env = D=$C:$PORT\n env = J={\"a\": 1}\n user = $WHO",
		Loader{Environ: []string{"B=own", "C=own", "HOME=/root"}, Flags: []Flag{flag("env", "F=a$b #c")}})
	write(t, "late.env", "C=file\nD=file\nWHO=app")
	env, _, err := environmentOf(plan, plan.Entries[0], 2, Hooks{Login: func(user string) ([]string, error) { return []string{"HOME=/home/" + user}, nil }})
	want := Env{"A=dotenv", "B=own", "C=file", "D=file:5001", "F=a$b #c", "HOME=/home/app", `J={"a": 1}`, "PORT=5001", "PS=web.2",
		"PYTHONUNBUFFERED=1", "SEEN=own", "TEND_ENTRY=web", "TEND_INSTANCE=2", "WHO=app"}
	if err != nil || !slices.Equal(env, want) {
		t.Fatalf("got %q (%v), want %q", env, err, want)
	}
	os.Remove("late.env")
	syscall.Mkfifo("late.env", 0o600)
	if _, _, err := environmentOf(plan, plan.Entries[0], 1, Hooks{}); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Fatalf("a pipe as env-file gave %v, want it refused", err)
	}
}

// environmentOf returns the variables, the secrets and the first error.
func environmentOf(plan *Plan, e *Entry, n int, hooks Hooks) (Env, []string, error) {
	env := plan.Environment(e, n, hooks)
	env.RequireSecrets(e)
	return env.Env, env.Secrets, cmp.Or(env.Errors...)
}

func dotenv(text string) (Env, Problems) {
	env := &Environment{Env: Env{"SET=yes"}}
	file, problems := parseEnvFile(".env", text)
	env.apply(file.lines, "")
	for _, err := range env.Errors {
		problems = append(problems, Problem{Message: err.Error()})
	}
	return env.Env, problems
}

func TestDotenv(t *testing.T) {
	for text, want := range map[string]string{
		"V=20 GeV ": "20 GeV", "export V = x # why": "x", "V=a#b": "a#b", "V=#fff": "#fff", "V= # none": "", "V=it's": "it's",
		`V='a\n ${SET} # \'b\''`: `a\n ${SET} # 'b'`, `V="a\n\"b\" \\ \d \${SET}" # c`: "a\n\"b\" \\ \\d ${SET}", "V='a\n#b'\nW=1": "a\n#b",
		"V=${SET}-${NONE:-${SET}}": "yes-yes", "V=$2y$10$abc$SETx$UNSET": "$2y$10$abc$SETx$UNSET", `V=C:\new\$SET`: `C:\new$SET`,
		`V=pg://$SET/x`: "pg://yes/x", `V="$SET"`: "yes", `V='$SET'`: "$SET", "V=pa$$SET": "pa$$SET", "low=1\n_=2\nV=$low$_": "$low$_",
		"V=a`b$(c": "a`b$(c", "V=\"see `a`\"": "see `a`", "V='$(a) `b`'": "$(a) `b`", `V="\$(a)"`: "$(a)", `V="a $(b)"`: "a $(b)",
		"W='${SET}'\nV=${W}": "${SET}", "V=1\nV=2": "2",
	} {
		t.Run(text, func(t *testing.T) {
			env, problems := dotenv(text)
			if got, ok := env.Lookup("V"); got != want || !ok || problems != nil {
				t.Errorf("%q: got %q, %v; want %q", text, got, problems, want)
			}
		})
	}
}

func TestDotenvRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"A='x\ny'\nSECRET": ".env:3: not NAME=value", `A="SECRET`: "never closed", `A="x"SECRET`: "closing quote", "A=${!SECRET}": "single quotes",
		"A=`SECRET #y`": "backticks", "A=x`SECRET`": "secret = NAME=PATH", `A="$(cat SECRET)"`: "secret = NAME=PATH",
		`A="pg://app:$(cat SECRET)@db"`:               "runs no $(…)",
		"A=xx\n" + strings.Repeat("A=${A}${A}\n", 99): "128 KiB",
	} {
		t.Run(want, func(t *testing.T) {
			if _, problems := dotenv(text); !strings.Contains(problems.Error(), want) || strings.Contains(problems.Error(), "SECRET") {
				t.Errorf("%.30q: got %v, want %q", text, problems, want)
			}
		})
	}
}

func FuzzDotenv(f *testing.F) {
	f.Add("export A = \"x\\n${B:-y}\" # c\nB='z\nw'\nC=${A}")
	f.Fuzz(func(t *testing.T, text string) {
		env, _ := dotenv(text)
		for _, pair := range env {
			if name, value, _ := strings.Cut(pair, "="); !isName(name) || env.Get(name) != value {
				t.Fatalf("bad variable %q", pair)
			}
		}
	})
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
			env, secrets, err := environmentOf(plan, plan.Entries[0], 1, Hooks{})
			if c.wantError != "" {
				expectError(t, err, c.wantError)
				return
			}
			_, hasFile := env.Lookup("PW_FILE")
			expect(t, []any{env.Get("PW"), env.Get("URL"), secrets, hasFile, err}, fmt.Sprintf("[%s <%[1]s> [%[1]s] false <nil>]", c.want))
		})
	}
}

func TestSecretHooks(t *testing.T) {
	t.Chdir(t.TempDir())
	plan := mustLoad(t, "web: w\n secret = A=absent\n secret = B C\n secret = D=d", Loader{Environ: []string{"C=direct"}})
	_, secrets, err := environmentOf(plan, plan.Entries[0], 1, Hooks{Read: func(path, _ string, _ int) (string, Writers, error) {
		if path == "absent" {
			return "", nil, fs.ErrNotExist
		}
		return "read\n", nil, nil
	}})
	expect(t, secrets, "[direct read]")
	if !errors.Is(err, ErrSecret) {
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
				_, _, err := environmentOf(plan, e, 1, Hooks{})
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
	_, _, err := environmentOf(plan, plan.Entries[0], 1, Hooks{})
	expectError(t, err, ".env:2 uses it")
}

func TestASecretThatIsUsedHasAValue(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "empty", "\n")
	const optional = ""
	for text, want := range map[string]string{
		"w --pass $PW":                                "its command: $PW",
		`["sh", "-c", "w ${PW}"]`:                     "its command: $PW",
		"w\n env = URL=pg://u:${PW}@db":               "env URL: $PW",
		"w\n env = A=${PW|url}\n env = PW=${PW:-dev}": "env A: $PW",
		"w\n health = exec ping -a $PW":               "exec ping -a $PW: $PW",
		"w\n ready = http://h/ \"X-Key: $PW\"":        "$PW",
		"w\n after = $PW":                             "$PW",
		"w\n dir = /$PW":                              "dir: $PW",
		"w":                                           optional,
		"w $PWD ${PW_2}":                              optional,
		"w ${PW:+--pass $PW}":                         optional,
		`test -n "${PW:-}" && w $PW`:                  optional,
		"w $A\n env = A=${PW|url:-}":                  optional,
		"w $PW\n env = PW=${PW:-dev}":                 optional,
		"w\n env = A='$PW'":                           optional,
	} {
		for environ, cause := range map[string]string{"A=1": " is not set", "PW=": " is empty", "PW_FILE=empty": " has an empty file"} {
			plan := mustLoad(t, "secret = PW\nweb: "+text, Loader{Environ: []string{environ}})
			_, _, err := environmentOf(plan, plan.Entries[0], 1, Hooks{})
			message := fmt.Sprint(err)
			if want == optional && err != nil || want != optional && !(strings.Contains(message, want+cause) && strings.Contains(message, "${PW:-}")) {
				t.Errorf("%q with %s: got %v, want %q", text, environ, err, want)
			}
		}
	}
}

func TestAnEmptyFileIsUnsetAndLogged(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "empty", "")
	plan := mustLoad(t, "web: w\n secret = PW", Loader{Environ: []string{"PW_FILE=empty", "PW="}})
	env := plan.Environment(plan.Entries[0], 1, Hooks{})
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
	env := plan.Environment(plan.Entries[0], 1, Hooks{})
	expect(t, env.Env[:3], "[A=pg://u:p%2540%2F@db B=pg://u:p%40@db C=pg://u:p%40/@db]")
}

func TestATerminalHasNoPager(t *testing.T) {
	t.Chdir(t.TempDir())
	for environ, want := range map[string]string{"A=1": "cat; ", "PAGER=less": "less; less"} {
		plan := mustLoad(t, "a: a\n tty = true\nb: b", Loader{Environ: []string{environ}})
		expect(t, each(plan, func(e *Entry) any { return plan.Environment(e, 1, Hooks{}).Get("PAGER") }), want)
	}
}
