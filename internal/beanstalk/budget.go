package beanstalk

import (
	"slices"
	"sync"
)

// A Budget bounds the total size, in bytes, of the job bodies that are held at once. Workers are
// served in the order in which they ask.
type Budget struct {
	Size int64

	mu      sync.Mutex
	used    int64
	waiting []*share
}

// A share is the part of a budget that one body takes. The zero value takes none.
type share struct {
	size    int64
	granted chan struct{} // granted is closed when the share is granted.
}

// request joins the queue for a share of size bytes, and reports whether the share was granted at once. If not, the caller
// waits on the share's granted channel. A size above the whole budget gets an empty share, which is never granted.
func (b *Budget) request(size int64) (room *share, granted bool) {
	if size > b.Size {
		return new(share), false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	room = &share{size, make(chan struct{})}
	b.waiting = append(b.waiting, room)
	b.grant()
	return room, len(b.waiting) == 0
}

// release gives a share back, or takes it out of the queue.
func (b *Budget) release(room *share) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.waiting, room); i >= 0 {
		b.waiting = slices.Delete(b.waiting, i, i+1)
	} else {
		b.used -= room.size
	}
	b.grant()
}

func (b *Budget) grant() {
	for len(b.waiting) > 0 && b.used+b.waiting[0].size <= b.Size {
		b.used += b.waiting[0].size
		close(b.waiting[0].granted)
		b.waiting = slices.Delete(b.waiting, 0, 1)
	}
}
