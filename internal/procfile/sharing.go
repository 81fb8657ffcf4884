package procfile

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"tend/internal/account"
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

// ErrSharedMarker is the error of a creates whose path is the same for several instances.
var ErrSharedMarker = errors.New("its instances share it, so only some would run; give each its own, as with ${PS} in the name")

// checkCreates refuses a creates whose path tend makes for another entry or instance, or as a folder, as that would never run.
func (b *builder) checkCreates() {
	folders, writers := map[string]bool{}, map[string][]*draft{}
	for _, d := range b.drafts {
		for _, t := range d.Templates {
			path := b.pathOf(d, t.Dest)
			writers[path] = append(writers[path], d)
		}
		for _, f := range d.Folders {
			for path := b.pathOf(d, f.Path); f.Action == Mkdir && path != "" && !folders[path]; path = filepath.Dir(path) {
				folders[path] = true
			}
		}
	}
	for _, d := range b.drafts {
		if d.Creates == nil {
			continue
		}
		isOther := func(writer *draft) bool { return writer != d }
		switch path := b.pathOf(d, *d.Creates); {
		case path == "":
		case folders[path], slices.ContainsFunc(writers[path], isOther):
			b.problem(d.placeOf("creates"), "creates %s: a mkdir or template makes it, so %s would never run; name what the command makes last, or a result that only this entry writes", d.Creates, d.Name)
		case d.Count > 1 && path == b.pathForInstance(d, *d.Creates, 2):
			b.problem(d.placeOf("creates"), "creates %s: %v", d.Creates, ErrSharedMarker)
		}
	}
}

// pathOf fills in a path of an entry's. It returns "" for one that is not known until a start.
func (b *builder) pathOf(d *draft, written shellwords.Value) string {
	return b.pathForInstance(d, written, 1)
}

func (b *builder) pathForInstance(d *draft, written shellwords.Value, n int) string {
	lookup := b.lookupForInstance(d, n)
	path, err := written.ExpandStrictly(func(name string) (string, bool) {
		if d.User != nil && account.IsLoginVariable(name) {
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
