package guard

import (
	"cmp"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"tend/internal/phrase"
)

// Every regular file that a start reads or writes is opened here, so that one on a remote mount can be left to the file helper.

// A readable is a regular file that is open for reading. It holds a bare descriptor, as an os.File
// would cost each start more system calls.
type readable struct {
	fd          int
	stat        unix.Stat_t
	isRemote    bool
	needsHelper bool // The file is open with O_PATH, and the file helper has to read it.
}

// openReadable opens a regular file as openat does. flags is 0 or unix.O_NOFOLLOW. isRemote is set even after an error.
func openReadable(dir int, name string, flags int) (r readable, err error) {
	fsType := remoteType(pathAt(dir, name))
	r.isRemote = fsType != 0
	r.needsHelper = usesFileHelper && fsType == unix.FUSE_SUPER_MAGIC
	if r.needsHelper {
		flags |= unix.O_PATH
	}
	r.fd, err = unix.Openat(dir, name, flags|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return r, err
	}
	err = unix.Fstat(r.fd, &r.stat)
	if err == nil && !HasType(&r.stat, unix.S_IFREG) {
		err = ErrNotRegular
	}
	if err != nil {
		r.close()
	}
	return r, err
}

func (r *readable) close() { unix.Close(r.fd) }

// Read implements io.Reader, for a file that needs no helper.
func (r *readable) Read(buffer []byte) (int, error) {
	for {
		n, err := unix.Read(r.fd, buffer)
		switch {
		case err == unix.EINTR:
		case err != nil:
			return 0, err
		case n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}

// readUpTo returns at most limit bytes of the file.
func (r readable) readUpTo(limit int) (string, error) {
	if r.needsHelper {
		data, err := askFileHelper(r.fd, fileRequest{Limit: limit})
		return string(data), err
	}
	var data strings.Builder
	size := min(r.stat.Size, int64(limit))
	data.Grow(int(size))
	_, err := io.CopyBuffer(&data, io.LimitReader(&r, int64(limit)), make([]byte, min(size+512, 32<<10)))
	return data.String(), err
}

// ReadPath returns at most limit bytes of a regular file. It does not check who could have changed the path.
func ReadPath(path string, limit int) (string, error) {
	r, err := openReadable(unix.AT_FDCWD, path, 0)
	if err != nil {
		return "", err
	}
	defer r.close()
	return r.readUpTo(limit)
}

// ReadHead reads the start of a regular file into buffer, and returns the part of buffer that it has filled, which is empty if
// the file cannot be read. isRemote is what IsRemote returns for the path. Unlike ReadPath it needs no new buffer for the
// content, which matters as every start reads the head of its program.
func ReadHead(path string, buffer []byte) (head []byte, isRemote bool) {
	r, err := openReadable(unix.AT_FDCWD, path, 0)
	if err != nil {
		return nil, r.isRemote
	}
	defer r.close()
	var n int
	if r.needsHelper {
		text, _ := r.readUpTo(len(buffer))
		n = copy(buffer, text)
	} else {
		n, _ = r.Read(buffer)
	}
	return buffer[:n], r.isRemote
}

// Create makes a new file in the open folder dir, with this content and mode, and gives it to the owner to, unless that is nil.
// It fails if the name exists. The file has mode 0600 until all its content is written.
func Create(dir int, name, content string, mode uint32, to *Owner) error {
	if usesFileHelper && IsRemote(pathAt(dir, ".")) {
		_, err := askFileHelper(dir, fileRequest{Name: name, Content: []byte(content), Mode: mode, Owner: to})
		return err
	}
	out, stat, err := OpenFile(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return os.NewSyscallError("cannot write in its folder", err)
	}
	_, err = out.WriteString(content)
	if err == nil {
		err = SetMode(int(out.Fd()), &stat, mode) // The mode is set before the owner, as a chmod after the chown would need CAP_FOWNER.
	}
	if err == nil && !to.Owns(&stat) {
		err = to.Give(int(out.Fd()), "")
	}
	closeErr := out.Close()
	return phrase.WithoutPath(cmp.Or(err, closeErr))
}

// Snapshot returns at most limit bytes of the file that the walk has led to, and its status. It makes none of
// ReadFile's checks, so the content must only ever be written back to the same place.
func (w *Walk) Snapshot(limit int) (content string, stat *unix.Stat_t, err error) {
	f, err := openReadable(w.Dir, w.Rest[0], unix.O_NOFOLLOW)
	if err != nil {
		return "", nil, err
	}
	defer f.close()
	content, err = f.readUpTo(limit)
	return content, &f.stat, err
}
