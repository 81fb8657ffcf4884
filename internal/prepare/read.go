package prepare

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"tend/internal/phrase"
)

var (
	errNotRegular = errors.New("not a regular file")
	errHardLink   = errors.New("it is a hard link that another user could have planted; make it a copy")
)

// readFile returns up to limit+1 bytes of a regular file, and its status. A
// link that another user could have planted must lead to a public file or to that
// user's own, or root would read for them what they cannot.
func readFile(path string, limit int) ([]byte, *unix.Stat_t, error) {
	w, err := startWalk(path)
	if err != nil {
		return nil, nil, err
	}
	defer w.close()
	found, err := w.advance(true)
	switch {
	case err != nil:
		return nil, nil, err
	case len(w.rest) == 0:
		return nil, nil, unix.EISDIR
	case found == nil:
		return nil, nil, unix.ENOENT
	case filepath.Join(w.path, w.rest[0]) == os.DevNull:
		return nil, found, nil
	case !is(found, unix.S_IFREG):
		return nil, nil, errNotRegular
	}
	data, stat, err := w.read(limit)
	switch {
	case err != nil:
		return nil, nil, err
	case len(data) == 0:
	case !w.private && stat.Mode&0o044 == 0o044 && stat.Size > 0: // those of /proc have no size, and ask more than their mode says
	case slices.ContainsFunc(w.planters, func(uid uint32) bool { return uid == 0 || uid != stat.Uid }):
		return nil, nil, errPlanted
	case stat.Nlink > 1 && os.Geteuid() == 0 && (stat.Uid == 0 || stat.Uid != w.stat.Uid) && w.othersCanWrite():
		return nil, nil, errHardLink
	}
	return data, stat, nil
}

// read returns up to limit+1 bytes of the last name, and the status of what it read.
func (w *walk) read(limit int) ([]byte, *unix.Stat_t, error) {
	fd, stat, err := openAt(w.dir, w.rest[0], unix.O_RDONLY)
	if err != nil {
		return nil, nil, err
	}
	f := os.NewFile(uintptr(fd), "")
	defer f.Close()
	if !is(&stat, unix.S_IFREG) {
		return nil, nil, errNotRegular
	}
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	return data, &stat, phrase.WithoutPath(err)
}
