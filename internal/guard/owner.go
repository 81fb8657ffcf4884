package guard

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// An Owner is whom an entry's folders and files are given to. Nil is nobody in
// particular: they stay with whoever has them.
type Owner struct{ UID, GID uint32 }

// Owns reports whether a file needs no change of owner.
func (o *Owner) Owns(stat *unix.Stat_t) bool {
	return o == nil || stat.Uid == o.UID && stat.Gid == o.GID
}

// Give changes the owner of a name in an open folder, or for "" of an open file.
// It follows no link. gVisor refuses the second for what is open with O_PATH.
func (o *Owner) Give(fd int, name string) error {
	err := unix.Fchownat(fd, name, int(o.UID), int(o.GID), unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
	if err == unix.EPERM {
		return fmt.Errorf("cannot give it to its user: %w; tend needs the capability CHOWN, and a mount that lets root use it", err)
	}
	return os.NewSyscallError("cannot give it to its user", err) // nil for nil
}

// SetMode gives an open file a mode, unless it has it.
func SetMode(fd int, stat *unix.Stat_t, mode uint32) error {
	if stat.Mode&^unix.S_IFMT == mode {
		return nil
	}
	if err := unix.Fchmod(fd, mode); err != nil {
		return fmt.Errorf("cannot set mode %04o: %w", mode, err)
	}
	return nil
}
