package prepare

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// A folder is one path of a mkdir setting, with its variables filled in.
type folder struct {
	path, shown string
	mode        uint32 // of a new one
	borrowed    bool   // is another entry's, and keeps its owner
}

// listFolders lists the entry's folders in the order to make them: parents
// first, so that each gets its own mode, and of two alike the one written last.
func (s *setup) listFolders() {
	for _, written := range slices.Backward(s.entry.Folders) {
		if path, err := s.expandPath(written.Path); err != nil {
			s.Fail("mkdir %s: %w", written.Path, err)
		} else {
			s.folders = append(s.folders, folder{path, written.Path.String(), written.Mode, written.Borrowed})
		}
	}
	slices.SortStableFunc(s.folders, func(a, b folder) int {
		return cmp.Compare(len(filepath.Clean(a.path)), len(filepath.Clean(b.path)))
	})
}

// make makes the folder and its parents, and gives it to its owner, if any.
func (f folder) make(to *owner) error {
	if f.borrowed {
		to = nil
	}
	w, err := startWalk(f.path)
	if err != nil {
		return err
	}
	defer w.close()
	if err := w.advanceToFolder(); err != nil {
		return err
	}
	for len(w.rest) > 0 {
		mode := uint32(0o755)
		if len(w.rest) == 1 {
			mode = f.mode
		}
		if err := w.mkdir(mode); err != nil {
			return err
		}
		if err := w.advanceToFolder(); err != nil {
			return err
		}
	}
	switch self := os.Geteuid(); {
	case self != 0 && w.stat.Uid != uint32(self):
		if err := unix.Access(w.path, unix.W_OK|unix.X_OK); err != nil {
			return fmt.Errorf("it belongs to uid %d, and tend, as uid %d, can neither write to it nor take it: %w", w.stat.Uid, self, err)
		}
	case to.owns(&w.stat):
	case w.path == "/":
		err = errors.New("it is the root folder, which is given to no user")
	case len(w.planters) > 0:
		err = errPlanted
	default:
		err = to.give(w.dir, ".")
	}
	if to != nil && w.stat.Uid == to.uid { // only its group differs, so the user can work in it
		return nil
	}
	return err
}

// advanceToFolder advances to a folder, or to where one may be made.
func (w *walk) advanceToFolder() error {
	found, err := w.advance(true)
	switch {
	case found != nil:
		return errors.New("it exists, and is not a folder")
	case err == nil && len(w.rest) > 0 && len(w.planters) > 0:
		return errPlanted
	}
	return err
}

// mkdir makes the next name a folder of exactly this mode, whatever the umask,
// unless another start has just made it.
func (w *walk) mkdir(mode uint32) error {
	name := w.rest[0]
	if err := unix.Mkdirat(w.dir, name, mode|0o700); err == unix.EEXIST {
		return nil
	} else if err != nil {
		return err
	}
	fd, stat, err := openAt(w.dir, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err == nil {
		err = setMode(fd, &stat, mode)
		unix.Close(fd)
	}
	if err != nil {
		unix.Unlinkat(w.dir, name, unix.AT_REMOVEDIR) // or the next start would accept it as it is
	}
	return err
}

// setMode gives an open file a mode, unless it has it.
func setMode(fd int, stat *unix.Stat_t, mode uint32) error {
	if stat.Mode&^unix.S_IFMT == mode {
		return nil
	}
	if err := unix.Fchmod(fd, mode); err != nil {
		return fmt.Errorf("cannot set mode %04o: %w", mode, err)
	}
	return nil
}
