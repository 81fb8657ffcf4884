// Package probe makes one try of a probe, and serves the notify socket. It runs
// off the loop, and does not know when to try or what follows from a result.
package probe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
	"tend/internal/prepare"
	"tend/internal/procfile"
	"tend/internal/raw"
	"tend/internal/sock"
	"tend/internal/threads"
)

// drainTimeout bounds the wait for the rest of an HTTP reply, or of a command's output.
const drainTimeout = 50 * time.Millisecond

// A Check is a probe with its variables filled in. They are filled in once, when the Check is made,
// so that a later edit of an env file or a secret cannot make a working daemon fail its probe.
type Check struct {
	procfile.Target
	Command *prepare.Launch // Only an exec probe has a Command. Its Target then has only Shown.

	owner    string    // owner names the entry whose threads.Lease is taken for calls on a path.
	baseline time.Time // A file probe passes once the file's change time differs from baseline.
}

// New returns the check of an entry's probe. It takes the variables from l, which is the launch of
// that entry.
func New(owner string, spec *procfile.Probe, l *prepare.Launch) (c *Check, err error) {
	c = &Check{owner: owner}
	c.Shown = spec.Shown
	switch {
	case spec.Exec != nil:
		c.Command, err = l.ForCommand(spec.Exec)
	case !spec.Notify:
		c.Target, err = spec.Target(l.Env, l.Secrets...)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", spec.Shown, err)
	}
	return c, nil
}

// A Runner runs a command to its end, and then kills what is left in its group.
type Runner func(*prepare.Launch) (unix.WaitStatus, error)

// ErrNoAnswer is the error of a try that has run out of time.
var ErrNoAnswer = errors.New("no answer in time")

// NotTried is the error of a try that never got as far as its target, and so says nothing of the
// target's health.
type NotTried struct{ Cause error }

func (e NotTried) Error() string { return e.Cause.Error() }
func (e NotTried) Unwrap() error { return e.Cause }

// Reached reports whether a try that failed with err may have got through to the program, and so cost
// it some work. It is false only for a refused connection, and for a file that is missing or
// unchanged. The supervisor retries those sooner.
func Reached(err error) bool {
	return err != unix.ECONNREFUSED && err != unix.ENOENT && err != errStale
}

// Try makes one try of the probe, and returns nil if it passes. A try of a file or a socket gives up
// when ctx ends. An exec probe is handed to run, which has to enforce the timeout itself. The caller
// must hold no threads.Lease, as Try may take one.
func (c *Check) Try(ctx context.Context, run Runner) (err error) {
	switch {
	case c.Command != nil:
		return tryCommand(*c.Command, run)
	case c.File != "":
		err = c.tryFile(ctx)
	case c.Address.Addr != "":
		err = c.trySocket(ctx)
	}
	switch {
	case errors.Is(err, threads.ErrNoThread), errors.Is(err, sock.ErrNameServer):
		return NotTried{Cause: err}
	case err != nil && ctx.Err() != nil:
		return ErrNoAnswer
	}
	return err
}

func (c *Check) trySocket(ctx context.Context) error {
	conn, err := sock.Connect(ctx, c.owner, c.Address)
	if errors.Is(err, unix.EPROTOTYPE) {
		conn, err = sock.Connect(ctx, c.owner, procfile.Address{Network: "unixgram", Addr: c.Address.Addr})
	}
	if err != nil {
		return err
	}
	defer conn.Close()
	if c.HTTPPath == "" {
		return nil
	}
	cancelClose := context.AfterFunc(ctx, func() { conn.Close() })
	defer cancelClose()
	return httpGet(conn, c.Target)
}

// tryCommand runs an exec probe. If the command fails, the error holds the start of its output.
func tryCommand(l prepare.Launch, run Runner) error {
	r, w, public, err := raw.OutputPipe()
	if err != nil {
		return NotTried{Cause: err}
	}
	output := sock.NewFile(r)
	defer output.Close()
	if c := l.Credential; c != nil && !public {
		raw.Chown(w, int(c.Uid), int(c.Gid)) // If this fails, the command can still write, but cannot open /dev/stdout.
	}
	printed := make(chan []byte, 1)
	go func() {
		head, _ := io.ReadAll(io.LimitReader(output, 4096)) // An error, as at the deadline that is set below, only ends the read.
		printed <- head
		io.Copy(io.Discard, output)
	}()
	l.Files = []uintptr{0, uintptr(w), uintptr(w)} // The 0 is a placeholder, which run replaces with the real stdin.
	status, err := run(&l)
	raw.Close(w)
	output.SetReadDeadline(time.Now().Add(drainTimeout))
	switch {
	case err != nil:
		return NotTried{Cause: err}
	case status != 0:
		if head := bytes.TrimSpace(<-printed); len(head) > 0 {
			return fmt.Errorf("%s: %s", exit.Describe(status), head)
		}
		return errors.New(exit.Describe(status))
	}
	return nil
}
