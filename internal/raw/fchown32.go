//go:build 386 || arm

package raw

import "golang.org/x/sys/unix"

// sysFchown is fchown32 on 386 and arm, where the plain fchown takes only 16-bit ids.
const sysFchown = unix.SYS_FCHOWN32
