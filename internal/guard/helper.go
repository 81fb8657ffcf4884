package guard

import (
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// The file helper is a child, running tend's own program, that reads or creates one file on a remote mount, so
// that tend itself never has that file open.
//
// A child inherits each descriptor that any thread has open, and closes it at its exec. That close waits for the server if the
// file is on FUSE, or is open for writing on any remote mount. So a file that tend had open when its server died would hang
// every later fork, and the loop with it. tend passes the helper an O_PATH descriptor, whose close never waits.
const (
	// FileHelperFlag is the helper's one argument. Its request is on stdin, and its reply on stdout.
	FileHelperFlag = "--file-helper"
	// OwnFile is the path of tend's own executable.
	OwnFile = "/proc/self/exe"

	// targetFD is the helper's descriptor for the file to read, or for the folder to write in.
	targetFD = 3
)

var usesFileHelper bool

// UseFileHelper turns the file helper on. The caller must reap all its children, as nothing here waits for a helper.
func UseFileHelper() { usesFileHelper = true }

// A fileRequest asks the helper to read the file at targetFD or, if Name is set, to create a file in the folder at targetFD.
type fileRequest struct {
	Limit int

	Name    string
	Content []byte
	Mode    uint32
	Owner   *Owner

	// UID and GID are the fsuid and fsgid of the asking thread. The exec resets them, so the helper sets them again.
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

// askFileHelper starts a helper for one request on target, and waits for its reply.
func askFileHelper(target int, request fileRequest) ([]byte, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	conn := os.NewFile(uintptr(pair[0]), "the file helper")
	theirs := uintptr(pair[1])
	defer conn.Close()
	_, err = syscall.ForkExec(OwnFile, []string{"tend", FileHelperFlag}, &syscall.ProcAttr{
		Env:   []string{"GOMAXPROCS=1"},
		Files: []uintptr{theirs, theirs, theirs, uintptr(target)},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
	unix.Close(pair[1])
	if err != nil {
		return nil, err
	}
	request.UID, _ = unix.SetfsuidRetUid(-1) // Setting the id -1 changes nothing, and returns the current id.
	request.GID, _ = unix.SetfsgidRetGid(-1)
	json.NewEncoder(conn).Encode(request) // An error of this write is ignored, as the read of the reply then fails too.
	var reply fileReply
	switch err := json.NewDecoder(conn).Decode(&reply); {
	case err != nil: // No reply means that the helper has died, most likely as it could not start its threads, so the error is EAGAIN.
		return nil, unix.EAGAIN
	case reply.Failure != nil:
		return nil, reply.Failure
	}
	return reply.Data, nil
}

// ServeFileRequest is the main function of the file helper.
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
		text, err = ReadPath(pathOf(targetFD), request.Limit)
	} else {
		err = Create(targetFD, request.Name, string(request.Content), request.Mode, request.Owner)
	}
	reply := fileReply{Data: []byte(text)}
	if err != nil {
		reply.Failure = &helperError{Text: err.Error()}
		errors.As(err, &reply.Failure.Errno)
	}
	return json.NewEncoder(os.Stdout).Encode(reply)
}
