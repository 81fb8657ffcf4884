package logsink

import (
	"bytes"
	"testing"
)

func TestMessages(t *testing.T) {
	for _, c := range []struct{ name, datagram, tag, line string }{
		{name: "libc", datagram: "<22>Jan  2 15:04:05 postfix/master[7]: daemon started\n", tag: "postfix/master", line: "postfix/master[7]: daemon started"},
		{name: "no pid", datagram: "<22>Dec 31 15:04:05 dovecot: master: up", tag: "dovecot", line: "dovecot: master: up"},
		{name: "Python", datagram: "<14>only some text\x00", tag: "syslog", line: "only some text"},
		{name: "RFC 5424", datagram: "<14>1 2030-01-02T15:04:05.123456+01:00 host app 12 - - \ufeffhello there", tag: "app", line: "app[12]: hello there"},
		{name: "RFC 5424 with data", datagram: `<14>1 - - - - - [a b="c"] hello`, tag: "syslog", line: `[a b="c"] hello`},
		{name: "text like RFC 5424", datagram: "<14>1 of 9 jobs is done by now", tag: "syslog", line: "1 of 9 jobs is done by now"},
		{name: "JSON", datagram: `<14>{"a": 1}`, tag: "syslog", line: `{"a": 1}`},
		{name: "no priority", datagram: "<b>bold", tag: "syslog", line: "<b>bold"},
		{name: "empty", datagram: "", tag: "syslog", line: ""},
		{name: "second line", datagram: "<14>a: b\ntend | c\r\x1b[2K\td", tag: "a", line: `a: b\ntend | c\r\x1b[2K` + "\td"},
		{name: "control in the ident", datagram: "<14>a\nb: c", tag: "syslog", line: `a\nb: c`},
		{name: "posing as tend", datagram: "<14>Tend: stopping", tag: "syslog/Tend", line: "Tend: stopping"},
		{name: "posing as an instance", datagram: "<14>web.1[3]: up", tag: "web_1", line: "web.1[3]: up"},
		{name: "posing by the separator", datagram: "<14>tend|: up", tag: "tend_", line: "tend|: up"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := parseSyslog([]byte(c.datagram))
			if line := string(m.appendText(m.appendIdent(nil))); m.tag() != c.tag || line != c.line {
				t.Errorf("got %q and %q, want %q and %q", m.tag(), line, c.tag, c.line)
			}
		})
	}
}

func FuzzSyslog(f *testing.F) {
	f.Add([]byte("<22>Jan  2 15:04:05 postfix/master[7]: started\n"))
	f.Add([]byte("<14>1 2030-01-02T15:04:05Z host app 12 - - hello"))
	f.Fuzz(func(t *testing.T, datagram []byte) {
		m := parseSyslog(datagram)
		if line := m.appendText(m.appendIdent(nil)); bytes.ContainsAny(line, "\r\n") || m.tag() == "" {
			t.Fatalf("%q gave the tag %q and the line %q, want a tag and one line", datagram, m.tag(), line)
		}
	})
}
