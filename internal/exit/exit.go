// Package exit defines the exit statuses of tend and its children, and an error that
// carries one. It never exits: only main does.
package exit

import (
	"errors"
	"fmt"

	"tend/internal/linux"

	"golang.org/x/sys/unix"
)

// These exit statuses mean what they do in a shell.
const (
	Usage         = 2
	CannotExecute = 126
	NotFound      = 127
	Signal        = 128 // A death by a signal gives this plus the signal's number.
	Killed        = Signal + int(unix.SIGKILL)
	Terminated    = Signal + int(unix.SIGTERM)
)

// An Error is an error that carries the status with which tend exits. If Cause is nil, tend exits with no message.
type Error struct {
	Status int
	Cause  error
}

func (e *Error) Error() string { return fmt.Sprint(e.Cause) }

func (e *Error) Unwrap() error { return e.Cause }

// StatusOf returns the exit status that err carries, or fallback if it has none.
func StatusOf(err error, fallback int) int {
	if exit, ok := errors.AsType[*Error](err); ok {
		return exit.Status
	}
	return fallback
}

// Errorf formats an error that ends tend with status.
func Errorf(status int, format string, args ...any) error {
	return &Error{status, fmt.Errorf(format, args...)}
}

// Usagef formats an error that ends tend with the status Usage, as for a bad command line or a bad Procfile.
func Usagef(format string, args ...any) error { return Errorf(Usage, format, args...) }

// Status returns the exit status of a process as a shell would give it: its exit code, or 128
// plus the number of the signal that killed it.
func Status(status unix.WaitStatus) int {
	if status.Signaled() {
		return Signal + int(status.Signal())
	}
	return status.ExitStatus()
}

// Describe says how a process has ended, in words that can follow its name, such as "exited with status 1".
func Describe(status unix.WaitStatus) string {
	if status.Signaled() {
		return "was killed by " + linux.SignalName(status.Signal())
	}
	return fmt.Sprint("exited with status ", status.ExitStatus())
}
