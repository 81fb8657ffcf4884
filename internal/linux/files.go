package linux

import "golang.org/x/sys/unix"

// OpenFiles returns how many descriptors this process may have. The Go runtime
// has raised that to the hard limit, and gives children the soft limit back.
func OpenFiles() int {
	var limit unix.Rlimit
	unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // fails only for a bad address
	return int(min(limit.Max, 1<<30))
}
