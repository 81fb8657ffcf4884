package probe

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
	"tend/internal/raw"
	"tend/internal/sock"
)

// A Message is one datagram on a notify socket, with its sender's user and process group.
type Message struct {
	Text  string
	UID   uint32
	Group int
}

// ListenForNotify opens an sd_notify socket for one run, and returns the value for its NOTIFY_SOCKET.
// It calls deliver with each message, on a goroutine of its own. Anyone can send to the socket, so
// deliver must check the sender. The caller holds a threads.Lease. The returned function close
// removes the socket, and does not block.
//
// The socket is a file where one can be made, as Puma cannot use an abstract name.
func ListenForNotify(deliver func(Message)) (address string, close func(), err error) {
	name := fmt.Sprintf("tend-notify-%016x", rand.Uint64())
	var socket *sock.File
	path, folder := memoryFolder()
	if path != "" {
		address = path + "/" + name
		socket, _ = sock.ListenForDatagrams(address) // If this fails, the abstract name is used.
	}
	if socket == nil {
		address = "@" + name
		if socket, err = sock.ListenForDatagrams(address); err != nil {
			return "", nil, err
		}
	}
	go receive(socket, deliver)
	return address, func() {
		socket.Close()
		raw.Unlink(folder, name) // Unlink finds nothing if the name is abstract.
	}, nil
}

func receive(socket *sock.File, deliver func(Message)) {
	text := make([]byte, 4096)
	for {
		n, sender, err := socket.Receive(text)
		if err != nil {
			return
		}
		if sender.Pid != 0 {
			group, _ := unix.Getpgid(int(sender.Pid)) // A sender that has gone is in no group.
			deliver(Message{Text: string(text[:n]), UID: sender.Uid, Group: group})
		}
	}
}

// memoryFolder returns the path and a descriptor of a tmpfs folder that tend can write to and any
// user can enter, or "" and -1 if there is none. The descriptor stays open, so that a name in the
// folder can be removed with no lookup of the path, and so without blocking.
var memoryFolder = sync.OnceValues(func() (path string, fd int) {
	for _, path := range []string{"/dev/shm", "/run", "/tmp"} {
		var system unix.Statfs_t
		var file unix.Stat_t
		inMemory := unix.Statfs(path, &system) == nil && system.Type == unix.TMPFS_MAGIC
		enterable := inMemory && unix.Stat(path, &file) == nil && file.Mode&0o111 == 0o111
		if !enterable || unix.Access(path, unix.W_OK) != nil {
			continue
		}
		if fd, err := raw.Open(path, unix.O_RDONLY); err == nil {
			return path, fd
		}
	}
	return "", -1
})

// NotifyReady sends READY=1 to the NOTIFY_SOCKET that tend was given. It may wait for a
// threads.Lease, so neither the supervisor's loop nor the holder of a lease may call it.
func NotifyReady(address string) error {
	conn, err := sock.Dial(context.Background(), procfile.Address{Network: "unixgram", Addr: address})
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Write([]byte("READY=1"))
	return err
}
