package prepare

import (
	"fmt"
	"strings"
	"testing"
)

func TestMask(t *testing.T) {
	const key = "{\n  first line\r\n  second \"line\"\n}"
	for _, c := range []struct {
		name       string
		secrets    []string
		text, want string
	}{
		{name: "none", text: "hunter2", want: "hunter2"},
		{name: "empty", secrets: []string{"", " \n"}, text: "a b", want: "a b"},
		{name: "whole", secrets: []string{"hunter2"}, text: "pg://u:hunter2@db hunter2!", want: "pg://u:***@db ***!"},
		{name: "inside a word", secrets: []string{"hunter2"}, text: "xhunter2x", want: "x***x"},
		{name: "several lines", secrets: []string{key}, text: "got " + key + " back", want: "got *** back"},
		{name: "one line", secrets: []string{key}, text: `bad: second "line" } here`, want: "bad: *** } here"},
		{name: "folded", secrets: []string{key}, text: `got { first line second "line" } back`, want: "got *** back"},
		{name: "folded line", secrets: []string{"one\ta  b\ntwo"}, text: "got one a b back", want: "got *** back"},
		{name: "quoted", secrets: []string{key}, text: fmt.Sprintf("got %q back", key), want: `got "***" back`},
		{name: "not UTF-8", secrets: []string{"ab\xffcd"}, text: `ab?cd, ab\xffcd, and`, want: "***, ***, and"},
		{name: "cut", secrets: []string{"hunter2hunter3"}, text: "said hunter2hu", want: "said ***"},
		{name: "cut and quoted", secrets: []string{"hunter2hunter3"}, text: `said "hunter2h…"`, want: `said "***…"`},
		{name: "cut in a character", secrets: []string{"geheimé"}, text: "said geheim?", want: "said ***?"},
		{name: "cut too short to tell", secrets: []string{"hunter2"}, text: "said hun", want: "said hun"},
		{name: "the same start", secrets: []string{"hunter2"}, text: "hunters are out", want: "hunters are out"},
		{name: "overlapping", secrets: []string{"abcdef", "defghi"}, text: "<abcdefghi>", want: "<***>"},
		{name: "one within another", secrets: []string{"pass", "a password!"}, text: "<a password!>", want: "<***>"},
		{name: "in a URL", secrets: []string{"a/b c+d"}, text: "pg://u:a%2Fb%20c%2Bd@db", want: "pg://u:***@db"},
		{name: "in JSON", secrets: []string{"a<b\x01c"}, text: `{"a\u003cb\u0001c"}`, want: `{"***"}`},
		{name: "short", secrets: []string{"ed"}, text: "exited: pin=ed, éed", want: "exited: pin=***, éed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var m Masker
			m.Add(c.secrets...)
			if got := m.Mask(c.text); got != c.want {
				t.Errorf("Mask(%q) = %q, want %q", c.text, got, c.want)
			}
		})
	}
}

func TestMaskerIsBoundedAndKeepsWhatIsInUse(t *testing.T) {
	for name, padding := range map[string]int{"many": 0, "large": 4 << 10} {
		t.Run(name, func(t *testing.T) {
			var m Masker
			var last string
			for i := range 2 * maxSecretBytes / smallSecret {
				last = fmt.Sprint(i, "-rotated", strings.Repeat("x", padding))
				m.Add("steady", last)
			}
			size := 0
			for _, s := range m.secrets {
				size += s.size
			}
			if len(m.secrets) > 1024 || size > maxSecretBytes {
				t.Errorf("holds %d secrets in %d bytes, want at most 1024 in %d", len(m.secrets), size, maxSecretBytes)
			}
			if got := m.Mask("steady " + last); got != "*** ***" {
				t.Errorf("got %.40q, want both masked", got)
			}
		})
	}
}

func TestWordsAreMaskedOnlyInOutput(t *testing.T) {
	var m Masker
	m.Add("we started with status quo")
	const text = "'started' and 'status' are unknown"
	own := m.Mask(text)
	output := m.MaskOutput(text)
	if own != text || output != "'***' and '***' are unknown" {
		t.Errorf("Mask gave %q and MaskOutput %q, want the words hidden by the second alone", own, output)
	}
}

func TestLargeSecretsPushNoSmallOneOut(t *testing.T) {
	var m Masker
	m.Add("hunter2")
	for i := range 100 {
		m.Add(fmt.Sprint(i, strings.Repeat("x/", 50<<10)))
	}
	if got := m.Mask("hunter2"); got != masked {
		t.Errorf("got %q, want it masked", got)
	}
}
