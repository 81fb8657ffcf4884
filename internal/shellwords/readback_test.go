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

// A parser returns the value of pw in each document. For a bad document it returns any other text.
type parser func(t *testing.T, documents []string) []string

// Each random secret is refused, or is read back whole by a real parser. With the filter
// that fits, or in double quotes that tend encodes, only what the format cannot hold is refused.
func TestASecretIsRefusedOrReadBackWhole(t *testing.T) {
	yaml := python("import yaml", "yaml.safe_load(text)['pw']")
	toml := python("import tomllib", "tomllib.loads(text)['pw']")
	ini := python("import configparser, io\n"+
		"def read(text):\n"+
		"  c = configparser.ConfigParser(inline_comment_prefixes=';#')\n"+
		"  c.read_file(io.StringIO('[s]\\n' + text, newline=None))\n"+
		"  return c['s']['pw']", "read(text)")
	quotedINI := python("import configparser, io\n"+
		"def read(text):\n"+
		"  c = configparser.ConfigParser()\n"+
		"  c.read_file(io.StringIO('[s]\\n' + text, newline=None))\n"+
		"  return c['s']['pw'][1:-1]", "read(text)")
	for _, c := range []struct {
		format, text string
		parse        parser
		takesAll     bool
	}{
		{format: ".json", text: `{"pw": "${V}"}`, parse: each(parseJSON), takesAll: true},
		{format: ".json", text: `{"pw": "${V|json}"}`, parse: each(parseJSON), takesAll: true},
		{format: ".yaml", text: "pw: ${V}", parse: yaml},
		{format: ".yaml", text: "{pw: ${V}}", parse: yaml},
		{format: ".yaml", text: "pw: '${V}'", parse: yaml},
		{format: ".yaml", text: `pw: "${V}"`, parse: yaml, takesAll: true},
		{format: ".yaml", text: `pw: "${V|json}"`, parse: yaml, takesAll: true},
		{format: ".yaml", text: "pw: |-\n  ${V}\n", parse: yaml},
		{format: ".yaml", text: "pw: |-\n  \"${V}\"\n", parse: python("import yaml", "yaml.safe_load(text)['pw'][1:-1]")},
		{format: ".yaml", text: `pw: a "${V}"`, parse: python("import yaml", "yaml.safe_load(text)['pw'][3:-1]")},
		{format: ".yaml", text: "pw: a\n  b \"${V}\"", parse: python("import yaml", "yaml.safe_load(text)['pw'][5:-1]")},
		{format: ".yaml", text: "pw: a\n  \"${V}\"", parse: python("import yaml", "yaml.safe_load(text)['pw'][3:-1]")},
		{format: ".yaml", text: "pw: # why\n  # not\n  \"${V}\"", parse: yaml, takesAll: true},
		{format: ".yaml", text: "a: b\n\"pw\": \"${V}\"", parse: yaml, takesAll: true},
		{format: ".yaml", text: "pw: [\"a #b\",\n  \"${V}\"]", parse: python("import yaml", "yaml.safe_load(text)['pw'][1]"), takesAll: true},
		{format: ".yaml", text: "pw: \"a\n  '${V}'\"", parse: python("import yaml", "yaml.safe_load(text)['pw'][3:-1]")},
		{format: ".yaml", text: "pw: 'a\n  \"${V}\"'", parse: python("import yaml", "yaml.safe_load(text)['pw'][3:-1]")},
		{format: ".toml", text: "pw = '''\n${V}'''", parse: toml},
		{format: ".toml", text: "pw = '${V}'", parse: toml},
		{format: ".toml", text: `pw = "${V}"`, parse: toml, takesAll: true},
		{format: ".toml", text: `pw = "${V|json}"`, parse: toml, takesAll: true},
		{format: ".toml", text: "pw = \"\"\"\n'${V}'\n\"\"\"", parse: python("import tomllib", "tomllib.loads(text)['pw'][1:-2]")},
		{format: ".toml", text: "pw = '''\n\"${V}\"\n'''", parse: python("import tomllib", "tomllib.loads(text)['pw'][1:-2]")},
		{format: ".xml", text: "<a>${V}</a>", parse: each(parseXML)},
		{format: ".xml", text: "<a>${V|xml}</a>", parse: each(parseXML)},
		{format: ".xml", text: `<a pw="${V}"/>`, parse: python("from xml.etree import ElementTree", "ElementTree.fromstring(text).get('pw')")},
		{format: ".xml", text: `<a pw='${V|xml}'/>`, parse: python("from xml.etree import ElementTree", "ElementTree.fromstring(text).get('pw')")},
		{format: ".ini", text: "pw = ${V}", parse: ini},
		{format: ".ini", text: `pw = "${V}"`, parse: quotedINI},
		{format: ".ini", text: "pw = '${V}'", parse: quotedINI},
		{format: ".env", text: "pw=${V}", parse: parseSh},
		{format: ".env", text: `pw="${V}"`, parse: parseSh},
		{format: ".env", text: "pw='${V}'", parse: parseSh},
		{format: ".env", text: "pw=${V|sh}", parse: parseSh, takesAll: true},
		{format: ".sh", text: "pw=${V}", parse: parseSh},
		{format: ".sh", text: `pw="${V}"`, parse: parseSh},
		{format: ".sh", text: "pw='${V}'", parse: parseSh},
		{format: ".sh", text: "pw=${V|sh}", parse: parseSh, takesAll: true},
		{format: ".sh", text: "pw=\"\n'${V}'\"\npw=$${pw#??}; pw=$${pw%?}", parse: parseSh},
		{format: ".cfg", text: `pw = "${V}"`, parse: quotedINI},
		{format: "-envvars", text: `pw="${V}"`, parse: parseSh},
		{format: "-envvars", text: "pw='${V}'", parse: parseSh},
		{text: "pg://u:${V}@db/app", parse: each(parseURL), takesAll: true},
		{text: "pg://${V}:@db/app", parse: each(parseURL), takesAll: true},
		{text: "pg://u:${V|url}@db/app", parse: each(parseURL), takesAll: true},
		{text: "'pg://db/app?token=${V}'", parse: each(parseQuotedURL)},
		{text: "'pg://db/${V}'", parse: each(parseQuotedPath)},
		{text: "pg://db/app?password=${V}", parse: each(parseURL)},
		{text: "pg://db/app?password=${V|url}", parse: each(parseURL), takesAll: true},
	} {
		t.Run(c.format+" "+c.text, func(t *testing.T) {
			t.Parallel()
			var secrets, documents []string
			for _, secret := range randomSecrets() {
				if document, err := fill(c.format, c.text, secret, true); err == nil {
					secrets = append(secrets, secret)
					documents = append(documents, document)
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
	syntax := []string{
		"a", "Z", "0", `"`, "'", "`", `\`, `\t`, "/", ":", "@", "#", ";", "?", "%", "%40", "+", "=", "&", "&amp;",
		"$", "${V}", "$(a)", "{", "}", "[", "]", ",", "<", ">", "!", "*", "|", "~", "é", "😀",
		" ", "\t", "\n", "\r", "\x01", "\x7f", "\u0085", "\u2028", "\ufeff",
	}
	types := []string{
		"0", "1", "7", "12", "e", "E", "x", "0x", "0b", "0o", "f", "_", ".", "-", "+", ":", "=", "@", "/",
		"no", "On", "null", "inf", "2024-01-02", "T",
	}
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

func parseQuotedPath(document string) string {
	u, err := url.Parse(document[1 : len(document)-1])
	if err != nil {
		return ""
	}
	return strings.TrimPrefix(u.Path, "/")
}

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
