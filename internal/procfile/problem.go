package procfile

import (
	"fmt"
	"strings"

	"tend/internal/phrase"
)

// maxProblems is how many problems a load reports, and how many notes. A file with more is probably not a Procfile.
const maxProblems = 50

// A Problem is one thing wrong with the input.
type Problem struct {
	Where   string // Where is file:line, a flag or a variable.
	Message string // Message gives the cause, and then the fix.
	Line    string // Line is the text that is wrong, without any part that may hold a secret.

	order int
}

func (p Problem) Error() string {
	text := p.Message
	if p.Where != "" {
		text = p.Where + ": " + text
	}
	if p.Line != "" {
		text += fmt.Sprintf("\n    %.200s", phrase.HidePasswords(p.Line))
	}
	return phrase.HidePasswords(text)
}

// Problems is the error that Load returns. It lists all that is wrong with the input, so that one run shows every mistake.
type Problems []Problem

func (ps Problems) Error() string {
	var lines []string
	for _, p := range ps[:min(len(ps), maxProblems)] {
		lines = append(lines, p.Error())
	}
	if len(ps) > maxProblems {
		lines = append(lines, "and more")
	}
	return strings.Join(lines, "\n")
}

// A place is where something was written.
type place struct {
	where string
	text  string // This is the line as written, less any part that may hold a secret.
	order int    // Problems are listed in this order.
}
