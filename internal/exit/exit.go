// Package exit numbers the ways in which tend and its children end. It never
// exits: only main does.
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

// An Error is an error that has an exit status of its own. With no cause
// it ends tend in silence.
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

// Usagef formats an error about bad usage or a bad file.
func Usagef(format string, args ...any) error { return Errorf(Usage, format, args...) }

// Status returns a process's end as a shell would number it.
func Status(status unix.WaitStatus) int {
	if status.Signaled() {
		return Signal + int(status.Signal())
	}
	return status.ExitStatus()
}

// Describe completes a sentence about a process that has ended.
func Describe(status unix.WaitStatus) string {
	if status.Signaled() {
		return "was killed by " + linux.SignalName(status.Signal())
	}
	return fmt.Sprint("exited with status ", status.ExitStatus())
}
