package main

import (
	"runtime"
	"runtime/debug"
	"sync"
)

// spareThreads, with the one that runs Go code, cover all that can block at
// once: the poller, a write to each of stdout and stderr, and short calls.
const spareThreads = 4

// confineRuntime makes now every thread that tend will need. The Go runtime
// dies when it cannot make one, as it cannot once children have used up the
// pids limit. It never ends an idle thread, so Pdeathsig is safe on any of them.
func confineRuntime() {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(25) // the first collection comes at 1 MiB, not 4
	var parked, released sync.WaitGroup
	parked.Add(spareThreads)
	for range spareThreads {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			parked.Done()
			parked.Wait()
		})
	}
	released.Wait()
}
