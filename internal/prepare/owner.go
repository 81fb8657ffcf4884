package prepare

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"tend/internal/linux"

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
	err := unix.Fchownat(fd, name, int(o.uid), int(o.gid), unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
	if err == unix.EPERM {
		return fmt.Errorf("cannot give it to its user: %w; tend needs the capability CHOWN, and a mount that lets root use it", err)
	}
	return os.NewSyscallError("cannot give it to its user", err) // nil for nil
}

// touch does work on a path, unless the setup has failed; what starts its error. If the file system
// refuses root, as NFS does when it squashes root, it does the work again with the
// rights of the entry's user, which can give that user nothing new.
func (s *setup) touch(what string, work func() error) {
	if s.Errors != nil {
		return
	}
	err := work()
	if c := s.account.credential; c != nil && errors.Is(err, fs.ErrPermission) {
		// Each of these calls changes one thread. If one fails, so does the work.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		own, _ := unix.Getgroups()
		defer linux.StayDumpable()
		defer s.actAs(0, os.Getegid(), own)
		var groups []int
		for _, gid := range c.Groups {
			groups = append(groups, int(gid))
		}
		if s.actAs(int(c.Uid), int(c.Gid), groups); work() == nil {
			return
		}
	}
	if err != nil {
		s.Fail("%s%w", what, err)
	}
}

func (s *setup) actAs(uid, gid int, groups []int) {
	s.asUser = uid != 0
	if !s.account.credential.NoSetGroups { // groups that are not mapped could not be had back
		unix.Setgroups(groups)
	}
	unix.Setfsgid(gid)
	unix.Setfsuid(uid)
}
