package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
)

// Threads for all that can block at once, beside the one that runs Go code.
const (
	wrapThreads      = 2 // the wait for signals, and a short call
	superviseThreads = 6 // those, the poller, a write to each of stdout and stderr, and a second short call
)

// confineRuntime makes now every thread that tend will need. The Go runtime
// dies when it cannot make one, as it cannot once children have used up the
// pids limit. It never ends an idle thread, so Pdeathsig is safe on any of them.
//
// The runtime has no hard limit to set: on a starved CPU, several short calls can
// be stuck at once, and it then makes a thread for each that the spares do not cover.
func confineRuntime(threads int) {
	runtime.GOMAXPROCS(1)
	var parked, released sync.WaitGroup
	parked.Add(threads)
	for range threads {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			parked.Done()
			parked.Wait()
		})
	}
	released.Wait()
}

// shedCores executes tend again with GOMAXPROCS=1 on a host of many cores. The
// runtime has set up memory, and may have started a thread, for each of them
// before main, and gives neither back. Children see the variable as it was.
func shedCores() {
	const saved, fewCores = "TEND_SAVED_GOMAXPROCS", 8
	if was, again := os.LookupEnv(saved); again {
		os.Unsetenv(saved)
		restoreVariable("GOMAXPROCS", was)
		return
	}
	if runtime.GOMAXPROCS(0) <= fewCores {
		return
	}
	if self, err := os.Executable(); err == nil {
		was, set := os.LookupEnv("GOMAXPROCS")
		if set {
			was = "=" + was
		}
		os.Setenv("GOMAXPROCS", "1")
		syscall.Exec(self, os.Args, append(os.Environ(), saved+"="+was))
		restoreVariable("GOMAXPROCS", was) // it failed, and only memory is lost
	}
}

// restoreVariable takes =value, or nothing for a variable that was not set.
func restoreVariable(name, was string) {
	if value, set := strings.CutPrefix(was, "="); set {
		os.Setenv(name, value)
	} else {
		os.Unsetenv(name)
	}
}

// keepHeapSmall makes the first collection come at 1 MiB, not 4.
func keepHeapSmall() { debug.SetGCPercent(25) }

// trimHeap gives back what the boot used, if that was enough for a collection.
// If not, the collector's own tables would take more than it could free.
func trimHeap() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	if stats.NumGC > 0 {
		debug.FreeOSMemory()
	}
}
