package linux

import (
	"golang.org/x/sys/unix"

	"tend/internal/raw"
)

// A Terminal is one of tend's own descriptors that is a terminal.
type Terminal int

// NoTerminal stands for no terminal.
const NoTerminal Terminal = -1

// FindTerminal returns the first of stdin, stdout and stderr that is a terminal.
func FindTerminal() Terminal {
	for fd := range Terminal(3) {
		if fd.Works() {
			return fd
		}
	}
	return NoTerminal
}

// Works reports whether t is a terminal that has not been hung up.
func (t Terminal) Works() bool {
	return raw.Ioctl(int(t), unix.TCGETS, new(unix.Termios)) == nil
}

// InForeground reports whether the given process group is the terminal's foreground group, which is
// the one that may read from it and that gets Ctrl-C.
func (t Terminal) InForeground(group int) bool {
	var foreground int32
	return raw.Ioctl(int(t), unix.TIOCGPGRP, &foreground) == nil && int(foreground) == group
}

// PassForeground hands the terminal's foreground from one process group to another. The parameters
// are the ids of the two groups. It does nothing unless the first group has the foreground now, so
// it never takes the terminal from a third group, such as the user's shell.
//
// If tend is in the background, the caller must first ignore TTOU, which the kernel would otherwise
// send to tend. No error is returned, as the change fails only if the new group or the terminal is gone.
func (t Terminal) PassForeground(from, to int) {
	if t.InForeground(from) {
		group := int32(to)
		raw.Ioctl(int(t), unix.TIOCSPGRP, &group)
	}
}
