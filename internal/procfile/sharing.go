package procfile

import (
	"path/filepath"
	"slices"
	"strings"

	"tend/internal/shellwords"
)

// sharePaths settles what follows when several entries name one path. To fill in
// a path may take an env file, so that is done only if something depends on it.
func (b *builder) sharePaths() {
	users, creates := map[string]bool{}, false
	writers := map[string]*Entry{} // the first of each file, by the destination as written
	for _, e := range b.plan.Entries {
		if e.User != nil && len(e.Folders) > 0 {
			users[e.User.Written()] = true
		}
		creates = creates || e.Creates != nil
		for _, t := range e.Templates {
			switch dest := t.Dest.String(); {
			case e.Kind == Once: // which has usually ended before the others start
			case writers[dest] != nil:
				e.Rivals = append(e.Rivals, writers[dest])
			case e.Count > 0:
				writers[dest] = e
			}
		}
		e.Rivals = slices.Compact(e.Rivals)
	}
	if len(users) > 1 {
		b.shareFolders()
	}
	if creates {
		b.checkCreates()
	}
}

// shareFolders settles whose a folder is that entries of different users name,
// as each start would take it from the other. Root can do without it, and two
// other users are refused.
func (b *builder) shareFolders() {
	type claim struct{ entry, user string }
	claims := map[string]claim{}
	var roots []*draft
	for _, d := range b.drafts {
		if d.User == nil || len(d.Folders) == 0 {
			continue
		}
		user, _ := d.User.Expand(b.lookupFor(d)) // a start reports an error
		if user, _, _ = strings.Cut(user, ":"); user == "root" || user == "0" {
			roots = append(roots, d)
		} else if user != "" && d.Count > 0 {
			for _, f := range d.Folders {
				path := b.pathOf(d, f.Path)
				if first, ok := claims[path]; ok && usersDiffer(first.user, user) {
					b.problem(d.place, "%s %s: %s and %s have different users, and each start would take it from the other; list it under one of them", f.Action, f.Path, first.entry, d.Name)
				} else if path != "" {
					claims[path] = claim{d.Name, user}
				}
			}
		}
	}
	for _, d := range roots {
		d.Folders = slices.Clone(d.Folders) // which other entries may share
		for i, f := range d.Folders {
			_, d.Folders[i].Borrowed = claims[b.pathOf(d, f.Path)]
		}
	}
}

// usersDiffer is false for a name and a number, which may be the same user.
func usersDiffer(a, b string) bool {
	const digits = "0123456789"
	return a != b && (strings.Trim(a, digits) == "") == (strings.Trim(b, digits) == "")
}

// checkCreates refuses a creates whose path tend makes itself, as that entry would never run.
func (b *builder) checkCreates() {
	made := map[string]bool{}
	for _, d := range b.drafts {
		for _, t := range d.Templates {
			made[b.pathOf(d, t.Dest)] = true
		}
		for _, f := range d.Folders {
			for path := b.pathOf(d, f.Path); f.Action == Mkdir && path != "" && !made[path]; path = filepath.Dir(path) {
				made[path] = true
			}
		}
	}
	delete(made, "")
	for _, d := range b.drafts {
		if d.Creates != nil && made[b.pathOf(d, *d.Creates)] {
			b.problem(d.placeOf("creates"), "creates %s: a mkdir or template makes it, so %s would never run; name a file of its own, such as .done in that folder", d.Creates, d.Name)
		}
	}
}

// pathOf fills in a path of an entry's. It returns "" for one that is not known until a start.
func (b *builder) pathOf(d *draft, written shellwords.Value) string {
	lookup := b.lookupFor(d)
	path, err := written.ExpandStrictly(func(name string) (string, bool) {
		if d.User != nil && isLoginVariable(name) {
			return "", false
		}
		return lookup(name)
	})
	if err != nil {
		return ""
	}
	path, _ = filepath.Abs(path)
	return path
}

// isLoginVariable reports whether a start takes a variable from the entry's user.
func isLoginVariable(name string) bool { return name == "HOME" || name == "USER" || name == "LOGNAME" }
