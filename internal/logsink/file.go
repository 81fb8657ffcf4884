package logsink

import (
	"bytes"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"tend/internal/linux"
	"tend/internal/raw"
	"tend/internal/threads"
)

// A file is tend's stdout or stderr. tend never makes the descriptor that it inherited non-blocking,
// as other processes share its flags.
type file struct {
	fd       int
	name     string
	write    func(fd int, data []byte) (int, error)
	writable *raw.Epoll
	report   func(broken bool, text string)

	lostLines int  // lostLines counts the lines dropped since a write failed.
	midLine   bool // A failed write has left half a line at the file's end.
}

// chooseWrite finds the cheapest way to write that cannot stall the other goroutines.
func (f *file) chooseWrite() {
	f.write = writeOnThread
	var stat unix.Stat_t
	flags, err := raw.Fcntl(f.fd, unix.F_GETFL, 0)
	if err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY || unix.Fstat(f.fd, &stat) != nil {
		return // Keep the default way of writing. If the descriptor is unusable, the first write will report why.
	}
	switch kind := stat.Mode & unix.S_IFMT; {
	case kind == unix.S_IFSOCK:
		f.write = raw.Send
	case kind == unix.S_IFIFO:
		f.reopen(raw.Write)
	case linux.Terminal(f.fd).Works() && !isPTYMaster(f.fd):
		f.reopen(writeToTerminal)
	}
}

// reopen opens the file again through /proc, to get a non-blocking descriptor whose flags no other
// process shares. From then on the file is written through that descriptor, with the function write.
// Without /proc, or without permission, reopen changes nothing.
func (f *file) reopen(write func(int, []byte) (int, error)) {
	if own, err := raw.Open("/proc/self/fd/"+strconv.Itoa(f.fd), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_NOCTTY); err == nil {
		f.fd = own
		f.write = write
	}
}

// isPTYMaster reports whether fd is a pty's master. Opening one again would make a new terminal.
func isPTYMaster(fd int) bool { return raw.Ioctl(fd, unix.TIOCGPTN, new(int32)) == nil }

func writeOnThread(fd int, data []byte) (n int, err error) {
	threads.Block(func() { n, err = unix.Write(fd, data) })
	return n, err
}

// writeToTerminal writes with TTOU blocked. Otherwise, after stty tostop, a write from the
// background would raise that signal and be restarted for ever.
func writeToTerminal(fd int, data []byte) (n int, err error) {
	threads.WithoutSignals(func() { n, err = raw.Write(fd, data) })
	return n, err
}

// writeLines writes lines to the file, and waits for as long as the file stalls. If a write fails,
// the remaining lines are dropped and counted, as children must not hang on a log collector that is
// gone. It calls f.report at the first failure, and when the file works again.
func (f *file) writeLines(lines []byte) {
	if len(lines) == 0 {
		return
	}
	if f.midLine {
		lines = append([]byte{'\n'}, lines...)
	}
	n, err := f.writeFully(lines)
	if n > 0 {
		f.midLine = err != nil && lines[n-1] != '\n'
	} else if f.midLine {
		n = 1 // The newline that was added above is not a lost line.
	}
	switch {
	case err != nil && f.lostLines == 0:
		f.report(true, fmt.Sprintf("cannot write to %s: %v; its lines are dropped until it works again", f.name, err))
	case err == nil && f.lostLines > 0:
		f.report(false, fmt.Sprintf("%s works again; %d lines were lost", f.name, f.lostLines))
		f.lostLines = 0
	}
	f.lostLines += bytes.Count(lines[n:], []byte{'\n'})
}

func (f *file) writeFully(data []byte) (written int, err error) {
	for written < len(data) {
		switch n, err := f.write(f.fd, data[written:]); err {
		case nil:
			written += n
		case unix.EINTR:
		case unix.EAGAIN:
			if err := f.writable.Add(f.fd, unix.EPOLLOUT); err != nil {
				return written, err
			}
			f.writable.Wait()
			f.writable.Remove(f.fd) // If the file stayed in the set, each read by the log collector would wake tend.
		default:
			return written, err
		}
	}
	return written, nil
}
