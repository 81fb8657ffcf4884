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

// A Message is one datagram on a notify socket.
type Message struct {
	Text  string
	UID   uint32 // of the sender
	Group int    // the sender's process group
}

// ListenForNotify opens an sd_notify socket for one run, and returns the value
// for its NOTIFY_SOCKET. Anyone can send to it, so deliver must check the
// sender. It is called on a lease, and close may be called on the loop.
//
// The socket is a file where one can be made, as Puma cannot use an abstract name.
func ListenForNotify(deliver func(Message)) (address string, close func(), err error) {
	name := fmt.Sprintf("tend-notify-%016x", rand.Uint64())
	var socket *sock.File
	path, folder := memoryFolder()
	if address = path + "/" + name; path != "" {
		socket, _ = sock.ListenForDatagrams(address) // or else the abstract name serves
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
		raw.Unlink(folder, name) // which finds nothing if the name is abstract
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
			group, _ := unix.Getpgid(int(sender.Pid)) // a sender that has gone is in no group
			deliver(Message{string(text[:n]), sender.Uid, group})
		}
	}
}

// memoryFolder returns a tmpfs that tend can write to and any user can enter, if
// there is one. It is held open, so a call on a name in it cannot block.
var memoryFolder = sync.OnceValues(func() (path string, fd int) {
	for _, path := range []string{"/dev/shm", "/run", "/tmp"} {
		var system unix.Statfs_t
		var file unix.Stat_t
		inMemory := unix.Statfs(path, &system) == nil && system.Type == unix.TMPFS_MAGIC
		open := inMemory && unix.Stat(path, &file) == nil && file.Mode&0o111 == 0o111
		if !open || unix.Access(path, unix.W_OK) != nil {
			continue
		}
		if fd, err := raw.Open(path, unix.O_RDONLY); err == nil {
			return path, fd
		}
	}
	return "", -1
})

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
