package threads

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// acquire takes a lease until the test ends.
func acquire(t *testing.T, owner string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	lease, err := Acquire(ctx, owner)
	if err != nil {
		t.Fatalf("%s: got %v, want a lease", owner, err)
	}
	t.Cleanup(lease.Release)
}

func onLease(ctx context.Context, owner string, calls func()) error {
	lease, err := Acquire(ctx, owner)
	if err == nil {
		lease.Run(calls)
		lease.Release()
	}
	return err
}

func expectNoLease(t *testing.T, owner string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := onLease(ctx, owner, func() {}); err != context.DeadlineExceeded {
		t.Errorf("%s: got %v, want it to wait until its deadline", owner, err)
	}
}

func expectLeased(t *testing.T, owner string, d time.Duration, wantOwn, wantAll bool) {
	t.Helper()
	if own, all := LeasedFor(owner, d); own != wantOwn || all != wantAll {
		t.Errorf("%s, for %v: got own %t and all %t, want %t and %t", owner, d, own, all, wantOwn, wantAll)
	}
}

func TestAnOwnerHasOneLease(t *testing.T) {
	acquire(t, "a")
	expectNoLease(t, "a")
	expectLeased(t, "a", 0, true, false)
	expectLeased(t, "a", time.Hour, false, false)
	expectLeased(t, "b", 0, false, false)
	acquire(t, "b")
}

func TestFilesLeaveAThreadForOtherCalls(t *testing.T) {
	for i := range leases {
		acquire(t, fmt.Sprint(i))
	}
	expectNoLease(t, "late")
	expectLeased(t, "late", 0, false, true)
	expectLeased(t, "late", time.Hour, false, false)
	called := false
	Block(func() { called = true })
	if !called {
		t.Error("got no call, want Block to make it")
	}
}

func TestWaitsLeaveNothingBehind(t *testing.T) {
	t.Run("wait", func(t *testing.T) {
		for i := range leases {
			acquire(t, fmt.Sprint(i))
		}
		expectNoLease(t, "0")
		expectNoLease(t, "late")
	})
	if left := len(lockOf("0")) + len(lockOf("late")) + len(heldSince) + len(threadSlots) + len(fileSlots); left != 0 {
		t.Errorf("got %d locks and leases, want none", left)
	}
}

func TestTheWaitForAThreadEndsWithItsContext(t *testing.T) {
	for range blockingThreads {
		t.Cleanup(Borrow())
	}
	expectNoLease(t, "a")
	if left := len(lockOf("a")) + len(fileSlots); left != 0 {
		t.Errorf("got %d locks and leases, want none", left)
	}
}

func TestBlockingCallsAreBounded(t *testing.T) {
	var callers sync.WaitGroup
	var counting sync.Mutex
	inside, most := 0, 0
	count := func(change int) {
		counting.Lock()
		defer counting.Unlock()
		inside += change
		most = max(most, inside)
	}
	call := func() {
		count(1)
		time.Sleep(time.Millisecond)
		count(-1)
	}
	for i := range 50 {
		callers.Go(func() { Block(call) })
		callers.Go(func() { onLease(t.Context(), fmt.Sprint(i), call) })
	}
	callers.Wait()
	if most > blockingThreads {
		t.Errorf("got %d calls at once, want at most %d", most, blockingThreads)
	}
}

func TestAThreadThatMayHangTakesNoSignal(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	blocked := func(sig unix.Signal) bool {
		var mask unix.Sigset_t
		unix.PthreadSigmask(unix.SIG_BLOCK, nil, &mask)
		return mask.Val[0]>>(sig-1)&1 == 1
	}
	Block(func() {
		for sig, want := range map[unix.Signal]bool{unix.SIGTERM: true, unix.SIGCHLD: true, unix.SIGSEGV: false} {
			if got := blocked(sig); got != want {
				t.Errorf("%s: got blocked %t, want %t", unix.SignalName(sig), got, want)
			}
		}
	})
	if blocked(unix.SIGTERM) {
		t.Error("got TERM blocked after the call, want the mask restored")
	}
}

func TestConfineMakesAndEndsThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	before := count()
	for _, total := range []int{before + 20, before + 10} {
		Confine(total)
		if count() != total {
			t.Errorf("got %d threads, want %d", count(), total)
		}
	}
}
