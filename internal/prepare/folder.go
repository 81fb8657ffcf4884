package prepare

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"tend/internal/procfile"

	"golang.org/x/sys/unix"
)

// A folder is one path of a mkdir or chown setting, with its variables filled in.
type folder struct {
	action      procfile.FolderAction
	path, shown string
	mode        procfile.Mode
	borrowed    bool // is another entry's, and keeps its owner
}

// listFolders lists the entry's folders. Of two alike, the one written last holds.
func (s *setup) listFolders() {
	for _, written := range s.entry.Folders {
		f := folder{action: written.Action, shown: written.Path.String(), mode: written.Mode, borrowed: written.Borrowed}
		var err error
		if f.path, err = s.expandPath(written.Path); err != nil {
			s.Fail("%s %s: %w", f.action, f.shown, err)
			continue
		}
		s.folders = append(slices.DeleteFunc(s.folders, func(earlier folder) bool {
			return earlier.action == f.action && filepath.Clean(earlier.path) == filepath.Clean(f.path)
		}), f)
	}
}

// makeFolders does the entry's chowns. Then it hands over the folders that exist,
// each before its parent, as the user can move things about in one that is theirs.
// Last it makes the others, parents first, so that each gets its own mode.
func (s *setup) makeFolders(l *Launch) error {
	var chowns, existing, missing []folder
	for _, f := range slices.SortedStableFunc(slices.Values(s.folders), func(a, b folder) int { return len(filepath.Clean(a.path)) - len(filepath.Clean(b.path)) }) {
		switch {
		case f.action == procfile.Chown:
			chowns = append(chowns, f)
		case unix.Access(f.path, unix.F_OK) == nil:
			existing = slices.Insert(existing, 0, f)
		default:
			missing = append(missing, f)
		}
	}
	for _, f := range slices.Concat(chowns, existing, missing) {
		work := s.mkdir
		if f.action == procfile.Chown {
			work = s.chown
		}
		if err := s.account.try(func(self uint32) error { return work(f, self, l) }); err != nil {
			return s.mask(fmt.Errorf("%s %s: %w", f.action, f.shown, err))
		}
	}
	return nil
}

// ownerOf returns whom a folder is to be given to, if anyone.
func (s *setup) ownerOf(f folder) *owner {
	if f.borrowed {
		return nil
	}
	return s.account.owner
}

// mkdir makes a folder and its parents, and gives it to its owner. self is the uid that it acts as.
func (s *setup) mkdir(f folder, self uint32, l *Launch) error {
	to := s.ownerOf(f)
	w, err := startWalk(f.path)
	if err != nil {
		return err
	}
	defer w.close()
	for err = w.advanceToFolder(); err == nil && len(w.rest) > 0; {
		mode := uint32(0o755)
		if len(w.rest) == 1 && f.mode.Written {
			mode = f.mode.Bits
		}
		if err = w.mkdir(mode, self == 0 && s.account.uid() != 0); err == nil {
			err = w.advanceToFolder()
		}
	}
	if err != nil {
		return err
	}
	if s.isAnothers(&w.stat) && to != nil {
		l.warn("mkdir %s: it belongs to uid %d, and stays so; the command runs as uid %d", f.shown, w.stat.Uid, to.uid)
	}
	if s.plan.Base != nil && w.stat.Uid != 0 && os.Geteuid() == 0 {
		return nil // not even its group is changed, which PGID may have set
	}
	isTheirs := to == nil || w.stat.Uid == to.uid // its group may differ, but the user can work in it
	if err := w.checkHandover(); err != nil && !isTheirs {
		return err
	}
	if excess := w.stat.Mode &^ f.mode.Bits & 0o777; f.mode.Written && excess != 0 {
		if err = errPlanted; len(w.planters) == 0 {
			err = unix.Fchmodat(w.dir, ".", w.stat.Mode&^excess&^unix.S_IFMT, 0)
		}
		if err != nil {
			l.warn("mkdir %s: it keeps mode %04o: %v", f.shown, w.stat.Mode&^unix.S_IFMT, err)
		}
	}
	if self != 0 && w.stat.Uid != self {
		if err := unix.Faccessat(w.dir, ".", unix.W_OK|unix.X_OK, unix.AT_EACCESS); err != nil {
			return fmt.Errorf("it belongs to uid %d, and tend, as uid %d, can neither write to it nor take it: %w", w.stat.Uid, self, err)
		}
	} else if !to.owns(&w.stat) && w.checkHandover() == nil {
		if err := to.give(w.dir, "."); !isTheirs {
			return err
		}
	}
	return nil
}

// checkHandover returns an error unless the guard lets dir be given to a user.
func (w *walk) checkHandover() error {
	switch {
	case w.path == "/":
		return errors.New("it is the root folder, which is given to no user")
	case len(w.planters) > 0:
		return errPlanted
	case w.belowMoved && w.stat.Uid == 0 && hasFiles(w.dir):
		return errMoved
	}
	return nil
}

// hasFiles reports whether a folder may hold anything.
func hasFiles(dir int) bool {
	f, _, _ := openFile(dir, ".", unix.O_RDONLY|unix.O_DIRECTORY)
	defer f.Close()
	_, err := f.Readdirnames(1) // on a nil file, both fail
	return err != io.EOF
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
// unless another start has just made it. With asRoot it must come out as root's:
// on a mount that squashes root, nobody could use it.
func (w *walk) mkdir(mode uint32, asRoot bool) error {
	name := w.rest[0]
	if err := unix.Mkdirat(w.dir, name, mode|0o700); err == unix.EEXIST {
		return nil
	} else if err != nil {
		return err
	}
	fd, stat, err := openAt(w.dir, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err == nil {
		defer unix.Close(fd)
		if asRoot && stat.Uid != 0 {
			err = unix.EPERM
		} else if !hasFiles(fd) { // or another has been put in its place
			err = setMode(fd, &stat, mode)
		}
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
