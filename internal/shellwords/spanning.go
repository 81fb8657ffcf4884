package shellwords

import "strings"

// An openQuote follows a quote from one line of a template to the next. Inside one that spans
// lines, the quotes of a single line do not tell how a value is read: in a shell's "…", '$V' is expanded.
type openQuote struct {
	quote byte // It is 0 if no quote is open.
	since int  // This is the number of the line that opened it.
}

// follow takes the next line. If that begins or ends inside a quote, it returns the number of the line that opened it, and else 0.
func (q *openQuote) follow(line string, number int) (since int) {
	if q.quote != 0 {
		since = q.since
	}
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\':
			i++
		case q.quote != 0 && c == q.quote:
			q.quote = 0
		case q.quote != 0:
		case startsComment(line, i):
			return since
		case c == '"', c == '`', c == '\'' && !isApostrophe(line, i):
			q.quote, q.since = c, number
		}
	}
	if since == 0 && q.quote != 0 {
		return q.since
	}
	return since
}

// startsComment reports whether line has a # or a ; at i that begins a word.
func startsComment(line string, i int) bool {
	return (line[i] == '#' || line[i] == ';') && (i == 0 || isBlank(line[i-1]))
}

// isApostrophe reports whether the ' at i follows a letter or a digit, and is the last of its line.
func isApostrophe(line string, i int) bool {
	return i > 0 && isAlphanumeric(line[i-1]) && !strings.Contains(line[i+1:], "'")
}
