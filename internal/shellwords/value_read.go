package shellwords

import (
	"errors"
	"strings"
)

// Dollars says which spellings of a variable a value may hold.
type Dollars bool

const (
	// AnyVariable expands both $V and ${V}.
	AnyVariable Dollars = false
	// EnvFile expands ${V}, but $V only if V is upper-case and set, so that a $ in a password stays text.
	EnvFile Dollars = true
)

// ReadList splits text into values at blanks, newlines and the bytes of separators, and stops at a # that starts a value. Any
// part of a value may be quoted, and separators inside quotes are text.
func ReadList(text, separators string) (list []Value, err error) {
	separators += " \t\n"
	s := scanner{rest: strings.TrimLeft(text, separators)}
	for s.before("#") {
		var w word
		for s.before(separators) {
			if quoted, ok := s.quotedText(); ok {
				w = append(w, quoted...)
			} else {
				w = append(w, s.text(separators+`'"`, false)...)
			}
		}
		list = append(list, Value{w})
		s.rest = strings.TrimLeft(s.rest, separators)
	}
	return list, s.err
}

// ReadValue reads the value that text starts with, and returns the text after the value's last line as rest. A quoted value may
// span lines. An unquoted value ends at a comment or at the end of its line.
func ReadValue(text string, dollars Dollars) (v Value, rest string, err error) {
	s := scanner{rest: strings.TrimLeft(text, " \t"), dollars: dollars}
	var quoted bool
	v.w, quoted = s.quotedText()
	if !quoted {
		line, rest, _ := strings.Cut(text, "\n")
		s.rest = strings.Trim(cutComment(line), " \t")
		if s.at("`") {
			s.fail("backticks are quotes to Node and a command to a shell; put text in single quotes, or read a file with secret = NAME=PATH")
		}
		if dollars == EnvFile {
			s.refuseOddBlanks()
		}
		v.w = s.text("", false)
		return v, rest, s.err
	}
	trailing, rest, _ := strings.Cut(s.rest, "\n")
	trailing = strings.TrimLeft(trailing, " \t")
	if trailing != "" && trailing[0] != '#' {
		s.fail("text follows the closing quote; put the whole value in one pair of quotes")
	}
	return v, rest, s.err
}

// refuseOddBlanks fails if an unquoted value has a blank such as U+00A0 at an end or before a #. Some parsers of env files drop it, and some keep it.
func (s *scanner) refuseOddBlanks() {
	beforeHash, _, _ := strings.Cut(s.rest, "#")
	if strings.TrimSpace(s.rest) != s.rest || strings.TrimSpace(beforeHash) != beforeHash {
		s.fail("the value starts or ends with a no-break space or its like; remove that, or put the value in quotes")
	}
}

// quotedText reads text in single or double quotes, if that comes next.
func (s *scanner) quotedText() (w word, ok bool) {
	text := s.rest
	switch {
	case s.accept(`'`):
		s.enclosed(`'`, `'`, func() {
			for s.before(`'`) {
				if s.at(`\'`) {
					s.take(1)
				}
				w = append(w, part{text: s.takeUntil(`\'`)})
			}
		})
		if s.err != nil && strings.Contains(text, `\'`) {
			s.err = errors.New(`' is never closed, as \' is a quote within the value; to end a value with \, write "…\\"`)
		}
	case s.accept(`"`):
		s.enclosed(`"`, `"`, func() { w = s.text(`"`, true) })
	default:
		return nil, false
	}
	return w, true
}

// StartsComment reports whether line has a # at i, after a blank.
func StartsComment(line string, i int) bool { return i > 0 && line[i] == '#' && isBlank(line[i-1]) }

func cutComment(line string) string {
	for i := range len(line) {
		if StartsComment(line, i) {
			return line[:i]
		}
	}
	return line
}

// unescape returns what a backslash and c stand for in double quotes.
func unescape(c string) string {
	switch c {
	case "n":
		return "\n"
	case "r":
		return "\r"
	case "t":
		return "\t"
	}
	return c
}

// text reads literal text and variables up to the first byte of end.
func (s *scanner) text(end string, escapes bool) (w word) {
	quotedInEnvFile := escapes && s.dollars == EnvFile
	for s.before(end) {
		var p part
		switch {
		case escapes && s.isEscapeOf(`nrt"\$`):
			p.text = unescape(s.take(2)[1:])
		case s.at(`\$`):
			p.text = s.take(2)[1:]
		case s.accept("$$"):
			p.text = "$$"
		case s.accept("${"):
			s.enclosed("${", "}", func() {
				if !s.parameter(&p) {
					s.fail("%s; put the value in single quotes to keep it as text", s.whyMalformed())
				}
				p.arg = s.text("}", escapes)
			})
		case s.at("$") && nameLength(s.rest[1:]) > 0:
			text := s.take(1 + nameLength(s.rest[1:]))
			p = part{name: text[1:], ifSet: s.dollars == EnvFile}
			if p.ifSet && !isUpper(text) {
				p = part{text: text}
			}
		case s.at("$(") && !(quotedInEnvFile && len(w) > 0 && isOneWord(s.rest)):
			p.text = s.refuseCommand("$(", ")")
		case s.at("`") && !quotedInEnvFile:
			// Refuse a command in backticks, except in a quoted value of an env file, where every parser of env files takes a
			// backtick as text.
			p.text = s.refuseCommand("`", "`")
		default:
			p.text = s.takeUntil(end + "$\\`")
		}
		w = append(w, p)
	}
	return w
}

// isOneWord reports whether the $( that text starts with is closed before any blank or <. In the middle of a quoted value in an
// env file, such a $(word) is kept as text, because it may be part of a password, while $(cat file) is plainly a command and is
// refused.
func isOneWord(text string) bool {
	end := strings.IndexAny(text[:min(len(text), maxCommand)], ") \t<")
	return end >= 0 && text[end] == ')'
}

// maxCommand bounds the search for the end of a $(…) or `…`, so that parsing takes linear time.
const maxCommand = 1024

// refuseCommand consumes open, which is $( or a backtick, and returns it as plain text. It fails if close follows on the same
// line, because the author then meant a command substitution, and tend runs none in a value.
func (s *scanner) refuseCommand(open, close string) string {
	s.take(len(open))
	ahead := s.rest[:min(len(s.rest), maxCommand)]
	if end := strings.IndexAny(ahead, close+"\n"); end >= 0 && ahead[end] != '\n' {
		s.fail("tend runs no %s…%s in a value; to read a file, write secret = NAME=PATH, and to keep it as text, put the value in single quotes", open, close)
	}
	return open
}
