package environ

import (
	"errors"
	"fmt"
	"strings"

	"tend/internal/shellwords"
)

// maxErrors is the number of errors after which parsing stops, as such a file is probably not an env file.
const maxErrors = 50

// A File is a parsed env file. No error quotes its text, which may hold secrets.
type File struct {
	Name   string
	Errors []LineError

	lines      []variable
	unreadable []variable // unreadable has the lines with an error, each with its variable's name if that could be read.
}

// A LineError is what is wrong with one line of an env file.
type LineError struct {
	Where string // Where is FILE:LINE.
	Cause error
}

func (e LineError) Error() string { return e.Where + ": " + e.Cause.Error() }

// ParseFile reads the text of an env file, as far as it can.
func ParseFile(name, text string) *File {
	f := &File{Name: name}
	number := 1
	for text != "" && len(f.Errors) <= maxErrors {
		line, rest, _ := strings.Cut(text, "\n")
		if trimmed := strings.TrimSpace(line); trimmed != "" && trimmed[0] != '#' {
			rest = f.addVariable(text, line, number)
		}
		number += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
	return f
}

// addVariable adds the assignment at the start of text, and returns what follows it. line is the first line of text.
func (f *File) addVariable(text, line string, number int) (rest string) {
	v, rest, err := readVariable(text, line)
	v.where = fmt.Sprint(f.Name, ":", number)
	if len(f.lines) == maxVariables {
		rest, err = "", errTooManyVariables
	}
	if err != nil {
		f.Errors = append(f.Errors, LineError{v.where, err})
		f.unreadable = append(f.unreadable, v)
	} else {
		f.lines = append(f.lines, v)
	}
	return rest
}

// IsEmpty reports whether the file sets no variable.
func (f *File) IsEmpty() bool { return len(f.lines) == 0 }

// Contradiction finds a variable that both f and the file lower set, and to which f gives a different value. It returns the
// FILE:LINE in f and the variable's name, or two empty strings if there is none. A line of f that names a variable of lower but
// cannot be parsed or expanded counts as different. The argument with is the environment after lower was applied. Variables for which
// isFixed is true are ignored.
func (f *File) Contradiction(lower *File, with Env, isFixed func(name string) bool) (where, name string) {
	isOfLower := map[string]bool{}
	for _, v := range lower.lines {
		isOfLower[v.name] = !isFixed(v.name)
	}
	layered := (&Environment{Env: with}).withLines(f.lines)
	for _, v := range f.lines {
		if !isOfLower[v.name] {
			continue
		}
		if _, err := v.value.Expand(layered.Lookup); err != nil || layered.Get(v.name) != with.Get(v.name) {
			return v.where, v.name
		}
	}
	for _, v := range f.unreadable {
		if isOfLower[v.name] {
			return v.where, v.name
		}
	}
	return "", ""
}

// readVariable parses the assignment at the start of text. line is the first line of text.
func readVariable(text, line string) (v variable, rest string, err error) {
	left, right, ok := strings.Cut(line, "=")
	words := strings.Fields(left)
	if len(words) == 2 && words[0] == "export" {
		words = words[1:]
	}
	// Refuse a line of the form NAME==. It is probably the last line of an unquoted base64 value that spans lines, and
	// accepting it would silently leave that value cut short.
	endsBase64 := strings.TrimSpace(right) == "="
	if !ok || endsBase64 || len(words) != 1 || !IsName(words[0]) {
		_, rest, _ = strings.Cut(text, "\n")
		return v, rest, errors.New("not NAME=value; quote a value of several lines, and start a comment with #")
	}
	v.name = words[0]
	v.value, rest, err = shellwords.ReadValue(text[len(left)+1:], shellwords.EnvFile)
	if err != nil {
		err = fmt.Errorf("%s: %w", v.name, err)
	}
	return v, rest, err
}
