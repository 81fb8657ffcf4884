package guard

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// An Owner is the user and group to whom an entry's folders and files are given.
// A nil *Owner means that they keep the owner that they have.
type Owner struct{ UID, GID uint32 }

// Owns reports whether a file needs no change of owner.
func (o *Owner) Owns(stat *unix.Stat_t) bool {
	return o == nil || stat.Uid == o.UID && stat.Gid == o.GID
}

// Give changes the owner of a name in an open folder, and follows no link. If name is empty,
// it changes the owner of fd itself, which gVisor refuses for an O_PATH descriptor.
func (o *Owner) Give(fd int, name string) error {
	err := unix.Fchownat(fd, name, int(o.UID), int(o.GID), unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
	if err == unix.EPERM {
		return fmt.Errorf("cannot give it to its user: %w; tend needs the capability CHOWN, and a mount that lets root use it", err)
	}
	return os.NewSyscallError("cannot give it to its user", err) // NewSyscallError returns nil if err is nil.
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
