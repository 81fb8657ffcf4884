package prepare

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sort"

	"tend/internal/guard"
	"tend/internal/procfile"
	"tend/internal/shellwords"

	"golang.org/x/sys/unix"
)

// A folder is one path of a mkdir or chown setting, with its variables filled in.
type folder struct {
	procfile.Folder
	path string
	to   *guard.Owner // to is nil if the folder keeps its owner.
}

// listFolders expands the paths of the entry's mkdir and chown settings into s.folders. If two have the same action and
// path, the one written last wins. A path that a variable turns into none is left out, and if it is alone on its line it
// also drops the earlier paths of that setting.
func (s *setup) listFolders() {
	for _, written := range s.entry.Folders {
		path, err := s.expandPath(written.Path)
		if err != nil {
			s.Fail("%s %s: %w", written.Action, written.Path, err)
			continue
		}
		if shellwords.IsNone(path) && written.Path.HasVariables() {
			s.folders = slices.DeleteFunc(s.folders, func(earlier folder) bool { return written.IsWholeLine && earlier.Action == written.Action })
			continue
		}
		f := folder{Folder: written, path: path, to: s.Account.Owner}
		if f.KeepsOwner {
			f.to = nil
		}
		s.folders = slices.DeleteFunc(s.folders, func(earlier folder) bool {
			return earlier.Action == f.Action && filepath.Clean(earlier.path) == filepath.Clean(path)
		})
		s.folders = append(s.folders, f)
	}
}

func (s *setup) makeFolders() {
	folders := slices.Clone(s.folders)
	sort.SliceStable(folders, func(i, j int) bool { return folders[i].sortKey() < folders[j].sortKey() })
	for _, f := range folders {
		if f.Action == procfile.Mkdir {
			s.runStep(fmt.Sprintf("mkdir %s: ", f.Path), func() error { return s.mkdir(f) })
		} else if s.Errors == nil {
			if err := s.chown(f); err != nil {
				s.Fail("chown %s: %w", f.Path, err)
			}
		}
	}
}

// sortKey gives the order in which makeFolders handles folders. The chowns come first. Then come the mkdirs of folders that
// exist, each before its parent, because a user who owns the parent could swap what is in it. Last come the missing folders,
// parents first, so that each is made with its own mode.
func (f folder) sortKey() int {
	length := len(guard.Absolute(f.path))
	if f.Action == procfile.Chown {
		return length - 2*unix.PathMax
	} else if unix.Access(f.path, unix.F_OK) == nil {
		return -length
	}
	return length
}

// unfinishedMode is the mode with which tend makes a folder that needs a chmod after its mkdir. No usual umask
// changes this mode, and other programs do not use it. So if tend is killed between the two calls, the next start
// recognizes the folder and sets its mode.
const unfinishedMode = 0o1700

// mkdir makes a folder and its missing parents, and gives the folder to the entry's user. It then locks the folder, so
// that no other tend gives it to another user.
func (s *setup) mkdir(f folder) error {
	w, found, err := guard.WalkTo(f.path, true)
	defer w.Release()
	if err := w.CheckFolder(found, err); err != nil {
		return err
	}
	user := s.Account.UID()
	for len(w.Rest) > 0 {
		mode := procfile.Mode{Bits: 0o755}
		if len(w.Rest) == 1 && f.Mode.Written {
			mode = f.Mode
		}
		if err := makeNext(w, mode, s.isRoot() && user != 0); err != nil {
			return err
		}
		found, err := w.Advance(true)
		if err := w.CheckFolder(found, err); err != nil {
			return err
		}
	}
	if err := s.handOver(f, w); err != nil {
		return err
	}
	isForAUser := f.to != nil || user != 0
	if isForAUser && !s.takesNoLocks && w.Stat.Uid == user {
		return lockFolder(f.path, w, user)
	}
	return nil
}

// isRoot reports whether the thread has the rights of root.
func (s *setup) isRoot() bool { return os.Geteuid() == 0 && !s.asUser }

// handOver gives the folder that a walk has reached to the entry's user, and applies the mode of the mkdir setting. It fails if
// this tend or another has given the folder to another user, or if guard refuses the handover. If tend is not root, it only
// checks that it can write another user's folder.
func (s *setup) handOver(f folder, w *guard.Walk) error {
	user := s.Account.UID()
	isTheirs := f.to == nil || w.Stat.Uid == user
	refusal := w.CheckHandover()
	// tend run leaves a folder as it is unless it is root's, as a running container may be using it with another PUID or PGID.
	if s.plan.IsOneOff() && f.to != nil && w.Stat.Uid != 0 {
		if !isTheirs {
			s.Warn("mkdir %s: it belongs to uid %d, and stays so; the command runs as uid %d", f.Path, w.Stat.Uid, user)
		}
		return nil
	}
	// A folder on a read-only mount keeps its owner, and the start goes on, as the user is only meant to read it.
	if w.Stat.Uid != user && user != 0 && guard.IsReadOnly(w.Dir) {
		s.Warn("mkdir %s: it is read-only, and stays with uid %d", f.Path, w.Stat.Uid)
		return nil
	}
	if !isTheirs {
		if isGivenToOther(w, user) {
			return secondOwnerError(user)
		}
		if refusal != nil {
			return refusal
		}
		if err := checkLocks(w, user); err != nil {
			return err
		}
	}
	if f.Mode.Written {
		s.setFolderMode(f, w)
	}
	if !s.isRoot() && w.Stat.Uid != user {
		if err := unix.Faccessat(w.Dir, ".", unix.W_OK|unix.X_OK, unix.AT_EACCESS); err != nil {
			return fmt.Errorf("it belongs to uid %d, and tend, as uid %d, can neither write to it nor take it: %w; give the folder to uid %[2]d, or start the container as root", w.Stat.Uid, user, err)
		}
	} else if refusal == nil && !f.to.Owns(&w.Stat) {
		// A failure is ignored if only the group is wrong, as the user can still work in the folder.
		if err := f.to.Give(w.Dir, "."); err != nil && !isTheirs {
			return err
		}
		w.Stat.Uid = user
	}
	return nil
}

// setFolderMode removes from a folder the permissions that the mode in its mkdir setting lacks. An empty folder that still has
// unfinishedMode gets exactly the setting's mode instead. A failure only gets a warning.
func (s *setup) setFolderMode(f folder, w *guard.Walk) {
	was := w.Stat.Mode &^ unix.S_IFMT
	mode := was & (f.Mode.Bits | 0o7000)
	if was&^unix.S_ISGID == unfinishedMode && !guard.HasFiles(w.Dir) {
		mode = f.Mode.Bits
	}
	if mode == was {
		return
	}
	err := guard.ErrPlanted
	if !w.HasPlantedLink() {
		err = unix.Fchmodat(w.Dir, ".", mode, 0)
	}
	if err != nil {
		s.Warn("mkdir %s: it keeps mode %04o: %v", f.Path, was, err)
	}
}

// makeNext creates the walk's next name as a folder with exactly this mode, whatever the umask. It does nothing if another
// start has just made the folder. If asRoot is true, it fails when the new folder does not belong to root. That happens on a
// mount that squashes root, where the entry's user could not use the folder.
func makeNext(w *guard.Walk, mode procfile.Mode, asRoot bool) error {
	name := w.Rest[0]
	atFirst := mode.Bits | 0o700
	// Only a mode with bits outside 0755 is set in two steps. Any other is passed to mkdir, as it survives the
	// usual umask, and some shares refuse chmod.
	if mode.Written && mode.Bits&^0o755 != 0 {
		atFirst = unfinishedMode
	}
	if err := unix.Mkdirat(w.Dir, name, atFirst); err == unix.EEXIST {
		return nil
	} else if err != nil {
		return err
	}
	fd, stat, err := guard.OpenAt(w.Dir, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err == nil {
		defer unix.Close(fd)
		if asRoot && stat.Uid != 0 {
			err = unix.EPERM
		} else if !guard.HasFiles(fd) { // The mode is set only if the folder is empty. One with files in it is not the new folder: someone has swapped it.
			err = guard.SetMode(fd, &stat, mode.Bits)
		}
	}
	if err != nil {
		// The new folder is removed, as the next start would otherwise accept it with its wrong mode or owner.
		unix.Unlinkat(w.Dir, name, unix.AT_REMOVEDIR)
	}
	return err
}
