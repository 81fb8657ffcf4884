package probe

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
	"tend/internal/raw"
	"tend/internal/sock"
)

// A Message is one datagram on a notify socket.
type Message struct {
	Text  string
	UID   uint32 // of the sender
	Group int    // the sender's process group
}

// ListenForNotify opens an sd_notify socket for one run, and returns the value
// for its NOTIFY_SOCKET. Anyone can send to it, so deliver must check the
// sender. It is called on a lease, and Close may be called on the loop.
//
// The socket is a file where one can be made, as Puma cannot use an abstract name.
func ListenForNotify(deliver func(Message)) (address string, closer io.Closer, err error) {
	s := &notifySocket{name: fmt.Sprintf("tend-notify-%016x", rand.Uint64()), folder: memoryFolder()}
	if s.folder != nil {
		address = s.folder.path + "/" + s.name
		s.file, err = sock.ListenForDatagrams(address)
	}
	if s.file == nil {
		address, s.folder = "@"+s.name, nil
		s.file, err = sock.ListenForDatagrams(address)
	}
	if err != nil {
		return "", nil, err
	}
	go s.receive(deliver)
	return address, s, nil
}

type notifySocket struct {
	file   *sock.File
	name   string
	folder *folder // nil if the name is abstract
}

func (s *notifySocket) receive(deliver func(Message)) {
	text := make([]byte, 4096)
	for {
		n, sender, err := s.file.Receive(text)
		if err != nil {
			return
		}
		if sender.Pid != 0 {
			group, _ := unix.Getpgid(int(sender.Pid)) // a sender that has gone is in no group
			deliver(Message{string(text[:n]), sender.Uid, group})
		}
	}
}

// Close closes the socket and removes its file.
func (s *notifySocket) Close() error {
	s.file.Close()
	if s.folder == nil {
		return nil
	}
	return raw.Unlink(s.folder.fd, s.name)
}

// A folder is in memory and held open, so a call on a name in it cannot block.
type folder struct {
	path string
	fd   int
}

var found struct {
	sync.Mutex
	folder *folder
}

// memoryFolder returns a tmpfs that tend can write to and any user can enter, or nil.
func memoryFolder() *folder {
	found.Lock()
	defer found.Unlock()
	for _, path := range []string{"/dev/shm", "/run", "/tmp"} {
		if found.folder == nil {
			found.folder = openMemoryFolder(path)
		}
	}
	return found.folder
}

func openMemoryFolder(path string) *folder {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	var system unix.Statfs_t
	var file unix.Stat_t
	inMemory := unix.Fstatfs(fd, &system) == nil && system.Type == unix.TMPFS_MAGIC
	open := unix.Fstat(fd, &file) == nil && file.Mode&0o111 == 0o111
	if !inMemory || !open || unix.Access(path, unix.W_OK) != nil {
		unix.Close(fd)
		return nil
	}
	return &folder{path, fd}
}

// NotifyReady sends READY=1 to the NOTIFY_SOCKET that tend was given. It may
// wait, so it is called off the loop, and with no lease.
func NotifyReady(address string) error {
	conn, err := sock.Dial(context.Background(), procfile.Address{Network: "unixgram", Addr: address})
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Write([]byte("READY=1"))
	return err
}
