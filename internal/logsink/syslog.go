package logsink

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/raw"
)

// SyslogPath is where the C library sends its messages.
const SyslogPath = "/dev/log"

// maxMessage is over the most that a sender's default socket buffer lets it send.
const maxMessage = 256 << 10

// A Syslog is a sink's inbox for syslog messages. The zero value is closed, and
// already keeps track of runs. Only Open blocks.
type Syslog struct {
	mu        sync.Mutex
	fd        int
	open      bool
	runs      map[int]*SyslogRun
	ended     []*SyslogRun // are forgotten when no message is left
	starting  int
	lastStart time.Time

	// The rest is Receive's own.
	recent         *[recentSenders]sender
	datagram, line []byte
}

// Open binds SyslogPath, and has sink receive from it.
func (s *Syslog) Open(sink *Sink) error {
	if s.isOpen() {
		return nil
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	err = bind(fd)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		err = sink.Watch(fd, s)
	}
	if err != nil {
		raw.Close(fd)
		return err
	}
	s.fd = fd
	s.open = true
	return nil
}

func (s *Syslog) isOpen() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open
}

// bind takes SyslogPath for all users, unless something other than a dead socket is there.
func bind(fd int) error {
	address := &unix.SockaddrUnix{Name: SyslogPath}
	if info, err := os.Lstat(SyslogPath); err == nil {
		switch err := unix.Connect(fd, address); {
		case err == nil, err == unix.EPROTOTYPE, err == unix.EPERM:
			return errors.New("another program serves it")
		case info.Mode().Type() != os.ModeSocket:
			return errors.New("it exists, and is not a socket")
		case err != unix.ECONNREFUSED:
			return err
		}
		if err := unix.Unlink(SyslogPath); err != nil {
			return err
		}
	}
	// Not before the connect, which would then bind a name of its own.
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err != nil {
		return err
	}
	if err := unix.Bind(fd, address); err != nil {
		return err
	}
	return unix.Chmod(SyslogPath, 0o666)
}

// Close stops serving. The socket's file stays, as it does when any syslog daemon dies.
func (s *Syslog) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open {
		s.open = false
		raw.Close(s.fd)
	}
}

// Receive returns the next message as a line, if there is one now.
func (s *Syslog) Receive() (Message, bool) {
	datagram, pid, ok := s.next()
	if !ok {
		return Message{}, false
	}
	m := parseSyslog(datagram)
	if run := s.senderOf(pid); run != nil {
		s.line = m.appendText(m.appendIdent(s.line[:0]))
		return Message{Label: run.Label, Tail: run.Tail, Text: s.line}, true
	}
	s.line = m.appendText(s.line[:0])
	return Message{Label: Label{Tag: m.tag(), Stream: SyslogStream}, Text: s.line}, true
}

// next returns a datagram and its sender, who is 0 if outside this PID namespace.
func (s *Syslog) next() (datagram []byte, pid int, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.open {
		return nil, 0, false
	}
	if !raw.Ready(s.fd, unix.POLLIN) {
		s.forgetEnded(len(s.ended))
		return nil, 0, false
	}
	size, err := raw.Unread(s.fd)
	if err != nil {
		size = maxMessage
	}
	if size = min(size, maxMessage); size >= len(s.datagram) {
		s.datagram = make([]byte, size+1024)
	}
	n, sender, err := raw.Receive(s.fd, s.datagram[:min(len(s.datagram), maxMessage)])
	return s.datagram[:n], int(sender.Pid), err == nil
}
