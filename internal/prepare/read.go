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
	// In a folder of root's that is open to all, its owner is taken to have put it there.
	foreign := stat.Uid == 0 || stat.Uid != w.stat.Uid && (w.stat.Uid != 0 || stat.Nlink > 1)
	switch {
	case err != nil, len(data) == 0:
	case (w.private || !public) && slices.ContainsFunc(w.planters, func(uid uint32) bool { return uid == 0 || uid != stat.Uid }):
		return nil, "", errPlanted
	case os.Geteuid() != 0:
	case movable && (w.belowMoved || foreign && !public):
		return nil, "", errMoved
	case movable, len(w.planters) > 0, shared(&stat) && !isReadOnly(fd):
		untrusted = shown
	}
	return data, untrusted, phrase.WithoutPath(err)
}
