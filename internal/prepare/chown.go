package prepare

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sys/unix"

	"tend/internal/threads"
)

// chowned has the owner that an entry has given a path to, so that a restart or a job does not walk it again.
var chowned sync.Map

// maxDepth bounds the descriptors that a chown holds.
const maxDepth = 256

// chown gives a folder, if it exists, and all in it to the entry's user.
func (s *setup) chown(f folder, w *walk) error {
	key := [2]string{s.entry.Name, f.path}
	if last, _ := chowned.Load(key); f.to == nil || s.plan.Base != nil || last == *f.to {
		return nil
	}
	if len(w.rest) == 0 {
		if err := w.checkHandover(); err != nil {
			return err
		}
		t := tree{to: f.to, entry: s.entry.Name, device: idOf(&w.stat).device, skip: s.othersFolders()}
		if err := t.give(w.dir, ".", 0); err != nil {
			return err
		}
		if t.changed > 0 {
			s.Warn("chown %s: changed the owner of %d files and folders to %d:%d", f.Path, t.changed, f.to.uid, f.to.gid)
		}
	}
	chowned.Store(key, *f.to)
	return nil
}

// othersFolders returns the folders that only entries of other users name.
func (s *setup) othersFolders() map[fileID]bool {
	theirs := map[fileID]bool{}
	for _, e := range s.plan.Declared {
		for n := 1; len(e.Folders) > 0 && n <= max(e.Count, 1); n++ {
			other := newSetup(s.plan, e, n)
			other.listFolders()
			for _, f := range other.folders {
				var stat unix.Stat_t
				unix.Stat(f.path, &stat) // one that is missing gets an id that no file has
				if still, seen := theirs[idOf(&stat)]; still || !seen {
					theirs[idOf(&stat)] = other.account.uid() != s.account.uid()
				}
			}
		}
	}
	return theirs
}

// A tree is one chown in progress.
type tree struct {
	to      *owner
	entry   string // whose lease it runs on
	device  uint64
	skip    map[fileID]bool
	changed int
}

// give gives away what a folder holds, and then the folder.
func (t *tree) give(parent int, name string, depth int) error {
	dir, stat, err := openFile(parent, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	if id := idOf(&stat); t.skip[id] || id.device != t.device {
		return nil
	} else if depth > maxDepth {
		return fmt.Errorf("its folders are over %d deep", maxDepth)
	}
	fd := int(dir.Fd())
	for names := []string{}; err == nil; names, err = dir.Readdirnames(256) {
		for _, name := range names {
			threads.Renew(t.entry)
			var file unix.Statx_t
			err := unix.Statx(fd, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS, &file)
			switch {
			case err != nil, file.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0:
			case file.Mode&unix.S_IFMT == unix.S_IFDIR:
				err = t.give(fd, name, depth+1)
			case file.Uid == 0 && file.Nlink > 1 && shared(&stat): // a hard link that another user could have planted
			default:
				err = t.change(fd, name, owner{file.Uid, file.Gid})
			}
			if err != nil && !errors.Is(err, unix.ENOENT) { // a running program may have removed it
				return err
			}
		}
	}
	if err != io.EOF {
		return err
	}
	return t.change(fd, ".", owner{stat.Uid, stat.Gid})
}

func (t *tree) change(dir int, name string, was owner) error {
	if was == *t.to {
		return nil
	}
	t.changed++
	return t.to.give(dir, name)
}
