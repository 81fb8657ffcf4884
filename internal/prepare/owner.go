package prepare

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// An owner is whom an entry's folders and files are given to. Nil is nobody in
// particular: they stay with whoever has them.
type owner struct{ uid, gid uint32 }

// owns reports whether a file needs no change of owner.
func (o *owner) owns(stat *unix.Stat_t) bool {
	return o == nil || stat.Uid == o.uid && stat.Gid == o.gid
}

// give changes the owner of a name in an open folder, or for "" of an open file.
// It follows no link. gVisor refuses the second for what is open with O_PATH.
func (o *owner) give(fd int, name string) error {
	switch err := unix.Fchownat(fd, name, int(o.uid), int(o.gid), unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW); err {
	case nil:
		return nil
	case unix.EPERM:
		return fmt.Errorf("cannot give it to its user: %w; tend needs the capability CHOWN, and a mount that lets root use it", err)
	default:
		return fmt.Errorf("cannot give it to its user: %w", err)
	}
}

// try does work on a path. If the file system refuses root, as NFS does when it
// squashes root, it does the work again as the account's user, who can come to no
// harm by it. self is the uid that the work is done as.
func (a account) try(work func(self uint32) error) error {
	err := work(uint32(os.Geteuid()))
	if !errors.Is(err, fs.ErrPermission) || a.credential == nil {
		return err
	}
	// Each of these calls changes one thread. If one fails, so does the work.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, _ := unix.Getgroups()
	defer actAs(0, os.Getegid(), own)
	var groups []int
	for _, gid := range a.credential.Groups {
		groups = append(groups, int(gid))
	}
	if actAs(int(a.owner.uid), int(a.owner.gid), groups); work(a.owner.uid) != nil {
		return err
	}
	return nil
}

func actAs(uid, gid int, groups []int) {
	unix.Setgroups(groups)
	unix.Setfsgid(gid)
	unix.Setfsuid(uid)
}
