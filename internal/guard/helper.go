package guard

import (
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// A child inherits each descriptor that any thread has open, and closes it at its exec. That close waits for the
// server of a file on FUSE, or of one that is written on any remote mount. So a file that was open when its server
// died would hang every later fork, and the loop with it. The file helper is tend once more, as a child, and
// opens such files in its place. It is given a folder or a path, which close with no wait.
const (
	// FileHelperFlag is the helper's one argument. Its request is on stdin, and its reply on stdout.
	FileHelperFlag = "--file-helper"
	// OwnFile is tend's program.
	OwnFile = "/proc/self/exe"

	subjectFD = 3
)

var usesFileHelper bool

// UseFileHelper is called once by a process that is going to fork, and to reap all its children.
func UseFileHelper() { usesFileHelper = true }

// A fileRequest asks for the contents of the file that the helper is given. With a Name it asks for a new file in that folder.
type fileRequest struct {
	Limit int

	Name    string
	Content []byte
	Mode    uint32
	Owner   *Owner

	// The exec resets the thread's ids for the file system, so the helper sets them again.
	UID, GID int
}

type fileReply struct {
	Data    []byte
	Failure *helperError
}

type helperError struct {
	Text  string
	Errno syscall.Errno
}

func (e *helperError) Error() string { return e.Text }
func (e *helperError) Unwrap() error { return e.Errno }

// askFileHelper has a helper do one request on an open folder or path. It may block.
func askFileHelper(subject int, request fileRequest) ([]byte, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	conn := os.NewFile(uintptr(pair[0]), "the file helper")
	theirs := uintptr(pair[1])
	defer conn.Close()
	_, err = syscall.ForkExec(OwnFile, []string{"tend", FileHelperFlag}, &syscall.ProcAttr{
		Env:   []string{"GOMAXPROCS=1"},
		Files: []uintptr{theirs, theirs, theirs, uintptr(subject)},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
	unix.Close(pair[1])
	if err != nil {
		return nil, err
	}
	request.UID, _ = unix.SetfsuidRetUid(-1) // Setting the id -1 changes nothing, and returns the current id.
	request.GID, _ = unix.SetfsgidRetGid(-1)
	json.NewEncoder(conn).Encode(request) // If that fails, so does the read.
	var reply fileReply
	switch err := json.NewDecoder(conn).Decode(&reply); {
	case err != nil: // The Go runtime has died, as it does when it cannot have its threads.
		return nil, unix.EAGAIN
	case reply.Failure != nil:
		return nil, reply.Failure
	}
	return reply.Data, nil
}

// ServeFileRequest is the file helper.
func ServeFileRequest() error {
	var request fileRequest
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		return errors.New(FileHelperFlag + " is for tend's own use")
	}
	runtime.LockOSThread()
	unix.Setfsgid(request.GID)
	unix.Setfsuid(request.UID)
	var text string
	var err error
	if request.Name == "" {
		text, err = ReadPath(pathOf(subjectFD), request.Limit)
	} else {
		err = Create(subjectFD, request.Name, string(request.Content), request.Mode, request.Owner)
	}
	reply := fileReply{Data: []byte(text)}
	if err != nil {
		reply.Failure = &helperError{Text: err.Error()}
		errors.As(err, &reply.Failure.Errno)
	}
	return json.NewEncoder(os.Stdout).Encode(reply)
}
