package main

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A kernel is all that tend does to processes. The simulation has its own.
type kernel interface {
	pid() int
	canSpawn(*launch) error
	spawn(*launch) (pid int, err error)
	kill(pid int, sig syscall.Signal) error
	// reap passes on each child that has ended, and reports whether none is left.
	reap(ended func(pid int, status unix.WaitStatus)) (childless bool)
	// processes lists those whose pid is over after. It fails without a /proc.
	processes(after int) ([]process, error)
	// ranOutOfMemory reports whether the OOM killer has struck, once for each time.
	ranOutOfMemory() bool
}

type linux struct {
	self        int
	waitOptions int
	oomKills    int
}

// newLinux makes tend the parent of its orphaned descendants, as PID 1 is.
func newLinux() *linux {
	k := &linux{self: os.Getpid()}
	if k.self != 1 {
		unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	}
	return k
}

func (k *linux) pid() int { return k.self }

// kill is the only way out for a signal, and so is where a bug is kept from
// reaching tend's own group or every process on the machine.
func (k *linux) kill(pid int, sig syscall.Signal) error {
	if pid == 0 || pid == -1 && k.self != 1 {
		return unix.EINVAL
	}
	return unix.Kill(pid, sig)
}
