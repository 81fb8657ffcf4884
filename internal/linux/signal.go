// Package linux reads and sets what the kernel keeps for tend's own process: its signals, its
// terminals, its mounts and its cgroup. It does not know what tend does with any of them.
package linux

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"tend/internal/phrase"

	"golang.org/x/sys/unix"
)

// RTMin and RTMax bound the real-time signals, as glibc numbers them.
const (
	RTMin syscall.Signal = 34
	RTMax syscall.Signal = 64
)

// Receivable reports whether a user can send sig to tend and have it acted on. The other signals
// cannot be caught, are the Go runtime's, or are the kernel's news of tend's own children and I/O.
func Receivable(sig syscall.Signal) bool {
	switch sig {
	case unix.SIGKILL, unix.SIGSTOP, unix.SIGURG, unix.SIGPROF, 32, 33, RTMin,
		unix.SIGCHLD, unix.SIGPIPE, unix.SIGTTIN, unix.SIGTTOU:
		return false
	}
	return true
}

// SignalName returns TERM for SIGTERM, and RTMIN+3 for 37.
func SignalName(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return name[len("SIG"):]
	}
	return fmt.Sprintf("RTMIN%+d", int(sig-RTMin))
}

// ParseSignal reads a signal's number, or its name with or without SIG.
func ParseSignal(text string) (syscall.Signal, error) {
	text = strings.TrimPrefix(strings.ToUpper(text), "SIG")
	switch text {
	case "RTMIN":
		return RTMin, nil
	case "RTMAX":
		return RTMax, nil
	}
	var names []string
	for sig := syscall.Signal(1); sig <= RTMax; sig++ {
		name := SignalName(sig)
		fromMax := sig >= RTMin && text == "RTMAX"+strconv.Itoa(int(sig-RTMax))
		if text == name || text == strconv.Itoa(int(sig)) || fromMax {
			return sig, nil
		}
		names = append(names, name)
	}
	return 0, errors.New("not a signal" + cmp.Or(phrase.Hint(text, names), "; write a name such as TERM, or a number from 1 to 64"))
}
