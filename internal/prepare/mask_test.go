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
		{"none", nil, "hunter2", "hunter2"},
		{"empty", []string{"", " \n"}, "a b", "a b"},
		{"whole", []string{"hunter2"}, "pg://u:hunter2@db hunter2!", "pg://u:***@db ***!"},
		{"inside a word", []string{"hunter2"}, "xhunter2x", "x***x"},
		{"several lines", []string{key}, "got " + key + " back", "got *** back"},
		{"one line", []string{key}, `bad: second "line" } here`, "bad: *** } here"},
		{"folded", []string{key}, `got { first line second "line" } back`, "got *** back"},
		{"folded line", []string{"one\ta  b\ntwo"}, "got one a b back", "got *** back"},
		{"quoted", []string{key}, fmt.Sprintf("got %q back", key), `got "***" back`},
		{"not UTF-8", []string{"ab\xffcd"}, `ab?cd, ab\xffcd, and`, "***, ***, and"},
		{"cut", []string{"hunter2hunter3"}, "said hunter2hu", "said ***"},
		{"cut and quoted", []string{"hunter2hunter3"}, `said "hunter2h…"`, `said "***…"`},
		{"cut in a character", []string{"geheimé"}, "said geheim?", "said ***?"},
		{"cut too short to tell", []string{"hunter2"}, "said hun", "said hun"},
		{"the same start", []string{"hunter2"}, "hunters are out", "hunters are out"},
		{"overlapping", []string{"abcdef", "defghi"}, "<abcdefghi>", "<***>"},
		{"one within another", []string{"pass", "a password!"}, "<a password!>", "<***>"},
		{"in a URL", []string{"a/b c+d"}, "pg://u:a%2Fb%20c%2Bd@db", "pg://u:***@db"},
		{"in JSON", []string{"a<b\x01c"}, `{"a\u003cb\u0001c"}`, `{"***"}`},
		{"short", []string{"ed"}, "exited: pin=ed, éed", "exited: pin=***, éed"},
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
	if own, output := m.Mask(text), m.MaskOutput(text); own != text || output != "'***' and '***' are unknown" {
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
