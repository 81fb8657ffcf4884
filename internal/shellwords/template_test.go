package shellwords

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

func TestFill(t *testing.T) {
	for text, want := range map[string]string{
		"listen ${A};\r\n": "listen one;\r\n", `$host $A $$ \${A} $(a) ${SYNTAX}`: `$host $A $$ \one $(a) a;b "c" $A \`, "$${A} $": "${A} $",
		"${NONE:-a $b 'c'}${EMPTY:-${A}}${EMPTY}": "a $b 'c'one", "${A:+on}${NONE:+off}${A:-${NONE}}": "onone", "\xff\x00": "\xff\x00",
		`${A:-{}},${NONE:-{"a":{"b":${A}}}}`: `one,{"a":{"b":one}}`, "${NONE-x} ${port:-80} ${NONE:-${host}}": "x 80 ${host}",
	} {
		t.Run(want, func(t *testing.T) {
			if got, err := (&Template{Lookup: lookup}).Fill(text); got != want || err != nil {
				t.Errorf("got %q (%v), want %q", got, err, want)
			}
		})
	}
	for want, text := range map[string]string{
		"3: $NONE is not set;": "a\n${LINES}\nb ${NONE}", "1: $EMPTY is not set: give it": "${EMPTY:?give it}", "2: ${ does not start": "\n${A:=b}",
		"1: ${ is never closed": "port ${A:-80\nserver {\n}\n}",
		"2: ${ is never closed": "\n${A:-x\n\n", "more than 4 MiB": strings.Repeat("${SPACED}", MaxFilled/10), "too deeply": strings.Repeat("${A:-", 1000),
		"to more than 4 MiB": strings.Repeat("${SPACED}\n", MaxFilled/11),
	} {
		t.Run(want, func(t *testing.T) {
			if _, err := (&Template{Lookup: lookup}).Fill(text); err == nil || !strings.Contains(err.Error(), want) {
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
		"${env:HOME:-x} ${lower}":             "${env:HOME:-x} set [] [${env:HOME:-x}]",
	} {
		t.Run(text, func(t *testing.T) {
			filler := Template{Lookup: func(name string) (string, bool) {
				if name == "lower" {
					return "set", true
				}
				return lookup(name)
			}}
			filled, err := filler.Fill(text)
			if got := fmt.Sprint(filled, " ", filler.Bare, filler.Left); got != want || err != nil {
				t.Errorf("got %s (%v), want %s", got, err, want)
			}
		})
	}
}

// fill fills in a line in which $V has this value.
func fill(format, line, value string, secret bool) (string, error) {
	filler := Template{Format: format, Lookup: func(name string) (string, bool) { return value, name == "V" }}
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
		{"", "pg://app:${V}@db/x", "p%40s+s", plain, "pg://app:p%40s+s@db/x"},
		{"", "pg://app:${V}@db/x", "100%", plain, "pg://app:100%25@db/x"},
		{"", "pg://app:${V}@db/x", "p%40s+s", secret, "pg://app:p%2540s%2Bs@db/x"},
		{"", "url='redis://${V:+:${V}@}db'", "a'b", secret, "url='redis://:a%27b@db'"},
		{"", "${U:-smtp://me@x.org:${V}@mail}", "a#b", plain, "smtp://me@x.org:a%23b@mail"},
		{"", "pg://app:${V|raw}@db", "a/b", secret, "pg://app:a/b@db"},
		{"", "http://db:${V}/a@b ${V}@b", "80/x", plain, "http://db:80/x/a@b 80/x@b"},
		{"", "jdbc:pg://h/d?user=u&password=${V}&x=${V}", "a+b&c", secret, "jdbc:pg://h/d?user=u&password=a%2Bb%26c&x=a+b&c"},
		{"", "password=${V}", "a+b&c", secret, "password=a+b&c"},
		{"", "app:${V}@tcp(db)/x", "a/b", secret, "app:a/b@tcp(db)/x"},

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
		{".yaml", "pw: ${V}", "a#b,c:d/+=", secret, "pw: a#b,c:d/+="},
		{".yaml", "hosts: ${V}", "[a, b]", plain, "hosts: [a, b]"},
		{".yaml", "  ${V}", "a: 1 # why", plain, "  a: 1 # why"},
		{".yaml", "  ${V}", "line\nline", secret, refused},
		{".conf", "pw: ${V}", "abc #def", secret, "pw: abc #def"},

		{".sql", "PASSWORD '${V}';", "a'b", plain, refused},
		{".sql", "PASSWORD '${V}';", `a\`, plain, refused},
		{".sql", "PASSWORD '${V}';", `a\tb`, secret, refused},
		{".sql", "PASSWORD '${V}';", `a"b$`, secret, `PASSWORD 'a"b$';`},
		{".conf", `requirepass "$V"`, `a"b`, secret, refused},
		{".conf", `location ~ "${V}"`, `\.php$`, plain, `location ~ "\.php$"`},
		{"", `psql -c "SET x '${V}'"`, "a'b", plain, refused},
		{".php", `$pw = "${V}";`, "a$b", secret, refused},
		{".php", "/* it's */ echo '${V}';", "a'b", secret, refused},
		{".js", "`${V}`", "a`b", plain, refused},
		{".html", "It's ${V}", "O'Brien", plain, "It's O'Brien"},
		{"", `'a' ${V} 'b'`, "it's", secret, `'a' it's 'b'`},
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

		filler := Template{Format: ".json", Secrets: []string{secret}, Lookup: func(name string) (string, bool) {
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
