package prepare

import (
	"errors"
	"io/fs"
	"os"
	"runtime"

	"tend/internal/linux"

	"golang.org/x/sys/unix"
)

// runStep runs work unless an earlier step has failed, and records its error with a prefix. If the file
// system refuses root, as NFS does when it squashes root, it does the work again with the
// rights of the entry's user. That is safe, as the user could do the same themselves.
func (s *setup) runStep(prefix string, work func() error) {
	if s.Errors != nil {
		return
	}
	err := work()
	if s.Account.Credential != nil && errors.Is(err, fs.ErrPermission) {
		if retryErr := s.workAsUser(work); retryErr == nil {
			return
		}
	}
	if err != nil {
		s.Fail("%s%w", prefix, err)
	}
}

// workAsUser runs work on one thread, which meanwhile has the rights of the entry's user.
func (s *setup) workAsUser(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	c := s.Account.Credential
	// The thread takes the user's groups, unless NoSetGroups is set. tend then has a group that its user namespace does
	// not map, and could not get that group back.
	if !c.NoSetGroups {
		var groups []int
		for _, gid := range c.Groups {
			groups = append(groups, int(gid))
		}
		own, _ := unix.Getgroups()
		if err := unix.Setgroups(groups); err != nil { // The work must not run with root's groups.
			return err
		}
		defer unix.Setgroups(own)
	}
	defer linux.RestoreDumpable()
	defer s.actAs(0, os.Getegid())
	s.actAs(int(c.Uid), int(c.Gid))
	return work()
}

func (s *setup) actAs(uid, gid int) {
	s.asUser = uid != 0
	unix.Setfsgid(gid)
	unix.Setfsuid(uid)
}
