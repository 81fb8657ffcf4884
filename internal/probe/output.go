package probe

import (
	"io"
	"time"

	"tend/internal/raw"
	"tend/internal/sock"
)

// An Output is the pipe that takes what an exec probe prints.
type Output struct {
	r      *sock.File
	w      int
	public bool // any user can open it as /dev/stdout
}

// NewOutput opens the pipe. It does not block.
func NewOutput() (*Output, error) {
	r, w, public, err := raw.OutputPipe()
	if err != nil {
		return nil, err
	}
	o := &Output{w: w, public: public}
	if o.r, err = sock.NewFile(r); err != nil {
		raw.Close(w)
		return nil, err
	}
	return o, nil
}

// Own lets a command that runs as another user open the pipe as /dev/stdout.
// If it fails, the command can still write to the descriptors that it is given.
func (o *Output) Own(uid, gid int) error {
	if o.public {
		return nil
	}
	return raw.Chown(o.w, uid, gid)
}

// Fd returns the descriptor for the command's stdout and stderr.
func (o *Output) Fd() uintptr { return uintptr(o.w) }

// Collect reads until a moment after exited is closed, returns the first 4 KiB,
// and closes the pipe. It is called once, after the spawn, even one that failed.
func (o *Output) Collect(exited <-chan struct{}) string {
	raw.Close(o.w)
	defer o.r.Close()
	go func() {
		<-exited
		o.r.SetReadDeadline(time.Now().Add(drainTimeout))
	}()
	head, _ := io.ReadAll(io.LimitReader(o.r, 4096)) // it ends with the pipe or at the deadline
	io.Copy(io.Discard, o.r)
	<-exited
	return string(head)
}
