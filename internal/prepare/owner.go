package prepare

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// An owner is whom an entry's folders and files are given to. Nil is nobody in
// particular: they stay with whoever has them.
type owner struct{ uid, gid uint32 }

// owns reports whether a file needs no change of owner.
func (o *owner) owns(stat *unix.Stat_t) bool {
	return o == nil || stat.Uid == o.uid && stat.Gid == o.gid
}

// give changes the owner of an open file, for a name of "", or of an open
// folder, for ".". gVisor refuses the first for what is open with O_PATH.
func (o *owner) give(fd int, name string) error {
	switch err := unix.Fchownat(fd, name, int(o.uid), int(o.gid), unix.AT_EMPTY_PATH); err {
	case nil:
		return nil
	case unix.EPERM:
		return fmt.Errorf("cannot give it to its user: %w; tend needs the capability CHOWN, and a mount that lets root use it", err)
	default:
		return fmt.Errorf("cannot give it to its user: %w", err)
	}
}
