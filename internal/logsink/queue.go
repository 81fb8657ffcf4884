package logsink

import (
	"encoding/binary"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
	"tend/internal/raw"
)

const (
	// maxNotices bounds the notices in the queue. It allows for every instance ending at once.
	maxNotices = 2 * procfile.MaxInstances
	// otherSinkTimeout is how long a notice waits for the other sink to catch up.
	otherSinkTimeout = 100 * time.Millisecond
)

// A Position is a point in a sink's queue, given as the number of tasks that have been queued before
// it since the sink began. A task is a function that the sink's goroutine runs in its turn, such as
// one that writes a notice.
type Position = uint64

// Notice queues a line of tend's own, and returns at once. If after is not nil, the sink's goroutine
// waits up to otherSinkTimeout for that channel to be closed before it writes the line. If the queue
// is full the notice is dropped, and a later warning says how many were.
func (s *Sink) Notice(level Level, text string, after <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := time.Now()
	if s.notices < maxNotices {
		s.notices++
		s.enqueue(func() {
			s.awaitOtherSink(after)
			s.addNotice(level, text, at)
		})
	} else if s.dropped.Add(1) == 1 {
		s.enqueue(func() {
			s.addNotice(Warn, fmt.Sprintf("dropped %d notices while %s was stalled", s.dropped.Swap(0), s.file.name), time.Now())
		})
	}
}

// Written returns a channel that is closed when all that is queued has been written. If the file
// stalls, that may be never.
func (s *Sink) Written() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.written == nil {
		done := make(chan struct{})
		s.enqueue(func() {
			s.write()
			close(done)
		})
		s.written = done
	}
	return s.written
}

// Position returns the point just after the last task in the queue.
func (s *Sink) Position() Position { return s.posted.Load() }

// Reached reports whether the sink has done every task before p.
func (s *Sink) Reached(p Position) bool { return s.handled.Load() >= p }

func (s *Sink) post(task func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.enqueue(task)
}

// enqueue adds a task to the queue. The caller holds s.mu.
func (s *Sink) enqueue(task func()) {
	if len(s.queue) == 0 {
		s.waker.wake()
	}
	postponeNaps()
	s.queue = append(s.queue, task)
	s.written = nil
	s.posted.Add(1)
}

// handleQueue runs the queued tasks in order.
func (s *Sink) handleQueue() {
	s.mu.Lock()
	queue := s.queue
	s.queue = nil
	s.notices = 0
	s.written = nil
	s.mu.Unlock()
	for _, task := range queue {
		task()
		s.handled.Add(1)
	}
}

// awaitOtherSink waits up to otherSinkTimeout for caughtUp to be closed, so that stdout shows a run's
// last lines before stderr logs its end. After one wait has timed out it returns at once, until
// stdout has caught up, so that a stalled stdout does not delay every notice.
func (s *Sink) awaitOtherSink(caughtUp <-chan struct{}) {
	select {
	case <-s.stalledOn:
		s.stalledOn = nil
	default:
	}
	if caughtUp == nil || s.stalledOn != nil {
		return
	}
	select {
	case <-caughtUp:
	case <-time.After(otherSinkTimeout):
		s.stalledOn = caughtUp
	}
}

func (s *Sink) addNotice(level Level, text string, at time.Time) {
	s.beginLines(Label{Tag: "tend", Stream: "stderr", level: level}, at)
	for rest := []byte(text + "\n"); len(rest) > 0; {
		n := s.batch.addLines(rest)
		rest = rest[n:]
		s.writeIfFull()
	}
}

// A waker is an eventfd that ends a sink's waits. It is watched edge-triggered, so each write wakes
// the sink and it need never be read.
type waker int

func (w waker) wake() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	raw.Write(int(w), one[:]) // A write to an eventfd fails only after 2^64 others.
}

// newSet returns an epoll set that holds w.
func (w waker) newSet() (*raw.Epoll, error) {
	set, err := raw.NewEpoll()
	if err != nil {
		return nil, err
	}
	return set, set.Add(int(w), unix.EPOLLIN)
}
