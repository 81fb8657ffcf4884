package threads

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"tend/internal/raw"
)

const (
	// collectedSize is the least memory, in KiB, that tend has after a collection. The first
	// collection allocates the collector's own tables, so below this size a collection would only
	// make tend grow.
	collectedSize = 2048
	// worthTrimming is how many KiB of growth make a collection worth its cost.
	worthTrimming = 128
	// trimDelay lets one collection serve a whole burst of calls to TrimHeapSoon.
	trimDelay = 250 * time.Millisecond
)

var (
	trimPending atomic.Bool
	trimmedSize atomic.Int64 // trimmedSize is what residentSize returned after the last trim.
)

// KeepHeapSmall makes the collector run when the heap reaches 1 MiB, not Go's usual 4. The first
// collection waits for 1.5 MiB, which brings tend to about collectedSize.
func KeepHeapSmall() {
	const firstPercent, laterPercent = 38, 25
	debug.SetGCPercent(firstPercent)
	// The cleanup of an unreachable object runs after the first collection, so it is used to switch to
	// laterPercent then.
	runtime.AddCleanup(new(*int), func(percent int) { debug.SetGCPercent(percent) }, laterPercent)
}

// TrimHeap gives memory back, if tend has grown since the last trim.
func TrimHeap() {
	if residentSize() > max(trimmedSize.Load()+worthTrimming, collectedSize) {
		debug.FreeOSMemory()
		trimmedSize.Store(residentSize())
	}
}

// TrimHeapSoon calls TrimHeap after trimDelay. There is no periodic trim, so an idle tend is never
// woken.
func TrimHeapSoon() {
	if trimPending.Swap(true) {
		return
	}
	time.AfterFunc(trimDelay, func() {
		trimPending.Store(false)
		TrimHeap()
	})
}

// residentSize returns tend's anonymous memory in KiB, or 0 with no /proc.
// Asking the runtime would cost more memory than a trim gives back.
func residentSize() int64 { return raw.ReadNumber("/proc/self/status", "RssAnon:") }
