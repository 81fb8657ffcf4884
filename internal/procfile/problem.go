package procfile

import (
	"fmt"
	"strings"

	"tend/internal/phrase"
)

// maxProblems is as many as anyone reads. A file with more is no Procfile.
const maxProblems = 50

// A Problem is one thing wrong with the input.
type Problem struct {
	Where   string // file:line, a flag or a variable
	Message string // the cause, then the fix
	Line    string // the text that is wrong, unless it may hold a secret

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

// Problems is the error that Load returns: everything wrong, together.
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
	text  string // safe to show
	order int    // in which problems are listed
}
