package prepare

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"tend/internal/phrase"
)

var errNotRegular = errors.New("not a regular file")

// readFile returns up to limit+1 bytes of a regular file, and reads nothing for
// another user that they could not read themselves. If tend is root and such a
// user can write or replace the file, untrusted is its name as shown.
func readFile(path, shown string, limit int) (data []byte, untrusted string, err error) {
	w, found, err := walkTo(path, true)
	defer w.close()
	switch {
	case err != nil:
		return nil, "", err
	case len(w.rest) == 0:
		return nil, "", unix.EISDIR
	case w.path+"/"+w.rest[0] == os.DevNull:
		return nil, "", nil
	case found == nil:
		return nil, "", fmt.Errorf("%w; if it comes later, wait for it with after = file:%s", unix.ENOENT, shown)
	case !is(found, unix.S_IFREG):
		return nil, "", errNotRegular
	}
	f, stat, err := openFile(w.dir, w.rest[0], unix.O_RDONLY)
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, int64(limit)+1))
	}
	fd := int(f.Fd())
	movable := w.othersCanWrite() && !isMount(fd)
	public := stat.Mode&0o044 == 0o044 && stat.Size > 0 // those of /proc have no size, and ask more than their mode says
	linked := slices.ContainsFunc(w.planters, func(uid uint32) bool { return uid == 0 || uid != stat.Uid })
	switch {
	case err != nil, len(data) == 0:
	case linked && (w.private || !public):
		return nil, "", errPlanted
	case os.Geteuid() != 0:
	case movable && w.belowMoved, movable && !public && isForeign(&stat, w.stat.Uid):
		return nil, "", errMoved
	case movable, len(w.planters) > 0, shared(&stat) && !isReadOnly(fd):
		untrusted = shown
	}
	return data, untrusted, phrase.WithoutPath(err)
}

// isForeign reports whether a file is root's, or another's than its folder's owner.
// In a folder of root's that is open to all, the owner of a file with one name is
// taken to have put it there.
func isForeign(file *unix.Stat_t, folderOwner uint32) bool {
	mayDiffer := folderOwner == 0 && file.Nlink == 1
	return file.Uid == 0 || file.Uid != folderOwner && !mayDiffer
}
