package shellwords

import (
	"fmt"
	"slices"
	"strings"
)

// A Value is the right side of a setting or of a line in a .env file. Unlike
// a command it is one string: quotes count only around the whole of it.
type Value struct{ w word }

// Literal returns the value that is text and nothing else.
func Literal(text string) Value { return Value{word{{text: text}}} }

// Variable returns the value that is $name.
func Variable(name string) Value { return Value{word{{name: name}}} }

// Expand returns the value with its variables filled in and their filters applied. An unset variable with no default gives
// nothing. A variable in the user:password@ of a URL is percent-encoded, unless it looks encoded already. A variable after
// password= in a URL's query is refused if it would need encoding.
func (v Value) Expand(lookup Lookup) (string, error) { return v.ExpandWith(lookup, nil) }

// ExpandWith is like Expand, but is given the values of the secrets. It encodes a secret in a URL's user:password@ even if the
// secret looks encoded already. Elsewhere in a URL, it refuses a secret that has characters which are syntax there.
func (v Value) ExpandWith(lookup Lookup, secrets []string) (string, error) {
	x := expansion{lookup: lookup, secrets: secrets, maxSize: maxExpansion, encodes: true}
	return x.value(v.w)
}

// ExpandStrictly is Expand, but refuses a variable that is unset or empty and
// has no default, which would turn $DATA/etc into /etc.
func (v Value) ExpandStrictly(lookup Lookup) (string, error) {
	name := v.Unset(func(name string) (string, bool) {
		value, _ := lookup(name)
		return value, value != ""
	})
	if name == "" {
		return v.Expand(lookup)
	}
	if _, set := lookup(name); set {
		return "", fmt.Errorf("$%s is empty, which counts as %w; set it, or write ${%[1]s:-default}", name, ErrUnset)
	}
	return "", fmt.Errorf("$%s is %w; set it, or write ${%[1]s:-default}", name, ErrUnset)
}

// String returns the value with its variables unexpanded, fit for a message.
func (v Value) String() string { return v.w.literal() }

// Written is like String, but it keeps the filters and defaults of the variables.
func (v Value) Written() string {
	var b strings.Builder
	for i, p := range v.w {
		if p.op == 0 && p.filter == noFilter {
			b.WriteString(v.w.literalAt(i))
			continue
		}
		b.WriteString("${" + p.name)
		if p.filter != noFilter {
			b.WriteString("|" + string(p.filter))
		}
		if p.colon {
			b.WriteByte(':')
		}
		if p.op != 0 {
			b.WriteString(string(p.op) + Value{p.arg}.Written())
		}
		b.WriteByte('}')
	}
	return b.String()
}

// Names returns the variables that Expand would look up.
func (v Value) Names(lookup Lookup) (names []string) {
	v.Unset(func(name string) (string, bool) {
		names = append(names, name)
		return lookup(name)
	})
	return names
}

// Mentioned returns the variables that the value names, including those in defaults that Expand may not use.
func (v Value) Mentioned() (names []string) {
	for _, p := range v.w {
		if p.name != "" {
			names = append(names, p.name)
		}
		names = append(names, Value{p.arg}.Mentioned()...)
	}
	return names
}

// Unset returns the name of the first variable that Expand would find unset and with no default. It returns "" if there is
// none, or if the expansion fails, as ${V:?x} can.
func (v Value) Unset(lookup Lookup) string {
	x := expansion{lookup: lookup, maxSize: maxExpansion}
	if x.word(v.w) != nil {
		return ""
	}
	return x.unset
}

// HasVariables reports whether the value depends on an environment.
func (v Value) HasVariables() bool {
	return slices.ContainsFunc(v.w, func(p part) bool { return p.name != "" })
}

// HasOnlyVariables reports whether the value has no text of its own, outside its variables.
func (v Value) HasOnlyVariables() bool {
	return !slices.ContainsFunc(v.w, func(p part) bool { return p.name == "" })
}

// IsNone reports whether a setting's value, with its variables filled in, is the word none.
func IsNone(text string) bool { return strings.EqualFold(strings.TrimSpace(text), "none") }

// IsOneVariable reports whether the value is a variable, with or without a default, and nothing else.
func (v Value) IsOneVariable() bool { return len(v.w) == 1 && v.HasVariables() }

// Cut splits the value around the first sep that is written in it, outside
// its variables.
func (v Value) Cut(sep string) (before, after Value, found bool) {
	for i, p := range v.w {
		if left, right, ok := strings.Cut(p.text, sep); ok {
			before = Value{slices.Concat(v.w[:i], word{{text: left}})}
			after = Value{slices.Concat(word{{text: right}}, v.w[i+1:])}
			return before, after, true
		}
	}
	return v, Value{}, false
}
