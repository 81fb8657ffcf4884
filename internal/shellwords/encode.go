package shellwords

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// This file decides how a variable's value is encoded, by where it stands in its line. A secret is refused if the program that
// reads the result might take it for a different value.

// placeholder stands in a line for each variable's value until it is encoded, so that no value is read as syntax.
const placeholder = 'x'

// A variable is a name with its value, and the filter that is written with it.
type variable struct {
	name, text string
	filter     filter
}

// An insertion is a variable, with the index of its placeholder in an expansion's field.
type insertion struct {
	*variable
	at int
}

// An encoder replaces the placeholders in a line with their values, each encoded for its place.
type encoder struct {
	secrets []string
	inFile  bool // The lines come from a template. If this is false they come from a setting or an env file, where only filters and URLs affect a value.
	format  format
	block   yamlBlock

	lineNumber int
	open       openQuote
	openSince  int // If the current line begins or ends inside a quote, this is the line that opened it.

	// encoded lists the variables that were encoded although they have no filter. preEncoded lists those that were left
	// unchanged because they look encoded already. Template.Notice reports both lists.
	encoded, preEncoded []string
}

// writeLine writes a line to out, with the values in place of their placeholders.
func (e *encoder) writeLine(out *strings.Builder, field []byte, insertions []insertion) error {
	// View field as a string without copying it, because a copy would cost as much as the expansion did. This is safe, as
	// nothing changes field while line is in use.
	line := unsafe.String(unsafe.SliceData(field), len(field))
	if e.inFile && len(e.secrets) > 0 {
		e.openSince = e.followOpenQuote(line)
	}
	cur := cursor{line: line}
	done := 0
	for _, v := range insertions {
		text, err := e.encode(&cur, v)
		if err != nil {
			return err
		}
		out.WriteString(line[done:v.at])
		out.WriteString(text)
		done = v.at + 1
	}
	out.WriteString(line[done:])
	return nil
}

// encode returns a value as it must be written in its place.
func (e *encoder) encode(cur *cursor, v insertion) (string, error) {
	if v.filter != noFilter {
		return v.filter.apply(v.name, v.text)
	}
	cur.advance(v.at)
	switch {
	case cur.isUserinfo() && cur.hasPassword:
		return e.inUserinfo(v)
	case cur.isQueryPassword() && percentEncode(v.text) != v.text:
		return "", refusal(v, "follows password= in a URL, which only some drivers decode", "write ${%[1]s|url} if yours does")
	case cur.isUserinfo() && e.holdsUnsafeSecret(v.text, userinfoSafe),
		cur.inPath && e.holdsUnsafeSecret(v.text, pathSafe),
		cur.inQueryValue && e.holdsUnsafeSecret(v.text, querySafe):
		return "", refusal(v, "has characters that are syntax at its place in a URL", "write ${%[1]s|url}")
	case !e.inFile:
		return v.text, nil
	case e.openSince > 0 && e.holdsUnsafeSecret(v.text, bareSafe):
		reason := fmt.Sprintf("has more than letters, digits and %s, in or beside a quote that line %d leaves open", bareSafe, e.openSince)
		return "", refusal(v, reason, "close that quote on its own line")
	}
	isYAML := e.format.yaml && !e.block.open
	hasJSONQuotes := cur.quotes != "" && e.format.jsonEscapes && (!e.format.yaml || isYAML && cur.quotesStartScalar && !e.block.continuesText)
	if hasJSONQuotes {
		return e.inJSONQuotes(cur, v)
	}
	// isBare says that no quotes protect the value. In YAML, real quotes were handled above, so any that are left stand inside
	// an unquoted value and are only text.
	isBare := cur.quotes == "" || isYAML || e.format.isShell && cur.isBareInCommand()
	advice := e.format.advice
	if e.block.open {
		advice = "take it out of the YAML block, where nothing is escaped"
	}
	switch {
	case isBare && e.holdsUnsafeSecret(v.text, bareSafe):
		return "", refusal(v, "has more than letters, digits and "+bareSafe, advice)
	case e.holdsSecretWith(v.text, e.format.syntax):
		reason := fmt.Sprintf("has one of %q, which may be syntax in this file", e.format.syntax)
		return "", refusal(v, reason, cmp.Or(e.format.syntaxAdvice, advice, plainAdvice))
	case isYAML && (yamlCuts(cur, v.text) || slices.Contains(e.secrets, v.text) && yamlConverts(cur, v.text)):
		return "", refusal(v, "is not plain text to YAML", advice)
	case cur.quotes != "" && e.breaksQuotes(cur.quotes, v.text):
		return "", refusal(v, "would be cut or changed in the quotes around it", advice)
	}
	return v.text, nil
}

// refusal returns the error for a value that cannot be written safely in its place. advice says what to write instead, and is a
// format in which %[1]s is the variable's name. If advice is empty, otherAdvice is used.
func refusal(v insertion, reason, advice string) error {
	return fmt.Errorf("the value of $%[1]s %[2]s; "+cmp.Or(advice, otherAdvice)+", or write ${%[1]s|raw} to take it as it is", v.name, reason)
}

// encodeOnce encodes a value unless it looks encoded already, and records which it did for Template.Notice. A secret is always
// encoded, because a password such as p%40ss may look encoded by chance. Any other value that holds a secret is left unchanged
// only if it is exactly the encoded form of a secret.
func (e *encoder) encodeOnce(v insertion, encode func(string) string, isEncoded func(string) bool) string {
	encoded := encode(v.text)
	isEncodedFrom := func(secret string) bool { return encode(secret) == v.text && !slices.Contains(e.secrets, v.text) }
	switch {
	case encoded == v.text:
	case isEncoded(v.text) && (!holdsAny(v.text, e.secrets) || slices.ContainsFunc(e.secrets, isEncodedFrom)):
		note(&e.preEncoded, "$"+v.name)
		return v.text
	default:
		note(&e.encoded, "$"+v.name)
	}
	return encoded
}

// inUserinfo percent-encodes a value in the user or the password of a URL. It refuses a value that holds a secret if the result
// has syntax of the file's format, as the % of %XX is in an INI file.
func (e *encoder) inUserinfo(v insertion) (string, error) {
	text := e.encodeOnce(v, percentEncode, isPercentEncoded)
	if holdsAny(v.text, e.secrets) && holdsAny(text, e.format.syntax) {
		return "", refusal(v, "needs a % in a URL, which may be syntax in this file", "write ${%[1]s|url} unless Python's configparser reads it, or "+plainAdvice)
	}
	return text, nil
}

// inJSONQuotes returns a value as it must be written in a quoted string of JSON, YAML or TOML. It escapes the value only in
// double quotes. It refuses a value that is not UTF-8, or that would still break the quotes.
func (e *encoder) inJSONQuotes(cur *cursor, v insertion) (string, error) {
	if !utf8.ValidString(v.text) {
		return "", refusal(v, "is not UTF-8, as this file must be", "encode it")
	}
	text := v.text
	outer, _, inDouble := strings.Cut(cur.quotes, `"`)
	if inDouble {
		text = e.encodeOnce(v, escapeJSON, isJSONEscaped)
	}
	if strings.ContainsAny(text, outer+"\n") || holdsAny(text, e.secrets) && !isPrintable(text) {
		return "", refusal(v, "would break the quotes around it", jsonAdvice)
	}
	return text, nil
}

func isJSONEscaped(text string) bool { return json.Valid([]byte(`"` + text + `"`)) }

// breaksQuotes reports whether a value cannot stand in quotes that have no JSON escapes.
func (e *encoder) breaksQuotes(quotes, text string) bool {
	unsafe := quotes
	if e.format.yaml {
		unsafe += "\n" // Refuse a newline in YAML, because the value's later lines would not be indented.
	}
	isSecret := holdsAny(text, e.secrets)
	if isSecret {
		unsafe += `\` // Refuse a backslash in a secret, because the file's reader might take it for an escape.
	}
	isExpanded := strings.Contains(quotes, `"`) && e.holdsSecretWith(text, e.format.expands)
	backslashes := len(text) - len(strings.TrimRight(text, `\`))
	endsInEscape := backslashes%2 == 1
	isUnprintableSecret := isSecret && e.format.printableOnly && !isPrintable(text)
	return strings.ContainsAny(text, unsafe) || isExpanded || endsInEscape || isUnprintableSecret
}

// Beside letters and digits, a secret may hold these bytes and need no encoding.
const (
	bareSafe     = "+/=._-:@"  // These are safe outside quotes.
	userinfoSafe = "+=._-~:"   // These are safe before a URL's @, where one secret may be user:password.
	pathSafe     = "+/=._-~:@" // These are safe in a URL's path.
	querySafe    = "/=._-~:@"  // These are safe in a value of a URL's query.
)

// holdsUnsafeSecret reports whether text holds a secret with a byte that is not a letter, a digit
// or in safe. The rest of text, such as the URL around a password, is the author's and is not checked.
func (e *encoder) holdsUnsafeSecret(text, safe string) bool {
	return slices.ContainsFunc(e.secrets, func(secret string) bool { return strings.Contains(text, secret) && !hasOnly(secret, safe) })
}

// holdsSecretWith reports whether text holds a secret that has one of the texts in syntax.
func (e *encoder) holdsSecretWith(text string, syntax []string) bool {
	return slices.ContainsFunc(e.secrets, func(secret string) bool { return strings.Contains(text, secret) && holdsAny(secret, syntax) })
}
