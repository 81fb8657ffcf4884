package raw

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An Epoll waits for many descriptors without holding a thread: Go's poller
// waits for the set alone. It is never closed.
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
	if _, err := Fcntl(fd, unix.F_SETFL, unix.O_NONBLOCK); err != nil {
		Close(fd)
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "epoll")
	conn, err := file.SyscallConn()
	if err == nil {
		err = file.SetDeadline(time.Time{}) // fails if Go's poller did not take it
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return &Epoll{fd, conn}, nil
}

// Add watches fd for edges: what was ready and has not been used up is not reported again.
func (s *Epoll) Add(fd int, events uint32) error {
	return unix.EpollCtl(s.fd, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events | unix.EPOLLET, Fd: int32(fd)})
}

// Remove undoes Add. To close fd is not enough while a child has a copy of it.
func (s *Epoll) Remove(fd int) {
	unix.EpollCtl(s.fd, unix.EPOLL_CTL_DEL, fd, nil) // fails only if it was not there
}

// Poll returns the events that there are now, in the room of events.
func (s *Epoll) Poll(events []unix.EpollEvent) []unix.EpollEvent {
	for {
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(s.fd), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
		if errno == 0 {
			return events[:n]
		} else if errno != unix.EINTR {
			return nil // only a bad argument can cause it
		}
	}
}

// Until calls done at once, and again after each new event, until it returns true.
func (s *Epoll) Until(done func() bool) {
	s.conn.Read(func(uintptr) bool { return done() }) // fails only after a close or a deadline
}

// Wait waits until there is an event, and discards it.
func (s *Epoll) Wait() {
	var events [4]unix.EpollEvent
	s.Until(func() bool { return len(s.Poll(events[:])) > 0 })
}
