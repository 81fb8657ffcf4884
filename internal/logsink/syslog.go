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
	// maxMessage is larger than any datagram that a sender's default socket buffer allows.
	maxMessage = 256 << 10
	// messagesPerRound is how many messages are relayed in one go. It is more than a datagram
	// socket queues by default.
	messagesPerRound = 1024
)

// A Syslog turns the messages at SyslogPath into lines of its sink. The sink's goroutine reads the
// socket, so while the sink's file is stalled, the senders are held back. A Syslog keeps track of
// runs even while it is closed, as a reload may open it. Of its exported methods only Open may block.
type Syslog struct {
	sink   *Sink
	queued atomic.Bool  // A task from Finish is in the sink's queue.
	fd     atomic.Int32 // fd is the socket, or 0 while that is closed.

	mu        sync.Mutex // mu guards the fields below, and keeps fd from being closed while it is read.
	runs      map[int]*SyslogRun
	ended     []*SyslogRun // These runs are forgotten once no message is waiting.
	starting  int
	lastStart time.Time

	// Only the sink's goroutine uses the rest.
	ready          bool // A message may be waiting.
	recent         [recentSenders]sender
	datagram, line []byte
}

// Open starts to serve SyslogPath, unless it does so already. It replaces a socket that nobody
// serves, and fails if anything else is at that path.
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

// Finish queues a task that relays the waiting messages, ahead of any later notice. It reports
// whether the socket is open.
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

// relay turns up to messagesPerRound messages into lines.
func (s *Syslog) relay() {
	for range messagesPerRound {
		datagram, pid, ok := s.next()
		s.ready = ok
		if !ok {
			return
		}
		m := parseSyslog(datagram)
		run := s.runOf(pid)
		s.line = s.line[:0]
		if run != nil {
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

// next returns the next waiting datagram and its sender's pid, which is 0 for a sender outside this
// PID namespace. If none is waiting, ok is false, and next forgets the runs that have ended, as all
// their messages have been read.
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
	size = min(size, maxMessage)
	if size >= len(s.datagram) {
		s.datagram = make([]byte, size+1024)
	}
	n, sender, err := raw.Receive(fd, s.datagram[:min(len(s.datagram), maxMessage)])
	return s.datagram[:n], int(sender.Pid), err == nil
}
