package prepare

import (
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"tend/internal/guard"
	"tend/internal/linux"
	"tend/internal/procfile"

	"golang.org/x/sys/unix"
)

// The locks in this file keep tend from taking a folder that another running tend has given to a user. Each tend
// holds a read lock on the folders that it has given away, until it exits. It is an open file description lock, which
// works on a folder and does not collide with flock.
//
// A container that mounts only a subfolder cannot open the locked folder above it. But /proc/locks lists such locks in every
// container, each with its range of bytes, except on Linux 4.9 to 4.13. So the range encodes the lock's meaning: its start says
// which folder is locked, and its length says for which user.

// A lockRange is the range of bytes that a folder's lock covers. It begins at start and is uid+1 bytes long, so that another
// tend can read the user from the lock's length.
type lockRange struct {
	start int64 // start is what lockStart returns for the folder.
	uid   uint32
}

// leastLockStart is the lowest offset at which a folder's lock begins. It is far beyond the end of any file, so that no
// other program's lock is taken for a tend's.
const leastLockStart = 1 << 61

// lockStart returns where the lock of a folder begins. It is a hash of the folder's linux.HostPath.
func lockStart(hostPath string) int64 {
	sum := fnv.New64a()
	sum.Write([]byte(hostPath))
	return leastLockStart + int64(sum.Sum64()%leastLockStart)
}

var errTaken = errors.New("another running tend has given it, or a folder that it is in, to another user; stop that container first, or start this one with the same user")

// A folderLock records that this tend has given a folder to the user uid, and keeps the folder open to hold the lock.
type folderLock struct {
	fd int // fd is -1, and no lock is held, if the folder could not be opened.
	lockRange
}

var locks = struct {
	sync.Mutex
	byID   map[guard.FileID]folderLock
	byPath map[string]guard.FileID // The key is the setting's path, made absolute, with its links unresolved.
}{byID: map[guard.FileID]folderLock{}, byPath: map[string]guard.FileID{}}

// lockedFor returns the user for whom this tend has locked the folder at an absolute path, and the folder's id.
func lockedFor(path string) (uid uint32, id guard.FileID, isLocked bool) {
	locks.Lock()
	defer locks.Unlock()
	id = locks.byPath[path]
	lock, isLocked := locks.byID[id]
	return lock.uid, id, isLocked
}

// isLockedForOther reports whether this tend has locked a folder for a user other than uid.
// A lock for root does not count, as root can use a folder whoever owns it.
func isLockedForOther(id guard.FileID, uid uint32) bool {
	locks.Lock()
	defer locks.Unlock()
	lock := locks.byID[id]
	return lock.uid != 0 && lock.uid != uid
}

// lockedForOthers returns the paths that this tend has locked for users other than uid and root, each with its user.
func lockedForOthers(uid uint32) map[string]uint32 {
	locks.Lock()
	defer locks.Unlock()
	holders := map[string]uint32{}
	for path, id := range locks.byPath {
		if holder := locks.byID[id].uid; holder != 0 && holder != uid {
			holders[path] = holder
		}
	}
	return holders
}

// lockFolder locks, for the user uid, the folder that a walk along path has reached. It fails only if descriptors have run out.
// Other errors are ignored, so that a start goes on where the file system has no locks.
func lockFolder(path string, w *guard.Walk, uid uint32) error {
	path = guard.Absolute(path)
	id := guard.IDOf(&w.Stat)
	holder, earlier, isLocked := lockedFor(path)
	if isLocked && holder == uid && earlier == id || guard.IsReadOnly(w.Dir) { // A read-only mount needs no lock, as tend has changed no owner there.
		return nil
	}
	fd, _, err := guard.OpenAt(w.Dir, ".", unix.O_RDONLY|unix.O_DIRECTORY)
	if guard.LacksDescriptor(err) {
		return err
	}
	bytes := lockRange{start: lockStart(linux.HostPath(w.Path)), uid: uid}
	locks.Lock()
	defer locks.Unlock()
	unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: bytes.start, Len: int64(uid) + 1})
	for _, replaced := range []guard.FileID{earlier, id} { // The new lock replaces this folder's old one, and that of a folder which was at the path before.
		if lock, isLocked := locks.byID[replaced]; isLocked {
			unix.Close(lock.fd)
			delete(locks.byID, replaced)
		}
	}
	locks.byPath[path] = id
	locks.byID[id] = folderLock{fd, bytes}
	return nil
}

// MostLocks returns how many folders tend may hold open to lock them for count instances of an entry. A path with a variable
// may differ for each instance.
func MostLocks(e *procfile.Entry, count int) (most int) {
	if e.User == nil && os.Geteuid() == 0 { // A folder that stays root's is not locked.
		return 0
	}
	for _, f := range e.Folders {
		if f.Path.HasVariables() {
			most += count
		} else {
			most += min(count, 1)
		}
	}
	return most
}

// holderOf returns the user for whom another tend has locked a folder, which must be open for reading.
func holderOf(dir int, id guard.FileID) (uid uint32, isLocked bool) {
	locks.Lock()
	defer locks.Unlock()
	// If this tend has locked the folder too, the test uses the descriptor that holds its
	// lock, and so sees only the locks of others.
	if own, isOwn := locks.byID[id]; isOwn && own.fd >= 0 {
		dir = own.fd
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: leastLockStart}
	err := unix.FcntlFlock(uintptr(dir), unix.F_OFD_GETLK, &lock)
	return uint32(lock.Len - 1), err == nil && lock.Type != unix.F_UNLCK && lock.Start >= leastLockStart
}

// holderAt returns the user for whom another tend has locked the folder called name in dir.
// It fails only if descriptors have run out.
func holderAt(dir int, name string) (uid uint32, isLocked bool, err error) {
	fd, stat, err := guard.OpenAt(dir, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if guard.LacksDescriptor(err) {
		return 0, false, err
	}
	defer unix.Close(fd)
	uid, isLocked = holderOf(fd, guard.IDOf(&stat))
	return uid, isLocked, nil
}

// holderAbove returns the user for whom another tend has locked the nearest locked folder above a path. Up to the mount point
// it opens each folder and tests its lock. Only beyond that does it search /proc/locks by linux.HostPath, which is less sure: a
// folder can be renamed, and NFS gives the top of every mount of one export the same HostPath.
func holderAbove(path string) (uid uint32, isLocked bool, err error) {
	mounts := linux.MountPoints()
	for path != "/" && !slices.Contains(mounts, path) {
		path = filepath.Dir(path)
		uid, isLocked, err = holderAt(unix.AT_FDCWD, path)
		if isLocked || err != nil {
			return uid, isLocked, err
		}
	}
	return holderAboveMount(path)
}

// holderAboveMount returns the user for whom another tend has locked the nearest locked folder above a mount point, in the file
// system that is mounted there. This container cannot open those folders, so it looks for their locks in /proc/locks. That is
// the last resort, as the read takes milliseconds, and holds up the host's other locks meanwhile.
func holderAboveMount(point string) (uid uint32, isLocked bool, err error) {
	data, err := os.ReadFile("/proc/locks")
	if guard.LacksDescriptor(err) {
		return 0, false, err
	}
	procLocks := string(data)
	for above := filepath.Dir(linux.HostPath(point)); above != "."; above = filepath.Dir(above) {
		if holders := holdersIn(procLocks, lockStart(above)); len(holders) > 0 {
			return holders[0], true, nil
		}
	}
	return 0, false, nil
}

// holdersIn returns the users for whom other tends hold locks that begin at the offset start. procLocks is the text of
// /proc/locks, in which each line ends with a lock's first and last byte.
func holdersIn(procLocks string, start int64) (uids []uint32) {
	for _, rest := range strings.Split(procLocks, fmt.Sprintf(" %d ", start))[1:] {
		digits, _, _ := strings.Cut(rest, "\n")
		if last, err := strconv.ParseInt(digits, 10, 64); err == nil {
			uids = append(uids, uint32(last-start))
		}
	}
	locks.Lock()
	defer locks.Unlock()
	for _, own := range locks.byID {
		// This tend's own lock is listed too. Only one match is removed for it, as another tend may hold the same range.
		if i := slices.Index(uids, own.uid); i >= 0 && own.start == start {
			uids = slices.Delete(uids, i, i+1)
		}
	}
	return uids
}

// checkLocks returns errTaken if another tend has locked, for a user other than uid, the folder that a walk has reached. If the
// folder has no lock, the nearest locked folder above it decides. The folders above are not checked if the folder belongs to
// uid already, or is new, which means that it is root's and empty.
func checkLocks(w *guard.Walk, uid uint32) error {
	if guard.IsReadOnly(w.Dir) { // tend can change no owner on a read-only mount.
		return nil
	}
	holder, isLocked, err := holderAt(w.Dir, ".")
	if err != nil {
		return err
	}
	isNew := w.Stat.Uid == 0 && !guard.HasFiles(w.Dir)
	if !isLocked && !isNew && w.Stat.Uid != uid {
		holder, isLocked, err = holderAbove(w.Path)
		if err != nil {
			return err
		}
	}
	if isLocked && holder != uid {
		return errTaken
	}
	return nil
}
