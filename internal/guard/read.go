package guard

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"tend/internal/phrase"

	"golang.org/x/sys/unix"
)

var ErrNotRegular = errors.New("not a regular file")

// ReadFile returns up to limit+1 bytes of a regular file, and also with an error who can write it or could make it.
// It reads nothing for another user that they could not read themselves.
func ReadFile(path, shown string, limit int) (data string, writers Writers, err error) {
	w, found, err := WalkTo(path, true)
	defer w.Close()
	writers = w.writers(found)
	switch {
	case err != nil:
		return "", writers, err
	case len(w.Rest) == 0:
		return "", writers, unix.EISDIR
	case w.Path+"/"+w.Rest[0] == os.DevNull:
		return "", nil, nil
	case found == nil && strings.Contains(shown, "$"): // A probe's variables are made from the entry's files, so it could not wait for one.
		return "", writers, fmt.Errorf("%w; if it comes later, wait for it with after = file:PATH, with no variable in PATH", unix.ENOENT)
	case found == nil:
		return "", writers, fmt.Errorf("%w; if it comes later, wait for it with after = file:%s", unix.ENOENT, shown)
	case !HasType(found, unix.S_IFREG):
		return "", writers, ErrNotRegular
	}
	data, err = w.read(limit)
	return data, writers, err
}

// read returns up to limit+1 bytes of the file that the walk has led to.
func (w *Walk) read(limit int) (string, error) {
	f, err := openReadable(w.Dir, w.Rest[0], unix.O_NOFOLLOW)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := f.readUpTo(limit + 1)
	stat := f.stat
	movable := w.othersCanWrite() && !isMount(int(f.Fd()), w.Target())
	public := stat.Mode&0o044 == 0o044 && stat.Size > 0 // Files in /proc have no size, and need more rights than their mode says.
	linked := slices.ContainsFunc(w.planters, func(uid uint32) bool { return uid == 0 || uid != stat.Uid })
	switch {
	case err != nil, data == "":
	case linked && (w.private || !public):
		return "", ErrPlanted
	case os.Geteuid() != 0:
	case movable && w.belowMoved, movable && !public && isForeign(&stat, w.Stat.Uid):
		return "", ErrMoved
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

// MaxTextSize is the most that a Procfile or an env file may have.
const MaxTextSize = 1 << 20

// AsText returns what a read gave, with plain newlines and no byte order mark.
func AsText(data string, err error) (string, error) {
	switch {
	case err != nil:
		return "", phrase.WithoutPath(err)
	case len(data) > MaxTextSize:
		return "", errors.New("over the limit of 1 MiB")
	case strings.Contains(data, "\x00"):
		return "", errors.New("not UTF-8 text (saved as UTF-16?); save it as UTF-8")
	}
	text := strings.ReplaceAll(strings.ReplaceAll(data, "\r\n", "\n"), "\r", "\n")
	return strings.ReplaceAll("\n"+text, "\n\ufeff", "\n")[1:], nil
}
