package prepare

import (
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
		if f.Action == procfile.Mkdir {
			s.touch(fmt.Sprintf("mkdir %s: ", f.Path), func() error { return s.mkdir(f) })
		} else if s.Errors == nil {
			if err := s.chown(f); err != nil {
				s.Fail("chown %s: %w", f.Path, err)
			}
		}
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

// unfinished is the mode with which a folder is made if mkdir alone cannot give it its own. No umask changes it,
// and it has no other use. So a start knows a folder that tend made just before it was killed.
const unfinished = 0o1700

// mkdir makes what is missing of a folder's path, gives the folder to its owner, and locks it for them.
func (s *setup) mkdir(f folder) error {
	w, found, err := walkTo(f.path, true)
	defer w.close()
	if err := w.checkFolder(found, err); err != nil {
		return err
	}
	user := s.account.uid()
	for len(w.rest) > 0 {
		mode := procfile.Mode{Bits: 0o755}
		if len(w.rest) == 1 && f.Mode.Written {
			mode = f.Mode
		}
		if err := w.mkdir(mode, s.isRoot() && user != 0); err != nil {
			return err
		}
		if err := w.checkFolder(w.advance(true)); err != nil {
			return err
		}
	}
	if err := s.handOver(f, w); err != nil {
		return err
	}
	isForAUser := f.to != nil || user != 0
	if isForAUser && !s.isGuest && w.stat.Uid == user {
		return lockFolder(f.path, w, user)
	}
	return nil
}

// isRoot reports whether the thread has the rights of root.
func (s *setup) isRoot() bool { return os.Geteuid() == 0 && !s.asUser }

// handOver gives the folder that a walk has reached its mode and its owner.
func (s *setup) handOver(f folder, w *walk) error {
	user := s.account.uid()
	isTheirs := f.to == nil || w.stat.Uid == user
	refusal := w.checkHandover()
	if s.plan.Base != nil && f.to != nil && w.stat.Uid != 0 { // a running container may have it, with another PUID or PGID
		if !isTheirs {
			s.Warn("mkdir %s: it belongs to uid %d, and stays so; the command runs as uid %d", f.Path, w.stat.Uid, user)
		}
		return nil
	}
	if w.stat.Uid != user && user != 0 && isReadOnly(w.dir) { // Whoever has mounted it so wants the user only to read it.
		s.Warn("mkdir %s: it is read-only, and stays with uid %d", f.Path, w.stat.Uid)
		return nil
	}
	if !isTheirs && w.isGivenToOther(user) {
		return takingError(user)
	}
	if !isTheirs {
		if refusal != nil {
			return refusal
		}
		isNew := w.stat.Uid == 0 && !hasFiles(w.dir) // An empty folder of root's is free, even inside a locked folder.
		if err := w.checkLocks(user, !isNew); err != nil {
			return err
		}
	}
	if f.Mode.Written {
		s.setFolderMode(f, w)
	}
	if !s.isRoot() && w.stat.Uid != user {
		if err := unix.Faccessat(w.dir, ".", unix.W_OK|unix.X_OK, unix.AT_EACCESS); err != nil {
			return fmt.Errorf("it belongs to uid %d, and tend, as uid %d, can neither write to it nor take it: %w", w.stat.Uid, user, err)
		}
	} else if refusal == nil && !f.to.owns(&w.stat) {
		if err := f.to.give(w.dir, "."); err != nil && !isTheirs { // With only the wrong group, the user can work in it.
			return err
		}
		w.stat.Uid = user
	}
	return nil
}

// setFolderMode takes from a folder the permissions that its written mode lacks. An unfinished folder gets exactly the written mode.
func (s *setup) setFolderMode(f folder, w *walk) {
	was := w.stat.Mode &^ unix.S_IFMT
	mode := was & (f.Mode.Bits | 0o7000)
	if was&^unix.S_ISGID == unfinished && !hasFiles(w.dir) {
		mode = f.Mode.Bits
	}
	if mode == was {
		return
	}
	err := errPlanted
	if len(w.planters) == 0 {
		err = unix.Fchmodat(w.dir, ".", mode, 0)
	}
	if err != nil {
		s.Warn("mkdir %s: it keeps mode %04o: %v", f.Path, was, err)
	}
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
func (w *walk) mkdir(mode procfile.Mode, asRoot bool) error {
	name, atFirst := w.rest[0], mode.Bits|0o700
	if mode.Written && mode.Bits&^0o755 != 0 { // The usual umask leaves any other as it is, and some shares refuse chmod.
		atFirst = unfinished
	}
	if err := unix.Mkdirat(w.dir, name, atFirst); err == unix.EEXIST {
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
			err = setMode(fd, &stat, mode.Bits)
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
