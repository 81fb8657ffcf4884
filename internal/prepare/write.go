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

// write puts a result in place, unless an identical file is there. If the setting gives no mode, the result gets
// no permission that the old file lacks, but for the owner's read and execute. If the destination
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
		folderIsForeign := to != nil && w.Stat.Uid != 0 && w.Stat.Uid != to.UID // The folder belongs to a third user, so another container may be using it.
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
		// The file keeps its old group, by which a daemon may read it after dropping root.
		// With a secret in it, it does so only if the setting gives a mode and the old file was root's.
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

// walkToResult walks to the folder of a template's result, and returns the status of what is there.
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

// replace writes a temporary file, and renames it to where a walk has led. Then it removes any temporary files that a killed tend has left
// for that name. Another start or container may remove this write's temporary file in the same way, and the write then tries again.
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

// isAloneInContainer reports whether this is tend run as a container's first
// command. It is false with --after, by which the caller says that no other container is running.
func (s *setup) isAloneInContainer() bool {
	return s.entry.Foreground && len(s.plan.Entries) == 1 && os.Getpid() == 1
}
