package logsink

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"tend/internal/raw"
)

// A waker is an eventfd that ends a sink's waits. Each write is an edge, so it is never read.
type waker int

func (w waker) wake() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	raw.Write(int(w), one[:]) // fails only after 2^64 writes
}

// newSet returns an epoll set that holds w.
func (w waker) newSet() (*raw.Epoll, error) {
	set, err := raw.NewEpoll()
	if err != nil {
		return nil, err
	}
	return set, set.Add(int(w), unix.EPOLLIN)
}
