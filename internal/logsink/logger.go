package logsink

import (
	"bytes"
	"sync"

	"golang.org/x/sys/unix"

	"tend/internal/raw"
)

// A Logger is the pipe to the logger command, which takes a sink's lines in place of its file. tend
// holds both ends and a copy of what is unread. So if the logger dies, the lines that it left, or
// read only half of, go to the file whole.
type Logger struct {
	r, w     int
	waker    waker
	writable *raw.Epoll

	mu      sync.Mutex
	up      bool   // A logger is reading, or is about to.
	hungUp  bool   // w has been closed.
	lines   []byte // lines is a copy of the output for the logger, from the first line that it may not have read in full.
	written int    // written counts the bytes of lines that have entered the pipe.
	left    []byte // left holds a dead logger's unread lines, which go to the file.
}

// OpenLogger sends later lines to a logger. They wait in its pipe until it has started.
func (s *Sink) OpenLogger() (*Logger, error) {
	r, w, _, err := raw.OutputPipe()
	if err != nil {
		return nil, err
	}
	raw.SetBlocking(w, false)
	l := &Logger{r: r, w: w, waker: s.waker, writable: s.file.writable, up: true}
	s.logger.Store(l)
	return l, nil
}

// Begin returns the stdin for a logger that is about to start.
func (l *Logger) Begin() (stdin uintptr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	raw.SetBlocking(l.r, true)
	l.up = true
	return uintptr(l.r)
}

// End records that the logger has exited, or could not start. The lines that it has not read in full,
// and all lines until the next Begin, will go to the sink's file. End does not write them itself, but
// wakes the sink to do so.
func (l *Logger) End() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.up = false
	raw.SetBlocking(l.r, false)
	size, _ := raw.Unread(l.r)                     // Unread cannot fail on a pipe.
	unread, _ := raw.Read(l.r, make([]byte, size)) // One read empties the pipe.
	l.forgetRead(unread)
	l.left = append(l.left, l.lines...)
	l.lines, l.written = nil, 0
	l.waker.wake()
}

// forgetRead drops from l.lines the lines that the logger has read in full, given that unread bytes
// are still in the pipe.
func (l *Logger) forgetRead(unread int) {
	end := bytes.LastIndexByte(l.lines[:max(l.written-unread, 0)], '\n') + 1
	l.lines = append(l.lines[:0], l.lines[end:]...)
	l.written -= end
}

// HangUp ends the logger's input. Later lines go to the file.
func (l *Logger) HangUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.hungUp {
		l.hungUp = true
		l.writable.Remove(l.w)
		raw.Close(l.w)
		l.waker.wake()
	}
}

// write sends lines to the logger, and waits until its pipe has taken them. It returns what the
// caller must write to the file instead: any lines that a dead logger has left, and the given lines
// too if no logger is up.
func (l *Logger) write(lines []byte) (forFile []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.up && !l.hungUp {
		if len(l.lines) > firstReadSize {
			unread, _ := raw.Unread(l.r)
			l.forgetRead(unread)
		}
		l.lines = append(l.lines, lines...)
		l.send()
		lines = nil
	}
	if left := l.left; left != nil {
		l.left = nil
		return append(left, lines...)
	}
	return lines
}

// send writes to the pipe the part of l.lines that has not entered it yet. The caller holds l.mu,
// which send releases while it waits for room in the pipe.
func (l *Logger) send() {
	for l.written < len(l.lines) && !l.hungUp {
		n, err := raw.Write(l.w, l.lines[l.written:])
		l.written += n
		if err != nil { // tend holds both ends, so the only error is a full pipe.
			l.writable.Add(l.w, unix.EPOLLOUT) // If Add fails, the wait below still ends when the sink is next woken, as by a notice.
			l.mu.Unlock()
			l.writable.Wait()
			l.mu.Lock()
			l.writable.Remove(l.w)
		}
	}
}
