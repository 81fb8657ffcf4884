package raw

import (
	"io"
	"math/rand/v2"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// OutputPipe returns a pipe for a child's output, whose read end does not block.
//
// A new pipe belongs to whoever made it, so a child of another user could not open it by name as
// /dev/stdout. OutputPipe therefore tries to give it the mode 0666, and public reports whether that
// worked. If it did not, the caller must give w to the child's user with Chown.
func OutputPipe() (r, w int, public bool, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return 0, 0, false, err
	}
	r, w = ends[0], ends[1]
	public = makePublic(w)
	if !public {
		// Use a FIFO in place of the pipe. gVisor cannot change a pipe's mode, and old versions
		// cannot change its owner, but both changes work on a FIFO.
		if fifoR, fifoW, err := openFIFO(); err == nil {
			Close(r)
			Close(w)
			r, w = fifoR, fifoW
			public = makePublic(w)
		}
	}
	SetBlocking(r, false)
	return r, w, public, nil
}

func makePublic(fd int) bool {
	return errorOf(unix.RawSyscall(unix.SYS_FCHMOD, uintptr(fd), 0o666, 0)) == nil
}

// openFIFO makes a FIFO in /dev, which is in memory, opens both ends and removes its name.
func openFIFO() (r, w int, err error) {
	path := "/dev/.tend-" + strconv.FormatUint(rand.Uint64(), 36)
	dir := unix.AT_FDCWD
	if err := errorOf(unix.RawSyscall6(unix.SYS_MKNODAT, uintptr(dir), uintptr(unsafe.Pointer(cString(path))), unix.S_IFIFO|0o600, 0, 0, 0)); err != nil {
		return 0, 0, err
	}
	defer Unlink(dir, path)
	if r, err = Open(path, unix.O_RDONLY|unix.O_NONBLOCK); err != nil {
		return 0, 0, err
	}
	// The FIFO has a reader now, so this open does not wait.
	if w, err = Open(path, unix.O_WRONLY); err != nil {
		Close(r)
	}
	return r, w, err
}

// Chown gives a pipe or a terminal to a user. An id of -1 stays as it is.
func Chown(fd, uid, gid int) error {
	return errorOf(unix.RawSyscall(sysFchown, uintptr(fd), uintptr(uid), uintptr(gid)))
}

// Unread returns how many bytes wait in a pipe or a file, or the size of a socket's next datagram.
func Unread(fd int) (int, error) {
	var size int32
	err := Ioctl(fd, unix.TIOCINQ, &size)
	return int(size), err
}

// MemoryFile returns a new file that lives in memory, with O_CLOEXEC.
func MemoryFile(name string) (int, error) {
	return result(unix.RawSyscall(unix.SYS_MEMFD_CREATE, uintptr(unsafe.Pointer(cString(name))), unix.MFD_CLOEXEC, 0))
}

// Rewind sets the offset of a file in memory back to its start. It returns no error, as that cannot
// fail.
func Rewind(fd int) { unix.RawSyscall(unix.SYS_LSEEK, uintptr(fd), 0, io.SeekStart) }

// EmptyIfRead truncates a file in memory if it has been read to its end, so that its memory is freed
// even while some process keeps it open.
func EmptyIfRead(fd int) {
	if unread, err := Unread(fd); err == nil && unread <= 0 {
		unix.RawSyscall(unix.SYS_FTRUNCATE, uintptr(fd), 0, 0) // If ftruncate fails, the last close frees the content.
	}
}
