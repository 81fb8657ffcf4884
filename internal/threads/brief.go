package threads

import (
	"context"
	"sync/atomic"
	"time"
)

// briefTimeout is how long Brief waits for its call. It is far more than the call takes unless it hangs, even on a
// starved CPU.
const briefTimeout = 500 * time.Millisecond

var isInBriefCall atomic.Bool

// Brief makes a call that returns at once unless something hangs, and reports whether it returned
// within briefTimeout. It is for the supervisor's loop, which cannot wait for a lease, because a
// lease may be held until the loop has seen its holder's result.
//
// A call that hangs takes a lease afterwards, to account for its thread. Until it returns, Brief
// makes no other call and returns false.
func Brief(call func()) (hasReturned bool) {
	if !isInBriefCall.CompareAndSwap(false, true) {
		return false
	}
	done := make(chan struct{})
	go func() {
		WithoutSignals(call)
		isInBriefCall.Store(false)
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(briefTimeout):
	}
	go func() {
		lease, _ := Acquire(context.Background(), "a brief call") // Acquire fails only when its context ends.
		<-done
		lease.Release()
	}()
	return false
}
