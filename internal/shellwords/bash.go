package shellwords

import (
	"slices"
	"strings"
)

// These lists hold what bash has and POSIX sh lacks. Dash accepts much of it with
// another meaning: "job &> log" runs job in the background.
var (
	bashOperators  = []string{"&>", "|&", "<<<", "<(", ">(", "((", ";&"}
	bashArithmetic = []string{"**", "++", "10#"}
	bashVariables  = []string{
		"RANDOM", "SECONDS", "UID", "EUID", "BASHPID", "BASH_REMATCH", "BASH_SOURCE", "PIPESTATUS",
		"EPOCHSECONDS", "EPOCHREALTIME", "SRANDOM", "OSTYPE",
	}
	bashCommands = []string{
		"[[", "builtin", "coproc", "declare", "disown", "function", "let", "mapfile", "popd", "pushd",
		"readarray", "select", "shopt", "source", "time", "typeset",
	}
	// Each item is a command of sh, with an argument that sh does not take.
	bashArguments = []string{
		"set pipefail", "wait -n", "exec -a", "echo -e", "echo -ne", "echo -en", "[ ==", "[ -v", "test ==",
		"test -v", "trap ERR", "type -a", "type -p", "type -P", "type -t", "read -a", "read -d", "read -n",
		"read -s", "read -t", "printf -v", "export -f", "ulimit -u",
	}
)

// inBusyBox lists the bashisms that the sh of BusyBox, and so of Alpine, has as well.
var inBusyBox = []string{
	"&>", ">&FILE", "<(", ">(", "$'", "${V/…}", "${V:N}", "$RANDOM", "$EPOCHSECONDS", "$EPOCHREALTIME",
	"**", "++", "10#", "[^", "NN>", "[[", "function", "let", "source", "time", "read -d", "read -n",
	"read -s", "read -t", "ulimit -u", "type -p", "set pipefail", "wait -n", "exec -a", "echo -e",
	"echo -ne", "echo -en", "[ ==", "test ==", "trap ERR", "trap SIG…", "kill -SIG…", `printf \x`,
}

// leadingWords are the keywords that may stand before a command's name.
var leadingWords = []string{"!", "{", "do", "elif", "else", "if", "then", "until", "while"}

// InBusyBox reports whether the sh of BusyBox has one of a Command's Bashisms.
func InBusyBox(bashism string) bool { return slices.Contains(inBusyBox, bashism) }

func (s *scanner) needsBash(construct string) {
	s.needsShell(construct)
	if !slices.Contains(s.bashisms, construct) {
		s.bashisms = append(s.bashisms, construct)
	}
}

// checkOperator notes the bashisms in op, a run of operator bytes that has just been taken. Unless op is a redirection, it also
// clears s.program, because a new command follows.
func (s *scanner) checkOperator(op string) {
	end := strings.TrimSuffix(op, "&")
	isRedirection := strings.HasSuffix(end, ">") || strings.HasSuffix(end, "<")
	if !isRedirection {
		s.program = ""
	} else if target := strings.TrimLeft(s.rest, " \t\"'"); strings.HasPrefix(target, "/dev/tcp/") || strings.HasPrefix(target, "/dev/udp/") {
		s.needsBash(target[:len("/dev/tcp")])
	}
	// Add a parenthesis that follows op, so that <( and >( are found inside $(…) too, where the scanner
	// reads parentheses separately.
	if s.at("(") {
		op += "("
	}
	for _, bashOperator := range bashOperators {
		if strings.Contains(op, bashOperator) {
			s.needsBash(bashOperator)
		}
	}
	if strings.HasSuffix(op, ">&") && !startsWithAny(strings.TrimLeft(s.rest, " \t\""), "0123456789-$") {
		s.needsBash(">&FILE")
	}
}

// checkWord notes the bashisms in a word that has just been taken.
func (s *scanner) checkWord(w word) {
	text := w.literal()
	isLongDescriptor := len(text) > 1 && strings.Trim(text, "0123456789") == "" && startsWithAny(s.rest, "<>")
	isBashArgument := slices.Contains(bashArguments, s.program+" "+text)
	switch name := nameLength(text); {
	case hasBraceList(w):
		s.needsBash("{a,b}")
	case w.isAssignment() && s.at("("):
		s.needsBash("V=(…)")
	case s.program == "" && name > 0 && strings.HasPrefix(text[name:], "+="):
		s.needsBash("V+=")
	case s.program == "" && slices.Contains(bashCommands, text):
		s.needsBash(text)
	case isBashArgument && (text[0] != '-' || s.operands == 0):
		s.needsBash(s.program + " " + text)
	case s.program == "printf" && s.operands == 0 && strings.Contains(text, "%q"):
		s.needsBash("printf %q")
	case s.program == "printf" && s.operands == 0 && strings.Contains(text, `\x`):
		s.needsBash(`printf \x`)
	case (s.program == "" || s.program == "exec") && isLongDescriptor:
		s.needsBash("NN>") // Dash misreads exec 200>lock, because it allows only one digit in a descriptor's number.
	case s.program == "trap" && s.operands > 0 && strings.HasPrefix(text, "SIG"):
		s.needsBash("trap SIG…")
	case s.program == "kill" && strings.HasPrefix(strings.TrimPrefix(text, "-"), "SIG"):
		s.needsBash("kill -SIG…")
	}
	if len(text) < 2 || text[0] != '-' {
		s.operands++
	}
	if s.program == "" && !w.isAssignment() && !slices.Contains(leadingWords, text) {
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

// checkSubstitution notes the bashisms in a $(…) or $((…)) that has just been
// taken. Its text starts after the $(.
func (s *scanner) checkSubstitution(text string) {
	if strings.HasPrefix(strings.TrimLeft(text, " \t"), "<") && len(strings.Fields(strings.Trim(text, " \t<)"))) == 1 {
		s.needsBash("$(<FILE)") // Dash expands this to nothing.
	}
	if !strings.HasPrefix(text, "(") {
		return
	}
	for _, op := range bashArithmetic {
		if strings.Contains(text, op) {
			s.needsBash(op)
		}
	}
	for _, name := range strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(" \t()+-*/%<>=", c) }) {
		// Look for bash's variables as bare names, because arithmetic needs no $. Dash lacks them, and would use 0.
		if slices.Contains(bashVariables, name) {
			s.needsBash("$" + name)
		}
	}
}

// checkParameter notes the bashisms in a ${…} that this package cannot expand.
// Its name and any colon have been taken.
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
