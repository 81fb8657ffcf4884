package control

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"tend/internal/raw"
)

var (
	errForbidden    = errors.New("permission denied: only root and tend's own user, in its container, may use it")
	errNoDescriptor = errors.New("the limit on open files is reached, so tend cannot see who is connecting; try again, or raise it")
	errUnknownPeer  = errors.New("permission denied: this kernel does not say who is connecting, so tend answers only on a socket file; set socket = PATH")
)

// socketPrefix returns the prefix that the abstract socket names of all tends in this container
// share. It is made from the device and inode of the root folder, because the containers of a pod
// share abstract names, and may share their PID namespace, but each has a root folder of its own.
func socketPrefix() string {
	var root unix.Stat_t
	unix.Stat("/", &root) // If this fails, inOwnNamespace still keeps out other PID namespaces.
	return fmt.Sprintf("@tend/%x-%x/", uint32(root.Dev), uint32(root.Ino))
}

// isUnknown reports whether the kernel has failed to say which process is at the other end of a
// socket, given the results of Peer. Older versions of gVisor give no error, but return the caller's
// own pid in place of the peer's.
func isUnknown(peer unix.Ucred, err error) bool { return err != nil || int(peer.Pid) == os.Getpid() }

// isTrusted reports whether uid is root or this process's own user.
func isTrusted(uid uint32) bool { return uid == 0 || int(uid) == os.Geteuid() }

// inOwnNamespace reports whether the process pid is in this process's PID namespace. Being able to
// see its pid is not enough, as a tend on a host sees the pids of containers too. It returns an error
// only if no descriptor is free to read /proc with.
func inOwnNamespace(pid int32) (bool, error) {
	if pid <= 0 {
		return false, nil
	}
	depth, err := namespaceDepth(strconv.Itoa(int(pid)))
	if err == unix.EMFILE || err == unix.ENFILE {
		return false, errNoDescriptor
	}
	if err == unix.ENOENT { // Either /proc is missing or hides the peer, or the peer has gone.
		_, err = unix.Getpgid(int(pid))
	}
	return err == nil && depth <= ownDepth(), nil
}

var ownDepth = sync.OnceValue(func() int {
	depth, _ := namespaceDepth("self") // With no /proc, every depth is 0.
	return depth
})

// namespaceDepth returns in how many nested PID namespaces a process has a pid, counting from the
// namespace of /proc. It returns 0 if /proc does not say.
func namespaceDepth(pid string) (int, error) {
	status, err := raw.ReadFile("/proc/"+pid+"/status", make([]byte, 2048))
	return bytes.Count(raw.Field(status, "NSpid:"), []byte("\t")), err
}
