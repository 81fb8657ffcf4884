package shellwords

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

// shellOnly lists the keywords and builtins of sh and bash that make a command need a shell. It leaves out echo, printf, pwd,
// test, true and false, because those exist as programs too.
var shellOnly = []string{
	"!", "{", "}", "case", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "select",
	"then", "time", "until", "while",

	".", ":", "alias", "bg", "break", "builtin", "cd", "chdir", "command", "continue", "declare", "eval",
	"exit", "export", "fg", "getopts", "hash", "jobs", "kill", "let", "local", "read", "readonly", "return",
	"set", "shift", "shopt", "source", "times", "trap", "type", "typeset", "ulimit", "umask", "unalias",
	"unset", "wait",
}

// A Command is one parsed command line. It is simple if it can run without a shell.
type Command struct {
	Source    string // Source is the line as it was written, without its comment.
	Program   Value
	Construct string   // Construct is the first thing in the line that needs a shell, such as "|" or "cd", or "" in a simple command.
	Braces    bool     // The line has an unquoted {, which is text to sh and syntax to some shells.
	Bashisms  []string // Bashisms lists, once each, what the line uses that bash has and sh lacks.

	assignments []word
	words       []word
	viaEnv      bool // The command began with the program env, which was dropped, so Expand takes leading NAME=value arguments as assignments.
}

// Exact returns the command that runs argv as it stands.
func Exact(argv []string) Command {
	c := Command{Source: strings.Join(argv, " "), Program: Literal(argv[0])}
	for _, arg := range argv {
		c.words = append(c.words, word{{text: arg, quoted: true}})
	}
	return c
}

// ErrNoCommand is the error for a line that is empty, or only a comment.
var ErrNoCommand = errors.New("the command is missing")

// Parse reads a command line: sh syntax, or a JSON array of strings.
func Parse(line string) (Command, error) {
	line = strings.TrimLeft(line, " \t")
	s := scanner{rest: line}
	var c Command
	// Read until only a comment on the last line is left. A comment on an earlier line is skipped, because a command from a
	// flag may have several lines.
	for s.before("#") || strings.Contains(s.rest, "\n") {
		if s.at("#") {
			s.takeUntil("\n")
		} else if op := s.operator(operators); op == "" {
			c.words = append(c.words, s.word())
		}
		c.Source = line[:len(line)-len(s.rest)]
		s.skipBlanks()
	}
	if exact, ok, err := parseArray(line); ok {
		return exact, err
	}
	switch {
	case s.err != nil:
		return c, s.err
	case c.Source == "":
		return c, ErrNoCommand
	}
	c.Construct, c.Braces, c.Bashisms = s.construct, s.braces, s.bashisms
	if c.Construct == "" {
		c.Construct = c.findProgram()
	}
	return c, nil
}

// parseArray reads a command that is written as a JSON array of strings. ok is false if line does not look meant as an array,
// so that a shell's test such as [ -f x ] is read as sh syntax.
func parseArray(line string) (c Command, ok bool, err error) {
	inner, ok := strings.CutPrefix(line, "[")
	if !ok {
		return c, false, nil
	}
	var argv []string
	decoder := json.NewDecoder(strings.NewReader(line))
	err = decoder.Decode(&argv)
	source := line[:decoder.InputOffset()]
	after := strings.TrimSpace(line[decoder.InputOffset():])
	if err != nil || after != "" && after[0] != '#' {
		words := strings.Fields(inner)
		meant := startsWithAny(inner, `"'`) || len(words) > 0 && strings.HasSuffix(words[0], ",")
		return c, meant, errors.New(`not a JSON array of strings; write it as ["program", "argument"]`)
	}
	switch {
	case len(argv) == 0 || argv[0] == "":
		return c, true, errors.New("the command is missing")
	case !utf8.ValidString(source) || strings.Contains(strings.Join(argv, ""), "\x00"):
		return c, true, errors.New("a JSON array must be UTF-8 text without NUL")
	}
	c = Exact(argv)
	c.Source = source
	return c, true, nil
}

// findProgram sets c.Program. It moves the leading NAME=value words to c.assignments, and drops a leading exec or env, whose
// work tend does itself. An env that has an option or no command is kept as the program. findProgram returns what needs a
// shell, such as the builtin cd, or "" if nothing does.
func (c *Command) findProgram() (construct string) {
	n := firstCommandWord(c.words)
	c.assignments, c.words = c.words[:n], c.words[n:]
	if len(c.words) == 0 {
		return "an assignment with no command"
	}
	switch name := c.words[0].literal(); {
	case slices.Contains(shellOnly, name), name == "echo" && echoesDiffer(c.words[1:]):
		return name
	case name == "exec":
		c.words = c.words[1:]
		if len(c.words) == 0 || c.words[0].isOption() {
			return name
		}
	}
	c.Program = Value{c.words[0]}
	if name := c.Program.String(); name == "env" || name == "/usr/bin/env" {
		args := c.words[1:]
		if n := firstCommandWord(args); n < len(args) && !args[n].isOption() {
			c.words = args
			c.viaEnv = true
			c.Program = Value{args[n]}
		}
	}
	return ""
}

// echoesDiffer reports whether the echo program and the echo builtin of sh might print args differently. They might if args
// start with an option other than -n, or hold a backslash.
func echoesDiffer(args []word) bool {
	hasOption := len(args) > 0 && args[0].isOption() && args[0].literal() != "-n"
	return hasOption || slices.ContainsFunc(args, func(w word) bool { return strings.Contains(w.literal(), `\`) })
}

func firstCommandWord(words []word) int {
	for i, w := range words {
		if !w.isAssignment() {
			return i
		}
	}
	return len(words)
}

// isAssignment reports whether w starts with NAME=.
func (w word) isAssignment() bool {
	if len(w) == 0 || w[0].quoted {
		return false
	}
	n := nameLength(w[0].text)
	return n > 0 && strings.HasPrefix(w[0].text[n:], "=")
}

func (w word) isOption() bool { return strings.HasPrefix(w.literal(), "-") }

// Expand returns the arguments of a simple command, and the NAME=value pairs
// that it adds to its environment.
func (c Command) Expand(lookup Lookup) (argv, assigned []string, err error) {
	x := expansion{lookup: lookup, split: true, maxSize: maxExpansion}
	for _, w := range c.words {
		if err := x.word(w); err != nil {
			return nil, nil, err
		}
		x.endField()
	}
	// Expand the leading assignments in order. As in sh, each can use the assignments before it, while the arguments above were
	// expanded without any of them.
	values := map[string]string{}
	seeAssigned := func(name string) (string, bool) {
		if value, ok := values[name]; ok {
			return value, true
		}
		return lookup(name)
	}
	for _, w := range c.assignments {
		y := expansion{lookup: seeAssigned, maxSize: maxExpansion}
		if err := y.word(w); err != nil {
			return nil, nil, err
		}
		if err := x.grow(y.size); err != nil {
			return nil, nil, err
		}
		pair := string(y.field)
		name, value, _ := strings.Cut(pair, "=")
		assigned = append(assigned, pair)
		values[name] = value
	}
	argv = x.fields
	for c.viaEnv && len(argv) > 0 && strings.Contains(argv[0], "=") {
		assigned = append(assigned, argv[0])
		argv = argv[1:]
	}
	if len(argv) == 0 || argv[0] == "" {
		return nil, nil, errors.New("the command is empty once its variables are expanded")
	}
	return argv, assigned, nil
}
