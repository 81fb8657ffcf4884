package integration

import (
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestOrphansLeaveNoZombieAndNoLine(t *testing.T) {
	t.Parallel()
	b := boot(t, fmt.Sprintf("d: sleep 1000\nmaker: child orphans %d; sh -c 'sleep 0.1 &'\n once = true", scaled(2000, 10000)))
	b.await("maker.1 exited with status 0")
	b.eventually("only tend and its daemon are left", func() bool {
		return strings.Count(expectRun(t, b.inside("sh", "-c", "echo /proc/[0-9]*"), 0, ""), "/proc/") == 3
	})
	b.expectCount(3, "\n")
}

// Until a program has its handlers the kernel drops what is sent to PID 1, and
// for a moment after that the Go runtime exits by itself. Nothing has been started then.
func TestTermAtAnyMomentOfStartUp(t *testing.T) {
	for i := range 40 {
		b := boot(t, "d[x20]: sleep 1000")
		b.eventually("tend handles TERM", func() bool {
			for spin := time.Now(); time.Since(spin) < time.Second; {
				if strings.HasPrefix(b.procField("Name"), "tend") && b.procField("SigCgt") != strings.Repeat("0", 16) && b.procNumber("Threads") > 1 {
					return true
				}
			}
			return false
		})
		time.Sleep(time.Duration(i*i) * 20 * time.Microsecond) // Each round picks a later moment.
		b.signal(syscall.SIGTERM)
		b.awaitExit()
		if started := b.count("started"); b.cmd.ProcessState.ExitCode() != 0 && b.out.String() != "" || started != b.count("stopped by TERM") {
			t.Fatalf("got %v, %d starts and %d stops; want status 0 or no output, and a stop for each start", b.cmd.ProcessState, started, b.count("stopped by TERM"))
		}
	}
}

func TestTermWhileTheProcfileIsBeingRead(t *testing.T) {
	t.Parallel()
	b := newBox(t, "", "tend", "-f", "-")
	stdin := must(b.cmd.StdinPipe())
	b.start()
	// This is more than the pipe holds, so when the write returns, tend is reading.
	stdin.Write([]byte(strings.Repeat("\n", 500000)))
	b.stop()
}

// tend makes all of its threads at boot.
const fewThreads = 10

func TestThousandInstances(t *testing.T) {
	b := boot(t, "d[x1000]: sleep 1000")
	b.awaitNth(1000, "started")
	if threads := b.procNumber("Threads"); threads > fewThreads && !raced {
		t.Errorf("got %d threads, want at most %d", threads, fewThreads)
	}
	b.run("tend health", 0, "healthy")
	b.stop()
	b.expectCount(1000, "stopped by TERM")
}

func TestRestartsLeakNothing(t *testing.T) {
	b := newBox(t, "restart-delay = 0\nd[x100]: echo line; . ./step\n\nprobed[x5]: sleep 0.05; . ./step\n ready = notify\n health = exec true")
	b.write("step", "")
	b.start()
	holds := 0
	type usage struct{ descriptors, threads, kib int }
	measure := func(restarts int) usage {
		for n := 0; n < restarts; {
			n = min(n+5000, restarts)
			b.eventually(fmt.Sprint(n, " restarts"), func() bool { return strings.Count(b.out.String(), "restarting") >= n })
		}
		b.write("step", "echo held; exec sleep 1000")
		holds++
		b.awaitNth(105*holds, "held$")
		return usage{b.descriptors(), b.procNumber("Threads"), b.procNumber("RssAnon")}
	}
	before := measure(3000) // By then the heap has reached its working size.
	b.write("step", "")
	b.run("tend signal TERM", 0, "")
	after := measure(scaled(7000, 100000))
	t.Logf("went from %+v to %+v", before, after)
	if change := after.descriptors - before.descriptors; change < -1 || change > 1 { // The last client may not have left yet.
		t.Errorf("got %d descriptors, want within 1 of %d", after.descriptors, before.descriptors)
	}
	if after.threads > fewThreads && !raced {
		t.Errorf("got %d threads, want at most %d", after.threads, fewThreads)
	}
	if limit := before.kib + 1500; after.kib > limit && !raced {
		t.Errorf("got %d KiB, want at most %d", after.kib, limit)
	}
}

func TestNoticesBehindAStalledReaderAreCounted(t *testing.T) {
	b := newBox(t, "flood: yes\ntypo[x1000][@every 100ms]: nope\n log-format = inherit\nmark[@every 100ms]: echo >> ticks")
	r, w := pipe(t)
	b.cmd.Stdout, b.cmd.Stderr = w, w
	b.start()
	w.Close()
	b.eventually("more notices than the queue holds", func() bool { return len(b.read("ticks")) > 40 })
	b.run("tend stop flood typo", 0, "")
	go io.Copy(b.out, r)
	b.await(`dropped \d+ notices while stdout was stalled`)
	b.stop()
}
