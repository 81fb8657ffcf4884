package logsink

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/raw"
	"tend/internal/sock"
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
	fd, err := sock.BindDatagrams(SyslogPath)
	if err == unix.EADDRINUSE {
		return errors.New("another program serves it, or it is not a socket")
	} else if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := sink.Watch(fd, s); err != nil {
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
