package shellwords

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func noneMissing(string) error { return nil }

func TestFill(t *testing.T) {
	for text, want := range map[string]string{
		"listen ${A};\r\n": "listen one;\r\n", `$host $A $$ \${A} $(a) ${SYNTAX}`: `$host $A $$ \one $(a) a;b "c" $A \`, "$${A} $": "${A} $",
		"${NONE:-a $b 'c'}${EMPTY:-${A}}${EMPTY}": "a $b 'c'one", "${A:+on}${NONE:+off}${A:-${NONE}}": "onone", "\xff\x00": "\xff\x00",
		`${A:-{}},${NONE:-{"a":{"b":${A}}}}`: `one,{"a":{"b":one}}`, "${NONE-x} ${port:-80} ${NONE:-${host}}": "x 80 ${host}",
	} {
		t.Run(want, func(t *testing.T) {
			if got, err := (&Template{Missing: noneMissing, Lookup: lookup}).Fill(text); got != want || err != nil {
				t.Errorf("got %q (%v), want %q", got, err, want)
			}
		})
	}
	for want, text := range map[string]string{
		"3: $NONE is not set;": "a\n${LINES}\nb ${NONE}", "1: $EMPTY is not set: give it": "${EMPTY:?give it}", "2: ${ does not start": "\n${A:=b}",
		"1: the filters are": "${A|base64}", "2: the filters are": "\n${A|url|json}", "or $${VAR} to keep": "<!-- ${VAR} -->",
		"1: ${ is never closed": "port ${A:-80\nserver {\n}\n}",
		"2: ${ is never closed": "\n${A:-x\n\n", "more than 4 MiB": strings.Repeat("${SPACED}", MaxFilled/10), "too deeply": strings.Repeat("${A:-", 1000),
		"to more than 4 MiB": strings.Repeat("${SPACED}\n", MaxFilled/11),
	} {
		t.Run(want, func(t *testing.T) {
			if _, err := (&Template{Missing: noneMissing, Lookup: lookup}).Fill(text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestWhatBelongsToTheFile(t *testing.T) {
	for text, want := range map[string]string{
		"requirepass $A":                      "requirepass one [$A] []",
		"requirepass $NONE $host $1 $":        "requirepass $NONE $host $1 $ [] [$NONE]",
		"$A = \"${A}\";\necho $A;":            "$A = \"one\";\necho $A; [] [$A]",
		"${$}A ${$}NONE $$A DO $$BEGIN":       "$A $NONE $$A DO $$BEGIN [] []",
		"$$${A}$$ ${NONE:-$EMPTY.}":           "$$one$$ . [$EMPTY] []",
		"${log-level} ${n+1} ${host} ${a.b}":  "${log-level} ${n+1} ${host} ${a.b} [] [${log-level} ${n+1} ${host} ${a.b}]",
		"${JSON.stringify(a)} ${1} ${a.${A}}": "${JSON.stringify(a)} ${1} ${a.one} [] [${JSON.stringify(a)} ${1} ${a.${A}]",
		"${lower-level} ${lower:-x} ${a|b}":   "${lower-level} set ${a|b} [] [${lower-level} ${a|b}]",
		"$${q}host $${A} x":                   "${q}host ${A} x [] [$${q}host (for $host, write ${$}host)]",
		"${A:+requirepass $A}":                "requirepass one [$A] []",
		"${env:HOME:-x} ${lower}":             "${env:HOME:-x} set [] [${env:HOME:-x}]",
	} {
		t.Run(text, func(t *testing.T) {
			filler := Template{Missing: noneMissing, Lookup: func(name string) (string, bool) {
				if name == "lower" {
					return "set", true
				}
				return lookup(name)
			}}
			filled, err := filler.Fill(text)
			if got := fmt.Sprint(filled, " ", filler.unbraced, filler.leftAsText); got != want || err != nil {
				t.Errorf("got %s (%v), want %s", got, err, want)
			}
		})
	}
}

// fill fills in a line in which $V has this value.
func fill(format, line, value string, secret bool) (string, error) {
	filler := Template{Missing: noneMissing, Dest: "dest" + format, Lookup: func(name string) (string, bool) { return value, name == "V" }}
	if secret {
		filler.Secrets = []string{value}
	}
	return filler.Fill(line)
}

func TestAValueStaysText(t *testing.T) {
	const refused = "refused"
	for _, c := range []struct {
		format, line, value string
		secret              bool
		want                string
	}{
		{line: "pg://app:${V}@db/x", value: "a/b+c =", want: "pg://app:a%2Fb%2Bc%20%3D@db/x"},
		{line: "pg://app:${V}@db/x", value: "p%40s~s", want: "pg://app:p%40s~s@db/x"},
		{line: "mongodb://u:${V}@db", value: "Zm9v+YmFy=", want: "mongodb://u:Zm9v%2BYmFy%3D@db"},
		{line: "mongodb://u:${V}@db", value: "a:b", want: "mongodb://u:a%3Ab@db"},
		{line: "pg://${V}:pw@db pg://${V}@db", value: "app@server", want: "pg://app%40server:pw@db pg://app@server@db"},
		{line: "pg://u:pw@${V}:5432/x", value: "[::1]", want: "pg://u:pw@[::1]:5432/x"},
		{line: "pg://app:${V}@db/x", value: "100%", want: "pg://app:100%25@db/x"},
		{line: "pg://app:${V}@db/x", value: "p%40s+s", secret: true, want: "pg://app:p%2540s%2Bs@db/x"},
		{line: "url='redis://${V:+:${V}@}db'", value: "a'b", secret: true, want: "url='redis://:a%27b@db'"},
		{line: "${U:-smtp://me@x.org:${V}@mail}", value: "a#b", want: "smtp://me@x.org:a%23b@mail"},
		{line: "pg://app:${V|raw}@db", value: "a/b", secret: true, want: "pg://app:a/b@db"},
		{line: "http://db:${V}/a@b ${V}@b", value: "80/x", want: "http://db:80/x/a@b 80/x@b"},
		{line: "jdbc:pg://h/d?user=u&password=${V}&x=${V}", value: "Zm9v+YmFy=", secret: true, want: refused},
		{line: "jdbc:pg://h/d?PASSWORD=${V}", value: "a%40b", want: refused},
		{line: "jdbc:pg://h/d?password=${V}", value: "f00-ba4", secret: true, want: "jdbc:pg://h/d?password=f00-ba4"},
		{line: "jdbc:pg://h/d?password=${V|url}", value: "a+b", secret: true, want: "jdbc:pg://h/d?password=a%2Bb"},
		{line: "jdbc:sqlserver://db:1433;password=${V};user=app@server", value: "a+b=", secret: true, want: "jdbc:sqlserver://db:1433;password=a+b=;user=app@server"},
		{line: "jdbc:sqlserver://db;password=${V};user=app@server", value: "a+b=", secret: true, want: "jdbc:sqlserver://db;password=a+b=;user=app@server"},
		{line: "smb://CORP;tom:${V}@nas/share", value: "a/b#c", secret: true, want: "smb://CORP;tom:a%2Fb%23c@nas/share"},
		{line: "imap://tom;AUTH=PLAIN:${V}@mail", value: "a/b#c", secret: true, want: "imap://tom;AUTH=PLAIN:a%2Fb%23c@mail"},
		{line: "jdbc:sqlserver://db;password=${V};at=1:2;user=app@server", value: "a+b=", secret: true, want: "jdbc:sqlserver://db;password=a+b=;at=1:2;user=app@server"},
		{line: "https://h/?token=${V}", value: "Zm9v+YmFy", secret: true, want: refused},
		{line: "https://h/?token=${V}&to=${V}", value: "Zm9v/YmFy=", secret: true, want: "https://h/?token=Zm9v/YmFy=&to=Zm9v/YmFy="},
		{line: "'https://h/?${V}'", value: "sig=a%2B&v=1", secret: true, want: "'https://h/?sig=a%2B&v=1'"},
		{line: "https://h/?token=Bearer-${V}", value: "Zm9v+YmFy", secret: true, want: refused},
		{line: "'https://h/v1/bot${V}/send'", value: "Xy#7z", secret: true, want: refused},
		{line: "https://h/hooks/${V}", value: "T0/B1:a+b=", secret: true, want: "https://h/hooks/T0/B1:a+b="},
		{line: "'jdbc:h2://h/db;pw=${V}'", value: "Xy#7z", secret: true, want: "'jdbc:h2://h/db;pw=Xy#7z'"},
		{line: "redis://${V}@h", value: "Zm9v/YmFy", secret: true, want: refused},
		{line: "amqp://${V}@h", value: "app:Zm9v+", secret: true, want: "amqp://app:Zm9v+@h"},
		{line: "password=${V}", value: "a+b&c", want: "password=a+b&c"},
		{line: "app:${V}@tcp(db)/x", value: "a/b", secret: true, want: "app:a/b@tcp(db)/x"},

		{line: "${V|url} ${V|json} ${V|xml} ${V|sh} ${V|raw}", value: `<'"&%41`, want: `%3C%27%22%26%2541 <'\"&%41 &lt;&apos;&quot;&amp;%41 '<'\''"&%41' <'"&%41`},
		{format: ".json", line: `"${V|url}" "${NONE|json:-"}" ${NONE|sh:-} ${NONE|url:-${V}}`, value: "a b", secret: true, want: `"a%20b" "\"" '' a%20b`},

		{format: ".conf", line: "requirepass ${V}", value: "aZ09+/=._-:@", secret: true, want: "requirepass aZ09+/=._-:@"},
		{format: ".conf", line: "requirepass $V", value: "a b", secret: true, want: refused},
		{format: ".conf", line: "requirepass ${V}", value: "pässword", secret: true, want: refused},
		{format: ".env", line: "PW=${V}", value: "Xy#7z", secret: true, want: refused},
		{format: ".env", line: "PW=${V}", value: "Xy#7z", want: "PW=Xy#7z"},
		{format: ".env", line: "PW='${V}'", value: "Xy#$7z", secret: true, want: "PW='Xy#$7z'"},
		{format: ".env", line: `PW="${V}"`, value: "Xy$7z", secret: true, want: refused},
		{format: ".yaml", line: "# for ${V}", value: "team #1", want: "# for team #1"},
		{format: ".ini", line: "pw = ${V}", value: "Xy7;z9", secret: true, want: refused},
		{format: ".ini", line: `pw = "${V}"`, value: "Xy7;z9", secret: true, want: `pw = "Xy7;z9"`},
		{format: ".ini", line: `pw = "${V}"`, value: "Xy\n7z", secret: true, want: refused},
		{format: ".ini", line: `command = app --pw "${V}"`, value: "Xy%%7z", secret: true, want: refused},
		{format: ".ini", line: `command = app --pw "${V}"`, value: "Xy%(here)s", secret: true, want: refused},
		{format: ".ini", line: `pw = "${V}"`, value: "Xy%7z", secret: true, want: refused},
		{format: ".ini", line: "url = pg://u:${V}@db", value: "Zm9v+YmFy", secret: true, want: refused},
		{format: ".ini", line: "url = pg://u:${V|url}@db", value: "Zm9v+YmFy", secret: true, want: "url = pg://u:Zm9v%2BYmFy@db"},
		{format: ".pgpass", line: "db:5432:*:app:${V}", value: "Xy:7z", secret: true, want: refused},
		{format: ".pgpass", line: "db:5432:*:app:${V}", value: "Xy+7z=", secret: true, want: "db:5432:*:app:Xy+7z="},
		{format: ".xml", line: `<a pw="${V}"/>`, value: "a&b", secret: true, want: refused},
		{format: ".xml", line: `<a pw='${V}'/>`, value: "a<b", secret: true, want: refused},
		{format: ".xml", line: `<a pw="${V}"/>`, value: "a&amp;b", want: `<a pw="a&amp;b"/>`},

		{format: ".yaml", line: "pw: ${V}", value: "012345", secret: true, want: refused},
		{format: ".yaml", line: "pw: ${V}", value: "012345", want: "pw: 012345"},
		{format: ".yaml", line: "- PW=${V}", value: "012345", secret: true, want: "- PW=012345"},
		{format: ".yml", line: "pw: ${V} # why", value: "123e45", secret: true, want: refused},
		{format: ".yml", line: "pw: ${V}", value: "0x1F", secret: true, want: refused},
		{format: ".yml", line: "pw: ${V}", value: "12:30", secret: true, want: refused},
		{format: ".yml", line: "pw: ${V}", value: "2024-01-02", secret: true, want: refused},
		{format: ".yml", line: "- ${V}", value: "Off", secret: true, want: refused},
		{format: ".yml", line: "pw: [${V}]", value: "NULL", secret: true, want: refused},
		{format: ".yml", line: "pw: ${V}", value: "@abc", secret: true, want: refused},
		{format: ".yml", line: "pw: ${V}", value: "abc:", secret: true, want: refused},
		{format: ".yml", line: "pw: ${V}", value: "123456789012345678901234abcdef", secret: true, want: "pw: 123456789012345678901234abcdef"},
		{format: ".yml", line: "pw: ${V}", value: "1234-5678-9012", secret: true, want: "pw: 1234-5678-9012"},
		{format: ".yml", line: `pw: !!str "${V}"`, value: `a"b`, secret: true, want: `pw: !!str "a\"b"`},
		{format: ".yml", line: `cmd: app "${V}"`, value: `a"b`, secret: true, want: refused},
		{format: ".yml", line: `cmd: app "${V}"`, value: `a #b`, secret: true, want: refused},

		{format: ".json", line: `{"it's": "${V}", "b's": 1}`, value: `a"b\t'`, secret: true, want: `{"it's": "a\"b\\t'", "b's": 1}`},
		{format: ".json", line: `"${V}"`, value: `key\nline`, want: `"key\nline"`},
		{format: ".json", line: `"${V}"`, value: "C:\\dir\n", want: `"C:\\dir\n"`},
		{format: ".json", line: `"\"": ${V}`, value: `["a"]`, want: `"\"": ["a"]`},
		{format: ".json", line: `"${V|raw:-x}"`, value: `a", "b`, secret: true, want: `"a", "b"`},
		{format: ".json", line: `"${V}"`, value: "\xff", secret: true, want: refused},
		{format: ".toml", line: `pw = "${V}"`, value: `a"b`, want: `pw = "a\"b"`},
		{format: ".toml", line: `pw = '${V}'`, value: `a"b\`, secret: true, want: `pw = 'a"b\'`},
		{format: ".yml", line: `pw: '${V}'`, value: `a'b`, secret: true, want: refused},
		{format: ".yml", line: `pw: '${V}'`, value: "a\nb", secret: true, want: refused},
		{format: ".yaml", line: `json: '{"a": "${V}"}'`, value: `a"b`, secret: true, want: `json: '{"a": "a\"b"}'`},
		{format: ".yaml", line: `json: '{"a": "${V}"}'`, value: `a'b`, secret: true, want: refused},

		{format: ".yaml", line: "pw: ${V}", value: "abc #def", want: refused},
		{format: ".yaml", line: "pw: ${V}", value: "#abc", want: refused},
		{format: ".yaml", line: "- ${V}", value: "!abc", want: refused},
		{format: ".yaml", line: "pw: ${V}", value: "a: b", secret: true, want: refused},
		{format: ".yaml", line: "pw: ${V}", value: "[abc]", secret: true, want: refused},
		{format: ".yaml", line: "pw: ${V}", value: "abc ", secret: true, want: refused},
		{format: ".yaml", line: "all: [a, ${V}]", value: "b,c", secret: true, want: refused},
		{format: ".yaml", line: "pw: ${V}", value: "a.b@c:d/+=", secret: true, want: "pw: a.b@c:d/+="},
		{format: ".yaml", line: "hosts: ${V}", value: "[a, b]", want: "hosts: [a, b]"},
		{format: ".yaml", line: "  ${V}", value: "a: 1 # why", want: "  a: 1 # why"},
		{format: ".yaml", line: "  ${V}", value: "line\nline", secret: true, want: refused},
		{format: ".conf", line: "pw: ${V}", value: "abc #def", want: "pw: abc #def"},

		{format: ".sql", line: "PASSWORD '${V}';", value: "a'b", want: refused},
		{format: ".sql", line: "PASSWORD '${V}';", value: `a\`, want: refused},
		{format: ".sql", line: "PASSWORD '${V}';", value: `a\tb`, secret: true, want: refused},
		{format: ".sql", line: "PASSWORD '${V}';", value: `a"b$`, secret: true, want: `PASSWORD 'a"b$';`},
		{format: ".conf", line: `requirepass "$V"`, value: `a"b`, secret: true, want: refused},
		{format: ".conf", line: `location ~ "${V}"`, value: `\.php$`, want: `location ~ "\.php$"`},
		{line: `psql -c "SET x '${V}'"`, value: "a'b", want: refused},
		{format: ".php", line: `$pw = "${V}";`, value: "a$b", secret: true, want: refused},
		{line: `export PW="${V}"`, value: "a$b", secret: true, want: refused},
		{line: `export PW="${V}"`, value: "a`id", secret: true, want: refused},
		{line: `export PW="${V}"`, value: "a$b", want: `export PW="a$b"`},
		{format: ".conf", line: `requirepass "${V}"`, value: "a #b;'", secret: true, want: `requirepass "a #b;'"`},
		{format: ".conf", line: `requirepass "${V|json}"`, value: `a$"b`, secret: true, want: `requirepass "a$\"b"`},
		{format: ".conf", line: `requirepass "${V}"`, value: "Zm9v\nYmFy", secret: true, want: refused},
		{format: ".cfg", line: `pw = "${V}"`, value: "Xy%%7z", secret: true, want: refused},
		{format: ".ini", line: `pw = "${V}"`, value: "a$b", secret: true, want: `pw = "a$b"`},
		{format: ".ini", line: `pw = "${V}"`, value: "a${b}", secret: true, want: refused},
		{format: ".conf", line: `proxy_set_header X-Token "${V}";`, value: "a$b", secret: true, want: refused},
		{format: ".sh", line: `pw="$(printf %s ${V})"`, value: "Xy7;id", secret: true, want: refused},
		{format: ".sh", line: `app "$(hostname)" '${V}'`, value: "a#b", secret: true, want: `app "$(hostname)" 'a#b'`},
		{format: ".sh", line: `pw="$(printf %s '${V}')"`, value: "a#b", secret: true, want: `pw="$(printf %s 'a#b')"`},
		{format: ".sh", line: "sql \"on \\`db\\` by '${V}'\"", value: "a#b", secret: true, want: "sql \"on \\`db\\` by 'a#b'\""},
		{format: ".sh", line: "pw=`printf %s ${V}`", value: "Xy7 z9", secret: true, want: refused},
		{format: ".sh", line: `pw=$(printf %s '${V}')`, value: "Xy7;id", secret: true, want: `pw=$(printf %s 'Xy7;id')`},
		{format: ".pl", line: `my $pw = "${V}";`, value: "a$b", secret: true, want: refused},
		{format: ".pl", line: `my $pw = "${V}";`, value: "p@ss", secret: true, want: refused},
		{format: ".rb", line: `pw = "${V}"`, value: "a#@b", secret: true, want: refused},
		{format: ".bash", line: `pw="${V}"`, value: "a$b", secret: true, want: refused},
		{format: ".conf", line: `add_header X-Token '${V}';`, value: "a$1", secret: true, want: refused},
		{format: ".pl", line: `my $pw = '${V}';`, value: "a$b", secret: true, want: `my $pw = 'a$b';`},
		{format: ".sh", line: "PASSWORD '${V}';\nEOF\npsql <<EOF", value: "a$(b)", secret: true, want: refused},
		{format: ".sh", line: "PASSWORD '${V}';\nEOF\npsql <<EOF", value: "a#b", secret: true, want: "PASSWORD 'a#b';\nEOF\npsql <<EOF"},
		{format: ".php", line: "/* it's */ echo '${V}';", value: "a'b", secret: true, want: refused},
		{format: ".php", line: "'${V}'\nEOT;\n$sql = <<<EOT", value: "a$b", secret: true, want: refused},
		{format: ".js", line: "`${V}`", value: "a`b", want: refused},
		{format: ".html", line: "It's ${V}", value: "O'Brien", want: "It's O'Brien"},
		{line: `'a' ${V} 'b'`, value: "it's", want: `'a' it's 'b'`},
	} {
		t.Run(c.format+" "+c.line+" "+c.value, func(t *testing.T) {
			got, err := fill(c.format, "\n"+c.line, c.value, c.secret)
			if c.want != refused && (got != "\n"+c.want || err != nil) {
				t.Errorf("got %s (%v), want %s", got, err, c.want)
			}
			if text := fmt.Sprint(err); c.want == refused && (!strings.HasPrefix(text, "2: the value of $V ") || !strings.Contains(text, "${V|raw}") || strings.Contains(text, c.value)) {
				t.Errorf("got %s (%v), want an error with the line, the variable and what to write, and not the value", got, err)
			}
		})
	}
}

func TestYAMLBlocksHaveNoEscapes(t *testing.T) {
	const text = "a:\n  - run: |- # why\n      login \"${V}\"\n\n      b: \"${V}\"\n    pw: \"${V}\"\n"
	want := "a:\n  - run: |- # why\n      login \"a&b\tc\"\n\n      b: \"a&b\tc\"\n    pw: \"a&b\\tc\"\n"
	if got, err := fill(".yaml", text, "a&b\tc", false); got != want || err != nil {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
	if got, err := fill(".yaml", text, `a"b`, true); !strings.HasPrefix(fmt.Sprint(err), "3: ") {
		t.Errorf("got %q (%v), want line 3 refused", got, err)
	}
	if got, err := fill(".yaml", "a: >\n  ${V}\n", "012345", true); got != "a: >\n  012345\n" {
		t.Errorf("got %q (%v), want the digits, which are text there", got, err)
	}
}

func TestAQuoteThatIsLeftOpen(t *testing.T) {
	for _, c := range []struct{ format, text, want string }{
		{".sh", "psql -c \"\n  ALTER USER a PASSWORD '${V}';\n\"", "2: .* line 1 leaves open"},
		{".sh", "\npsql -c \"ALTER USER a PASSWORD '${V}';\n\"", "2: .* line 2 leaves open"},
		{".sh", "psql -c \"\n  PASSWORD '${V}';\" '${V}'", "2: .* line 1 leaves open"},
		{".yaml", "json: '{\n  \"pw\": \"${V}\"\n  }'", "2: .* line 1 leaves open"},
		{".toml", "sql = \"\"\"\nPASSWORD '${V}'\n\"\"\"", "2: .* line 1 leaves open"},
		{".sh", "if a ; then psql -c \"\n'${V}'\n\"; fi", "2: .* line 1 leaves open"},
		{".sh", "sh -c'\necho \"${V}\"\n'", "2: .* line 1 leaves open"},
		{".sh", "dir='C:\\'\nsh -c '\necho \"${V}\"\n'", "3: .* line 2 leaves open"},
		{".toml", "sql = \"\"\"\nsay \"hi\n'${V}'\n\"\"\"", "3: .* line 1 leaves open"},
		{".yaml", "a: 'it''s\n  \"${V}\"'", "2: .* line 1 leaves open"},
		{".yaml", "a: |\n  27\"\nb: \"c\n  '${V}'\"", "4: .* line 3 leaves open"},
		{".yaml", "a: A 27\" screen\nb: |\n  27\"\npw: \"${V}\"", "<nil>"},
		{".toml", "dir = 'C:\\data\\'\npw = \"${V}\"", "<nil>"},
		{".sh", "echo \"a\nb\"\npw='${V}'", "<nil>"},
		{".sh", "echo \\\" # it's 5\" long\npw='${V}' # 'sic", "<nil>"},
		{".ini", "; the 'users\nname = O'Brien\npw = \"${V}\"", "<nil>"},
		{".sh", "psql \"\n  pg://u:${V}@db\"", "<nil>"},
	} {
		got, err := fill(c.format, c.text, "Xy7$z9", true)
		if !regexp.MustCompile("^" + c.want).MatchString(fmt.Sprint(err)) {
			t.Errorf("%q: got %q (%v), want %s", c.text, got, err, c.want)
		}
	}
}

func TestWhatStandsAroundASecretIsTheAuthors(t *testing.T) {
	const directives = "set $token f00;\nreturn 200 $host;"
	filler := Template{Missing: noneMissing, Dest: "site.conf", Secrets: []string{"f00"}, Lookup: func(string) (string, bool) { return directives, true }}
	if got, err := filler.Fill("${EXTRA}"); got != directives || !filler.HasSecret {
		t.Errorf("got %q (%v), want %q, known to hold a secret", got, err, directives)
	}
}

func TestAScriptIsKnownByItsFirstLine(t *testing.T) {
	if got, err := fill("", "#!/bin/sh\npw=\"${V}\"", "a`id`", true); !strings.Contains(fmt.Sprint(err), "${V|sh}") {
		t.Errorf("got %q (%v), want it refused, with the filter to write", got, err)
	}
}

func TestAFilterRefusesWhatItsFormatCannotHold(t *testing.T) {
	for text, value := range map[string]string{"${V|json}": "a\xff", "${V|xml}": "a\x01"} {
		if got, err := fill("", text, value, true); !strings.HasPrefix(fmt.Sprint(err), "1: the value of $V ") {
			t.Errorf("%s: got %q (%v), want an error", text, got, err)
		}
	}
}

func TestASecretThatIsUsedHasAValue(t *testing.T) {
	missing := func(name string) error { return map[string]error{"PW": errors.New("missing")}[name] }
	for text, want := range map[string]string{
		"a\n${PW}": "2: missing", "$PW": "1: missing", "${PW|sh}": "1: missing", "${A:-${PW}}": "1: missing",
		"# pass ${PW:-x}\n${PW}": "2: missing", "# ${PW:-x}": "# x", "<${PW}>\n${PW:-}": "<>\n", "${PW:+pass $PW}.": ".", "${PW|sh:-}": "''", "${PW-dev}": "dev", "$${PW} ${$}PW": "${PW} $PW",
	} {
		filled, err := (&Template{Lookup: lookup, Missing: missing}).Fill(text)
		if err != nil {
			filled = err.Error()
		}
		if filled != want {
			t.Errorf("%q: got %q, want %q", text, filled, want)
		}
	}
}

func TestTheNameOfASecretDoesNotBecomeThePassword(t *testing.T) {
	const want = "2: $V is a secret, and has braces elsewhere in the file; write ${V} for its value"
	if got, err := fill(".conf", "masterauth ${V} g$lshz\nrequirepass $V", "abc", true); !strings.HasPrefix(fmt.Sprint(err), want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
	if got, err := fill(".conf", "# The password comes from $${V}.\nrequirepass $V", "abc", true); !strings.HasPrefix(fmt.Sprint(err), want) {
		t.Errorf("with the braces in a comment: got %q (%v), want %q", got, err, want)
	}
	missing := func(name string) error { return map[string]error{"V": errors.New("missing")}[name] }
	if got, err := (&Template{Lookup: lookup, Missing: missing}).Fill("${V:+# closed}\nrequirepass $V"); !strings.HasPrefix(fmt.Sprint(err), want) {
		t.Errorf("with no value: got %q (%v), want %q", got, err, want)
	}
	if got, err := fill(".php", "$V = '${V}';", "abc", true); got != "$V = 'abc';" {
		t.Errorf("got %q (%v), want PHP's own variable kept", got, err)
	}
}

func TestARefusalInACommentSaysHowToKeepTheText(t *testing.T) {
	const want = "if the line is a comment, write $${ to keep the variable as text"
	if got, err := fill(".yaml", "  # from ${V}", "a b", true); !strings.HasSuffix(fmt.Sprint(err), want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
	if got, err := fill(".yaml", "pw: ${V}", "a b", true); err == nil || strings.Contains(err.Error(), want) {
		t.Errorf("outside a comment: got %q (%v), want a refusal without that advice", got, err)
	}
}

func TestNoticeNamesWhatWasEncoded(t *testing.T) {
	values := map[string]string{"PW": "a b", "USER": `CORP\tom`, "OLD": "p%40ss", "PLAIN": "abc", "ASKED": "a b"}
	filler := Template{Missing: noneMissing, Dest: "a.json", Lookup: func(name string) (string, bool) { return values[name], true }}
	filler.Fill(`["tls://${PLAIN}:${PW}@h", "${USER}", "pg://u:${OLD}@h", "${ASKED|url}"]`)
	if got, want := filler.Notice(), "encoded: $PW; taken as encoded already: $USER, $OLD"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRandomSecretsComeBackWhole(t *testing.T) {
	r := rand.New(rand.NewPCG(17, 17))
	pieces := []string{
		"a", "Z", "0", `"`, "'", "`", `\`, `\t`, `\u0041`, "/", ":", "@", "#", "?", "%", "%40", "+", "=", "&",
		"$", "${V}", "{", "}", "<", "é", "日", "😀", "\u2028", " ", "\t", "\n", "\r", "\x01", "\x7f",
	}
	setting, _, _ := ReadValue("postgres://app:${V}@db:5432/app?sslmode=off", AnyVariable)
	for range 5000 {
		var secret string
		for range 1 + r.IntN(12) {
			secret += pieces[r.IntN(len(pieces))]
		}
		expectPassword := func(text string) {
			u, err := url.Parse(text)
			if err != nil {
				t.Fatalf("%q: %v", secret, err)
			}
			if got, _ := u.User.Password(); got != secret || u.Host != "db:5432" {
				t.Fatalf("%q came back from %s as %q", secret, text, got)
			}
		}
		link, _ := setting.ExpandWith(func(string) (string, bool) { return secret, true }, []string{secret})
		expectPassword(link)

		filler := Template{Missing: noneMissing, Dest: "a.json", Secrets: []string{secret}, Lookup: func(name string) (string, bool) {
			return map[string]string{"V": secret, "LINK": link, "DSN": "password=" + secret}[name], true
		}}
		text, err := filler.Fill(`{"pw": "${V}", "url": "redis://:${V}@db:5432/0", "link": "$LINK", "dsn": "${DSN}"}`)
		var got struct{ PW, URL, Link, DSN string }
		if err != nil || json.Unmarshal([]byte(text), &got) != nil || got.PW != secret || got.DSN != "password="+secret || !filler.HasSecret {
			t.Fatalf("%q came back from %s (%v) as %+v", secret, text, err, got)
		}
		expectPassword(got.URL)
		expectPassword(got.Link)
	}
}

func FuzzFill(f *testing.F) {
	f.Add(".yaml", "a: \"${V:-x}\" '$V' pg://u:${V|raw}@h ${a.b} ${$} $${", "a'\"\\")
	f.Fuzz(func(t *testing.T, format, text, value string) {
		if got, err := fill(format, text, value, value != ""); !strings.Contains(text, "$") && (got != text || err != nil) {
			t.Fatalf("%q has no variable, and became %q (%v)", text, got, err)
		}
	})
}
