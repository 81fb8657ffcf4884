package logsink

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTailHoldsTheStartOfTheLastTenLines(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var all []string
		for i := range 1 + r.IntN(30) {
			all = append(all, fmt.Sprint(i, strings.Repeat("é", r.IntN(2000)>>r.IntN(12))))
		}
		var (
			b     batch
			tail  Tail
			lines = lineBuffer{tail: &tail}
		)
		for data := []byte(strings.Join(all, "\n") + "\n"); len(data) > 0; {
			n := min(1+r.IntN(5000), len(data))
			lines.feed(&b, data[:n])
			b.take()
			data = data[n:]
		}
		got, want := tail.Lines(), all[max(len(all)-TailLines, 0):]
		if size := len(strings.Join(got, "\n")); len(got) != len(want) || size >= tailSize {
			t.Fatalf("got %d lines in %d bytes, want %d in under %d", len(got), size, len(want), tailSize)
		}
		for i, line := range got {
			if !strings.HasPrefix(want[i], line) || !utf8.ValidString(line) || len(line) < min(len(want[i]), tailShare-1) {
				t.Fatalf("got %q, want the start of %q", line, want[i])
			}
		}
	}
}

func TestTailHasNoLaterPartOfACutLine(t *testing.T) {
	var (
		b     batch
		tail  Tail
		lines = lineBuffer{tail: &tail}
	)
	lines.feed(&b, []byte("password sec"))
	lines.cut(&b)
	lines.feed(&b, []byte("ret\nnext\n"))
	if got, want := tail.Lines(), []string{"password sec", "next"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
