// Package guard reads and writes the files that a Procfile names. It keeps another user from misleading root
// with a symbolic link or a rename, and keeps a dead mount from hanging a fork. Any call may block.
package guard

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is how many symbolic links Linux follows in one path.
const maxLinks = 40

// These errors enforce the package's one rule: root does nothing for another user through a name that this user could have
// linked or moved into place. A link that another user could have made or moved is called planted. Root creates and chowns
// nothing through a planted link, and neither reads nor chowns a private file of its own that another user could have moved.
var (
	ErrPlanted = errors.New("the path has a symbolic link that another user could have planted; name the real path")
	ErrMoved   = errors.New("it is private, and another user could have moved it there; give it to the owner of its folder, or keep it in a folder of root's")
)

// A Walk resolves a path one name at a time, by descriptors, so that nothing can be swapped between a check and its
// use. It follows symbolic links, and records those that another user could have planted. Its caller may inspect what
// is behind a planted link, but must not change it.
type Walk struct {
	Dir  int         // Dir is the folder that the walk has reached, open with O_PATH.
	Stat unix.Stat_t // Stat is the status of Dir.
	Path string      // Path is the path of Dir, with no link in it.
	Rest []string    // Rest has the names of the path that are still to be resolved. It is empty if the whole path leads to Dir.

	rootDevice uint64

	parentWriters       Writers // These users can rename Dir, or a folder above it.
	inPrivateDir        bool    // Some user cannot enter Dir, or a folder above it.
	inMovablePrivateDir bool    // Dir, or a folder above it, is private to root, and yet another user can rename it.

	linksFollowed int
	linkWriters   Writers // These users can replace a link that the walk has followed.

	// plantedLinkOwners has the uid of the owner of each planted link that the walk has followed. For a link that root owns, it has
	// the owner of the link's folder instead, who could have moved the link there.
	plantedLinkOwners []uint32
}

// WalkTo starts a walk along path, and returns it with the results of its first Advance.
// The walk must be released, also after an error.
func WalkTo(path string, followLast bool) (w *Walk, found *unix.Stat_t, err error) {
	w = &Walk{Dir: -1}
	if !filepath.IsAbs(path) {
		cwd, err := unix.Getwd()
		if err != nil {
			return w, nil, err
		}
		path = cwd + "/" + path
	}
	if err := w.redirect(path); err != nil {
		return w, nil, err
	}
	found, err = w.Advance(followLast)
	return w, found, err
}

// Release closes Dir. That is harmless if the walk has opened nothing, as Dir is then -1.
func (w *Walk) Release() { unix.Close(w.Dir) }

// redirect puts path before the names that are left. An absolute path takes the walk back to the root folder.
func (w *Walk) redirect(path string) error {
	names := slices.DeleteFunc(strings.Split(path, "/"), func(name string) bool { return name == "" || name == "." })
	w.Rest = append(names, w.Rest...)
	if !filepath.IsAbs(path) {
		return nil
	}
	root, stat, err := OpenAt(unix.AT_FDCWD, "/", unix.O_PATH)
	if err != nil {
		return err
	}
	w.Release()
	w.rootDevice = uint64(stat.Dev)
	w.Dir = root
	w.Stat = stat
	w.Path = "/"
	w.parentWriters = nil
	w.inPrivateDir = false
	w.inMovablePrivateDir = false
	return nil
}

// Advance enters folders and follows links for as long as it can. If the last name exists and is not a folder,
// Advance returns that file's status. If a name is missing, it returns nil. In both cases the name stays in Rest.
// A last name that is a link which another user could have planted is followed only with followLast.
func (w *Walk) Advance(followLast bool) (*unix.Stat_t, error) {
	for len(w.Rest) > 0 {
		name := w.Rest[0]
		last := len(w.Rest) == 1
		if name == ".." { // The walk starts again from the root folder, as Dir may have been moved meanwhile.
			w.Rest = w.Rest[1:]
			if err := w.redirect(filepath.Dir(w.Path)); err != nil {
				return nil, err
			}
			continue
		}
		fd, stat, err := OpenAt(w.Dir, name, unix.O_PATH)
		if err == unix.ENOENT {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		if HasType(&stat, unix.S_IFDIR) {
			w.enter(fd, stat)
			continue
		}
		mustFollow := followLast || !last
		follow := HasType(&stat, unix.S_IFLNK) && (mustFollow || !w.mayBePlanted(&stat))
		if follow {
			err = w.follow(fd, &stat)
		}
		unix.Close(fd)
		switch {
		case err != nil:
			return nil, err
		case follow:
		case last:
			return &stat, nil
		default:
			return nil, unix.ENOTDIR
		}
	}
	return nil, nil
}

// enter moves into the next name, which is a folder that is open as fd.
func (w *Walk) enter(fd int, stat unix.Stat_t) {
	path := filepath.Join(w.Path, w.Rest[0])
	w.parentWriters = w.whoCanRename(&stat)
	if stat.Mode&0o011 != 0o011 {
		w.inPrivateDir = true
		if w.parentWriters != nil && stat.Uid == 0 && !isMount(fd, path) {
			w.inMovablePrivateDir = true
		}
	}
	w.Release()
	w.Dir = fd
	w.Stat = stat
	w.Path = path
	w.Rest = w.Rest[1:]
}

// whoCanRename returns who, other than root, can rename a file in Dir that has this status, or a folder above that file.
// If Dir is a sticky folder of root's, such as /tmp, and only root can write the file, the writers of Dir do not count, as
// the sticky bit lets only an owner rename the file.
func (w *Walk) whoCanRename(stat *unix.Stat_t) Writers {
	if w.Stat.Uid == 0 && w.Stat.Mode&unix.S_ISVTX != 0 && !IsShared(stat) {
		return w.parentWriters
	}
	return slices.Concat(w.parentWriters, writersOf(&w.Stat))
}

// writers returns who, other than root, can decide the content of the file that the walk has led to: by writing the file, by
// replacing it or a folder above it, or by replacing a link on the way. found is the file's status, or nil if it is missing.
// The result is empty unless tend is root.
func (w *Walk) writers(found *unix.Stat_t) Writers {
	if os.Geteuid() != 0 || w.Dir < 0 {
		return nil
	}
	// For a missing file, the folder's own status is passed, so that all who can write the folder count even if it
	// is sticky: any of them can make the file.
	folderWriters := w.whoCanRename(cmp.Or(found, &w.Stat))
	if IsReadOnly(w.Dir) {
		folderWriters = nil
	}
	var fileWriters Writers
	if found != nil {
		fd, _, _ := OpenAt(w.Dir, w.Rest[0], unix.O_PATH) // If the open fails, the file counts as writable and not a mount point.
		defer unix.Close(fd)
		if folderWriters != nil && isMount(fd, w.Target()) {
			folderWriters = nil
		}
		if !IsReadOnly(fd) {
			fileWriters = writersOf(found)
		}
	}
	return slices.Concat(w.linkWriters, folderWriters, fileWriters)
}

// follow replaces the next name, a link that is open as fd, with its target.
func (w *Walk) follow(fd int, link *unix.Stat_t) error {
	w.linksFollowed++
	if w.linksFollowed > maxLinks {
		return unix.ELOOP
	}
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", target)
	if err != nil {
		return err
	}
	if w.mayBePlanted(link) {
		w.plantedLinkOwners = append(w.plantedLinkOwners, cmp.Or(link.Uid, w.Stat.Uid))
		w.linkWriters = slices.Concat(w.linkWriters, w.parentWriters, writersOf(&w.Stat))
	}
	w.Rest = w.Rest[1:]
	return w.redirect(string(target[:n]))
}

// mayBePlanted reports whether another user could have put a link in Dir. Even a link
// of root's may be planted, as whoever can write to a folder can move links into it.
func (w *Walk) mayBePlanted(link *unix.Stat_t) bool {
	if self := os.Geteuid(); self != 0 {
		// If tend is not root, it has no privilege to abuse. So a link counts as planted only by the rule
		// of Linux's protected_symlinks: it is in a sticky folder that all can write, and belongs neither
		// to tend's user nor to the folder's owner.
		const public = unix.S_ISVTX | unix.S_IWOTH
		return w.Stat.Mode&public == public && link.Uid != uint32(self) && link.Uid != w.Stat.Uid
	}
	return link.Uid != 0 || w.othersCanWrite()
}

// othersCanWrite reports whether a user other than root can decide what is in Dir, by writing it or by renaming it or a
// folder above it. It is false on a read-only mount, whatever the modes say. That matters for a Kubernetes secret, whose
// folder has mode 1777, and holds only links.
func (w *Walk) othersCanWrite() bool {
	return (w.parentWriters != nil || IsShared(&w.Stat)) && !IsReadOnly(w.Dir)
}

// Target returns the path that a walk leads to, with no link in the part that exists.
func (w *Walk) Target() string { return filepath.Join(w.Path, filepath.Join(w.Rest...)) }

// HasPlantedLink reports whether the walk has followed a link that another user could have planted.
func (w *Walk) HasPlantedLink() bool { return len(w.plantedLinkOwners) > 0 }
