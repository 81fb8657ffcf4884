package prepare

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
)

var errNotRegular = errors.New("not a regular file")

// ReadFile is a procfile.Reader. It reads a regular file, and nothing for another user
// that they could not read themselves.
func ReadFile(path, shown string, limit int) (data string, writers procfile.Writers, err error) {
	w, found, err := walkTo(path, true)
	defer w.close()
	writers = w.writers(found)
	switch {
	case err != nil:
		return "", writers, err
	case len(w.rest) == 0:
		return "", writers, unix.EISDIR
	case w.path+"/"+w.rest[0] == os.DevNull:
		return "", nil, nil
	case found == nil && strings.Contains(shown, "$"): // A probe's variables are made from the entry's files, so it could not wait for one.
		return "", writers, fmt.Errorf("%w; if it comes later, wait for it with after = file:PATH, with no variable in PATH", unix.ENOENT)
	case found == nil:
		return "", writers, fmt.Errorf("%w; if it comes later, wait for it with after = file:%s", unix.ENOENT, shown)
	case !is(found, unix.S_IFREG):
		return "", writers, errNotRegular
	}
	data, err = w.read(limit)
	return data, writers, err
}

// read returns up to limit+1 bytes of the file that the walk has led to.
func (w *walk) read(limit int) (string, error) {
	f, err := openReadable(w.dir, w.rest[0], unix.O_NOFOLLOW)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := f.readUpTo(limit + 1)
	stat := f.stat
	movable := w.othersCanWrite() && !isMount(int(f.Fd()), w.target())
	public := stat.Mode&0o044 == 0o044 && stat.Size > 0 // Files in /proc have no size, and need more rights than their mode says.
	linked := slices.ContainsFunc(w.planters, func(uid uint32) bool { return uid == 0 || uid != stat.Uid })
	switch {
	case err != nil, data == "":
	case linked && (w.private || !public):
		return "", errPlanted
	case os.Geteuid() != 0:
	case movable && w.belowMoved, movable && !public && isForeign(&stat, w.stat.Uid):
		return "", errMoved
	}
	return data, err
}

// isForeign reports whether a file is root's, or another's than its folder's owner.
// In a folder of root's that is open to all, the owner of a file with one name is
// taken to have put it there.
func isForeign(file *unix.Stat_t, folderOwner uint32) bool {
	mayDiffer := folderOwner == 0 && file.Nlink == 1
	return file.Uid == 0 || file.Uid != folderOwner && !mayDiffer
}
