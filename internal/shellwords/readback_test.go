package shellwords

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// A parser returns the value of pw in each document, or something else if it cannot.
type parser func(t *testing.T, documents []string) []string

// Each random secret is refused, or is read back whole by a real parser. With the filter
// that fits, or in double quotes that tend encodes, only what the format cannot hold is refused.
func TestASecretIsRefusedOrReadBackWhole(t *testing.T) {
	yaml := python("import yaml", "yaml.safe_load(text)['pw']")
	toml := python("import tomllib", "tomllib.loads(text)['pw']")
	ini := python("import configparser, io\n"+
		"def read(text):\n"+
		"  c = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=';#')\n"+
		"  c.read_file(io.StringIO('[s]\\n' + text, newline=None))\n"+
		"  return c['s']['pw']", "read(text)")
	quotedINI := python("import configparser, io\n"+
		"def read(text):\n"+
		"  c = configparser.ConfigParser(interpolation=None)\n"+
		"  c.read_file(io.StringIO('[s]\\n' + text, newline=None))\n"+
		"  return c['s']['pw'][1:-1]", "read(text)")
	for _, c := range []struct {
		format, text string
		parse        parser
		takesAll     bool
	}{
		{".json", `{"pw": "${V}"}`, each(parseJSON), true},
		{".json", `{"pw": "${V|json}"}`, each(parseJSON), true},
		{".yaml", "pw: ${V}", yaml, false},
		{".yaml", "{pw: ${V}}", yaml, false},
		{".yaml", "pw: '${V}'", yaml, false},
		{".yaml", `pw: "${V}"`, yaml, true},
		{".yaml", `pw: "${V|json}"`, yaml, true},
		{".yaml", "pw: |-\n  ${V}\n", yaml, false},
		{".yaml", "pw: |-\n  \"${V}\"\n", python("import yaml", "yaml.safe_load(text)['pw'][1:-1]"), false},
		{".yaml", `pw: a "${V}"`, python("import yaml", "yaml.safe_load(text)['pw'][3:-1]"), false},
		{".yaml", "pw: \"a\n  '${V}'\"", python("import yaml", "yaml.safe_load(text)['pw'][3:-1]"), false},
		{".yaml", "pw: 'a\n  \"${V}\"'", python("import yaml", "yaml.safe_load(text)['pw'][3:-1]"), false},
		{".toml", "pw = '''\n${V}'''", toml, false},
		{".toml", "pw = '${V}'", toml, false},
		{".toml", `pw = "${V}"`, toml, true},
		{".toml", `pw = "${V|json}"`, toml, true},
		{".toml", "pw = \"\"\"\n'${V}'\n\"\"\"", python("import tomllib", "tomllib.loads(text)['pw'][1:-2]"), false},
		{".toml", "pw = '''\n\"${V}\"\n'''", python("import tomllib", "tomllib.loads(text)['pw'][1:-2]"), false},
		{".xml", "<a>${V}</a>", each(parseXML), false},
		{".xml", "<a>${V|xml}</a>", each(parseXML), false},
		{".xml", `<a pw="${V}"/>`, python("from xml.etree import ElementTree", "ElementTree.fromstring(text).get('pw')"), false},
		{".xml", `<a pw='${V|xml}'/>`, python("from xml.etree import ElementTree", "ElementTree.fromstring(text).get('pw')"), false},
		{".ini", "pw = ${V}", ini, false},
		{".ini", `pw = "${V}"`, quotedINI, false},
		{".ini", "pw = '${V}'", quotedINI, false},
		{".env", "pw=${V}", parseSh, false},
		{".env", `pw="${V}"`, parseSh, false},
		{".env", "pw='${V}'", parseSh, false},
		{".env", "pw=${V|sh}", parseSh, true},
		{".sh", "pw=${V}", parseSh, false},
		{".sh", `pw="${V}"`, parseSh, false},
		{".sh", "pw='${V}'", parseSh, false},
		{".sh", "pw=${V|sh}", parseSh, true},
		{".sh", "pw=\"\n'${V}'\"\npw=$${pw#??}; pw=$${pw%?}", parseSh, false},
		{"", "pg://u:${V}@db/app", each(parseURL), true},
		{"", "pg://${V}:@db/app", each(parseURL), true},
		{"", "pg://u:${V|url}@db/app", each(parseURL), true},
		{"", "'pg://db/app?token=${V}'", each(parseQuotedURL), false},
		{"", "pg://db/app?password=${V}", each(parseURL), false},
		{"", "pg://db/app?password=${V|url}", each(parseURL), true},
	} {
		t.Run(c.format+" "+c.text, func(t *testing.T) {
			t.Parallel()
			var secrets, documents []string
			for _, secret := range randomSecrets() {
				if document, err := fill(c.format, c.text, secret, true); err == nil {
					secrets, documents = append(secrets, secret), append(documents, document)
				} else if c.takesAll {
					t.Fatalf("%q: %v", secret, err)
				}
			}
			if len(secrets) < 100 {
				t.Fatalf("only %d secrets were taken, want at least 100", len(secrets))
			}
			got := c.parse(t, documents)
			if len(got) != len(secrets) {
				t.Fatalf("got %d values, want %d", len(got), len(secrets))
			}
			for i, secret := range secrets {
				if got[i] != secret {
					t.Errorf("%q came back from %q as %q", secret, documents[i], got[i])
				}
			}
		})
	}
}

// randomSecrets returns the same ones each time: some that are all syntax, and some that look like other types.
func randomSecrets() (secrets []string) {
	r := rand.New(rand.NewPCG(25, 25))
	syntax := append(strings.Fields("a Z 0 \" ' ` \\ \\t / : @ # ; ? % %40 + = & &amp; $ ${V} $(a) { } [ ] , < > ! * | ~ é 😀"), " ", "\t", "\n", "\r", "\x01", "\x7f", "\u0085", "\u2028", "\ufeff")
	types := strings.Fields("0 1 7 12 e E x 0x 0b 0o f _ . - + : = @ / no On null inf 2024-01-02 T")
	for _, pieces := range [][]string{syntax, types} {
		for range 1000 {
			var secret string
			for range 1 + r.IntN(4) {
				secret += pieces[r.IntN(len(pieces))]
			}
			secrets = append(secrets, secret)
		}
	}
	return secrets
}

func each(parse func(document string) string) parser {
	return func(_ *testing.T, documents []string) (values []string) {
		for _, document := range documents {
			values = append(values, parse(document))
		}
		return values
	}
}

func parseJSON(document string) string {
	var v struct{ PW string }
	json.Unmarshal([]byte(document), &v)
	return v.PW
}

func parseXML(document string) (text string) {
	xml.Unmarshal([]byte(document), &text)
	return text
}

func parseURL(document string) string {
	u, err := url.Parse(document)
	if err != nil || u.Host != "db" {
		return ""
	}
	if password, _ := u.User.Password(); password != "" {
		return password
	}
	return u.User.Username() + u.Query().Get("password") + u.Query().Get("token")
}

func parseQuotedURL(document string) string { return parseURL(document[1 : len(document)-1]) }

func parseSh(t *testing.T, documents []string) []string {
	const print = "\nprintf '%s\\0' \"$pw\"\n"
	out := pipeThrough(t, exec.Command("/bin/sh"), []byte(strings.Join(documents, print)+print))
	return strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
}

// python returns a parser that evaluates an expression of text, in Debian's Python.
func python(imports, expression string) parser {
	program := imports + `
import json, sys
def parse(text):
  try: value = ` + expression + `
  except Exception as error: return repr(error)
  return value if isinstance(value, str) else 'not text: ' + repr(value)
json.dump([parse(text) for text in json.load(sys.stdin.buffer)], sys.stdout)`
	return func(t *testing.T, documents []string) (values []string) {
		if exec.Command("/usr/bin/python3", "-c", imports).Run() != nil && os.Getenv("CI") == "" {
			t.Skip("needs Python 3.11 and python3-yaml")
		}
		input, _ := json.Marshal(documents)
		json.Unmarshal(pipeThrough(t, exec.Command("/usr/bin/python3", "-c", program), input), &values)
		return values
	}
}

func pipeThrough(t *testing.T, cmd *exec.Cmd, input []byte) []byte {
	cmd.Stdin, cmd.Stderr, cmd.Dir = bytes.NewReader(input), os.Stderr, t.TempDir()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return out
}
