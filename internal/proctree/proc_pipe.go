package proctree

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"tend/internal/raw"
	"tend/internal/threads"
)

// Streams implements System.
func (proc *Proc) Streams(pid int) (s Streams) {
	args := proc.Args(pid)
	err := asOwner(pid, func() error {
		info, err := raw.ReadFile(procPath(pid, "fdinfo/0"), nil)
		s.In = readLink(procPath(pid, "fd/0"))
		s.Out = [2]string{readLink(procPath(pid, "fd/1")), readLink(procPath(pid, "fd/2"))}
		for _, arg := range args {
			_, fd, _ := strings.Cut(arg, "/dev/fd/")
			if number, _ := strconv.Atoi(fd); number > 2 {
				s.Named = append(s.Named, readLink(procPath(pid, "fd/"+fd)))
			}
		}
		isTends := s.In == readLink("/proc/self/fd/0")
		s.Piped = !isTends && (strings.HasPrefix(s.In, "pipe:") || s.In != os.DevNull && isFIFO(procPath(pid, "fd/0")))
		isReadOnly := strings.HasSuffix(string(raw.Field(info, "flags:")), "0") // The flags are octal, and O_RDONLY ends in 0.
		s.NullInput = s.In == os.DevNull && isReadOnly
		return err
	})
	s.Hidden = err == unix.EACCES
	return s
}

// isFIFO reports whether a link under /proc leads to a named pipe. It asks for the cached
// mode, which cannot hang. Before Linux 4.11 it has to use stat, which may hang on a dead file
// server.
func isFIFO(link string) bool {
	mode, err := raw.CachedMode(link)
	if err == unix.ENOSYS || err == unix.EPERM { // An old Docker refuses the calls that it does not know.
		var stat unix.Stat_t
		if threads.Brief(func() { unix.Stat(link, &stat) }) {
			mode = stat.Mode
		}
	}
	return mode&unix.S_IFMT == unix.S_IFIFO
}

// openInput opens the pipe that is a process's stdin. It first follows the link in /proc with O_PATH,
// and then opens the pipe through that descriptor. The two steps may need different users: only the
// process's user may follow the link, while the pipe may belong to that user or to root.
func openInput(pid, mode int) (fd int, err error) {
	var link int
	err = asOwner(pid, func() (err error) {
		link, err = raw.Open(procPath(pid, "fd/0"), unix.O_PATH)
		return err
	})
	if err != nil {
		return 0, err
	}
	defer raw.Close(link)
	own := "/proc/self/fd/" + strconv.Itoa(link)
	if !strings.HasPrefix(readLink(own), "pipe:") && !isFIFO(own) { // The process has redirected its stdin meanwhile.
		return 0, unix.ESPIPE
	}
	err = asOwner(pid, func() (err error) {
		fd, err = raw.Open(own, mode|unix.O_NONBLOCK)
		return err
	})
	return fd, err
}

// Unread implements System.
func (*Proc) Unread(pid int) int {
	fd, err := openInput(pid, unix.O_RDONLY)
	if err != nil {
		return 0
	}
	defer raw.Close(fd)
	unread, _ := raw.Unread(fd)
	return unread
}

// HoldInput implements System.
func (*Proc) HoldInput(pid int) (release func(), err error) {
	fd, err := openInput(pid, unix.O_WRONLY)
	if err != nil {
		return nil, err
	}
	return func() { raw.Close(fd) }, nil
}
