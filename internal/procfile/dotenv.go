package procfile

import (
	"errors"
	"fmt"
	"strings"

	"tend/internal/shellwords"
)

const (
	maxValueSize = 128<<10 - 256 // execve takes 128 KiB for a name and its value
	maxVariables = 10000         // in one file
)

// expandVariable returns what a variable is to be set to.
func expandVariable(v shellwords.Value, env Env) (string, error) {
	value, err := v.Expand(env.Lookup)
	if err == nil && len(value) > maxValueSize {
		err = errors.New("the value is over the 128 KiB that Linux allows")
	}
	return value, err
}

// readDotenv passes each NAME=value of a .env file to set. ${V} is looked up
// in env as it then stands. No problem quotes the file, which holds secrets.
func readDotenv(name, text string, env *Env, set func(pair string)) (problems Problems) {
	number, size, count := 1, 0, 0
	for text != "" && len(problems) <= maxProblems {
		line, rest, _ := strings.Cut(text, "\n")
		if trimmed := strings.TrimSpace(line); trimmed != "" && trimmed[0] != '#' {
			var pair string
			var err error
			pair, rest, err = readVariable(text, line, env)
			size, count = size+len(pair), count+1
			if size > 2*MaxFileSize || count > maxVariables {
				rest, err = "", fmt.Errorf("over the limit of %d variables and 2 MiB once expanded", maxVariables)
			}
			if err != nil {
				problems = append(problems, Problem{Where: fmt.Sprint(name, ":", number), Message: err.Error()})
			} else {
				set(pair)
			}
		}
		number += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
	return problems
}

// readVariable reads the assignment that starts on line, the first of text.
func readVariable(text, line string, env *Env) (pair, rest string, err error) {
	left, _, ok := strings.Cut(line, "=")
	words := strings.Fields(left)
	if len(words) == 2 && words[0] == "export" {
		words = words[1:]
	}
	if !ok || len(words) != 1 || !isName(words[0]) {
		_, rest, _ = strings.Cut(text, "\n")
		return "", rest, errors.New("not NAME=value; quote a value of several lines, and start a comment with #")
	}
	parsed, rest, err := shellwords.ReadValue(text[len(left)+1:], shellwords.BracedOnly)
	var value string
	if err == nil {
		value, err = expandVariable(parsed, *env)
	}
	if err != nil {
		return "", rest, fmt.Errorf("%s: %w", words[0], err)
	}
	return words[0] + "=" + value, rest, nil
}
