package procfile

import (
	"path/filepath"
	"slices"
	"strings"

	"tend/internal/shellwords"
)

// shareFolders settles whose a folder is that entries of different users name,
// as each start would take it from the other. Root can do without it, and two
// other users are refused.
func (b *builder) shareFolders() {
	makers := slices.DeleteFunc(slices.Clone(b.drafts), func(d *draft) bool { return d.User == nil || len(d.Folders) == 0 })
	if !slices.ContainsFunc(makers, func(d *draft) bool { return d.User.Written() != makers[0].User.Written() }) {
		return
	}
	owners, roots := map[string]folderUser{}, []folderUser{}
	for _, d := range makers {
		lookup := b.lookupFor(d)
		user, _ := d.User.Expand(lookup) // a start reports an error
		u := folderUser{draft: d, lookup: lookup}
		if u.user, _, _ = strings.Cut(user, ":"); u.user == "root" || u.user == "0" {
			roots = append(roots, u)
		} else if u.user != "" && d.Count > 0 {
			b.claimFolders(u, owners)
		}
	}
	for _, u := range roots {
		u.Folders = slices.Clone(u.Folders) // which other entries may share
		for i, f := range u.Folders {
			_, u.Folders[i].Borrowed = owners[u.pathOf(f.Path)]
		}
	}
}

// A folderUser is an entry that has a user and folders.
type folderUser struct {
	*draft
	lookup shellwords.Lookup
	user   string // without its group
}

// differsFrom is false for a name and a number, which may be the same user.
func (u folderUser) differsFrom(other folderUser) bool {
	isNumber := func(user string) bool { return strings.Trim(user, "0123456789") == "" }
	return u.user != other.user && isNumber(u.user) == isNumber(other.user)
}

// pathOf returns "" for a path that is not known until a start.
func (u folderUser) pathOf(written shellwords.Value) string {
	lookup := func(name string) (string, bool) {
		if name == "HOME" || name == "USER" || name == "LOGNAME" { // the user's own, which a start looks up
			return "", false
		}
		return u.lookup(name)
	}
	if path, err := written.ExpandStrictly(lookup); err == nil {
		return filepath.Clean(path)
	}
	return ""
}

func (b *builder) claimFolders(u folderUser, owners map[string]folderUser) {
	for _, f := range u.Folders {
		path := u.pathOf(f.Path)
		if first, ok := owners[path]; ok && first.differsFrom(u) {
			b.problem(u.place, "mkdir %s: %s and %s have different users, and each start would take it from the other; list it under one of them", f.Path, first.Name, u.Name)
			return
		} else if path != "" {
			owners[path] = u
		}
	}
}

// checkCreates refuses a creates whose path tend makes itself, as that entry would never run.
func (b *builder) checkCreates() {
	if !slices.ContainsFunc(b.drafts, func(d *draft) bool { return d.Creates != nil }) {
		return
	}
	made := map[string]bool{}
	for _, d := range b.drafts {
		u := folderUser{lookup: b.lookupFor(d)}
		for _, t := range d.Templates {
			made[u.pathOf(t.Dest)] = true
		}
		for _, f := range d.Folders {
			for path := u.pathOf(f.Path); !made[path]; path = filepath.Dir(path) {
				made[path] = true
			}
		}
	}
	for _, d := range b.drafts {
		if d.Creates == nil {
			continue
		}
		if path := (folderUser{lookup: b.lookupFor(d)}).pathOf(*d.Creates); path != "" && made[path] {
			b.problem(d.placeOf("creates"), "creates %s: a mkdir or template makes it, so %s would never run; name a file of its own, such as .done in that folder", d.Creates, d.Name)
		}
	}
}
