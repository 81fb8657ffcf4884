package shellwords

import (
	"slices"
	"strings"
)

// What bash has and POSIX sh lacks. Given to dash, much of it is no error, but
// means something else: "job &> log" runs job in the background.
const (
	bashOperators  = "&> |& <<< <( >( (( ;&"
	bashVariables  = "RANDOM SECONDS UID EUID BASHPID BASH_REMATCH BASH_SOURCE PIPESTATUS EPOCHSECONDS EPOCHREALTIME SRANDOM OSTYPE"
	bashArithmetic = "** ++ 10#"
	bashCommands   = "[[ builtin coproc declare disown function let mapfile popd pushd readarray select shopt source time typeset"

	// The items of these two may hold a blank, and so have commas between them.
	bashArguments = "set pipefail, wait -n, exec -a, echo -e, echo -ne, echo -en, [ ==, [ -v, test ==, test -v, trap ERR, " +
		"type -a, type -p, type -P, type -t, read -a, read -d, read -n, read -s, read -t, printf -v, export -f, ulimit -u"
	// inBusyBox are those that the sh of BusyBox, and so of Alpine, has as well.
	inBusyBox = "&>, >&FILE, <(, >(, $', ${V/…}, ${V:N}, $RANDOM, $EPOCHSECONDS, $EPOCHREALTIME, **, ++, 10#, [^, NN>, " +
		"[[, function, let, source, time, read -d, read -n, read -s, read -t, ulimit -u, type -p, set pipefail, wait -n, " +
		`exec -a, echo -e, echo -ne, echo -en, [ ==, test ==, trap ERR, trap SIG…, kill -SIG…, printf \x`
)

// leadingWords are those that a command's name follows.
const leadingWords = "! { do elif else if then until while"

// InBusyBox reports whether the sh of BusyBox has one of a Command's Bashisms.
func InBusyBox(bashism string) bool { return slices.Contains(strings.Split(inBusyBox, ", "), bashism) }

func (s *scanner) needsBash(construct string) {
	s.needsShell(construct)
	if !slices.Contains(s.bashisms, construct) {
		s.bashisms = append(s.bashisms, construct)
	}
}

// checkOperator checks a run of operators that has just been taken.
func (s *scanner) checkOperator(op string) {
	if end := strings.TrimSuffix(op, "&"); !strings.HasSuffix(end, ">") && !strings.HasSuffix(end, "<") { // no redirection
		s.program = ""
	} else if target := strings.TrimLeft(s.rest, " \t\"'"); strings.HasPrefix(target, "/dev/tcp/") || strings.HasPrefix(target, "/dev/udp/") {
		s.needsBash(target[:len("/dev/tcp")])
	}
	if s.at("(") { // inside $(…), a parenthesis is read apart
		op += "("
	}
	for bashOperator := range strings.FieldsSeq(bashOperators) {
		if strings.Contains(op, bashOperator) {
			s.needsBash(bashOperator)
		}
	}
	if strings.HasSuffix(op, ">&") && !startsWithAny(strings.TrimLeft(s.rest, " \t\""), "0123456789-$") {
		s.needsBash(">&FILE")
	}
}

// checkWord checks a word that has just been taken.
func (s *scanner) checkWord(w word) {
	text := w.literal()
	isLongDescriptor := len(text) > 1 && strings.Trim(text, "0123456789") == "" && startsWithAny(s.rest, "<>")
	isBashArgument := slices.Contains(strings.Split(bashArguments, ", "), s.program+" "+text)
	switch name := nameLength(text); {
	case hasBraceList(w):
		s.needsBash("{a,b}")
	case w.isAssignment() && s.at("("):
		s.needsBash("V=(…)")
	case s.program == "" && name > 0 && strings.HasPrefix(text[name:], "+="):
		s.needsBash("V+=")
	case s.program == "" && IsAmong(text, bashCommands):
		s.needsBash(text)
	case isBashArgument && (text[0] != '-' || s.operands == 0):
		s.needsBash(s.program + " " + text)
	case s.program == "printf" && s.operands == 0 && strings.Contains(text, "%q"):
		s.needsBash("printf %q")
	case s.program == "printf" && s.operands == 0 && strings.Contains(text, `\x`):
		s.needsBash(`printf \x`)
	case (s.program == "" || s.program == "exec") && isLongDescriptor:
		s.needsBash("NN>") // as in exec 200>lock; to dash, a descriptor has one digit
	case s.program == "trap" && s.operands > 0 && strings.HasPrefix(text, "SIG"):
		s.needsBash("trap SIG…")
	case s.program == "kill" && strings.HasPrefix(strings.TrimPrefix(text, "-"), "SIG"):
		s.needsBash("kill -SIG…")
	}
	if len(text) < 2 || text[0] != '-' {
		s.operands++
	}
	if s.program == "" && !w.isAssignment() && !IsAmong(text, leadingWords) {
		s.program, s.operands = text, 0
	}
}

// hasBraceList reports whether w holds an unquoted {a,b} or {1..3}.
func hasBraceList(w word) bool {
	var unquoted strings.Builder
	for _, p := range w {
		if !p.quoted {
			unquoted.WriteString(p.text)
		}
	}
	for _, rest := range strings.Split(unquoted.String(), "{")[1:] {
		if inner, _, closed := strings.Cut(rest, "}"); closed && (strings.Contains(inner, ",") || strings.Contains(inner, "..")) {
			return true
		}
	}
	return false
}

// checkSubstitution checks the text of a $(…) or $((…)) that has just been
// taken, from after the $(.
func (s *scanner) checkSubstitution(text string) {
	if strings.HasPrefix(strings.TrimLeft(text, " \t"), "<") && len(strings.Fields(strings.Trim(text, " \t<)"))) == 1 {
		s.needsBash("$(<FILE)") // dash gives nothing
	}
	if !strings.HasPrefix(text, "(") {
		return
	}
	for op := range strings.FieldsSeq(bashArithmetic) {
		if strings.Contains(text, op) {
			s.needsBash(op)
		}
	}
	for _, name := range strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(" \t()+-*/%<>=", c) }) {
		if IsAmong(name, bashVariables) { // which needs no $ here, and is 0 to dash
			s.needsBash("$" + name)
		}
	}
}

// checkParameter checks a ${…} that is not a plain form, after its name and
// any colon.
func (s *scanner) checkParameter(p part) {
	switch {
	case s.rest == "" || s.at("="):
	case p.name == "" && s.at("!") && !s.at("!}"):
		s.needsBash("${!V}")
	case p.name == "":
	case p.colon:
		s.needsBash("${V:N}")
	case startsWithAny(s.rest, "/^,[@"):
		s.needsBash("${V" + s.rest[:1] + "…}")
	}
}

func startsWithAny(text, set string) bool { return text != "" && strings.IndexByte(set, text[0]) >= 0 }
