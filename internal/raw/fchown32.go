//go:build 386 || arm

package raw

import "golang.org/x/sys/unix"

// On these CPUs the plain fchown takes 16-bit ids.
const sysFchown = unix.SYS_FCHOWN32
