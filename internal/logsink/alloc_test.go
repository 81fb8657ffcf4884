// The race detector empties a sync.Pool at random, and json.Valid uses one.

//go:build !race

package logsink

import (
	"bytes"
	"testing"

	"tend/internal/procfile"
)

func TestLinesAllocateNothing(t *testing.T) {
	data := bytes.Repeat([]byte("a \"line\" of text\n"+`{"proc":1}`+"\n"), 1000)
	for _, f := range []procfile.LogFormat{procfile.Text, procfile.JSON} {
		var b batch
		lines := lineBuffer{tail: new(Tail)}
		if n := testing.AllocsPerRun(10, func() {
			b.setPrefix(Label{Tag: "web.1", Format: f}, testStyle, false, testTime)
			lines.feed(&b, data[:5005])
			lines.feed(&b, data[5005:])
			b.take()
		}); n > 0 {
			t.Errorf("%s: %v allocations", f, n)
		}
	}
}
