package prepare

import (
	"encoding/binary"
	"testing"

	"golang.org/x/sys/unix"
)

// A further instance must know that the first has the same result, which needs no second reading if the variables are the same.
func TestAFurtherInstanceFillsInItsTemplateOnce(t *testing.T) {
	inFolder(t, `echo '${A} "${PW}"' > in`)
	plan, e := load(t, "web[x3]: /bin/true\n secret = PW\n template = in out", "A=1", "PW=a b")
	reads := countReads(t, "in")
	for n := 1; n <= e.Count; n++ {
		if _, err := Start(plan, e, n, Options{}); err != nil {
			t.Fatal(err)
		}
		if got := reads(); got != 1 {
			t.Errorf("instance %d read its template %d times, want once", n, got)
		}
	}
	expectContent(t, "out", "1 \"a b\"\n")
}

// countReads returns a function that says how often a file was read since its last call.
func countReads(t *testing.T, path string) func() int {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(fd) })
	// The kernel merges equal events that follow each other, so the opens are watched too.
	if _, err := unix.InotifyAddWatch(fd, path, unix.IN_OPEN|unix.IN_ACCESS); err != nil {
		t.Fatal(err)
	}
	return func() (count int) {
		var event [unix.SizeofInotifyEvent]byte
		for {
			if _, err := unix.Read(fd, event[:]); err != nil {
				return count
			}
			const maskOffset = 4
			if binary.NativeEndian.Uint32(event[maskOffset:]) == unix.IN_ACCESS {
				count++
			}
		}
	}
}
