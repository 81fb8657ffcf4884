// Package guard reads and writes the files that a Procfile names. It keeps root from working for another
// user through a link or a move of theirs, and a dead mount from hanging a fork. Any call may block.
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

// The guard has one rule: root does nothing for another user through a name that
// they could have linked or moved there. It makes and hands over nothing through
// such a link, and neither reads nor hands over what is private to root.
var (
	ErrPlanted = errors.New("the path has a symbolic link that another user could have planted; name the real path")
	ErrMoved   = errors.New("it is private, and another user could have moved it there; give it to the owner of its folder, or keep it in a folder of root's")
)

// A Walk resolves a path one name at a time, by descriptors, so that nothing
// can be swapped between a check and its use. It follows every symbolic link
// and records those that another user could have planted: its caller may
// inspect what is behind one, but must not change it.
type Walk struct {
	Dir  int         // the folder that it has reached, opened with O_PATH
	Stat unix.Stat_t // of dir
	Path string      // of dir, with no link in it
	Rest []string    // the names that are left; none if the path is dir

	rootDevice uint64

	movers     Writers  // They can rename dir, or a folder above it.
	linkers    Writers  // They can replace a link that the walk followed.
	private    bool     // some user cannot enter dir, or a folder above it
	belowMoved bool     // dir, or a folder above it, is private to root, and another user can rename it
	planters   []uint32 // of the planted links that it followed: the owner, or for root's link that of its folder
	links      int
}

// WalkTo returns a walk that has advanced along path, and what advance found.
// The walk must be closed, also after an error.
func WalkTo(path string, followLast bool) (w *Walk, found *unix.Stat_t, err error) {
	w = &Walk{Dir: -1}
	if !filepath.IsAbs(path) {
		var cwd string
		cwd, err = unix.Getwd()
		path = cwd + "/" + path
	}
	if err = cmp.Or(err, w.redirect(path)); err == nil {
		found, err = w.Advance(followLast)
	}
	return w, found, err
}

func (w *Walk) Close() {
	unix.Close(w.Dir) // which for -1 does nothing
}

// redirect puts path before the names that are left.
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
	w.Close()
	w.rootDevice = uint64(stat.Dev)
	w.Dir, w.Stat, w.Path, w.movers, w.private, w.belowMoved = root, stat, "/", nil, false, false
	return nil
}

// Advance goes as far as there are folders. If names are left, the first is
// missing, or it is the last and no folder: then advance returns its status.
// It stops at a last name that is a planted link, unless followLast is set.
func (w *Walk) Advance(followLast bool) (*unix.Stat_t, error) {
	for len(w.Rest) > 0 {
		name, last := w.Rest[0], len(w.Rest) == 1
		if name == ".." { // from the top, as dir may have been moved meanwhile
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
		follow := HasType(&stat, unix.S_IFLNK) && (mustFollow || !w.planted(&stat))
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
	w.movers = w.moversOf(&stat)
	if stat.Mode&0o011 != 0o011 {
		w.private = true
		if w.movers != nil && stat.Uid == 0 && !isMount(fd, filepath.Join(w.Path, w.Rest[0])) {
			w.belowMoved = true
		}
	}
	w.Close()
	w.Dir, w.Stat, w.Path = fd, stat, filepath.Join(w.Path, w.Rest[0])
	w.Rest = w.Rest[1:]
}

// moversOf returns who can rename a name in dir that has this status, or a folder above it.
// In a sticky folder only an owner can rename a name.
func (w *Walk) moversOf(stat *unix.Stat_t) Writers {
	if w.Stat.Uid == 0 && w.Stat.Mode&unix.S_ISVTX != 0 && !IsShared(stat) {
		return w.movers
	}
	return slices.Concat(w.movers, writersOf(&w.Stat))
}

// writers returns who, other than root, can decide what the walk has led to.
// found is its status, or nil if it is missing.
func (w *Walk) writers(found *unix.Stat_t) Writers {
	if os.Geteuid() != 0 || w.Dir < 0 {
		return nil
	}
	movers := w.moversOf(cmp.Or(found, &w.Stat)) // All who can write a sticky folder can make a missing file.
	if IsReadOnly(w.Dir) {
		movers = nil
	}
	var owners Writers
	if found != nil {
		fd, _, _ := OpenAt(w.Dir, w.Rest[0], unix.O_PATH) // A file that does not open counts as no mount, and as writable.
		defer unix.Close(fd)
		if movers != nil && isMount(fd, w.Target()) {
			movers = nil
		}
		if !IsReadOnly(fd) {
			owners = writersOf(found)
		}
	}
	return slices.Concat(w.linkers, movers, owners)
}

// follow replaces the next name, a link that is open as fd, with its target.
func (w *Walk) follow(fd int, link *unix.Stat_t) error {
	if w.links++; w.links > maxLinks {
		return unix.ELOOP
	}
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", target)
	if err != nil {
		return err
	}
	if w.planted(link) {
		w.planters = append(w.planters, cmp.Or(link.Uid, w.Stat.Uid))
		w.linkers = slices.Concat(w.linkers, w.movers, writersOf(&w.Stat))
	}
	w.Rest = w.Rest[1:]
	return w.redirect(string(target[:n]))
}

// planted reports whether another user could have put a link in dir. That root
// owns it is not enough, as whoever can write to a folder can move links into it.
func (w *Walk) planted(link *unix.Stat_t) bool {
	if self := os.Geteuid(); self != 0 {
		// There is no privilege to borrow: this is Linux's protected_symlinks.
		const public = unix.S_ISVTX | unix.S_IWOTH
		return w.Stat.Mode&public == public && link.Uid != uint32(self) && link.Uid != w.Stat.Uid
	}
	return link.Uid != 0 || w.othersCanWrite()
}

// othersCanWrite reports whether a user other than root can decide what is in
// dir. None can on a read-only mount, such as Kubernetes makes for a secret:
// that has mode 1777, and each file in it is a link.
func (w *Walk) othersCanWrite() bool {
	return (w.movers != nil || IsShared(&w.Stat)) && !IsReadOnly(w.Dir)
}

// Target returns the path that a walk leads to, with no link in the part that exists.
func (w *Walk) Target() string { return filepath.Join(w.Path, filepath.Join(w.Rest...)) }

// A FileID tells one file from all others.
type FileID struct{ device, inode uint64 }

func IDOf(stat *unix.Stat_t) FileID { return FileID{uint64(stat.Dev), stat.Ino} }

func HasType(stat *unix.Stat_t, kind uint32) bool { return stat.Mode&unix.S_IFMT == kind }

// OpenAt opens one name in a folder. It never follows a link or waits for a FIFO.
func OpenAt(dir int, name string, flags int) (fd int, stat unix.Stat_t, err error) {
	fd, err = unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0o600)
	if err == nil {
		if err = unix.Fstat(fd, &stat); err != nil {
			unix.Close(fd)
			fd = -1
		}
	}
	return fd, stat, err
}

// OpenFile is openAt for reading or writing.
func OpenFile(dir int, name string, flags int) (*os.File, unix.Stat_t, error) {
	fd, stat, err := OpenAt(dir, name, flags)
	return os.NewFile(uintptr(fd), name), stat, err // which is nil for -1
}

// IsWithin reports whether a path is folder or is below it, going by their names alone.
func IsWithin(path, folder string) bool {
	return strings.HasPrefix(Absolute(path)+"/", Absolute(folder)+"/")
}

// Absolute returns a path from the root folder on. With no working directory it is empty, and its use fails too.
func Absolute(path string) string {
	path, _ = filepath.Abs(path)
	return path
}
