package guard

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A FileID identifies a file by its device and inode, whatever its path.
type FileID struct{ device, inode uint64 }

func IDOf(stat *unix.Stat_t) FileID { return FileID{uint64(stat.Dev), stat.Ino} }

func HasType(stat *unix.Stat_t, kind uint32) bool { return stat.Mode&unix.S_IFMT == kind }

// OpenAt opens one name in a folder. It never follows a link or waits for a FIFO.
func OpenAt(dir int, name string, flags int) (fd int, stat unix.Stat_t, err error) {
	fd, err = unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return -1, stat, err
	}
	if err := unix.Fstat(fd, &stat); err != nil {
		unix.Close(fd)
		return -1, stat, err
	}
	return fd, stat, nil
}

// OpenFile is like OpenAt, but returns an *os.File.
func OpenFile(dir int, name string, flags int) (*os.File, unix.Stat_t, error) {
	fd, stat, err := OpenAt(dir, name, flags)
	if err != nil {
		return nil, stat, err
	}
	return os.NewFile(uintptr(fd), name), stat, nil
}

// IsWithin reports whether path equals folder or is below it. It compares the absolute paths as text, and resolves no link.
func IsWithin(path, folder string) bool {
	return strings.HasPrefix(Absolute(path)+"/", Absolute(folder)+"/")
}

// Absolute is filepath.Abs with no error. If the working directory is gone it returns "", and any use of that fails.
func Absolute(path string) string {
	path, _ = filepath.Abs(path)
	return path
}

// HasFiles reports whether an open folder holds anything. A folder that cannot be read counts as not empty.
func HasFiles(dir int) bool {
	f, _, err := OpenFile(dir, ".", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return true
	}
	defer f.Close()
	_, err = f.Readdirnames(1)
	return err != io.EOF
}

// LacksDescriptor reports whether an error says that descriptors have run out, so that a later try may work.
func LacksDescriptor(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}
