package shellwords

import (
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"
)

// A filter says in which form a variable's value is written, as in ${V|url}.
type filter string

const (
	noFilter   filter = ""
	rawFilter  filter = "raw"
	urlFilter  filter = "url"
	jsonFilter filter = "json"
	xmlFilter  filter = "xml"
	shFilter   filter = "sh"
)

var encoders = map[filter]func(string) string{
	rawFilter:  func(text string) string { return text },
	urlFilter:  percentEncode,
	jsonFilter: escapeJSON,
	xmlFilter:  xmlEscapes.Replace,
	shFilter:   quoteForShell,
}

// apply encodes text, and fails if the filter's format cannot hold it. name is for the error.
func (f filter) apply(name, text string) (string, error) {
	switch {
	case (f == jsonFilter || f == xmlFilter) && !utf8.ValidString(text):
		return "", fmt.Errorf("the value of $%s is not UTF-8, as the filter %s needs; encode it", name, f)
	case f == xmlFilter && strings.ContainsFunc(text, isBarredFromXML):
		return "", fmt.Errorf("the value of $%s has a control character, which XML cannot hold; encode it", name)
	}
	return encoders[f](text), nil
}

// Spellings returns text itself, and then text as the filters url, json, xml and sh encode it, the last without its outer
// quotes. Callers search for these forms to find a secret inside other text.
func Spellings(text string) []string {
	quoted := quoteForShell(text)
	return []string{text, percentEncode(text), escapeJSON(text), xmlEscapes.Replace(text), quoted[1 : len(quoted)-1]}
}

// percentEncode encodes all of text but its ASCII letters, digits and "-._~".
func percentEncode(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// isPercentEncoded reports whether text has only unreserved characters and %XX.
func isPercentEncoded(text string) bool {
	_, err := url.PathUnescape(text)
	return err == nil && hasOnly(text, "-._~%")
}

// escapeJSON returns text as it stands in the double quotes of JSON, YAML and TOML.
// Package json would leave unescaped some characters that YAML and TOML refuse.
func escapeJSON(text string) string {
	if !strings.ContainsAny(text, `"\`) && isPrintable(text) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '"':
			out.WriteString(`\"`)
		case r == '\\':
			out.WriteString(`\\`)
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\r':
			out.WriteString(`\r`)
		case r == '\t':
			out.WriteString(`\t`)
		case isUnprintable(r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// isUnprintable reports whether r is a control character, or another character that a file format such as YAML or TOML may
// refuse, or read as a blank or a line break.
func isUnprintable(r rune) bool {
	return r < ' ' || 0x7f <= r && r <= 0x9f || r == '\u2028' || r == '\u2029' || r == '\ufeff' || r == '\ufffe' || r == '\uffff'
}

// xmlEscapes encodes text for an XML element or a quoted attribute.
var xmlEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;", "'", "&apos;", "\t", "&#9;", "\n", "&#10;", "\r", "&#13;")

func isBarredFromXML(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == '\ufffe' || r == '\uffff'
}

func quoteForShell(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
