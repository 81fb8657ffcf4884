package guard

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var ErrNotRegular = errors.New("not a regular file")

// A MissingError says that a file to be read does not exist, and how to wait for it. It wraps ENOENT.
type MissingError struct {
	Shown string // Shown is the path with its variables unexpanded.
}

// Probe returns the probe, such as file:/run/app.env, with which an after setting would wait for the missing file. It
// returns "" if the path has a variable: to expand such a probe, tend would have to read the entry's env files and
// secrets, and the missing file may be one of them.
func (e *MissingError) Probe() string {
	if strings.Contains(e.Shown, "$") {
		return ""
	}
	return "file:" + e.Shown
}

func (e *MissingError) Error() string {
	probe := cmp.Or(e.Probe(), "file:PATH, with no variable in PATH")
	return fmt.Sprintf("%v; if it comes later, wait for it with after = %s", unix.ENOENT, probe)
}

func (*MissingError) Unwrap() error { return unix.ENOENT }

// ReadFile returns up to limit+1 bytes of a regular file, so that the caller can tell if it is over the limit. It refuses a
// private file that another user could have linked or moved to path. Even after an error, writers says who can write the file
// or could create it. shown is the path for messages.
func ReadFile(path, shown string, limit int) (data string, writers Writers, err error) {
	w, found, err := WalkTo(path, true)
	defer w.Release()
	writers = w.writers(found)
	switch {
	case err != nil:
		return "", writers, err
	case len(w.Rest) == 0:
		return "", writers, unix.EISDIR
	case w.Path+"/"+w.Rest[0] == os.DevNull:
		return "", nil, nil
	case found == nil:
		return "", writers, &MissingError{Shown: shown}
	case !HasType(found, unix.S_IFREG):
		return "", writers, ErrNotRegular
	}
	data, err = w.read(limit)
	return data, writers, err
}

// read returns up to limit+1 bytes of the file that the walk has led to. It returns ErrPlanted or ErrMoved if the file is
// private, and another user could have linked or moved it there.
func (w *Walk) read(limit int) (string, error) {
	f, err := openReadable(w.Dir, w.Rest[0], unix.O_NOFOLLOW)
	if err != nil {
		return "", err
	}
	defer f.close()
	data, err := f.readUpTo(limit + 1)
	stat := f.stat
	movable := w.othersCanWrite() && !isMount(f.fd, w.Target())
	// A file of size 0 does not count as public, as files in /proc have that size, and need more rights than their mode says.
	public := stat.Mode&0o044 == 0o044 && stat.Size > 0
	viaOthersLink := slices.ContainsFunc(w.plantedLinkOwners, func(uid uint32) bool { return uid == 0 || uid != stat.Uid })
	switch {
	case err != nil, data == "":
	case viaOthersLink && (w.inPrivateDir || !public):
		return "", ErrPlanted
	case os.Geteuid() != 0:
	case movable && w.inMovablePrivateDir, movable && !public && isForeign(&stat, w.Stat.Uid):
		return "", ErrMoved
	}
	return data, err
}

// isForeign reports whether a file belongs to root, or to someone other than the owner of its folder.
// In a folder of root's, such as /tmp, a user's file with only one name is not foreign: that user
// is taken to have put it there.
func isForeign(file *unix.Stat_t, folderOwner uint32) bool {
	mayDiffer := folderOwner == 0 && file.Nlink == 1
	return file.Uid == 0 || file.Uid != folderOwner && !mayDiffer
}
