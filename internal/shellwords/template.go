package shellwords

import (
	"errors"
	"fmt"
	"strings"
)

// MaxFilled is the most that Fill returns.
const MaxFilled = 4 << 20

// A LineError is an error at one line of a template.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

// Fill returns a template with ${V}, ${V:-x}, ${V:+x} and ${V:?x} filled in.
// $${ gives ${, and all else is text, a bare $V too. A variable that is unset
// and has no default is an error. Every error is a *LineError.
func Fill(text string, lookup Lookup) (string, error) {
	s := scanner{rest: text}
	x := expansion{lookup: lookup, limit: MaxFilled}
	for s.rest != "" {
		done := len(text) - len(s.rest)
		p := s.templatePart("")
		err := s.err
		if err == nil {
			err = x.part(p)
		}
		if err == nil && x.unset != "" {
			err = fmt.Errorf("$%s is %w; set it, or write ${%[1]s:-default}, or $${%[1]s} to keep it as text", x.unset, ErrUnset)
		}
		if err != nil {
			return "", &LineError{1 + strings.Count(text[:done], "\n"), err}
		}
	}
	return string(x.field), nil
}

// templatePart reads one variable, or text up to the next one or a byte of end.
func (s *scanner) templatePart(end string) (p part) {
	switch {
	case s.accept("$${"):
		p.text = "${"
	case s.accept("${"):
		s.enclosed("${", "}", func() {
			if !s.parameter(&p) {
				s.fail(errors.New("${ does not start a variable; write $${ to keep it as text"))
			}
			p.arg = s.templateArgument()
		})
	default:
		p.text = s.takeUntil(end + "$")
	}
	return p
}

// templateArgument reads the x of ${V:-x}, in which braces pair up. It ends with
// its line, or a forgotten } would swallow the text up to the next.
func (s *scanner) templateArgument() (w word) {
	for open := 0; s.rest != "" && s.rest[0] != '\n' && (s.rest[0] != '}' || open > 0); {
		switch s.rest[0] {
		case '{':
			open++
		case '}':
			open--
		}
		w = append(w, s.templatePart("{}\n"))
	}
	return w
}
