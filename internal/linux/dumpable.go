package linux

import "golang.org/x/sys/unix"

// wasDumpable is the flag with which tend was started.
var wasDumpable, _ = unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)

// RestoreDumpable follows a thread's return from another user. Any change of user makes
// the process undumpable, which would keep even root from opening /proc/1/fd/1.
func RestoreDumpable() { unix.Prctl(unix.PR_SET_DUMPABLE, uintptr(wasDumpable), 0, 0, 0) }
