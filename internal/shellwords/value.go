package shellwords

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Value is the right side of a setting or of a line in a .env file. Unlike
// a command it is one string: quotes count only around the whole of it.
type Value struct{ w word }

// Dollars says which spellings of a variable a value may hold.
type Dollars bool

const (
	AnyVariable Dollars = false // $V and ${V}
	EnvFile     Dollars = true  // ${V}, and $V only if upper-case and set, so that the $ of a password is text
)

// Literal returns the value that is text and nothing else.
func Literal(text string) Value { return Value{word{{text: text}}} }

// Variable returns the value that is $name.
func Variable(name string) Value { return Value{word{{name: name}}} }

// Expand returns the value with its variables filled in. One that stands as the
// user or password of a URL is percent-encoded, unless it is so already.
func (v Value) Expand(lookup Lookup) (string, error) { return v.ExpandWith(lookup, nil) }

// ExpandWith is Expand that always encodes a value which holds one of the secrets.
func (v Value) ExpandWith(lookup Lookup, secrets []string) (string, error) {
	x := expansion{lookup: lookup, secrets: secrets, limit: maxExpansion, hold: true}
	return x.value(v.w)
}

// ExpandStrictly is Expand, but refuses a variable that is unset or empty and
// has no default, which would turn $DATA/etc into /etc.
func (v Value) ExpandStrictly(lookup Lookup) (string, error) {
	name := v.Unset(func(name string) (string, bool) {
		value, _ := lookup(name)
		return value, value != ""
	})
	if name == "" {
		return v.Expand(lookup)
	}
	if _, set := lookup(name); set {
		return "", fmt.Errorf("$%s is empty, which counts as %w; set it, or write ${%[1]s:-default}", name, ErrUnset)
	}
	return "", fmt.Errorf("$%s is %w; set it, or write ${%[1]s:-default}", name, ErrUnset)
}

// String returns the value with its variables unexpanded, fit for a message.
func (v Value) String() string { return v.w.literal() }

// Written is String with the filters and defaults of the variables, which are as much a part
// of the text as the rest.
func (v Value) Written() string {
	var b strings.Builder
	for _, p := range v.w {
		if p.op == 0 && p.filter == noFilter {
			b.WriteString(word{p}.literal())
			continue
		}
		b.WriteString("${" + p.name)
		if p.filter != noFilter {
			b.WriteString("|" + string(p.filter))
		}
		if p.colon {
			b.WriteByte(':')
		}
		if p.op != 0 {
			b.WriteString(string(p.op) + Value{p.arg}.Written())
		}
		b.WriteByte('}')
	}
	return b.String()
}

// Names returns the variables that Expand would look up.
func (v Value) Names(lookup Lookup) (names []string) {
	v.Unset(func(name string) (string, bool) {
		names = append(names, name)
		return lookup(name)
	})
	return names
}

// Mentioned returns the variables that the value names, also in defaults that Expand may not get to.
func (v Value) Mentioned() (names []string) {
	for _, p := range v.w {
		if p.name != "" {
			names = append(names, p.name)
		}
		names = append(names, Value{p.arg}.Mentioned()...)
	}
	return names
}

// Unset returns the first variable that Expand would find unset and with no
// default, or "" if there is none.
func (v Value) Unset(lookup Lookup) string {
	x := expansion{lookup: lookup, limit: maxExpansion}
	if x.word(v.w) != nil {
		return ""
	}
	return x.unset
}

// HasVariables reports whether the value depends on an environment.
func (v Value) HasVariables() bool {
	return slices.ContainsFunc(v.w, func(p part) bool { return p.name != "" })
}

// IsOneVariable reports whether the value is a variable, with or without a default, and nothing else.
func (v Value) IsOneVariable() bool { return len(v.w) == 1 && v.HasVariables() }

// Cut splits the value around the first sep that is written in it, outside
// its variables.
func (v Value) Cut(sep string) (before, after Value, found bool) {
	for i, p := range v.w {
		if left, right, ok := strings.Cut(p.text, sep); ok {
			return Value{append(v.w[:i:i], part{text: left})}, Value{append(word{{text: right}}, v.w[i+1:]...)}, true
		}
	}
	return v, Value{}, false
}

// ReadList reads values that are set apart by blanks or by any byte of
// separators, up to a comment. Quotes may stand anywhere in one.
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

// ReadValue reads the value that text starts with, through the end of its
// last line, and returns what follows.
func ReadValue(text string, dollars Dollars) (v Value, rest string, err error) {
	s := scanner{rest: strings.TrimLeft(text, " \t"), dollars: dollars}
	var quoted bool
	if v.w, quoted = s.quotedText(); !quoted {
		line, rest, _ := strings.Cut(text, "\n")
		s.rest = strings.Trim(cutComment(line), " \t")
		if s.at("`") {
			s.fail("backticks are quotes to Node and a command to a shell; put text in single quotes, or read a file with secret = NAME=PATH")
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

// quotedText reads text in single or double quotes, if that comes next.
func (s *scanner) quotedText() (w word, ok bool) {
	switch text := s.rest; {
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

// text reads literal text and variables up to the first byte of end.
func (s *scanner) text(end string, escapes bool) (w word) {
	const escaped, unescaped = `nrt"\$`, "\n\r\t\"\\$"
	quotedInEnvFile := escapes && s.dollars == EnvFile
	for s.before(end) {
		var p part
		switch {
		case escapes && s.isEscapeOf(escaped):
			p.text = string(unescaped[strings.IndexByte(escaped, s.take(2)[1])])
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
		case s.at("`") && !quotedInEnvFile: // there, every reader of env files takes it as text
			p.text = s.refuseCommand("`", "`")
		default:
			p.text = s.takeUntil(end + "$\\`")
		}
		w = append(w, p)
	}
	return w
}

// isOneWord reports whether text starts with $(word). Within the quoted text of
// an env file that is no command, where $(cat file) plainly is.
func isOneWord(text string) bool {
	end := strings.IndexAny(text[:min(len(text), maxCommand)], ") \t<")
	return end >= 0 && text[end] == ')'
}

// maxCommand is how far refuseCommand searches, which keeps reading linear.
const maxCommand = 1024

// refuseCommand takes open, which is text unless close follows on its line.
func (s *scanner) refuseCommand(open, close string) string {
	s.take(len(open))
	ahead := s.rest[:min(len(s.rest), maxCommand)]
	if end := strings.IndexAny(ahead, close+"\n"); end >= 0 && ahead[end] != '\n' {
		s.fail("tend runs no %s…%s in a value; to read a file, write secret = NAME=PATH, and to keep it as text, put the value in single quotes", open, close)
	}
	return open
}
