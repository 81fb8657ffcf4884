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

var errNotRegular = errors.New("not a regular file")

// readFile returns up to limit+1 bytes of a regular file, and its status.
// untrusted says that tend is root, and another user can write or replace it.
// It reads nothing for another user that they could not read themselves.
func readFile(path string, limit int) (data []byte, stat unix.Stat_t, untrusted bool, err error) {
	w, err := startWalk(path)
	if err != nil {
		return nil, stat, false, err
	}
	defer w.close()
	found, err := w.advance(true)
	switch {
	case err != nil:
	case len(w.rest) == 0:
		err = unix.EISDIR
	case found == nil:
		err = unix.ENOENT
	case filepath.Join(w.path, w.rest[0]) == os.DevNull:
		return nil, *found, false, nil
	case !is(found, unix.S_IFREG):
		err = errNotRegular
	}
	if err != nil {
		return nil, stat, false, err
	}
	f, stat, err := openFile(w.dir, w.rest[0], unix.O_RDONLY)
	if err != nil {
		return nil, stat, false, err
	}
	defer f.Close()
	if data, err = io.ReadAll(io.LimitReader(f, int64(limit)+1)); err != nil {
		return nil, stat, false, phrase.WithoutPath(err)
	}
	fd := int(f.Fd())
	movable := w.othersCanWrite() && !isMount(fd)
	public := stat.Mode&0o044 == 0o044 && stat.Size > 0                       // those of /proc have no size, and ask more than their mode says
	anothers := stat.Uid != w.stat.Uid && (w.stat.Uid != 0 || stat.Nlink > 1) // than the folder's owner's
	switch {
	case len(data) == 0:
		return nil, stat, false, nil
	case (w.private || !public) && slices.ContainsFunc(w.planters, func(uid uint32) bool { return uid == 0 || uid != stat.Uid }):
		return nil, stat, false, errPlanted
	case os.Geteuid() != 0:
		return data, stat, false, nil
	case movable && (w.belowMoved || !public && (stat.Uid == 0 || anothers)):
		return nil, stat, false, errMoved
	}
	return data, stat, movable || len(w.planters) > 0 || shared(&stat) && !isReadOnly(fd), nil
}

// readGuarded is readFile for an env file or a secret.
func readGuarded(path string, limit int) ([]byte, bool, error) {
	data, _, untrusted, err := readFile(path, limit)
	return data, untrusted, err
}
