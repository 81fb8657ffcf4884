package linux

import "golang.org/x/sys/unix"

// wasDumpable is the dumpable flag that tend was started with.
var wasDumpable, _ = unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)

// RestoreDumpable puts the dumpable flag back, after a thread has acted as another user. Any change
// of user clears that flag, which would keep even root from opening /proc/1/fd/1.
func RestoreDumpable() { unix.Prctl(unix.PR_SET_DUMPABLE, uintptr(wasDumpable), 0, 0, 0) }
