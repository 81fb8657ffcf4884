package prepare

import (
	"errors"
	"path/filepath"
	"sync"

	"tend/internal/guard"

	"golang.org/x/sys/unix"
)

// tend takes no folder from another running tend. Each holds a read lock on the folders that it has given
// to a user, until it exits. The lock is on the byte whose offset is the uid, so that a tend with the same user
// is no obstacle. It is an open file description lock, which works on a folder and does not collide with flock.

var errTaken = errors.New("another running tend has given it, or a folder that it is in, to another user; stop that container first, or start this one with the same user")

// A folderLock records that this tend has given a folder to the user uid, and keeps the folder open to hold the lock.
type folderLock struct {
	fd  int // fd is -1, and no lock is held, if the folder could not be opened.
	uid uint32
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

// lockFolder locks the folder that a walk along path has reached. It fails only if descriptors
// have run out, so that a start goes on where the file system has no locks.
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
	locks.Lock()
	defer locks.Unlock()
	unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: int64(uid), Len: 1})
	for _, replaced := range []guard.FileID{earlier, id} { // The new lock replaces this folder's old one, and that of a folder which was at the path before.
		if lock, isLocked := locks.byID[replaced]; isLocked {
			unix.Close(lock.fd)
			delete(locks.byID, replaced)
		}
	}
	locks.byPath[path] = id
	locks.byID[id] = folderLock{fd, uid}
	return nil
}

// A lockHolder says for whom other tends have locked a folder.
type lockHolder int

const (
	nobody lockHolder = iota
	sameUser
	otherUser
)

// holderOf says for whom other tends have locked a folder, which must be open for reading.
// On a read-only mount another user's lock does not count, as tend can change no owner there.
func holderOf(dir int, id guard.FileID, uid uint32) lockHolder {
	found := testLocks(dir, id, uid)
	if found == otherUser && guard.IsReadOnly(dir) {
		return nobody
	}
	return found
}

func testLocks(dir int, id guard.FileID, uid uint32) lockHolder {
	locks.Lock()
	defer locks.Unlock()
	if own, isLocked := locks.byID[id]; isLocked && own.fd >= 0 { // A test through the descriptor that holds this tend's own lock sees only the locks of others.
		dir = own.fd
	}
	const toTheEnd = 0
	isLocked := func(start, length int64) bool {
		lock := unix.Flock_t{Type: unix.F_WRLCK, Start: start, Len: length}
		err := unix.FcntlFlock(uintptr(dir), unix.F_OFD_GETLK, &lock)
		return err == nil && lock.Type != unix.F_UNLCK && lock.Pid == -1 // A lock with a pid is a POSIX lock, which no tend takes.
	}
	switch {
	case !isLocked(0, toTheEnd):
		return nobody
	case uid > 0 && isLocked(0, int64(uid)), isLocked(int64(uid)+1, toTheEnd):
		return otherUser
	}
	return sameUser
}

// checkLocks returns errTaken if another tend has locked the folder that a walk has reached for a user other
// than uid. If upwards is set and the folder has no lock, the nearest locked folder above it decides.
func checkLocks(w *guard.Walk, uid uint32, upwards bool) error {
	for path := w.Path; path != "/"; path = filepath.Dir(path) {
		found := nobody
		fd, stat, err := guard.OpenAt(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_DIRECTORY)
		if err == nil && stat.Dev == w.Stat.Dev {
			found = holderOf(fd, guard.IDOf(&stat), uid)
		}
		unix.Close(fd)
		switch {
		case guard.LacksDescriptor(err):
			return err
		case found == otherUser:
			return errTaken
		case found == sameUser, !upwards:
			return nil
		}
	}
	return nil
}
