package shellwords

import "strings"

// Bindings record the variables that an expansion has looked up. The expansion's result
// can be reused in any environment in which those variables have the same values.
type Bindings map[string]binding

type binding struct {
	value string
	set   bool
}

// Recording returns a Lookup that records its answers in b. It asks lookup once for each name.
func (b Bindings) Recording(lookup Lookup) Lookup {
	return func(name string) (string, bool) {
		found, known := b[name]
		if !known {
			found.value, found.set = lookup(name)
			b[strings.Clone(name)] = found // Without the copy, the name would keep a whole template in memory.
		}
		return found.value, found.set
	}
}

// Match reports whether lookup gives the recorded answer for every variable.
func (b Bindings) Match(lookup Lookup) bool {
	for name, was := range b {
		if value, set := lookup(name); was != (binding{value, set}) {
			return false
		}
	}
	return true
}
