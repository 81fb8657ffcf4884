package environ

import (
	"fmt"
	"maps"
	"slices"

	"tend/internal/guard"
)

// This file tracks which variables come from files that another user can write, so that such a user cannot decide what tend
// does as root. A user who can write the Procfile is trusted as root is.

// Distrusts reports whether a file has a writer who cannot write the Procfile.
func (b *Base) Distrusts(writers guard.Writers) bool { return !writers.AreAmong(b.Authors) }

// An UntrustedFile is an env file with a writer who cannot write the Procfile.
type UntrustedFile struct {
	Shown   string
	Writers guard.Writers
}

// A trust records which env files and variables of an environment are untrusted.
type trust struct {
	UntrustedFiles []UntrustedFile
	untrusted      map[string]string // untrusted maps a variable to the untrusted file that it comes from, even through other variables.
}

func (t trust) clone() trust { return trust{slices.Clip(t.UntrustedFiles), maps.Clone(t.untrusted)} }

// setSource records the untrusted file that a variable comes from. An empty file name marks the variable as trusted.
func (t *trust) setSource(name, file string) {
	if file == "" { // Delete the name rather than store "", to keep the map small, as each start copies it.
		delete(t.untrusted, name)
		return
	}
	if t.untrusted == nil {
		t.untrusted = map[string]string{}
	}
	t.untrusted[name] = file
}

// CheckTrustOf refuses variables that come from an untrusted file.
func (t *trust) CheckTrustOf(names ...string) error {
	for _, name := range names {
		if file := t.untrusted[name]; file != "" {
			return fmt.Errorf("$%s comes from %s, which a user other than root can write; set it elsewhere, or make that file and its folders root's, or read-only", name, file)
		}
	}
	return nil
}
