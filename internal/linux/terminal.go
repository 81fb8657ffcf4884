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

// InForeground reports whether a process group is the terminal's foreground.
func (t Terminal) InForeground(group int) bool {
	var foreground int32
	return raw.Ioctl(int(t), unix.TIOCGPGRP, &foreground) == nil && int(foreground) == group
}

// PassForeground gives the foreground to the group to, if the group from has it. The caller must
// ignore TTOU, which the call raises from the background. The call fails only if the group or the
// terminal is gone.
func (t Terminal) PassForeground(from, to int) {
	if t.InForeground(from) {
		group := int32(to)
		raw.Ioctl(int(t), unix.TIOCSPGRP, &group)
	}
}
