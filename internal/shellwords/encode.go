package shellwords

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

// A value stays text wherever it is put. Where that is, is judged by the line
// that its author wrote, with no knowledge of any language.

// placeholder stands in that line for each value.
const placeholder = 'x'

// A heldValue is the value of one variable, and where it goes in an expansion's field.
type heldValue struct {
	name, text string
	raw        bool
	at         int
}

// encode returns the field with the held values in their places. quotes is nil
// for a setting, in which they mean nothing.
func (x *expansion) encode(secrets []string, quotes *quoting) (string, error) {
	line := string(x.field)
	var out strings.Builder
	done := 0
	for _, v := range x.held {
		isSecret := holdsAny(v.text, secrets)
		if inURL := !v.raw && isPassword(line[:v.at], line[v.at:]); inURL && (isSecret || !isValidPassword(v.text)) {
			v.text = PercentEncode(v.text)
		}
		if !v.raw && quotes != nil {
			var advice string
			if v.text, advice = quotes.fit(line, v, isSecret); advice != "" {
				return "", fmt.Errorf("the value of $%s %s, or write ${%[1]s|raw} to take it as it is", v.name, advice)
			}
		}
		out.WriteString(line[done:v.at])
		out.WriteString(v.text)
		done = v.at + 1
	}
	return out.String() + line[done:], nil
}

func holdsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// isPassword reports whether a place is between the ://USER: and the @ of a URL,
// or follows the password= of its query.
func isPassword(before, after string) bool {
	const wordEnds = " \t\r\n\"'`"
	word := strings.ToLower(before[strings.LastIndexAny(before, wordEnds)+1:])
	if _, query, ok := strings.Cut(word, "?"); ok && strings.Contains(word, "://") {
		return strings.HasSuffix(query, "password=")
	}
	user := strings.LastIndexAny(word, "/?#") + 1
	end := max(strings.IndexAny(after, wordEnds+"/?#@"), 0) // after starts with a placeholder
	return strings.HasSuffix(word[:user], "://") && strings.Contains(word[user:], ":") && after[end] == '@'
}

// isValidPassword reports whether text may stand as it is as the password of a URL.
func isValidPassword(text string) bool {
	_, err := url.PathUnescape(text)
	return err == nil && strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~!$&'()*+,;=:%") == ""
}

// PercentEncode encodes all of text but its ASCII letters, digits and "-._~".
func PercentEncode(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// EscapeJSON returns text as it stands between the quotes of a JSON string.
func EscapeJSON(text string) string {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return string(quoted[1 : len(quoted)-1])
}

// A quoting follows the quotes along one line of a template.
type quoting struct {
	format string // the destination's extension
	at     int
	open   string // the quotes that are open there, the outermost first
}

// advance moves on to a place in the line. A quote that is never closed, such as an apostrophe, is text.
func (q *quoting) advance(line string, to int) {
	for ; q.at < to; q.at++ {
		switch c := line[q.at : q.at+1]; {
		case c == `\`:
			q.at++
		case strings.Contains(q.open, c):
			q.open, _, _ = strings.Cut(q.open, c)
		case strings.Contains("\"'`", c) && strings.Contains(line[q.at+1:], c):
			q.open += c
		}
	}
}

// fit returns a value as it must be written in its place, or else why it cannot be.
func (q *quoting) fit(line string, v heldValue, isSecret bool) (text, advice string) {
	q.advance(line, v.at)
	if q.open == "" && strings.HasSuffix(line[:v.at], "'") && strings.HasPrefix(line[v.at+1:], "'") {
		q.open = "'" // which an apostrophe before it has seemed to close
	}
	isYAML := q.format == ".yaml" || q.format == ".yml"
	outer, _, inDouble := strings.Cut(q.open, `"`)
	text, unsafe := v.text, q.open
	switch {
	case q.open == "" && isYAML && yamlMisreads(line[:v.at], text, isSecret):
		return "", "is not plain text to YAML; put it in double quotes"
	case q.open == "":
	case isYAML || q.format == ".json" || q.format == ".toml":
		if !utf8.ValidString(text) {
			return "", "is not UTF-8, as this file must be; encode it"
		}
		if inDouble && (isSecret || !json.Valid([]byte(`"`+text+`"`))) {
			text = EscapeJSON(text)
		}
		if strings.ContainsAny(text, outer+"\n") {
			return "", "would break the quotes around it; use double quotes"
		}
	default:
		if isSecret { // in which, unlike in a pattern or a path, no backslash is meant to escape
			unsafe += `\`
		}
		if expands := q.format == ".php" || q.format == ".sh"; expands && isSecret && inDouble {
			unsafe += "$`"
		}
		backslashes := len(text) - len(strings.TrimRight(text, `\`))
		if strings.ContainsAny(text, unsafe) || backslashes%2 == 1 {
			return "", "would end or escape the quotes around it; let the program read the variable, use other quotes or another value"
		}
	}
	return text, ""
}

// yamlMisreads reports whether YAML would cut an unquoted value, or take a secret
// for anything but text. Any other value may be meant as a list or a map.
func yamlMisreads(before, value string, isSecret bool) bool {
	key := strings.TrimSpace(before)
	if !strings.Contains(before, ": ") && !strings.HasPrefix(key, "-") { // a line of its own, or of a block of text
		return isSecret && before != "" && strings.Contains(value, "\n") // whose further lines would lack the indent
	}
	breaks, starts := []string{" #", "\t#"}, "#&!"
	if isSecret {
		breaks, starts = append(breaks, ": ", "\n", "  "), starts+"*|>%@[]{},\"'` "
		if strings.ContainsAny(key, "[{") {
			breaks = append(breaks, ",", "]", "}")
		}
	}
	isFirst := strings.TrimRight(key, ":-[,") != key
	return holdsAny(value+" ", breaks) || isFirst && startsWithAny(value, starts)
}
