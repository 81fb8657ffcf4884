package shellwords

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

var variables = map[string]string{"A": "one", "SPACED": " two  words ", "EMPTY": "", "SYNTAX": `a;b "c" $A \`, "LINES": "x\ny\tz"}

func lookup(name string) (string, bool) {
	value, ok := variables[name]
	return value, ok
}

func TestSimpleCommands(t *testing.T) {
	for line, want := range map[string]string{
		`app  -x	y # why`:                  `app|-x|y`,
		`app a#b '# c' "d # e"`:            `app|a#b|# c|d # e`,
		`app $SPACED "$SPACED"`:            `app|two|words| two  words `,
		`app $EMPTY "$EMPTY" ''`:           `app||`,
		`app $SYNTAX`:                      `app|a;b|"c"|$A|\`,
		`app ${NONE:-a b} ${A:+-v}`:        `app|a|b|-v`,
		`app ${EMPTY-x} ${EMPTY:-y}`:       `app|y`,
		`app a\ b \$A 5$ x~ {a}`:           `app|a b|$A|5$|x~|{a}`,
		`X=1 Y="$X $A" app $X`:             `X=1|Y=1 one|app`,
		`exec app`:                         `app`,
		`X=1 exec env Y=$A app Z=2`:        `X=1|Y=one|app|Z=2`,
		`env -i app`:                       `env|-i|app`,
		`env`:                              `env`,
		`echo -n hello`:                    `echo|-n|hello`,
		`["app", "a b", "$A", "#"] # note`: `app|a b|$A|#`,
		`[ "app" ]`:                        `app`,
		"app \xff\xfe":                     "app|\xff\xfe",
	} {
		t.Run(line, func(t *testing.T) {
			c, err := Parse(line)
			if err != nil || c.Construct != "" {
				t.Errorf("got construct %q and error %v, want a simple command", c.Construct, err)
				return
			}
			argv, assigned, err := c.Expand(lookup)
			if got := strings.Join(append(assigned, argv...), "|"); got != want || err != nil {
				t.Errorf("%s: got %s (%v), want %s", line, got, err, want)
			}
		})
	}
}

func TestConstructsThatNeedAShell(t *testing.T) {
	for line, want := range map[string]string{
		"a && b": "&&", "a|b": "|", "a; b": ";", "a > f": ">", "a 2>&1": ">&", "a &": "&", "a # it's\nb": "\n", "(a)": "(",
		"a *.txt": "*", "a ~/x": "~", "P=~/x a": "~", "a $(b)": "$(", "a `b`": "`", "a $1": "$1", `a "$$"`: "$$",
		"a ${A%x}": "this form of ${…}", "a $RANDOM": "$RANDOM", "cd /x": "cd", "X=1 exit 3": "exit", "! a": "!",
		"X=1": "an assignment with no command", `echo 'a\n'`: "echo", "exec -c x y": "exec", `[ "$A" = 1 ] && b`: "[",
		`a "$(b "c # d")" $'e\'f'`: "$(",
	} {
		t.Run(line, func(t *testing.T) {
			c, err := Parse(line + " # it's a comment")
			if c.Construct != want || c.Source != line || err != nil {
				t.Errorf("%s: construct %q, source %q, error %v; want %q", line, c.Construct, c.Source, err, want)
			}
		})
	}
}

func TestBashisms(t *testing.T) {
	for want, lines := range map[string][]string{
		"&>": {"./migrate &> /dev/null", "a &>>log", "x=$(a &>log)"}, ">&FILE": {"a >& log"}, "|&": {"a |& b"}, "<<<": {"a <<< $B"},
		"<(": {"a <(b)", `a "$(b <(c))"`}, "((": {"for ((i=0;i<3;i++)); do a; done"}, "[[": {"if [[ -n $A ]]; then a; fi"},
		"source": {"source env/bin/activate && a", "cd /x; A=1 source b"}, "pushd": {"pushd /x"}, "set pipefail": {"set -euo pipefail; a | b"},
		"wait -n": {"a & b & wait -n"}, "echo -e": {`echo -e 'a\n'`, `echo -n -e 'a\n'`}, "[ ==": {`[ "$A" == b ] && c`}, "trap SIG…": {"trap 'exit' SIGTERM", "trap - SIGTERM"},
		"{a,b}": {"mkdir /x/{a,b}", "a {1..3}", `a {"b",$C}`}, "$'": {`a $'\t'`}, "$RANDOM": {`sleep "$RANDOM"`, "sleep $((RANDOM % 300))", "sleep $((1+(RANDOM%9)))", "a `b $RANDOM`"},
		"$(<FILE)": {"PW=$(</run/secrets/pw) a", `a "$( < $F )"`}, "**": {"a $((2**20))"}, "kill -SIG…": {"kill -SIGHUP 1", "kill -s SIGHUP 1"},
		"read -s": {"read -r -s A"}, "ulimit -u": {"ulimit -u 100; a"}, "V=(…)": {"A=(b c); d"}, "V+=": {"A+=b c"},
		"/dev/tcp": {"until (echo > /dev/tcp/db/5432) 2>/dev/null; do sleep 1; done", `exec 3<>"/dev/tcp/$H/80"`}, "/dev/udp": {"a >/dev/udp/h/1"},
		"[^": {"rm [^a]*"}, "printf %q": {"printf '%q' $A"}, `printf \x`: {`printf '\x41'`}, "test -v": {"test -v A"}, "[ -v": {"[ -v A ] && b"}, "type -p": {"type -p a"},
		"NN>":    {"exec 200>lock; a", "(flock 9; a) 200>lock"},
		"${V/…}": {"a ${URL/a/b}"}, "${V:N}": {`a "${SHA:0:7}"`, "a ${A: -1}"}, "${V^…}": {"a ${A^^}"}, "${!V}": {"a ${!A}"},
		"": {
			"a > log 2>&1 &", "a & > log", "a >&2", "a 2>&-", "a >&$FD", "a && (b; c)", "a $((1 + (2)))", "a '&>' \"<(\" \\&\\>", "a source [[ time", "a > time",
			"a ${A%x} ${A#x} ${#A} ${A:=x} ${A:-a,b} ${!}", "find -exec a {} ,", "a '{a,b}' {{.A}},{{.B}}", "{ a, b; }", "echo a -e", "a X+=1", `a "b$"`,
			"trap 'exit' TERM; while :; do job; sleep 60; done", `sh -c 'a &> b'`, "echo $(a) source",
			"a /dev/tcp/h/1", "bash -c 'a </dev/tcp/h/1'", "grep '[^a]'", `printf %s '%q\x'`, "echo 1024>f", "exec 9>lock",
			"a --uid ${UID:-1000}", "a $(<f sort)", "a $((MY_RANDOM + 1))", "a `b`", "echo a $(b) -e",
		},
	} {
		for _, line := range lines {
			t.Run(line, func(t *testing.T) {
				c, err := Parse(line)
				if got := strings.Join(c.Bashisms, " "); got != want || err != nil || want != "" && c.Construct == "" {
					t.Errorf("got %q, construct %q and error %v; want %q", got, c.Construct, err, want)
				}
			})
		}
	}
}

func TestBadCommands(t *testing.T) {
	for line, want := range map[string]string{
		"": "missing", "# x": "missing", "[]": "missing", "a 'b": "' is never closed", `a "b`: `" is never closed`,
		"a ${B": "${ is never closed", "a $(b": "( is never closed", `["a", "b",]`: "JSON", `['a', 'b']`: "JSON", `[a, b]`: "JSON",
		`["a\u0000"]`: "NUL", "a " + strings.Repeat("${A:-", 1000): "too deeply",
		"a ${NONE:?set it}": "$NONE is not set: set it", "a ${EMPTY:?}": "$EMPTY is not set", "$EMPTY": "empty",
	} {
		t.Run(want, func(t *testing.T) {
			c, err := Parse(line)
			if err == nil {
				_, _, err = c.Expand(lookup)
			}
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.40s: got %v, want %q", line, err, want)
			}
		})
	}
}

func TestMentions(t *testing.T) {
	for text, want := range map[string]bool{"-p $PORT": true, "'${PORT:-1}'": true, ":$PORT/x": true, "$PORTAL": false, "PORT": false, "$DB_PORT": false} {
		t.Run(text, func(t *testing.T) {
			if Mentions(text, "PORT") != want {
				t.Errorf("got %v, want %v", !want, want)
			}
		})
	}
}

func randomWord(r *rand.Rand, depth int) string {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	var b strings.Builder
	for range 1 + r.IntN(3) {
		name := pick("A", "SPACED", "EMPTY", "SYNTAX", "LINES", "NONE", "X")
		switch choice := r.IntN(8); {
		case choice == 0:
			b.WriteString("$" + name)
		case choice == 1:
			b.WriteString("${" + name + "}")
		case choice == 2:
			b.WriteString("'" + pick("", "a b", "$A", `\`, `"`, "}", " #") + "'")
		case choice == 3 && depth < 3:
			b.WriteString(`"` + randomWord(r, depth+1) + pick("", " ", " x") + `"`)
		case choice == 4 && depth < 3:
			b.WriteString("${" + name + pick("-", ":-", "+", ":+") + pick("", " ") + randomWord(r, depth+1) + pick("", " y") + "}")
		case choice == 5:
			b.WriteString(`\` + pick(" ", `\`, "$", `"`, "'", "n", "#", "}", "*"))
		default:
			b.WriteString(pick("a", "-x", "=", "é", "%", ":", "b#", "/", "$/", ",", "}", "]", "!"))
		}
	}
	return b.String()
}

// Whatever this package takes for a simple command must get from it the
// arguments and variables that the real sh gives.
func TestAgreesWithSh(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	// This package never takes a value for a glob, so set -f tells sh the same.
	script := "set -f; show() { printf '%s\\0' \"$X\" \"$Y\" \"$@\"; printf '\\1'; }\n"
	var lines, want []string
	for len(lines) < 5000 {
		line := "X=" + randomWord(r, 0) + " Y=" + randomWord(r, 0) + " show"
		for range r.IntN(4) {
			line += " " + randomWord(r, 0)
		}
		c, err := Parse(line)
		if err != nil || c.Construct != "" || c.Program.String() != "show" || len(c.assignments) != 2 {
			continue
		}
		argv, assigned, err := c.Expand(lookup)
		if err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		lines = append(lines, line)
		script += line + "\n"
		want = append(want, strings.Join(slices.Concat([]string{assigned[0][2:], assigned[1][2:]}, argv[1:]), "\x00")+"\x00")
	}
	sh := exec.Command("/bin/sh")
	sh.Stdin = strings.NewReader(script)
	for name, value := range variables {
		sh.Env = append(sh.Env, name+"="+value)
	}
	out, err := sh.CombinedOutput()
	got := strings.Split(string(out), "\x01")
	if err != nil || len(got) != len(lines)+1 {
		t.Fatalf("sh ran %d of %d lines: %v: %q", len(got)-1, len(lines), err, got[len(got)-1])
	}
	for i, line := range lines {
		if got[i] != want[i] {
			t.Fatalf("%s\n  sh: %q\nours: %q", line, got[i], want[i])
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{`A=1 exec env B=2 app "${A:-x}" 'y' \z # c`, `["a","b"]`, "a $(b `c`) && d", "[0,\n#"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		c, err := Parse(line)
		if err != nil {
			return
		}
		if again, err := Parse(c.Source); err != nil || again.Source != c.Source || again.Construct != c.Construct {
			t.Fatalf("without its comment, %q reads differently: %+v, %v", line, again, err)
		}
		if c.Construct == "" {
			if argv, _, err := c.Expand(lookup); err == nil && argv[0] == "" {
				t.Fatalf("%q has no program", line)
			}
		}
	})
}

func TestAVariableIsShownApartFromTheTextAfterIt(t *testing.T) {
	const want = "${APP}_data/${N}1/$A.$B$C"
	v, _, _ := ReadValue("${APP}_data/${N}1/${A}.${B}${C}", AnyVariable)
	if v.String() != want || v.Written() != want {
		t.Errorf("got %s and %s, want %s", v, v.Written(), want)
	}
}
