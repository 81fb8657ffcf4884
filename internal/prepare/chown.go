package prepare

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"tend/internal/guard"
	"tend/internal/linux"
	"tend/internal/phrase"
	"tend/internal/threads"
)

// maxDepth is how many levels of subfolders a chown enters. There is a limit because it keeps a descriptor open for each level.
const maxDepth = 256

var (
	errTooDeep  = fmt.Errorf("it is over %d folders deep", maxDepth)
	errIgnored  = errors.New("the file system ignores the change")
	errHardLink = errors.New("it is root's, and may be a hard link that another user has planted")
)

// chown gives a folder, if it exists, and everything in it to the entry's user. It does nothing for tend run, or if the folder
// is to keep its owner. Files that it cannot change only get a warning. It fails if this tend or another has given the folder
// to another user, or if descriptors run out before it begins. It returns a *ChownWait if it has to wait for another chown.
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
	p := chownPass{to: *f.to, entry: s.entry.Name}
	err := s.chownTree(&p, f.path)
	mustFail := errors.Is(err, errTaken) || err == errSecondOwner || guard.LacksDescriptor(err)
	chowns.end(turn, !mustFail)
	if mustFail {
		return err
	}
	p.leave(f.path, err)
	if p.changed+p.left > 0 {
		s.Warn("chown %s: %s", f.Path, &p)
	}
	return nil
}

// chownTree locks the folder at path, and runs the pass p over it. It returns an error that concerns that folder itself, or
// errTaken for a folder below it that another tend has locked. Errors on other files are counted in p, and the pass goes on.
func (s *setup) chownTree(p *chownPass, path string) error {
	w, found, err := guard.WalkTo(path, true)
	defer w.Release()
	err = w.CheckFolder(found, err)
	if err != nil || len(w.Rest) > 0 {
		return err
	}
	if err := w.CheckHandover(); err != nil {
		return err
	}
	if isGivenToOther(w, p.to.UID) {
		return secondOwnerError(p.to.UID)
	}
	err = checkLocks(w, p.to.UID)
	if err == nil {
		err = lockFolder(path, w, p.to.UID)
	}
	// Another tend's lock does not fail the chown yet. The pass fails only if it meets a file whose owner has to change.
	isTaken := errors.Is(err, errTaken)
	if err != nil && !isTaken {
		return err
	}
	p.device = uint64(w.Stat.Dev)
	mounts := linux.MountPoints()
	if i := slices.IndexFunc(mounts, func(point string) bool { return strings.HasPrefix(point, w.Path+"/") }); i >= 0 {
		p.firstMount = mounts[i]
	}
	p.isOfOthers = claimsOf(s.plan).onlyOfOthers(s.Account.UID())
	p.skipped = map[string][]string{}
	for _, path := range mounts {
		name := filepath.Base(path)
		p.skipped[name] = append(p.skipped[name], filepath.Dir(path))
	}
	top := subfolder{path: w.Path, isTaken: isTaken}
	// If the top folder is not the user's yet, most files will change owner. So a dry run first looks for a subfolder that another
	// tend has locked, which would stop the chown halfway.
	if w.Stat.Uid != p.to.UID {
		dryRun := *p
		dryRun.isDryRun = true
		if err := dryRun.give(w.Dir, ".", top); errors.Is(err, errTaken) {
			return err
		}
	}
	return p.give(w.Dir, ".", top)
}

// A chownPass is one pass of a chown over a folder and all that is in it.
type chownPass struct {
	to     guard.Owner
	entry  string // entry is the entry whose lease the pass renews as it goes, so that a long chown is not taken for a hung one.
	device uint64
	// skipped has the mount points that the pass leaves out. It maps a base name to the paths of the
	// parent folders in which that name is skipped.
	skipped map[string][]string
	// isOfOthers reports whether only the entries of other users name a folder.
	isOfOthers func(guard.FileID) bool

	isDryRun bool // A dry run only tests the locks of the folders, and changes nothing.

	changed, left int
	firstLeft     string // firstLeft has the path of the first file that was left as it is, and the cause.
	firstMount    string // firstMount is a mount point inside the folder, for the notice that mounts are skipped, or "".
}

// A subfolder is a folder that a pass has reached. The top folder has depth 0.
type subfolder struct {
	path    string
	depth   int
	isTaken bool // Another tend has locked this folder, or the nearest locked one above it, for another user.
}

// takenError returns errTaken with the subfolder's path before it. For the top folder it
// adds no path, as the caller names that folder.
func (at subfolder) takenError() error {
	if at.depth == 0 {
		return errTaken
	}
	return fmt.Errorf("%s: %w", phrase.OneLine(at.path), errTaken)
}

func (p *chownPass) String() string {
	text := fmt.Sprintf("changed the owner of %d files and folders to %d:%d", p.changed, p.to.UID, p.to.GID)
	if p.left > 0 {
		text += fmt.Sprintf(", and left %d as they are; the first is %s", p.left, p.firstLeft)
	}
	if p.firstMount != "" {
		text += "; it skips other mounts, such as " + phrase.OneLine(p.firstMount)
	}
	return text
}

// leave counts a file whose owner could not be changed, and keeps the path and cause of the first one for the notice. It does
// nothing if cause is nil, or if the file has vanished.
func (p *chownPass) leave(path string, cause error) {
	if cause == nil || errors.Is(cause, unix.ENOENT) {
		return
	}
	if p.left == 0 {
		p.firstLeft = phrase.OneLine(path + ": " + phrase.WithoutPath(cause).Error())
	}
	p.left++
}

// give changes the owner of everything in the folder called name in parent, and then of the folder itself. It skips a folder on
// another device, and a subfolder that is meant for another user, or that this tend has locked for one.
func (p *chownPass) give(parent int, name string, at subfolder) error {
	if at.depth > maxDepth {
		return errTooDeep
	}
	dir, stat, err := guard.OpenFile(parent, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	fd := int(dir.Fd())
	id := guard.IDOf(&stat)
	if uint64(stat.Dev) != p.device || at.depth > 0 && (isLockedForOther(id, p.to.UID) || p.isOfOthers(id)) {
		return nil
	}
	if holder, isLocked := holderOf(fd, id); isLocked {
		at.isTaken = holder != p.to.UID && !guard.IsReadOnly(fd)
	}
	if at.isTaken && !p.to.Owns(&stat) {
		return at.takenError()
	}
	for {
		names, err := p.nextNames(dir)
		if err == io.EOF {
			return p.change(fd, ".", &stat, at)
		} else if err != nil {
			return err
		}
		for _, name := range names {
			threads.Renew(p.entry)
			err := p.giveName(fd, name, at, guard.IsShared(&stat))
			if errors.Is(err, errTaken) {
				return err
			} else if err != nil {
				p.leave(at.path+"/"+name, err)
			}
		}
	}
}

// nextNames returns the next batch of names in a folder, or io.EOF. A dry run gets only folders, so its batch may be empty.
func (p *chownPass) nextNames(dir *os.File) (names []string, err error) {
	const atOnce = 256
	threads.Renew(p.entry)
	if !p.isDryRun {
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

// giveName changes the owner of one name in a folder, and of all below it. isShared says that a user other than root can write the folder.
func (p *chownPass) giveName(dir int, name string, in subfolder, isShared bool) error {
	if slices.Contains(p.skipped[name], in.path) {
		return nil
	}
	stat, isMount, err := guard.StatName(dir, name)
	switch {
	case err != nil, isMount:
		return err
	case guard.HasType(&stat, unix.S_IFDIR):
		return p.give(dir, name, subfolder{path: in.path + "/" + name, depth: in.depth + 1, isTaken: in.isTaken})
	case isShared && stat.Uid == 0 && stat.Nlink > 1 && !p.to.Owns(&stat):
		return errHardLink
	}
	return p.change(dir, name, &stat, in)
}

func (p *chownPass) change(dir int, name string, stat *unix.Stat_t, in subfolder) error {
	switch {
	case p.to.Owns(stat):
		return nil
	case in.isTaken:
		return in.takenError()
	case p.isDryRun:
		return nil
	}
	if err := p.to.Give(dir, name); err != nil {
		return err
	}
	if p.changed == 0 { // The first change is verified, as some network shares accept a chown and do nothing.
		if now, _, err := guard.StatName(dir, name); err == nil && !p.to.Owns(&now) {
			return errIgnored
		}
	}
	p.changed++
	return nil
}
