package shellwords

import (
	"cmp"
	"slices"
	"strings"
)

// An openQuote follows a quote from one line of a template to the next. One line alone may
// mislead: '$V' looks safely quoted, but a shell expands the value if an earlier line has left a " open.
type openQuote struct {
	quote   string // quote is the opening mark, or "" if no quote is open.
	since   int    // since is the number of the line that opened the quote.
	inBlock bool   // The last line was in a YAML block. No quote lasts past a block's start or end.
}

// followOpenQuote updates e.open with the quotes that line opens and closes. If the line begins or ends inside a quote, it
// returns the number of the line that opened the quote. Otherwise it returns 0.
func (e *encoder) followOpenQuote(line string) (since int) {
	q := &e.open
	if q.inBlock != e.block.open {
		*q = openQuote{inBlock: e.block.open}
	}
	since = q.since
	singleHasEscapes := !e.format.isShell && !e.format.jsonEscapes
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case isAlphanumeric(c):
		case c == '\\' && (singleHasEscapes || !strings.HasPrefix(q.quote, "'")):
			i++
		case q.quote != "" && strings.HasPrefix(line[i:], q.quote):
			i += len(q.quote) - 1
			q.quote, q.since = "", 0
		case q.quote != "":
		case isCommentFrom(line, i):
			return since
		case (c == '"' || c == '\'' || c == '`') && !e.isOnlyText(line, i):
			q.quote = e.quoteAt(line[i:])
			q.since = e.lineNumber
			i += len(q.quote) - 1
		}
	}
	return cmp.Or(since, q.since)
}

// isCommentFrom reports whether line has a # at i that begins a word, or a ; that begins the line.
func isCommentFrom(line string, i int) bool {
	return line[i] == '#' && i == 0 || StartsComment(line, i) || line[i] == ';' && strings.TrimRight(line[:i], " \t") == ""
}

// isOnlyText reports whether the quote mark at line[i] is plain text, like the apostrophe in "don't", and so opens no quote.
func (e *encoder) isOnlyText(line string, i int) bool {
	switch {
	case e.format.isShell, i == 0:
		return false
	case e.format.yaml && !e.block.open:
		// In YAML a quote opens only where a value may begin. The second of two adjacent single quotes also opens one, because
		// the pair is an escaped quote and the string goes on.
		return !startsScalar(line[:i]) && line[i-1:i+1] != "''"
	}
	isApostrophe := line[i] == '\'' && isAlphanumeric(line[i-1]) && !strings.Contains(line[i+1:], "'")
	return isApostrophe
}

// quoteAt returns the opening quote at the start of text, which must begin with a quote mark. Three single or double marks
// count as one quote, as in TOML, unless the file is YAML or a shell script.
func (e *encoder) quoteAt(text string) string {
	quotes := []string{`"""`, `'''`, `"`, `'`, "`"}
	if e.format.isShell || e.format.yaml {
		quotes = quotes[2:]
	}
	return quotes[slices.IndexFunc(quotes, func(quote string) bool { return strings.HasPrefix(text, quote) })]
}
