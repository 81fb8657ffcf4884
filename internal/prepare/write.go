package prepare

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"tend/internal/guard"
)

// write writes a result to its destination, unless a file with the same content, owner and mode is there. If the setting gives
// no mode, the result gets no permission that the old file lacks, apart from the owner's read and execute. If the destination
// is a link that another user could have planted, the link itself is replaced.
func (s *setup) write(f resultFile) error {
	w, old, err := walkToResult(f.path)
	defer w.Release()
	to := s.Account.Owner
	switch {
	case err != nil:
		return err
	case old == nil, guard.HasType(old, unix.S_IFLNK):
	case !guard.HasType(old, unix.S_IFREG):
		return guard.ErrNotRegular
	default:
		if !f.mode.Written {
			f.mode.Bits &= old.Mode | 0o500
		}
		content, _, err := guard.ReadFile(f.path, f.shown, len(f.content))
		same := err == nil && content == f.content
		// If the folder belongs neither to root nor to the entry's user, another container may be using it.
		folderIsForeign := to != nil && w.Stat.Uid != 0 && w.Stat.Uid != to.UID
		if f.inUse || s.plan.IsOneOff() && folderIsForeign {
			if !same {
				s.Warn("template %s: it is left as it is, as a running entry may have it", f.shown)
			}
			return nil
		}
		if !same && s.isAloneInContainer() && !w.IsOnRootDevice() {
			return errors.New("it would change, and another container may be using it, as it is on a volume; if none is, remove it")
		}
		if old.Uid != s.Account.UID() && old.Uid != 0 {
			if err := checkLocks(w, s.Account.UID()); err != nil {
				return err
			}
		}
		// If the entry has no user and tend is root, the file keeps its old group, by which a daemon may read it after dropping root. A
		// file with a secret keeps the group only if the setting gives a mode and the old file was root's.
		if to == nil && os.Geteuid() == 0 && (!f.hasSecret || f.mode.Written && old.Uid == 0) {
			to = &guard.Owner{UID: 0, GID: old.Gid}
		}
		owned := old.Uid == s.Account.UID() && to.Owns(old)
		if same && owned && old.Mode == unix.S_IFREG|f.mode.Bits {
			return nil
		}
	}
	s.options.Journal.note(w, f, s.Account)
	return f.replace(w, to)
}

// walkToResult walks to the folder of a template's result, and returns the status of the file at path, or nil if there is none.
// It fails if path is a folder, if its folder is missing, or if it leads through a planted link.
func walkToResult(path string) (w *guard.Walk, old *unix.Stat_t, err error) {
	w, old, err = guard.WalkTo(path, false)
	switch {
	case err != nil:
	case len(w.Rest) == 0, strings.HasSuffix(path, "/"):
		err = errors.New("it is a folder; name the file to write")
	case w.HasPlantedLink():
		err = guard.ErrPlanted
	case len(w.Rest) > 1:
		err = errors.New("its folder does not exist; add that to mkdir")
	}
	return w, old, err
}

// replace writes the result to a temporary file, and renames that over the name that a walk has led to. Then it removes the
// other temporary files for that name, which a killed tend may have left. Another start or container may remove this call's
// temporary file in the same way, so replace tries again if the file has vanished.
func (f resultFile) replace(w *guard.Walk, to *guard.Owner) (err error) {
	const tries = 10
	prefix := fmt.Sprintf(".tend-%08x-", crc32.ChecksumIEEE([]byte(w.Rest[0])))
	for range tries {
		temporary := prefix + strconv.FormatUint(rand.Uint64(), 36)
		err = guard.Create(w.Dir, temporary, f.content, f.mode.Bits, to)
		if err == nil {
			err = unix.Renameat(w.Dir, temporary, w.Dir, w.Rest[0])
		}
		if err == nil {
			removeWithPrefix(w.Dir, prefix)
			return nil
		}
		unix.Unlinkat(w.Dir, temporary, 0)
		if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ESTALE) {
			break
		}
	}
	if err == unix.EBUSY {
		return errors.New("it is a mount of its own, which cannot be replaced; mount its folder, or mount the file as SOURCE")
	}
	return err
}

// removeWithPrefix removes the files in a folder whose names have a prefix, as far as it can.
func removeWithPrefix(dir int, prefix string) {
	list, _, err := guard.OpenFile(dir, ".", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return
	}
	defer list.Close()
	for err == nil {
		var names []string
		names, err = list.Readdirnames(256)
		for _, name := range names {
			if strings.HasPrefix(name, prefix) {
				unix.Unlinkat(dir, name, 0)
			}
		}
	}
}

// isAloneInContainer reports whether the setup is for the command of a tend run that is PID 1 and starts no other entry.
// Another container may then be running the application on the same volumes. With --after it is false, as the caller thereby
// says that no other container is running.
func (s *setup) isAloneInContainer() bool {
	return s.entry.Foreground && len(s.plan.Entries) == 1 && os.Getpid() == 1
}
