package guard

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// An Owner is the user and group to whom an entry's folders and files are given.
// A nil *Owner means that they keep the owner that they have.
type Owner struct{ UID, GID uint32 }

// Owns reports whether a file has o's user and group already. For a nil o it is always true, as no change of owner is needed.
func (o *Owner) Owns(stat *unix.Stat_t) bool {
	return o == nil || stat.Uid == o.UID && stat.Gid == o.GID
}

// Give makes o the owner of the file called name in the open folder fd, and follows no link. If name is empty, it changes the
// owner of fd itself. fd must then not be an O_PATH descriptor, for which gVisor refuses the call.
func (o *Owner) Give(fd int, name string) error {
	err := unix.Fchownat(fd, name, int(o.UID), int(o.GID), unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
	if err == unix.EPERM {
		return fmt.Errorf("cannot give it to its user: %w; tend needs the capability CHOWN, and a mount that lets root use it", err)
	}
	return os.NewSyscallError("cannot give it to its user", err) // NewSyscallError returns nil if err is nil.
}

// SetMode sets the mode of an open file, unless its status, stat, shows that it has that mode already.
func SetMode(fd int, stat *unix.Stat_t, mode uint32) error {
	if stat.Mode&^unix.S_IFMT == mode {
		return nil
	}
	if err := unix.Fchmod(fd, mode); err != nil {
		return fmt.Errorf("cannot set mode %04o: %w", mode, err)
	}
	return nil
}
