package prepare

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"tend/internal/guard"
	"tend/internal/linux"
	"tend/internal/phrase"
	"tend/internal/threads"
)

// maxDepth bounds the descriptors that a chown holds.
const maxDepth = 256

var (
	errTooDeep  = fmt.Errorf("it is over %d folders deep", maxDepth)
	errIgnored  = errors.New("the file system ignores the change")
	errHardLink = errors.New("it is root's, and may be a hard link that another user has planted")
)

// chown gives a folder, if it exists, and all in it to the entry's user, as far as it can. It fails
// only if the folder is held for another user, or if it has to wait for its turn or for a descriptor to begin with.
func (s *setup) chown(f folder) error {
	if f.to == nil || s.plan.IsOneOff() {
		return nil
	}
	turn, busy := chowns.begin(s.entry.Name, guard.Absolute(f.path), *f.to, s.options.ChownsBefore)
	switch {
	case busy != nil:
		return &ChownWait{Ended: busy, Warnings: s.Warnings}
	case turn == nil:
		return nil
	}
	t := tree{to: *f.to, entry: s.entry.Name}
	err := s.walkTree(&t, f.path)
	mustFail := errors.Is(err, errTaken) || err == errSecondOwner || guard.LacksDescriptor(err)
	chowns.end(turn, !mustFail)
	if mustFail {
		return err
	}
	t.leave(f.path, err)
	if t.changed+t.left > 0 {
		s.Warn("chown %s: %s", f.Path, &t)
	}
	return nil
}

// walkTree returns the error that has kept it from the whole of a tree, or errTaken or errSecondOwner.
func (s *setup) walkTree(t *tree, path string) error {
	w, found, err := guard.WalkTo(path, true)
	defer w.Close()
	err = w.CheckFolder(found, err)
	if err != nil || len(w.Rest) > 0 {
		return err
	}
	if err := w.CheckHandover(); err != nil {
		return err
	}
	if isGivenToOther(w, t.to.UID) {
		return takingError(t.to.UID)
	}
	err = checkLocks(w, t.to.UID, true)
	if err == nil {
		err = lockFolder(path, w, t.to.UID)
	}
	isTaken := errors.Is(err, errTaken) // Another tend's lock is an error only if an owner has to change.
	if err != nil && !isTaken {
		return err
	}
	t.device = uint64(w.Stat.Dev)
	t.skipped = map[string][]string{}
	for _, path := range slices.Concat(s.othersFolders(), linux.MountPoints()) {
		name := filepath.Base(path)
		t.skipped[name] = append(t.skipped[name], filepath.Dir(path))
	}
	top := subfolder{path: w.Path, isTaken: isTaken}
	if w.Stat.Uid != t.to.UID { // Much is going to change, so a lock further down must not be met halfway.
		trial := *t
		trial.onlyTestsLocks = true
		if err := trial.give(w.Dir, ".", top); errors.Is(err, errTaken) {
			return err
		}
	}
	return t.give(w.Dir, ".", top)
}

// A tree is one chown in progress.
type tree struct {
	to      guard.Owner
	entry   string // The chown runs on this entry's lease.
	device  uint64
	skipped map[string][]string // This has the names of mounts and of other users' folders, each with the folders in which it is one.

	onlyTestsLocks bool // It goes through the folders alone, and changes nothing.

	changed, left int
	firstLeft     string // This has the path of the first that was left, and the cause.
}

// A subfolder is a place in a tree.
type subfolder struct {
	path    string
	depth   int
	isTaken bool // Another tend has locked it, or the nearest locked folder above it, for another user.
}

// takenError names a folder that is taken, unless it is the top of the tree.
func (at subfolder) takenError() error {
	if at.depth == 0 {
		return errTaken
	}
	return fmt.Errorf("%s: %w", phrase.OneLine(at.path), errTaken)
}

func (t *tree) String() string {
	text := fmt.Sprintf("changed the owner of %d files and folders to %d:%d", t.changed, t.to.UID, t.to.GID)
	if t.left > 0 {
		text += fmt.Sprintf(", and left %d as they are; the first is %s", t.left, t.firstLeft)
	}
	return text
}

// leave counts a file that could not be changed, if there is a cause. A file that has vanished is not counted.
func (t *tree) leave(path string, cause error) {
	if cause == nil || errors.Is(cause, unix.ENOENT) {
		return
	}
	if t.left == 0 {
		t.firstLeft = phrase.OneLine(path + ": " + phrase.WithoutPath(cause).Error())
	}
	t.left++
}

// give gives away what a folder holds, and then the folder.
func (t *tree) give(parent int, name string, at subfolder) error {
	if at.depth > maxDepth {
		return errTooDeep
	}
	dir, stat, err := guard.OpenFile(parent, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	fd := int(dir.Fd())
	if uint64(stat.Dev) != t.device || at.depth > 0 && isLockedForOther(guard.IDOf(&stat), t.to.UID) {
		return nil
	}
	if found := holderOf(fd, guard.IDOf(&stat), t.to.UID); found != nobody {
		at.isTaken = found == otherUser
	}
	if at.isTaken && !t.to.Owns(&stat) {
		return at.takenError()
	}
	for {
		names, err := t.nextNames(dir)
		if err == io.EOF {
			return t.change(fd, ".", &stat, at)
		} else if err != nil {
			return err
		}
		for _, name := range names {
			threads.Renew(t.entry)
			err := t.giveName(fd, name, at, guard.IsShared(&stat))
			if errors.Is(err, errTaken) {
				return err
			} else if err != nil {
				t.leave(at.path+"/"+name, err)
			}
		}
	}
}

// nextNames returns some more of the names in a folder that the chown has to look at, which may be none.
func (t *tree) nextNames(dir *os.File) (names []string, err error) {
	const atOnce = 256
	threads.Renew(t.entry)
	if !t.onlyTestsLocks {
		return dir.Readdirnames(atOnce)
	}
	entries, err := dir.ReadDir(atOnce)
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// giveName gives away one name in a folder, which other users may be able to write.
func (t *tree) giveName(dir int, name string, in subfolder, isShared bool) error {
	if slices.Contains(t.skipped[name], in.path) {
		return nil
	}
	stat, isMount, err := guard.StatName(dir, name)
	switch {
	case err != nil, isMount:
		return err
	case guard.HasType(&stat, unix.S_IFDIR):
		return t.give(dir, name, subfolder{in.path + "/" + name, in.depth + 1, in.isTaken})
	case isShared && stat.Uid == 0 && stat.Nlink > 1 && !t.to.Owns(&stat):
		return errHardLink
	}
	return t.change(dir, name, &stat, in)
}

func (t *tree) change(dir int, name string, stat *unix.Stat_t, in subfolder) error {
	switch {
	case t.to.Owns(stat):
		return nil
	case in.isTaken:
		return in.takenError()
	case t.onlyTestsLocks:
		return nil
	}
	if err := t.to.Give(dir, name); err != nil {
		return err
	}
	if t.changed == 0 { // Some shares take the call, and do nothing.
		if now, _, err := guard.StatName(dir, name); err == nil && !t.to.Owns(&now) {
			return errIgnored
		}
	}
	t.changed++
	return nil
}
