package environ

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// dotenv returns what a .env file makes of an environment, and all that is wrong with it.
func dotenv(text string) (Env, error) {
	base := NewBase([]string{"SET=yes"})
	file := ParseFile(".env", text)
	_, errs := base.AddFile(file, nil)
	for _, err := range file.Errors {
		errs = append(errs, err)
	}
	return base.Env, errors.Join(errs...)
}

func TestDotenv(t *testing.T) {
	for text, want := range map[string]string{
		"V=20 GeV ": "20 GeV", "export V = x # why": "x", "V=a#b": "a#b", "V=#fff": "#fff", "V= # none": "", "V=it's": "it's",
		`V='a\n ${SET} # \'b\''`: `a\n ${SET} # 'b'`, `V="a\n\"b\" \\ \d \${SET}" # c`: "a\n\"b\" \\ \\d ${SET}", "V='a\n#b'\nW=1": "a\n#b",
		"V=${SET}-${NONE:-${SET}}": "yes-yes", "V=$2y$10$abc$SETx$UNSET": "$2y$10$abc$SETx$UNSET", `V=C:\new\$SET`: `C:\new$SET`,
		`V=pg://$SET/x`: "pg://yes/x", `V="$SET"`: "yes", `V='$SET'`: "$SET", "V=pa$$SET": "pa$$SET", "low=1\n_=2\nV=$low$_": "$low$_",
		"V=a`b$(c": "a`b$(c", "V=\"see `a`\"": "see `a`", "V='$(a) `b`'": "$(a) `b`", `V="\$(a)"`: "$(a)", `V="a $(b)"`: "a $(b)",
		"W='${SET}'\nV=${W}": "${SET}", "V=1\nV=2": "2", "V='='": "=", "V=Zg==": "Zg==", "V=a\u00a0b": "a\u00a0b", "V='a\u00a0'": "a\u00a0",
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
		"A=Zm9v\nSECRET==": "quote a value of several lines",
		"A=SECRET\u00a0":   "no-break", "A=\u00a0'SECRET'": "no-break", "A=SECRET\u00a0# why": "no-break",
		`A="pg://app:$(cat SECRET)@db"`:               "runs no $(…)",
		"A=xx\n" + strings.Repeat("A=${A}${A}\n", 99): "128 KiB",
	} {
		t.Run(want, func(t *testing.T) {
			_, problems := dotenv(text)
			if !strings.Contains(fmt.Sprint(problems), want) || strings.Contains(fmt.Sprint(problems), "SECRET") {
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
			name, value, _ := strings.Cut(pair, "=")
			if !IsName(name) || env.Get(name) != value {
				t.Fatalf("bad variable %q", pair)
			}
		}
	})
}
