package shellwords

import "strings"

// A place says whether a value stands in a URL or in quotes. It moves along one line in one
// pass, and sees only what the author wrote, as each value is a placeholder there.
type place struct {
	line string
	at   int // This is the index in line of the current value's placeholder.

	inURL, inQuery bool
	inQueryValue   bool // A = has come since the last ? or & of a query.
	userinfoEnd    int  // This is the index of the @ that ends the last URL's user and password, or 0.
	hasPassword    bool // A colon stands before that @.

	quotes            string // These quotes are open, the outermost first.
	quotesStartScalar bool   // The outermost quote is where a YAML value may begin.
	escaped           bool   // A backslash came last.

	// These count the open parentheses of a $(…) in double quotes, and the quotes that were open at its start.
	parentheses, quotesAroundCommand int
}

// urlEnds are the bytes that end a URL.
const urlEnds = " \t\r\n\"'`"

// advance moves on to the placeholder at an index.
func (p *place) advance(to int) {
	for ; p.at < to; p.at++ {
		c := p.line[p.at]
		if !isAlphanumeric(c) {
			p.followURL(c)
			p.followQuotes(c)
			p.followCommand(c)
		}
		p.escaped = c == '\\' && !p.escaped
	}
	// A value between two single quotes is quoted, even if an earlier apostrophe seemed to close the first.
	if p.quotes == "" && strings.HasSuffix(p.before(), "'") && strings.HasPrefix(p.after(), "'") {
		p.quotes, p.quotesStartScalar = "'", true
	}
}

func (p *place) before() string { return p.line[:p.at] }
func (p *place) after() string  { return p.line[p.at+1:] }

func (p *place) followURL(c byte) {
	switch {
	case strings.IndexByte(urlEnds, c) >= 0:
		p.inURL, p.inQuery, p.inQueryValue = false, false, false
	case c == '?':
		p.inQuery = p.inURL
	case c == '=', c == '&':
		p.inQueryValue = p.inQuery && c == '='
	case c == '/' && strings.HasSuffix(p.before(), ":/"):
		p.inURL = true
		authority := p.after()
		if end := strings.IndexAny(authority, urlEnds+"/?#;"); end >= 0 {
			authority = authority[:end]
		}
		if end := strings.LastIndexByte(authority, '@'); end >= 0 {
			p.userinfoEnd = p.at + 1 + end
			p.hasPassword = strings.Contains(authority[:end], ":")
		}
	}
}

// followQuotes opens or closes a quote. A mark that the line never closes, such as an apostrophe, is text.
func (p *place) followQuotes(c byte) {
	quote := p.line[p.at : p.at+1]
	switch {
	case c != '"' && c != '\'' && c != '`', p.escaped:
	case strings.Contains(p.quotes, quote):
		p.quotes, _, _ = strings.Cut(p.quotes, quote)
	case !strings.Contains(p.after(), quote):
	case p.quotes == "":
		p.quotes = quote
		p.quotesStartScalar = startsScalar(p.before())
	default:
		p.quotes += quote
	}
}

// followCommand follows a $( in double quotes to its end.
func (p *place) followCommand(c byte) {
	switch {
	case c == '(' && p.parentheses > 0:
		p.parentheses++
	case c == '(' && strings.HasPrefix(p.quotes, `"`) && strings.HasSuffix(p.before(), "$"):
		p.parentheses = 1
		p.quotesAroundCommand = len(p.quotes)
	case c == ')' && p.parentheses > 0:
		p.parentheses--
	}
}

// isBareInCommand reports whether the value is in a shell's $(…) or backticks, with no quotes inside those.
func (p *place) isBareInCommand() bool {
	return strings.HasSuffix(p.quotes, "`") || p.parentheses > 0 && len(p.quotes) <= p.quotesAroundCommand
}

// isUserinfo reports whether the value is in the user or the password of a URL.
func (p *place) isUserinfo() bool { return p.at < p.userinfoEnd }

// isQueryPassword reports whether the value follows the password= of a URL's query.
func (p *place) isQueryPassword() bool {
	const key = "password="
	return p.inQuery && strings.EqualFold(p.line[max(p.at-len(key), 0):p.at], key)
}
