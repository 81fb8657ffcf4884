package shellwords

import (
	"fmt"
	"slices"
	"strings"
)

// maxDepth bounds the nesting of quotes and substitutions, and so the stack.
const maxDepth = 64

// shellVariables have a value that only a shell knows.
var shellVariables = []string{"IFS", "PPID", "OPTIND", "LINENO", "PS1", "PS2", "PS4"}

// A scanner reads sh syntax. When it meets something that only a shell can run, it notes that and keeps reading, so that it
// still finds a trailing comment or a quote that is never closed.
type scanner struct {
	rest    string
	depth   int
	dollars Dollars
	err     error

	// Parse copies construct, braces and bashisms to the Command.
	construct string
	braces    bool
	bashisms  []string

	program  string // This is the name of the current command, or "" until it has been read.
	operands int    // This counts the command's arguments so far, apart from its options.
}

func (s *scanner) take(n int) string {
	taken := s.rest[:min(n, len(s.rest))]
	s.rest = s.rest[len(taken):]
	return taken
}

// at reports whether prefix comes next.
func (s *scanner) at(prefix string) bool { return strings.HasPrefix(s.rest, prefix) }

// before reports whether any text is left to read, and the next byte is not one of the bytes in end.
func (s *scanner) before(end string) bool { return s.rest != "" && !startsWithAny(s.rest, end) }

func (s *scanner) accept(prefix string) (ok bool) {
	s.rest, ok = strings.CutPrefix(s.rest, prefix)
	return ok
}

// takeUntil consumes and returns the text before the next byte that is in special, or all the rest if there is none. It always
// takes the first byte, even if that byte is in special, so the scanner always advances.
func (s *scanner) takeUntil(special string) string {
	if n := strings.IndexAny(s.rest[1:], special); n >= 0 {
		return s.take(n + 1)
	}
	return s.take(len(s.rest))
}

// isEscapeOf reports whether a backslash comes next, and then a byte of set.
func (s *scanner) isEscapeOf(set string) bool {
	return s.at(`\`) && startsWithAny(s.rest[1:], set)
}

func (s *scanner) needsShell(construct string) {
	if s.construct == "" {
		s.construct = construct
	}
}

func (s *scanner) fail(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
	s.rest = ""
}

// enclosed calls read for the text inside a pair of delimiters, and then takes close.
// The caller has taken open.
func (s *scanner) enclosed(open, close string, read func()) {
	s.depth++
	if s.depth > maxDepth {
		s.fail("quotes and variables are nested too deeply")
	}
	read()
	s.depth--
	if !s.accept(close) {
		s.fail("%s is never closed; add %s", open, close)
	}
}

const operators = "&|;<>()\n"

func (s *scanner) skipBlanks() { s.rest = strings.TrimLeft(s.rest, " \t") }

// operator consumes and returns the run of bytes from set that comes next. If there is such a run, it notes that the command
// needs a shell.
func (s *scanner) operator(set string) string {
	op := s.take(len(s.rest) - len(strings.TrimLeft(s.rest, set)))
	if op != "" {
		s.needsShell(op)
		s.checkOperator(op)
	}
	return op
}

// word reads one word of a command.
func (s *scanner) word() word {
	w := s.unquoted(" \t" + operators)
	s.checkWord(w)
	return w
}

// unquoted reads a word up to the first unquoted byte of end.
func (s *scanner) unquoted(end string) (w word) {
	for s.before(end) {
		switch c := s.rest[0]; {
		case s.accept(`'`):
			text, _, _ := strings.Cut(s.rest, `'`)
			s.enclosed(`'`, `'`, func() { w = append(w, part{text: s.take(len(text)), quoted: true}) })
		case s.accept(`"`):
			s.enclosed(`"`, `"`, func() { w = append(w, s.quoted(`"`)...) })
		case s.accept("$'"):
			s.needsBash("$'")
			s.skipTo("$'", "'")
		case s.at(`$"`), s.at("$["):
			s.needsBash(s.rest[:2])
			s.take(1)
		case c == '$' || c == '`':
			w = append(w, s.substitution(false))
		case c == '\\' && len(s.rest) > 1:
			w = append(w, part{text: s.take(2)[1:], quoted: true})
		default:
			if startsWithAny(s.rest, "*?[") || c == '~' && tildeExpandsAfter(w) {
				s.needsShell(string(c))
			}
			if s.at("[^") { // Dash takes the ^ for a member of the set.
				s.needsBash("[^")
			}
			s.braces = s.braces || c == '{'
			w = append(w, part{text: s.takeUntil(end + "'\"$`\\*?[~{")})
		}
	}
	return w
}

// tildeExpandsAfter reports whether a shell might expand a ~ that follows w to a home directory. That is so at the start of a
// word, after any colon, and after an = in an assignment.
func tildeExpandsAfter(w word) bool {
	if len(w) == 0 {
		return true
	}
	last := w[len(w)-1].text
	return strings.HasSuffix(last, ":") || w.isAssignment() && strings.HasSuffix(last, "=")
}

// quoted reads what stands in double quotes, up to end.
func (s *scanner) quoted(end string) word {
	w := word{{quoted: true}} // The empty part keeps "" as an empty argument.
	for s.before(end) {
		switch c := s.rest[0]; {
		case s.accept(`"`): // Leave a quote inside "${V-…}" to the shell, because shells disagree on its meaning.
			s.needsShell(`" inside "${…}"`)
			s.enclosed(`"`, `"`, func() { s.quoted(`"`) })
		case end == `"` && s.depth > 1 && s.accept(`\}`): // Leave \} inside ${V-"…"} to the shell, because shells disagree on its meaning.
			s.needsShell(`\}`)
		case c == '$' || c == '`':
			w = append(w, s.substitution(true))
		case s.isEscapeOf("$`\"\\" + end):
			w = append(w, part{text: s.take(2)[1:], quoted: true})
		default:
			w = append(w, part{text: s.takeUntil("\"$`\\}"), quoted: true})
		}
	}
	return w
}

// substitution reads what starts with $ or a backquote, and returns it as a part. For a form that only a shell can expand, such
// as $(…) or $1, it notes that the command needs a shell.
func (s *scanner) substitution(quoted bool) part {
	p := part{quoted: quoted}
	switch {
	case s.accept("`"):
		s.needsShell("`")
		inner := scanner{rest: s.skipTo("`", "`"), depth: s.depth + 1, bashisms: s.bashisms}
		inner.skipCommands() // Scan the backquoted command only for its bashisms. Any error in it is left for the shell to report.
		s.bashisms = inner.bashisms
	case s.accept("$("):
		s.needsShell("$(")
		s.checkSubstitution(s.skipCommands())
	case s.accept("${"):
		s.enclosed("${", "}", func() {
			if !s.parameter(&p) {
				s.needsShell("this form of ${…}")
				s.checkParameter(p)
			}
			if p.filter != noFilter {
				s.fail("a command takes no filter, as sh has none; set a variable with env = NAME=${%s|%s}, and use that", p.name, p.filter)
			}
			if quoted {
				p.arg = s.quoted("}")
			} else {
				p.arg = s.unquoted("}")
			}
		})
	case nameLength(s.rest[1:]) > 0:
		p.name = s.take(1 + nameLength(s.rest[1:]))[1:]
	case startsWithAny(s.rest[1:], "0123456789@*#?-$!"):
		s.needsShell(s.take(2))
	default:
		p.text = s.take(1)
	}
	// A variable that only bash sets, such as $UID, makes the command need bash. With a default, as in ${UID:-1000}, it needs
	// only sh: the author expects a shell that lacks the variable, and bash would give its own UID in place of the default.
	isBashVariable := slices.Contains(bashVariables, p.name)
	if isBashVariable && p.op != '-' {
		s.needsBash("$" + p.name)
	} else if isBashVariable || slices.Contains(shellVariables, p.name) {
		s.needsShell("$" + p.name)
	}
	return p
}

// whyMalformed says what is wrong with a ${…} that parameter has refused.
func (s *scanner) whyMalformed() string {
	if s.at("|") {
		return "the filters are url, json, xml, sh and raw, one at a time, as in ${V|url} or ${V|url:-default}"
	}
	return "${ does not start a variable"
}

// parameter reads the name, filter and operator that follow ${, and reports whether
// they are a form that this package expands.
func (s *scanner) parameter(p *part) bool {
	p.name = s.take(nameLength(s.rest))
	if rest, ok := strings.CutPrefix(s.rest, "|"); ok && encoders[filter(rest[:nameLength(rest)])] != nil {
		p.filter = filter(s.take(1 + nameLength(rest))[1:])
	}
	p.colon = s.accept(":")
	if startsWithAny(s.rest, "-+?") {
		p.op = s.take(1)[0]
	}
	plain := !p.colon && s.at("}")
	return p.name != "" && (plain || p.op != 0)
}

// skipTo consumes the text up to and including close, and returns the text before close. A backslash escapes the next byte, and
// nothing else is special. open is only for the error if close never comes.
func (s *scanner) skipTo(open, close string) string {
	start := s.rest
	s.enclosed(open, close, func() {
		for s.before(close) {
			s.accept(`\`)
			s.take(1)
		}
	})
	return strings.TrimSuffix(start[:len(start)-len(s.rest)], close)
}

// skipCommands consumes the commands that follow a $( or a nested (, up to and including the matching ), and notes their
// bashisms. It returns the text that it consumed.
func (s *scanner) skipCommands() string {
	start := s.rest
	program, operands := s.program, s.operands
	s.program = ""
	s.enclosed("(", ")", func() {
		s.skipBlanks()
		for s.before(")") {
			if s.accept("(") {
				s.skipCommands()
			} else if op := s.operator("&|;<>\n"); op == "" {
				s.word()
			}
			s.skipBlanks()
		}
	})
	s.program, s.operands = program, operands
	return start[:len(start)-len(s.rest)]
}
