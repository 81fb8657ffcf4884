package logsink

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/raw"
	"tend/internal/sock"
)

// SyslogPath is where the C library sends its messages.
const SyslogPath = "/dev/log"

const (
	// maxMessage is over the most that a sender's default socket buffer lets it send.
	maxMessage = 256 << 10
	// syslogTurn is how many messages are passed on in one go. It is more than a
	// datagram socket queues by default.
	syslogTurn = 1024
)

// A Syslog turns the messages at SyslogPath into lines of its sink. That receives
// them only while its file takes them, so a stalled reader holds the senders back.
// It keeps track of runs even while it is closed. Only Open blocks.
type Syslog struct {
	sink   *Sink
	queued atomic.Bool  // a Finish is in the sink's queue
	fd     atomic.Int32 // 0 while it is closed

	mu        sync.Mutex // also keeps fd from being closed during a call
	runs      map[int]*SyslogRun
	ended     []*SyslogRun // are forgotten when no message is left
	starting  int
	lastStart time.Time

	// The rest is the sink's own.
	ready          bool // a message may be waiting
	recent         [recentSenders]sender
	datagram, line []byte
}

// Open binds SyslogPath, unless something other than a dead socket is there.
func (s *Syslog) Open() error {
	if s.fd.Load() != 0 {
		return nil
	}
	fd, err := sock.BindDatagrams(SyslogPath)
	if err == unix.EADDRINUSE {
		return errors.New("another program serves it, or it is not a socket")
	} else if err != nil {
		return err
	}
	s.fd.Store(int32(fd))
	if err = s.sink.readable.Add(fd, unix.EPOLLIN); err != nil {
		s.Close()
	}
	return err
}

// Close stops serving. The socket's file stays, as it does when any syslog daemon dies.
func (s *Syslog) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fd := s.fd.Swap(0); fd != 0 {
		raw.Close(int(fd))
	}
}

// Finish passes on the messages that have been sent, ahead of any later notice.
// It reports whether there can be any.
func (s *Syslog) Finish() bool {
	open := s.fd.Load() != 0
	if open && !s.queued.Swap(true) {
		s.sink.post(func() {
			s.queued.Store(false)
			s.relay()
		})
	}
	return open
}

// relay passes on one turn's messages.
func (s *Syslog) relay() {
	for range syslogTurn {
		datagram, pid, ok := s.next()
		if s.ready = ok; !ok {
			return
		}
		m, run := parseSyslog(datagram), s.senderOf(pid)
		if s.line = s.line[:0]; run != nil {
			s.line = m.appendIdent(s.line)
		} else {
			run = &SyslogRun{Label: Label{Tag: m.tag(), Stream: SyslogStream}}
		}
		s.line = m.appendText(s.line)
		s.sink.beginLines(run.Label, time.Now())
		s.sink.batch.add(s.line)
		run.Tail.add(s.line)
		s.sink.writeIfFull()
	}
}

// next returns a datagram and its sender, who is 0 if outside this PID namespace.
func (s *Syslog) next() (datagram []byte, pid int, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fd := int(s.fd.Load())
	if fd == 0 || !raw.Ready(fd, unix.POLLIN) {
		s.forgetEnded()
		return nil, 0, false
	}
	size, err := raw.Unread(fd)
	if err != nil {
		size = maxMessage
	}
	if size = min(size, maxMessage); size >= len(s.datagram) {
		s.datagram = make([]byte, size+1024)
	}
	n, sender, err := raw.Receive(fd, s.datagram[:min(len(s.datagram), maxMessage)])
	return s.datagram[:n], int(sender.Pid), err == nil
}
