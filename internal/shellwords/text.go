package shellwords

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// nameLength returns the length of the variable name that s starts with.
func nameLength(s string) (n int) {
	if startsWithAny(s, "0123456789") {
		return 0
	}
	for n < len(s) && (isAlphanumeric(s[n]) || s[n] == '_') {
		n++
	}
	return n
}

func isAlphanumeric(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

// isUpper reports whether a name has letters, and all of them are capitals.
func isUpper(name string) bool {
	return strings.ContainsFunc(name, unicode.IsUpper) && !strings.ContainsFunc(name, unicode.IsLower)
}

func startsWithAny(text, set string) bool { return text != "" && strings.IndexByte(set, text[0]) >= 0 }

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
