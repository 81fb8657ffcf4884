package shellwords

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// This file decides how a value is written, by the place in which it stands. A secret
// that might be read back as another is refused.

// placeholder stands for each value in the line that its author wrote.
const placeholder = 'x'

// A variable is a name with its value, and the filter that is written with it.
type variable struct {
	name, text string
	filter     filter
}

// A heldValue is a variable, and where it goes in an expansion's field.
type heldValue struct {
	*variable
	at int
}

// A format is what tend knows of a template's result, by its extension.
type format struct {
	advice        string // This says how to write any value. %[1]s stands for the variable.
	jsonEscapes   bool   // Its double quotes take JSON's escapes.
	yaml          bool
	isShell       bool     // Quotes around a command in it say nothing of the words of that command.
	hasVariables  bool     // A $NAME in it may be its own.
	expands       string   // These bytes are syntax in its double quotes.
	syntax        []string // These texts are syntax whether they are quoted or not.
	printableOnly bool     // Its quotes do not keep a line break or a control character.
}

const (
	jsonAdvice  = `make the whole value one string in double quotes, as "${%[1]s}"`
	otherAdvice = `put it in quotes that it does not hold, if the file's reader removes quotes, or add the filter url, json, xml or sh, if it stands in one of those, or use only letters and digits`
	urlAdvice   = "write ${%[1]s|url} if yours does"
)

var (
	jsonFormat = format{advice: jsonAdvice, jsonEscapes: true}
	yamlFormat = format{advice: jsonAdvice, jsonEscapes: true, yaml: true, printableOnly: true}
	shFormat   = format{advice: "put it in single quotes if it holds none, or, if a shell reads the file, write ${%[1]s|sh} with no quotes", isShell: true, hasVariables: true, expands: "$`"}
	// In a here-document the shell expands what is in single quotes too.
	hereDocumentFormat = format{advice: "leave it to the script, as $${%[1]s}", isShell: true, hasVariables: true, expands: shFormat.expands, syntax: []string{"$", "`"}}

	formats = map[string]format{
		".json":   jsonFormat,
		".toml":   jsonFormat,
		".yaml":   yamlFormat,
		".yml":    yamlFormat,
		".xml":    {advice: "write ${%[1]s|xml}, outside any CDATA", syntax: []string{"&", "<"}, printableOnly: true},
		".php":    {hasVariables: true, expands: "$`"},
		".pl":     {hasVariables: true, expands: "$@`"},
		".rb":     {expands: "#"},
		".ini":    {syntax: []string{"\r", "\n", "%%", "%("}}, // Python's configparser expands the last two.
		".pgpass": {advice: `use a secret with no ":" and no backslash`, syntax: []string{":"}},
	}
)

// formatOf returns the format of a file with this name and text. A script's has no extension.
func formatOf(path, text string) format {
	name := strings.ToLower(filepath.Base(path))
	extension := filepath.Ext(name)
	f, isKnown := formats[extension]
	hasHereDocument := strings.Contains(text, "<<")
	isScript := extension == ".sh" || extension == ".bash" || extension == ".env" || strings.HasPrefix(name, ".env.") || strings.HasPrefix(text, "#!")
	switch {
	case isKnown:
	case isScript && hasHereDocument:
		return hereDocumentFormat
	case isScript:
		return shFormat
	case hasOwnVariables(text): // nginx expands them in single quotes too.
		return format{expands: "`", syntax: []string{"$"}}
	}
	if f.hasVariables && hasHereDocument { // PHP and Perl have them too.
		f.syntax = strings.Split(f.expands, "")
	}
	return f
}

// hasOwnVariables reports whether a template keeps a $name or a $${name} for its reader outside
// its comments, as those of nginx do. That only ever leads to a refusal.
func hasOwnVariables(text string) bool {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimLeft(line, " \t"), "#") {
			continue
		}
		for _, rest, ok := strings.Cut(line, "$"); ok; _, rest, ok = strings.Cut(rest, "$") {
			name := rest[:nameLength(rest)]
			if name != "" && !isUpper(name) || strings.HasPrefix(rest, "${") {
				return true
			}
		}
	}
	return false
}

// An encoder writes values into their lines.
type encoder struct {
	secrets []string
	inFile  bool // The lines are those of a template. In a setting, quotes mean nothing.
	format  format
	block   yamlBlock

	number    int // This is the number of the current line.
	open      openQuote
	openSince int // If the current line begins or ends inside a quote, this is the line that opened it.

	encoded, preEncoded []string // These variables were encoded with no filter, or taken as encoded already.
}

// writeLine writes a line to out, with the held values in place of their placeholders.
func (e *encoder) writeLine(out *strings.Builder, field []byte, held []heldValue) error {
	line := unsafe.String(unsafe.SliceData(field), len(field)) // It is only read here, and a copy would cost as much as filling it in.
	if e.inFile && len(e.secrets) > 0 {
		e.openSince = e.followOpenQuote(line)
	}
	place, done := place{line: line}, 0
	for _, v := range held {
		text, err := e.encode(&place, v)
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
func (e *encoder) encode(p *place, v heldValue) (string, error) {
	if v.filter != noFilter {
		return v.filter.apply(v.name, v.text)
	}
	p.advance(v.at)
	switch {
	case p.isUserinfo() && p.hasPassword:
		return e.choose(v, percentEncode, isPercentEncoded), nil
	case p.isQueryPassword() && percentEncode(v.text) != v.text:
		return "", refusal(v, "follows password= in a URL, which only some drivers decode", urlAdvice)
	case p.isUserinfo() && e.holdsSecretBeyond(v.text, userinfoSafe), p.inQueryValue && e.holdsSecretBeyond(v.text, querySafe):
		return "", refusal(v, "has characters that are syntax at its place in a URL", "write ${%[1]s|url}")
	case !e.inFile:
		return v.text, nil
	case e.openSince > 0 && e.holdsSecretBeyond(v.text, bareSafe):
		reason := fmt.Sprintf("has more than letters, digits and %s, in or beside a quote that line %d leaves open", bareSafe, e.openSince)
		return "", refusal(v, reason, "close that quote on its own line")
	}
	isYAML := e.format.yaml && !e.block.open
	hasJSONQuotes := p.quotes != "" && e.format.jsonEscapes && (!e.format.yaml || isYAML && p.quotesStartScalar)
	if hasJSONQuotes {
		return e.inJSONQuotes(p, v)
	}
	isBare := p.quotes == "" || isYAML || e.format.isShell && p.isBareInCommand() // Within a plain scalar, quotes are text to YAML.
	switch {
	case isBare && e.holdsSecretBeyond(v.text, bareSafe):
		return "", refusal(v, "has more than letters, digits and "+bareSafe, e.format.advice)
	case holdsAny(v.text, e.format.syntax) && holdsAny(v.text, e.secrets):
		return "", refusal(v, "has characters that are syntax in this file", cmp.Or(e.format.advice, "use only letters and digits"))
	case isYAML && (yamlCuts(p, v.text) || slices.Contains(e.secrets, v.text) && yamlConverts(p, v.text)):
		return "", refusal(v, "is not plain text to YAML", e.format.advice)
	case p.quotes != "" && e.breaksQuotes(p.quotes, v.text):
		return "", refusal(v, "would end or escape the quotes around it", e.format.advice)
	}
	return v.text, nil
}

// refusal says why a value is refused, and what to write.
func refusal(v heldValue, reason, advice string) error {
	return fmt.Errorf("the value of $%[1]s %[2]s; "+cmp.Or(advice, otherAdvice)+", or write ${%[1]s|raw} to take it as it is", v.name, reason)
}

// choose returns the encoded form of a value, unless it is encoded already. A secret is so only if a filter has made it so.
func (e *encoder) choose(v heldValue, encode func(string) string, isEncoded func(string) bool) string {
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

// inJSONQuotes encodes a value for the quotes of JSON, YAML or TOML.
func (e *encoder) inJSONQuotes(p *place, v heldValue) (string, error) {
	if !utf8.ValidString(v.text) {
		return "", refusal(v, "is not UTF-8, as this file must be", "encode it")
	}
	text := v.text
	outer, _, inDouble := strings.Cut(p.quotes, `"`)
	if inDouble {
		text = e.choose(v, escapeJSON, isJSONEscaped)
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
		unsafe += "\n" // A value's further lines would lack YAML's indent.
	}
	isSecret := holdsAny(text, e.secrets)
	if isSecret {
		unsafe += `\` // A backslash in a secret is never meant as an escape.
	}
	if isSecret && strings.Contains(quotes, `"`) {
		unsafe += e.format.expands
	}
	backslashes := len(text) - len(strings.TrimRight(text, `\`))
	endsInEscape := backslashes%2 == 1
	isUnprintableSecret := isSecret && e.format.printableOnly && !isPrintable(text)
	return strings.ContainsAny(text, unsafe) || endsInEscape || isUnprintableSecret
}

// These are the bytes, beside letters and digits, that a secret may have as it is in some place.
const (
	bareSafe     = "+/=._-:@" // It has no quotes.
	userinfoSafe = "+=._-~:"  // It is all that stands before a URL's @, and so may be a user with a password.
	querySafe    = "/=._-~:@" // It is a value in a URL's query.
)

// holdsSecretBeyond reports whether a value has a secret in it with other bytes than the safe ones. In
// a variable that is made of a secret, as a database's URL is, the rest is its author's own text.
func (e *encoder) holdsSecretBeyond(text, safe string) bool {
	return slices.ContainsFunc(e.secrets, func(secret string) bool { return strings.Contains(text, secret) && !hasOnly(secret, safe) })
}

func holdsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// hasOnly reports whether text has only ASCII letters, digits and the bytes of others.
func hasOnly(text, others string) bool {
	for i := range len(text) {
		if !isAlphanumeric(text[i]) && strings.IndexByte(others, text[i]) < 0 {
			return false
		}
	}
	return true
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, isUnprintable)
}
