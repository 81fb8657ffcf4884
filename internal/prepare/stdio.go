package prepare

import (
	"os"

	"golang.org/x/sys/unix"
)

// LendStdio lets the launch's user open this process's stdin, stdout and stderr by a name such as /dev/stdout, as
// docker run --user does. It makes a pipe readable and writable by all. It gives a terminal to the user only if this
// process's parent is PID 1 or is outside the container, as the terminal was then made for this command. Errors are
// ignored, as the descriptors themselves still work.
func (l *Launch) LendStdio() {
	if l.Credential == nil {
		return
	}
	for fd := range 3 {
		var fs unix.Statfs_t
		if unix.Fstatfs(fd, &fs) != nil {
			continue
		}
		if fs.Type == unix.PIPEFS_MAGIC {
			unix.Fchmod(fd, 0o666) // The wide mode is safe, as a pipe can only be reached through /proc/PID.
		} else if fs.Type == unix.DEVPTS_SUPER_MAGIC && os.Getppid() <= 1 {
			unix.Fchown(fd, int(l.Credential.Uid), -1)
		}
	}
}
