package shellwords

import (
	"errors"
	"fmt"
	"strings"
)

// ErrHasQuotes says that a value has quotes around it. The message has no subject, so the caller puts the value's name first.
var ErrHasQuotes = errors.New("has quotes around it, which --env-file and a list in Compose keep as text; remove them")

// IsQuoted reports whether text has quotes around it.
func IsQuoted(text string) bool {
	return len(text) >= 2 && strings.ContainsAny(text[:1], `"'`) && text[0] == text[len(text)-1]
}

// CheckQuotes returns an error if one of the variables in v has quotes around its value.
// In a path, the quotes would silently name another folder.
func (v Value) CheckQuotes(lookup Lookup) error {
	for _, name := range v.Names(lookup) {
		text, _ := lookup(name)
		if !IsQuoted(text) {
			continue
		}
		if expanded, _ := v.Expand(lookup); strings.Contains(expanded, text) { // The quotes do no harm if the value is not used, as in ${V:+x}.
			return fmt.Errorf("the value of $%s %w", name, ErrHasQuotes)
		}
	}
	return nil
}

// Blame adds a likely cause to an error about v: a value with quotes around it, or an unset variable. If v has an unset
// variable and expands to only blanks or nothing, Blame replaces err with an error that says so. It returns nil if err is nil.
func (v Value) Blame(err error, lookup Lookup) error {
	if err == nil || errors.Is(err, ErrHasQuotes) {
		return err
	}
	if cause := v.CheckQuotes(lookup); cause != nil {
		return fmt.Errorf("%w (%v)", err, cause)
	}
	if !v.HasVariables() && IsQuoted(v.String()) { // A quoted literal usually comes from a TEND_ variable or a flag.
		return fmt.Errorf("%w (the value %v)", err, ErrHasQuotes)
	}
	name := v.Unset(lookup)
	if name == "" {
		return err
	}
	if text, _ := v.Expand(lookup); strings.TrimSpace(text) == "" {
		return fmt.Errorf("empty, as $%s is %w; set it, or write ${%[1]s:-default}", name, ErrUnset)
	}
	return fmt.Errorf("%w ($%s is %w)", err, name, ErrUnset)
}

// UnsetWarning returns the warning that an unset variable expanded to nothing. The second argument names the setting or the
// variable in whose value it was used.
func UnsetWarning(variable, in string) string {
	return fmt.Sprintf("$%s is not set, so %s has nothing in its place; set it, write ${%[1]s:-}, or use single quotes to keep the $ as text", variable, in)
}
