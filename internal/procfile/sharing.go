package procfile

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"tend/internal/account"
	"tend/internal/shellwords"
)

// sharePaths handles the paths that several entries name. It fills in each entry's SharesResultsWith, and calls shareFolders
// and checkCreates. Those two expand paths, which may read env files, so they are called only if entries with different users
// have folders, or if an entry has creates.
func (b *builder) sharePaths() {
	hasCreates := false
	users := map[string]bool{}
	writers := map[string]*Entry{} // This maps each template's destination, as written, to the first entry that writes it.
	for _, e := range b.plan.Entries {
		if e.User != nil && len(e.Folders) > 0 {
			users[e.User.Written()] = true
		}
		hasCreates = hasCreates || e.Creates != nil
		for _, t := range e.Templates {
			dest := t.Dest.String()
			switch {
			case e.Kind == Once: // A once entry is left out, as it has usually ended before the others start.
			case writers[dest] != nil:
				e.SharesResultsWith = append(e.SharesResultsWith, writers[dest])
			case e.Count > 0:
				writers[dest] = e
			}
		}
		e.SharesResultsWith = slices.Compact(e.SharesResultsWith)
	}
	if len(users) > 1 {
		b.shareFolders()
	}
	if hasCreates {
		b.checkCreates()
	}
}

// shareFolders handles a folder that entries of different users name in mkdir or chown, as each start would otherwise take
// it from the other user. If one user is root, the folder goes to the other, as root can use it without owning it. If
// neither is root, shareFolders records a problem.
func (b *builder) shareFolders() {
	type owner struct{ entry, user string }
	owners := map[string]owner{}
	var roots []*draft
	for _, d := range b.drafts {
		if d.User == nil || len(d.Folders) == 0 {
			continue
		}
		user, _ := d.User.Expand(b.lookupFor(d)) // An error is ignored here, as the entry's start reports it.
		user, _, _ = strings.Cut(user, ":")
		if user == "root" || user == "0" {
			roots = append(roots, d)
		} else if user != "" && d.Count > 0 {
			for _, f := range d.Folders {
				path := b.pathOf(d, f.Path)
				if first, ok := owners[path]; ok && usersDiffer(first.user, user) {
					b.problem(d.place, "%s %s: %s and %s have different users, and each start would take it from the other; list it under one of them", f.Action, f.Path, first.entry, d.Name)
				} else if path != "" {
					owners[path] = owner{d.Name, user}
				}
			}
		}
	}
	for _, d := range roots {
		d.Folders = slices.Clone(d.Folders) // Other entries may share the slice.
		for i, f := range d.Folders {
			_, hasOwner := owners[b.pathOf(d, f.Path)]
			d.Folders[i].KeepsOwner = hasOwner
		}
	}
}

// usersDiffer reports whether two users certainly differ. A name and a number may be the same user.
func usersDiffer(a, b string) bool {
	return a != b && isNumber(a) == isNumber(b)
}

// ErrSharedMarker is the error for a creates setting whose path is the same for several instances of its entry.
var ErrSharedMarker = errors.New("its instances share it, so only some would run; give each its own, as with ${PS} in the name")

// checkCreates refuses a creates setting whose path would be made by a mkdir, by another entry's template, or by another
// instance of the same entry. The entry would then count as done, and its command would never run.
func (b *builder) checkCreates() {
	folders, writers := map[string]bool{}, map[string][]*draft{}
	for _, d := range b.drafts {
		for _, t := range d.Templates {
			path := b.pathOf(d, t.Dest)
			writers[path] = append(writers[path], d)
		}
		for _, f := range d.Folders {
			path := b.pathOf(d, f.Path)
			for f.Action == Mkdir && path != "" && !folders[path] { // mkdir makes the parents too.
				folders[path] = true
				path = filepath.Dir(path)
			}
		}
	}
	for _, d := range b.drafts {
		if d.Creates == nil {
			continue
		}
		isOther := func(writer *draft) bool { return writer != d }
		path := b.pathOf(d, *d.Creates)
		switch {
		case path == "":
		case folders[path], slices.ContainsFunc(writers[path], isOther):
			b.problem(d.placeOf("creates"), "creates %s: a mkdir or template makes it, so %s would never run; name what the command makes last, or a result that only this entry writes", d.Creates, d.Name)
		case d.Count > 1 && path == b.pathForInstance(d, *d.Creates, 2):
			b.problem(d.placeOf("creates"), "creates %s: %v", d.Creates, ErrSharedMarker)
		}
	}
}

// pathOf expands a path for an entry's first instance, and makes it absolute. It returns "" if the path is not known until a
// start, or if a variable turns it into none.
func (b *builder) pathOf(d *draft, written shellwords.Value) string {
	return b.pathForInstance(d, written, 1)
}

func (b *builder) pathForInstance(d *draft, written shellwords.Value, n int) string {
	lookup := b.lookupForInstance(d, n)
	path, err := written.ExpandStrictly(func(name string) (string, bool) {
		// If the entry sets a user, HOME, USER and LOGNAME count as unknown. A load that is not root, or that runs before the user
		// exists, would find the same values for all users, and so report clashes that are not real.
		if d.User != nil && account.IsLoginVariable(name) {
			return "", false
		}
		return lookup(name)
	})
	if err != nil || written.HasVariables() && shellwords.IsNone(path) {
		return ""
	}
	path, _ = filepath.Abs(path)
	return path
}
