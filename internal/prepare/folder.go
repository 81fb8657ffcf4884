package prepare

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sort"

	"tend/internal/procfile"

	"golang.org/x/sys/unix"
)

// A folder is one path of a mkdir or chown setting, with its variables filled in.
type folder struct {
	procfile.Folder
	path string
	to   *owner
}

// listFolders lists the entry's folders. Of two alike, the one written last holds.
func (s *setup) listFolders() {
	for _, written := range s.entry.Folders {
		path, err := s.expandPath(written.Path)
		if err != nil {
			s.Fail("%s %s: %w", written.Action, written.Path, err)
			continue
		}
		f := folder{written, path, s.account.owner}
		if f.Borrowed {
			f.to = nil
		}
		s.folders = append(slices.DeleteFunc(s.folders, func(earlier folder) bool {
			return earlier.Action == f.Action && filepath.Clean(earlier.path) == filepath.Clean(path)
		}), f)
	}
}

func (s *setup) makeFolders() {
	folders := slices.Clone(s.folders)
	sort.SliceStable(folders, func(i, j int) bool { return folders[i].turn() < folders[j].turn() })
	for _, f := range folders {
		s.touch(fmt.Sprintf("%s %s: ", f.Action, f.Path), func() error {
			w, found, err := walkTo(f.path, true)
			defer w.close()
			if err = w.checkFolder(found, err); err != nil {
				return err
			} else if f.Action == procfile.Chown {
				return s.chown(f, w)
			}
			return s.mkdir(f, w)
		})
	}
}

// turn puts the chowns first. Then come the folders that exist, each before its
// parent, as the user can move things about in one that is theirs. Last come
// the others, parents first, so that each gets its own mode.
func (f folder) turn() int {
	length := len(absolute(f.path))
	if f.Action == procfile.Chown {
		return length - 2*unix.PathMax
	} else if unix.Access(f.path, unix.F_OK) == nil {
		return -length
	}
	return length
}

// mkdir makes what w has not found of a folder's path, and gives the folder to its owner.
func (s *setup) mkdir(f folder, w *walk) error {
	user, isRoot := s.account.uid(), os.Geteuid() == 0 && !s.asUser
	for len(w.rest) > 0 {
		mode := uint32(0o755)
		if len(w.rest) == 1 && f.Mode.Written {
			mode = f.Mode.Bits
		}
		if err := cmp.Or(w.mkdir(mode, isRoot && user != 0), w.checkFolder(w.advance(true))); err != nil {
			return err
		}
	}
	isTheirs, refusal := f.to == nil || w.stat.Uid == user, w.checkHandover()
	if s.plan.Base != nil && f.to != nil && w.stat.Uid != 0 { // a running container may have it, with another PUID or PGID
		if !isTheirs {
			s.Warn("mkdir %s: it belongs to uid %d, and stays so; the command runs as uid %d", f.Path, w.stat.Uid, user)
		}
		return nil
	}
	if refusal != nil && !isTheirs {
		return refusal
	}
	if mode := w.stat.Mode &^ unix.S_IFMT; f.Mode.Written && mode&^f.Mode.Bits&0o777 != 0 {
		err := errPlanted
		if len(w.planters) == 0 {
			err = unix.Fchmodat(w.dir, ".", mode&(f.Mode.Bits|0o7000), 0)
		}
		if err != nil {
			s.Warn("mkdir %s: it keeps mode %04o: %v", f.Path, mode, err)
		}
	}
	if !isRoot && w.stat.Uid != user {
		if err := unix.Faccessat(w.dir, ".", unix.W_OK|unix.X_OK, unix.AT_EACCESS); err != nil {
			return fmt.Errorf("it belongs to uid %d, and tend, as uid %d, can neither write to it nor take it: %w", w.stat.Uid, user, err)
		}
	} else if refusal == nil && !f.to.owns(&w.stat) {
		if err := f.to.give(w.dir, "."); !isTheirs { // with only the wrong group, the user can work in it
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

// checkFolder takes what advance has returned, and passes a folder, or a place where one may be made.
func (w *walk) checkFolder(found *unix.Stat_t, err error) error {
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
