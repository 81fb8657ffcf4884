package raw

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An Epoll waits for many descriptors without holding a thread: Go's poller waits for the epoll
// descriptor alone. It is never closed.
type Epoll struct {
	fd   int
	conn syscall.RawConn
}

// NewEpoll returns an empty set.
func NewEpoll() (*Epoll, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	SetBlocking(fd, false) // Go's poller takes only a non-blocking descriptor.
	file := os.NewFile(uintptr(fd), "epoll")
	conn, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	// SetDeadline fails if Go's poller has not taken the descriptor.
	if err := file.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	return &Epoll{fd, conn}, nil
}

// Add watches fd, edge-triggered: data that has been reported but not read is not reported again.
func (s *Epoll) Add(fd int, events uint32) error {
	return unix.EpollCtl(s.fd, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events | unix.EPOLLET, Fd: int32(fd)})
}

// Remove undoes Add. Closing fd is not enough while a child has a copy of it.
func (s *Epoll) Remove(fd int) {
	unix.EpollCtl(s.fd, unix.EPOLL_CTL_DEL, fd, nil) // EpollCtl fails only if fd was not in the set.
}

// Poll fills events with those that are pending, without waiting, and returns the filled part.
func (s *Epoll) Poll(events []unix.EpollEvent) []unix.EpollEvent {
	// With a timeout of zero the call is never interrupted, and fails only for a bad argument.
	n, _ := result(unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(s.fd), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0))
	return events[:n]
}

// Until calls done at once, and again whenever the set gets a new event, and returns when done
// returns true. Between the calls it waits in Go's poller. It does not take the events, so done has
// to call Poll.
func (s *Epoll) Until(done func() bool) {
	s.conn.Read(func(uintptr) bool { return done() }) // Read fails only after a close or a deadline.
}

// Wait waits until there is an event, and discards it.
func (s *Epoll) Wait() {
	var events [4]unix.EpollEvent
	s.Until(func() bool { return len(s.Poll(events[:])) > 0 })
}
