package sock

import (
	"sync"

	"tend/internal/raw"

	"golang.org/x/sys/unix"
)

// The poller is one goroutine that wakes whoever waits on a File.
var poller struct {
	sync.Mutex
	set   *raw.Epoll // nil until there is a File
	files map[int]*File
}

// register makes the poller wake f each time that it becomes ready.
func register(f *File) (err error) {
	poller.Lock()
	defer poller.Unlock()
	if poller.set == nil {
		if poller.set, err = raw.NewEpoll(); err != nil {
			return err
		}
		poller.files = map[int]*File{}
		go poller.set.Until(func() bool {
			for dispatch() {
			}
			return false
		})
	}
	if err := poller.set.Add(f.fd, unix.EPOLLIN|unix.EPOLLOUT); err != nil {
		return err
	}
	poller.files[f.fd] = f
	return nil
}

func unregister(f *File) {
	poller.Lock()
	defer poller.Unlock()
	poller.set.Remove(f.fd)
	delete(poller.files, f.fd)
}

// dispatch wakes a batch of Files, and reports whether there may be more.
func dispatch() bool {
	poller.Lock()
	defer poller.Unlock()
	var room [32]unix.EpollEvent
	events := poller.set.Poll(room[:])
	for _, event := range events {
		if f := poller.files[int(event.Fd)]; f != nil {
			f.reading.wake()
			f.writing.wake()
		}
	}
	return len(events) == len(room)
}
