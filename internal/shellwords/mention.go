package shellwords

import (
	"slices"
	"strings"
)

// mentionsIn returns each $name and ${name…} in a command, quoted or not: a nested
// sh -c expands what the outer command quotes.
func mentionsIn(text string) (mentions word) {
	for _, rest := range strings.Split(text, "$")[1:] {
		p := part{name: rest[:nameLength(rest)]}
		s := scanner{rest: rest}
		if s.accept("{") {
			s.parameter(&p)
		}
		mentions = append(mentions, p)
	}
	return mentions
}

// Mentions reports whether text holds $name or ${name.
func Mentions(text, name string) bool {
	return mentionsIn(text).has(func(p part) bool { return p.name == name })
}

// Needs reports whether the command mentions the named variable, and nowhere makes it optional with a form such as ${name:-…}
// or ${name:+…}. Callers ask it about a variable that has no value, and pass isSet as true if the variable is empty, or false
// if it is unset. The forms without a colon make only an unset variable optional.
func (c Command) Needs(name string, isSet bool) bool { return mentionsIn(c.Source).needs(name, isSet) }

// Needs is like Command.Needs, for a value.
func (v Value) Needs(name string, isSet bool) bool { return v.w.needs(name, isSet) }

func (w word) needs(name string, isSet bool) bool {
	mentioned := w.has(func(p part) bool { return p.name == name })
	return mentioned && !w.has(func(p part) bool { return p.name == name && p.isOptional(isSet) })
}

// has reports whether a part of w, or of a default in it, matches.
func (w word) has(matches func(part) bool) bool {
	return slices.ContainsFunc(w, func(p part) bool { return matches(p) || p.arg.has(matches) })
}

// isOptional reports whether p allows its variable to have no value, as ${V-x} and ${V+x} do.
// If isSet, the variable is empty rather than unset, and only ${V:-x} and ${V:+x} count.
func (p part) isOptional(isSet bool) bool { return (p.op == '-' || p.op == '+') && (p.colon || !isSet) }
