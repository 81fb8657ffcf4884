package procfile

import (
	"errors"
	"fmt"
	"strings"

	"tend/internal/shellwords"
)

// An envFile is a parsed file of variables. No problem with one quotes it, as
// it holds secrets.
type envFile struct {
	name string
	variables
	unreadable []variable // lines that name a variable, and have a problem
}

func parseEnvFile(name, text string) (f *envFile, problems Problems) {
	f = &envFile{name: name}
	for number := 1; text != "" && len(problems) <= maxProblems; {
		line, rest, _ := strings.Cut(text, "\n")
		if trimmed := strings.TrimSpace(line); trimmed != "" && trimmed[0] != '#' {
			v, after, err := readVariable(text, line)
			v.where, rest = fmt.Sprint(name, ":", number), after
			if len(f.lines) == maxVariables {
				rest, err = "", errTooManyVariables
			}
			if err != nil {
				problems = append(problems, Problem{Where: v.where, Message: err.Error()})
				f.unreadable = append(f.unreadable, v)
			} else {
				f.push(v)
			}
		}
		number += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
	return f, problems
}

// readVariable reads the assignment that starts on line, the first of text.
func readVariable(text, line string) (v variable, rest string, err error) {
	left, _, ok := strings.Cut(line, "=")
	words := strings.Fields(left)
	if len(words) == 2 && words[0] == "export" {
		words = words[1:]
	}
	if !ok || len(words) != 1 || !isName(words[0]) {
		_, rest, _ = strings.Cut(text, "\n")
		return v, rest, errors.New("not NAME=value; quote a value of several lines, and start a comment with #")
	}
	v.name = words[0]
	if v.value, rest, err = shellwords.ReadValue(text[len(left)+1:], shellwords.EnvFile); err != nil {
		err = fmt.Errorf("%s: %w", v.name, err)
	}
	return v, rest, err
}
