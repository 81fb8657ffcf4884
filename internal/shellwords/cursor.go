package shellwords

import "strings"

// A cursor moves along one line, and tracks whether its position is in a URL or in quotes, which decides how a variable's value
// is encoded there. The line has a placeholder byte for each value that might hold syntax, so only the text that the author
// wrote affects the cursor.
type cursor struct {
	line string
	at   int // This is the index in line of the current value's placeholder.

	inURL, inQuery bool
	inPath         bool // The cursor is in a URL's path, with only letters, digits and ._-~: since the last /.
	inQueryValue   bool // The cursor is in a URL's query, after the = of a key=value pair.
	userinfoEnd    int  // This is the index of the @ that ends the last URL's user and password, or 0.
	hasPassword    bool // The last URL with an @ has a colon before the @, as in user:password@host.

	quotes            string // This holds the quote marks that are open at the cursor, the outermost first.
	quotesStartScalar bool   // The outermost quote is where a YAML value may begin.
	escaped           bool   // The previous byte is a backslash that escapes the byte at the cursor.

	// Inside a $(…) that stands in double quotes, parentheses counts the open parentheses, and quotesAroundCommand counts the
	// quotes that were open where the $( began.
	parentheses, quotesAroundCommand int
}

// urlEnds are the bytes that end a URL.
const urlEnds = " \t\r\n\"'`"

// advance moves the cursor forward to the placeholder at index to, and updates its state for each byte that it passes.
func (cur *cursor) advance(to int) {
	for ; cur.at < to; cur.at++ {
		c := cur.line[cur.at]
		if !isAlphanumeric(c) {
			cur.followURL(c)
			cur.followQuotes(c)
			cur.followCommand(c)
		}
		cur.escaped = c == '\\' && !cur.escaped
	}
	// Count a value as quoted if it has a single quote directly on each side. An apostrophe earlier in the line may have been
	// paired with the opening quote by mistake.
	if cur.quotes == "" && strings.HasSuffix(cur.before(), "'") && strings.HasPrefix(cur.after(), "'") {
		cur.quotes, cur.quotesStartScalar = "'", true
	}
}

func (cur *cursor) before() string { return cur.line[:cur.at] }
func (cur *cursor) after() string  { return cur.line[cur.at+1:] }

func (cur *cursor) followURL(c byte) {
	cur.inPath = c == '/' && cur.inURL && !cur.inQuery || cur.inPath && strings.IndexByte("._-~:", c) >= 0
	switch {
	case strings.IndexByte(urlEnds, c) >= 0:
		cur.inURL, cur.inQuery, cur.inQueryValue = false, false, false
	case c == '?':
		cur.inQuery = cur.inURL
	case c == '=', c == '&':
		cur.inQueryValue = cur.inQuery && c == '='
	case c == '/' && strings.HasSuffix(cur.before(), ":/"):
		cur.inURL, cur.inPath = true, false
		authority := cur.after()
		if end := strings.IndexAny(authority, urlEnds+"/?#"); end >= 0 {
			authority = authority[:end]
		}
		authority = withoutProperties(authority)
		if end := strings.LastIndexByte(authority, '@'); end >= 0 {
			cur.userinfoEnd = cur.at + 1 + end
			cur.hasPassword = strings.Contains(authority[:end], ":")
		}
	}
}

// withoutProperties cuts a URL's authority where a list of properties begins, as in db:1433;user=app@server, so that an @ in
// the list is not taken for the end of a password. A single semicolon before the first colon is part of a user, as in
// CORP;tom:password@nas.
func withoutProperties(authority string) string {
	first, rest, _ := strings.Cut(authority, ";")
	second, _, _ := strings.Cut(rest, ";")
	beforeAt, _, hasAt := strings.Cut(second, "@")
	if hasAt && strings.Contains(beforeAt, ":") && !strings.ContainsAny(first, ":@") {
		return authority[:len(first)+1+len(second)]
	}
	return first
}

// followQuotes opens or closes a quote. A mark that the line never closes, such as an apostrophe, is text.
func (cur *cursor) followQuotes(c byte) {
	quote := cur.line[cur.at : cur.at+1]
	switch {
	case c != '"' && c != '\'' && c != '`', cur.escaped:
	case strings.Contains(cur.quotes, quote):
		cur.quotes, _, _ = strings.Cut(cur.quotes, quote)
	case !strings.Contains(cur.after(), quote):
	case cur.quotes == "":
		cur.quotes = quote
		cur.quotesStartScalar = startsScalar(cur.before())
	default:
		cur.quotes += quote
	}
}

// followCommand counts the parentheses of a $(…) in double quotes, so that isBareInCommand can tell whether the cursor is
// inside the $(…).
func (cur *cursor) followCommand(c byte) {
	switch {
	case c == '(' && cur.parentheses > 0:
		cur.parentheses++
	case c == '(' && strings.HasPrefix(cur.quotes, `"`) && strings.HasSuffix(cur.before(), "$"):
		cur.parentheses = 1
		cur.quotesAroundCommand = len(cur.quotes)
	case c == ')' && cur.parentheses > 0:
		cur.parentheses--
	}
}

// isBareInCommand reports whether the value is in a shell's $(…) or backticks, with no quotes inside those.
func (cur *cursor) isBareInCommand() bool {
	return strings.HasSuffix(cur.quotes, "`") || cur.parentheses > 0 && len(cur.quotes) <= cur.quotesAroundCommand
}

// isUserinfo reports whether the value is in the user or the password of a URL.
func (cur *cursor) isUserinfo() bool { return cur.at < cur.userinfoEnd }

// isQueryPassword reports whether the value follows the password= of a URL's query.
func (cur *cursor) isQueryPassword() bool {
	const key = "password="
	return cur.inQuery && strings.EqualFold(cur.line[max(cur.at-len(key), 0):cur.at], key)
}
