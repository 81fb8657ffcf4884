package logsink

import "testing"

func TestMessages(t *testing.T) {
	for _, c := range []struct{ name, datagram, tag, line string }{
		{"libc", "<22>Jan  2 15:04:05 postfix/master[7]: daemon started\n", "postfix/master", "postfix/master[7]: daemon started"},
		{"no pid", "<22>Dec 31 15:04:05 dovecot: master: up", "dovecot", "dovecot: master: up"},
		{"Python", "<14>only some text\x00", "syslog", "only some text"},
		{"RFC 5424", "<14>1 2030-01-02T15:04:05.123456+01:00 host app 12 - - \ufeffhello there", "app", "app[12]: hello there"},
		{"RFC 5424 with data", `<14>1 - - - - - [a b="c"] hello`, "syslog", `[a b="c"] hello`},
		{"text like RFC 5424", "<14>1 of 9 jobs is done by now", "syslog", "1 of 9 jobs is done by now"},
		{"JSON", `<14>{"a": 1}`, "syslog", `{"a": 1}`},
		{"no priority", "<b>bold", "syslog", "<b>bold"},
		{"empty", "", "syslog", ""},
		{"second line", "<14>a: b\ntend | c\r\x1b[2K\td", "a", `a: b\ntend | c\r\x1b[2K` + "\td"},
		{"control in the ident", "<14>a\nb: c", "syslog", `a\nb: c`},
		{"posing as tend", "<14>Tend: stopping", "syslog/Tend", "Tend: stopping"},
		{"posing as an instance", "<14>web.1[3]: up", "web_1", "web.1[3]: up"},
		{"posing by the separator", "<14>tend|: up", "tend_", "tend|: up"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := parseSyslog([]byte(c.datagram))
			if line := string(m.appendText(m.appendIdent(nil))); m.tag() != c.tag || line != c.line {
				t.Errorf("got %q and %q, want %q and %q", m.tag(), line, c.tag, c.line)
			}
		})
	}
}
