package threads

import (
	"context"
	"errors"
	"io"
	"time"
)

var (
	// ErrNoAnswer says that an owner's call, or an earlier one, has not returned.
	ErrNoAnswer = errors.New("the file system does not answer")
	// ErrNoThread says that a call has not begun, as other owners have all the leases.
	ErrNoThread = errors.New("other entries are stuck on a file system")
)

// Call makes a call on owner's lease, and waits for it until ctx ends. On a
// dead mount the call keeps that lease and one goroutine, and owner's later
// calls never begin. A result that comes too late is closed, if it can be.
func Call[T any](ctx context.Context, owner string, call func() (T, error)) (T, error) {
	var none, value T
	lease, err := Acquire(ctx, owner)
	if err != nil {
		if own, _ := LeasedFor(owner, 0); !own {
			return none, ErrNoThread
		}
		return none, ErrNoAnswer
	}
	done := make(chan error)
	go func() {
		var err error
		lease.Run(func() { value, err = call() })
		lease.Release()
		select {
		case done <- err:
		case <-ctx.Done():
			if late, ok := any(value).(io.Closer); ok && err == nil {
				late.Close()
			}
		}
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ErrNoAnswer
	}
}

// callTimeout is how long loading a Procfile waits for a file of one entry.
const callTimeout = 3 * time.Second

// CallWithTimeout is Call with a timeout of callTimeout, for a caller that may hold a lease itself, such as one
// that loads a Procfile. A dead mount then blocks only owner's thread, and the caller goes on. But if other owners
// hold all the leases, the call is made directly, and may block.
func CallWithTimeout[T any](owner string, call func() T) (T, error) {
	// If all the leases are taken, this very caller may hold one, and a wait might never end. So the
	// call is made on this goroutine, with no timeout.
	if own, all := LeasedFor(owner, 0); all && !own {
		return call(), nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	return Call(ctx, owner, func() (T, error) { return call(), nil })
}
