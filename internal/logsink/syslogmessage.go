package logsink

import (
	"bytes"
	"fmt"
	"strings"
	"time"
	"unicode"
)

const maxIdent = 48

// A syslogMessage is the part of a syslog datagram that tend logs. The priority, time and host are
// dropped, as the line gets tend's own prefix.
type syslogMessage struct {
	ident, pid []byte // The sender chooses these, and either may be empty.
	text       []byte
}

// parseSyslog reads what syslog(3) sends, "<22>Jan  2 15:04:05 ident[pid]: text", and
// the form of RFC 5424. Any part may be missing: what is not understood is text.
func parseSyslog(datagram []byte) syslogMessage {
	rest := bytes.TrimRight(datagram, "\x00\r\n")
	if priority, after, ok := bytes.Cut(rest, []byte(">")); ok && len(priority) > 1 && priority[0] == '<' && isNumber(priority[1:]) {
		rest = after
		if m, ok := parse5424(rest); ok {
			return m
		}
	}
	if size := len(time.Stamp); len(rest) > size && rest[size] == ' ' {
		if _, err := time.Parse(time.Stamp, string(rest[:size])); err == nil {
			rest = rest[size+1:]
		}
	}
	word, text, _ := bytes.Cut(rest, []byte(" "))
	word, isIdent := bytes.CutSuffix(word, []byte(":"))
	ident, pid, hasPID := bytes.Cut(word, []byte("["))
	pid, closed := bytes.CutSuffix(pid, []byte("]"))
	if !isIdent || !isName(ident) || hasPID && !(closed && isNumber(pid)) {
		return syslogMessage{text: rest}
	}
	return syslogMessage{ident, pid, text}
}

// parse5424 reads "1 TIME HOST IDENT PID ID DATA text". DATA stays in the text, unless it is "-".
func parse5424(rest []byte) (m syslogMessage, ok bool) {
	if !bytes.HasPrefix(rest, []byte("1 ")) {
		return m, false
	}
	fields := bytes.SplitN(rest, []byte(" "), 7)
	if len(fields) < 7 {
		return m, false
	}
	if stamp := string(fields[1]); stamp != "-" {
		if _, err := time.Parse(time.RFC3339, stamp); err != nil {
			return m, false
		}
	}
	if string(fields[3]) != "-" && isName(fields[3]) {
		m.ident = fields[3]
	}
	if isNumber(fields[4]) {
		m.pid = fields[4]
	}
	m.text = bytes.TrimPrefix(bytes.TrimPrefix(fields[6], []byte("- ")), []byte("\ufeff"))
	return m, true
}

func isNumber(text []byte) bool {
	return len(text) > 0 && len(bytes.TrimLeft(text, "0123456789")) == 0
}

func isName(text []byte) bool {
	return len(text) > 0 && len(text) <= maxIdent && !bytes.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '{' })
}

// tag returns the ident as a tag that cannot be mistaken for tend's own, or for an instance's. An
// instance's tag always has a dot, and this one never does.
func (m syslogMessage) tag() string {
	tag := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '/' { // isName lets only ASCII into an ident.
			return r
		}
		return '_'
	}, string(m.ident))
	switch {
	case tag == "":
		return SyslogStream
	case strings.EqualFold(tag, "tend"):
		return SyslogStream + "/" + tag
	}
	return tag
}

// appendIdent appends "ident[pid]: ", or what the message has of it.
func (m syslogMessage) appendIdent(line []byte) []byte {
	switch {
	case len(m.ident) == 0:
		return line
	case len(m.pid) == 0:
		return fmt.Appendf(line, "%s: ", m.ident)
	}
	return fmt.Appendf(line, "%s[%s]: ", m.ident, m.pid)
}

// appendText appends the text with its control characters escaped. Every user
// can send a message, and none may start a second line or move the cursor.
func (m syslogMessage) appendText(line []byte) []byte {
	for _, c := range m.text {
		switch {
		case c == '\n':
			line = append(line, `\n`...)
		case c == '\r':
			line = append(line, `\r`...)
		case c < ' ' && c != '\t', c == 0x7f:
			line = fmt.Appendf(line, `\x%02x`, c)
		default:
			line = append(line, c)
		}
	}
	return line
}
