// Package raw makes system calls that cannot block, without telling the Go
// scheduler. It does not know what the descriptors are for.
//
// An ordinary system call that is slow, as any is on a starved CPU, makes the runtime start another
// thread, and at the pids limit that is fatal. It also wakes the runtime's monitor, which costs more
// than the call. A raw call does neither, but no other goroutine runs while it lasts. So a call that
// may block must go through package threads instead.
package raw

import (
	"bytes"
	"slices"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func result(n, _ uintptr, errno syscall.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func errorOf(_, _ uintptr, errno syscall.Errno) error {
	_, err := result(0, 0, errno)
	return err
}

// Read reads from a descriptor that is non-blocking, or is a file in memory.
func Read(fd int, b []byte) (int, error) {
	return result(unix.RawSyscall(unix.SYS_READ, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))))
}

// Write writes to a descriptor that is non-blocking, or is a file in memory.
func Write(fd int, b []byte) (int, error) {
	return result(unix.RawSyscall(unix.SYS_WRITE, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))))
}

// Close closes a pipe, a socket or another file that is on no disk or remote mount. It returns no
// error, as Linux frees the descriptor in any case.
func Close(fd int) { unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

// Fcntl makes an fcntl call whose argument is a number.
func Fcntl(fd, command, arg int) (int, error) {
	return result(unix.RawSyscall(unix.SYS_FCNTL, uintptr(fd), uintptr(command), uintptr(arg)))
}

// SetBlocking makes an open file blocking or non-blocking. It also clears the file's other status
// flags, such as O_APPEND.
func SetBlocking(fd int, blocking bool) {
	flags := unix.O_NONBLOCK
	if blocking {
		flags = 0
	}
	Fcntl(fd, unix.F_SETFL, flags) // Fcntl fails only for a bad descriptor.
}

// Ioctl makes an ioctl call whose argument is a pointer.
func Ioctl[T any](fd int, request uint, arg *T) error {
	return errorOf(unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), uintptr(request), uintptr(unsafe.Pointer(arg))))
}

// IoctlNumber makes an ioctl call whose argument is a number.
func IoctlNumber(fd int, request, arg uintptr) error {
	return errorOf(unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), request, arg))
}

// Open opens a file under /proc, /sys or /dev, with O_CLOEXEC.
func Open(path string, flags int) (int, error) {
	dir := unix.AT_FDCWD
	return result(unix.RawSyscall6(unix.SYS_OPENAT, uintptr(dir), uintptr(unsafe.Pointer(cString(path))), uintptr(flags|unix.O_CLOEXEC|unix.O_LARGEFILE), 0, 0, 0))
}

// CachedMode returns the type of the file that a link under /proc leads to. It uses only what the
// kernel has cached, as the file may be on a dead mount.
func CachedMode(link string) (uint32, error) {
	var file unix.Statx_t
	dir := unix.AT_FDCWD
	err := errorOf(unix.RawSyscall6(unix.SYS_STATX, uintptr(dir), uintptr(unsafe.Pointer(cString(link))), unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, uintptr(unsafe.Pointer(&file)), 0))
	return uint32(file.Mode), err
}

// Unlink removes a name from a folder in memory, such as /dev or a tmpfs.
func Unlink(dir int, name string) error {
	return errorOf(unix.RawSyscall(unix.SYS_UNLINKAT, uintptr(dir), uintptr(unsafe.Pointer(cString(name))), 0))
}

// cString returns name with a NUL after it. tend makes these names itself, so none holds a NUL.
func cString(name string) *byte { return unsafe.StringData(name + "\x00") }

// ReadFile returns the content of a file under /proc or /sys. It reuses buf, and allocates only if
// its capacity is too small.
func ReadFile(path string, buf []byte) ([]byte, error) {
	fd, err := Open(path, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer Close(fd)
	buf = buf[:0]
	for {
		if len(buf) == cap(buf) {
			buf = slices.Grow(buf, 512)
		}
		n, err := Read(fd, buf[len(buf):cap(buf)])
		if n == 0 {
			return buf, err
		}
		buf = buf[:len(buf)+n]
	}
}

// Field returns what follows key on the line of text that starts with it, as
// in /proc/PID/status.
func Field(text []byte, key string) []byte {
	for len(text) > 0 { // bytes.Lines is not used, as it would move the caller's buffer to the heap.
		var line []byte
		line, text, _ = bytes.Cut(text, []byte{'\n'})
		if value, ok := bytes.CutPrefix(line, []byte(key)); ok {
			return bytes.TrimSpace(value)
		}
	}
	return nil
}

// ReadNumber returns the number that follows key in a file under /proc or /sys, or else 0.
func ReadNumber(path, key string) int64 {
	text, _ := ReadFile(path, make([]byte, 2048))
	digits, _, _ := bytes.Cut(Field(text, key), []byte(" "))
	n, _ := strconv.ParseInt(string(digits), 10, 64)
	return n
}

// Ready reports whether fd has one of the poll events, or an error, right now.
func Ready(fd int, events int16) bool {
	poll := unix.PollFd{Fd: int32(fd), Events: events}
	var noWait unix.Timespec
	n, err := result(unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0))
	return n > 0 || err != nil
}
