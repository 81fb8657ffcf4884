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
			if got := fmt.Sprint(filled, " ", filler.unbraced, filler.left); got != want || err != nil {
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
	const refused, secret, plain = "refused", true, false
	for _, c := range []struct {
		format, line, value string
		secret              bool
		want                string
	}{
		{"", "pg://app:${V}@db/x", "a/b+c =", plain, "pg://app:a%2Fb%2Bc%20%3D@db/x"},
		{"", "pg://app:${V}@db/x", "p%40s~s", plain, "pg://app:p%40s~s@db/x"},
		{"", "mongodb://u:${V}@db", "Zm9v+YmFy=", plain, "mongodb://u:Zm9v%2BYmFy%3D@db"},
		{"", "mongodb://u:${V}@db", "a:b", plain, "mongodb://u:a%3Ab@db"},
		{"", "pg://${V}:pw@db pg://${V}@db", "app@server", plain, "pg://app%40server:pw@db pg://app@server@db"},
		{"", "pg://u:pw@${V}:5432/x", "[::1]", plain, "pg://u:pw@[::1]:5432/x"},
		{"", "pg://app:${V}@db/x", "100%", plain, "pg://app:100%25@db/x"},
		{"", "pg://app:${V}@db/x", "p%40s+s", secret, "pg://app:p%2540s%2Bs@db/x"},
		{"", "url='redis://${V:+:${V}@}db'", "a'b", secret, "url='redis://:a%27b@db'"},
		{"", "${U:-smtp://me@x.org:${V}@mail}", "a#b", plain, "smtp://me@x.org:a%23b@mail"},
		{"", "pg://app:${V|raw}@db", "a/b", secret, "pg://app:a/b@db"},
		{"", "http://db:${V}/a@b ${V}@b", "80/x", plain, "http://db:80/x/a@b 80/x@b"},
		{"", "jdbc:pg://h/d?user=u&password=${V}&x=${V}", "Zm9v+YmFy=", secret, refused},
		{"", "jdbc:pg://h/d?PASSWORD=${V}", "a%40b", plain, refused},
		{"", "jdbc:pg://h/d?password=${V}", "f00-ba4", secret, "jdbc:pg://h/d?password=f00-ba4"},
		{"", "jdbc:pg://h/d?password=${V|url}", "a+b", secret, "jdbc:pg://h/d?password=a%2Bb"},
		{"", "jdbc:sqlserver://db:1433;password=${V};user=app@server", "a+b=", secret, "jdbc:sqlserver://db:1433;password=a+b=;user=app@server"},
		{"", "https://h/?token=${V}", "Zm9v+YmFy", secret, refused},
		{"", "https://h/?token=${V}&to=${V}", "Zm9v/YmFy=", secret, "https://h/?token=Zm9v/YmFy=&to=Zm9v/YmFy="},
		{"", "'https://h/?${V}'", "sig=a%2B&v=1", secret, "'https://h/?sig=a%2B&v=1'"},
		{"", "https://h/?token=Bearer-${V}", "Zm9v+YmFy", secret, refused},
		{"", "redis://${V}@h", "Zm9v/YmFy", secret, refused},
		{"", "amqp://${V}@h", "app:Zm9v+", secret, "amqp://app:Zm9v+@h"},
		{"", "password=${V}", "a+b&c", plain, "password=a+b&c"},
		{"", "app:${V}@tcp(db)/x", "a/b", secret, "app:a/b@tcp(db)/x"},

		{"", "${V|url} ${V|json} ${V|xml} ${V|sh} ${V|raw}", `<'"&%41`, plain, `%3C%27%22%26%2541 <'\"&%41 &lt;&apos;&quot;&amp;%41 '<'\''"&%41' <'"&%41`},
		{".json", `"${V|url}" "${NONE|json:-"}" ${NONE|sh:-} ${NONE|url:-${V}}`, "a b", secret, `"a%20b" "\"" '' a%20b`},

		{".conf", "requirepass ${V}", "aZ09+/=._-:@", secret, "requirepass aZ09+/=._-:@"},
		{".conf", "requirepass $V", "a b", secret, refused},
		{".conf", "requirepass ${V}", "pässword", secret, refused},
		{".env", "PW=${V}", "Xy#7z", secret, refused},
		{".env", "PW=${V}", "Xy#7z", plain, "PW=Xy#7z"},
		{".env", "PW='${V}'", "Xy#$7z", secret, "PW='Xy#$7z'"},
		{".env", `PW="${V}"`, "Xy$7z", secret, refused},
		{".yaml", "# for ${V}", "team #1", plain, "# for team #1"},
		{".ini", "pw = ${V}", "Xy7;z9", secret, refused},
		{".ini", `pw = "${V}"`, "Xy7;z9", secret, `pw = "Xy7;z9"`},
		{".ini", `pw = "${V}"`, "Xy\n7z", secret, refused},
		{".ini", `command = app --pw "${V}"`, "Xy%%7z", secret, refused},
		{".ini", `command = app --pw "${V}"`, "Xy%(here)s", secret, refused},
		{".ini", `pw = "${V}"`, "Xy%7z", secret, `pw = "Xy%7z"`},
		{".pgpass", "db:5432:*:app:${V}", "Xy:7z", secret, refused},
		{".pgpass", "db:5432:*:app:${V}", "Xy+7z=", secret, "db:5432:*:app:Xy+7z="},
		{".xml", `<a pw="${V}"/>`, "a&b", secret, refused},
		{".xml", `<a pw='${V}'/>`, "a<b", secret, refused},
		{".xml", `<a pw="${V}"/>`, "a&amp;b", plain, `<a pw="a&amp;b"/>`},

		{".yaml", "pw: ${V}", "012345", secret, refused},
		{".yaml", "pw: ${V}", "012345", plain, "pw: 012345"},
		{".yaml", "- PW=${V}", "012345", secret, "- PW=012345"},
		{".yml", "pw: ${V} # why", "123e45", secret, refused},
		{".yml", "pw: ${V}", "0x1F", secret, refused},
		{".yml", "pw: ${V}", "12:30", secret, refused},
		{".yml", "pw: ${V}", "2024-01-02", secret, refused},
		{".yml", "- ${V}", "Off", secret, refused},
		{".yml", "pw: [${V}]", "NULL", secret, refused},
		{".yml", "pw: ${V}", "@abc", secret, refused},
		{".yml", "pw: ${V}", "abc:", secret, refused},
		{".yml", "pw: ${V}", "123456789012345678901234abcdef", secret, "pw: 123456789012345678901234abcdef"},
		{".yml", "pw: ${V}", "1234-5678-9012", secret, "pw: 1234-5678-9012"},
		{".yml", `pw: !!str "${V}"`, `a"b`, secret, `pw: !!str "a\"b"`},
		{".yml", `cmd: app "${V}"`, `a"b`, secret, refused},
		{".yml", `cmd: app "${V}"`, `a #b`, secret, refused},

		{".json", `{"it's": "${V}", "b's": 1}`, `a"b\t'`, secret, `{"it's": "a\"b\\t'", "b's": 1}`},
		{".json", `"${V}"`, `key\nline`, plain, `"key\nline"`},
		{".json", `"${V}"`, "C:\\dir\n", plain, `"C:\\dir\n"`},
		{".json", `"\"": ${V}`, `["a"]`, plain, `"\"": ["a"]`},
		{".json", `"${V|raw:-x}"`, `a", "b`, secret, `"a", "b"`},
		{".json", `"${V}"`, "\xff", secret, refused},
		{".toml", `pw = "${V}"`, `a"b`, plain, `pw = "a\"b"`},
		{".toml", `pw = '${V}'`, `a"b\`, secret, `pw = 'a"b\'`},
		{".yml", `pw: '${V}'`, `a'b`, secret, refused},
		{".yml", `pw: '${V}'`, "a\nb", secret, refused},
		{".yaml", `json: '{"a": "${V}"}'`, `a"b`, secret, `json: '{"a": "a\"b"}'`},
		{".yaml", `json: '{"a": "${V}"}'`, `a'b`, secret, refused},

		{".yaml", "pw: ${V}", "abc #def", plain, refused},
		{".yaml", "pw: ${V}", "#abc", plain, refused},
		{".yaml", "- ${V}", "!abc", plain, refused},
		{".yaml", "pw: ${V}", "a: b", secret, refused},
		{".yaml", "pw: ${V}", "[abc]", secret, refused},
		{".yaml", "pw: ${V}", "abc ", secret, refused},
		{".yaml", "all: [a, ${V}]", "b,c", secret, refused},
		{".yaml", "pw: ${V}", "a.b@c:d/+=", secret, "pw: a.b@c:d/+="},
		{".yaml", "hosts: ${V}", "[a, b]", plain, "hosts: [a, b]"},
		{".yaml", "  ${V}", "a: 1 # why", plain, "  a: 1 # why"},
		{".yaml", "  ${V}", "line\nline", secret, refused},
		{".conf", "pw: ${V}", "abc #def", plain, "pw: abc #def"},

		{".sql", "PASSWORD '${V}';", "a'b", plain, refused},
		{".sql", "PASSWORD '${V}';", `a\`, plain, refused},
		{".sql", "PASSWORD '${V}';", `a\tb`, secret, refused},
		{".sql", "PASSWORD '${V}';", `a"b$`, secret, `PASSWORD 'a"b$';`},
		{".conf", `requirepass "$V"`, `a"b`, secret, refused},
		{".conf", `location ~ "${V}"`, `\.php$`, plain, `location ~ "\.php$"`},
		{"", `psql -c "SET x '${V}'"`, "a'b", plain, refused},
		{".php", `$pw = "${V}";`, "a$b", secret, refused},
		{".conf", `requirepass "${V}"`, "a$b", secret, `requirepass "a$b"`},
		{".conf", `proxy_set_header X-Token "${V}"; proxy_set_header Host $host;`, "a$b", secret, refused},
		{".conf", "# notify g$lshz\nrequirepass \"${V}\"", "a$b", secret, "# notify g$lshz\nrequirepass \"a$b\""},
		{".sh", `pw="$(printf %s ${V})"`, "Xy7;id", secret, refused},
		{".sh", `app "$(hostname)" '${V}'`, "a#b", secret, `app "$(hostname)" 'a#b'`},
		{".sh", `pw="$(printf %s '${V}')"`, "a#b", secret, `pw="$(printf %s 'a#b')"`},
		{".sh", "sql \"on \\`db\\` by '${V}'\"", "a#b", secret, "sql \"on \\`db\\` by 'a#b'\""},
		{".sh", "pw=`printf %s ${V}`", "Xy7 z9", secret, refused},
		{".sh", `pw=$(printf %s '${V}')`, "Xy7;id", secret, `pw=$(printf %s 'Xy7;id')`},
		{".pl", `my $pw = "${V}";`, "a$b", secret, refused},
		{".pl", `my $pw = "${V}";`, "p@ss", secret, refused},
		{".rb", `pw = "${V}"`, "a#@b", secret, refused},
		{".bash", `pw="${V}"`, "a$b", secret, refused},
		{".conf", `add_header X-Token '${V}'; add_header Host $host;`, "a$1", secret, refused},
		{".pl", `my $pw = '${V}';`, "a$b", secret, `my $pw = 'a$b';`},
		{".sh", "PASSWORD '${V}';\nEOF\npsql <<EOF", "a$(b)", secret, refused},
		{".sh", "PASSWORD '${V}';\nEOF\npsql <<EOF", "a#b", secret, "PASSWORD 'a#b';\nEOF\npsql <<EOF"},
		{".php", "/* it's */ echo '${V}';", "a'b", secret, refused},
		{".php", "'${V}'\nEOT;\n$sql = <<<EOT", "a$b", secret, refused},
		{".js", "`${V}`", "a`b", plain, refused},
		{".html", "It's ${V}", "O'Brien", plain, "It's O'Brien"},
		{"", `'a' ${V} 'b'`, "it's", plain, `'a' it's 'b'`},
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
	missing := func(name string) error { return map[string]error{"V": errors.New("missing")}[name] }
	if got, err := (&Template{Lookup: lookup, Missing: missing}).Fill("${V:+# closed}\nrequirepass $V"); !strings.HasPrefix(fmt.Sprint(err), want) {
		t.Errorf("with no value: got %q (%v), want %q", got, err, want)
	}
	if got, err := fill(".php", "$V = '${V}';", "abc", true); got != "$V = 'abc';" {
		t.Errorf("got %q (%v), want PHP's own variable kept", got, err)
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
	pieces := append(strings.Split("a Z 0 \" ' ` \\ \\t \\u0041 / : @ # ? % %40 + = & $ ${V} { } < é 日 😀 \u2028", " "), " ", "\t", "\n", "\r", "\x01", "\x7f")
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
