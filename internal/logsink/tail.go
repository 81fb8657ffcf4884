package logsink

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

const (
	// TailLines is how many lines a Tail keeps.
	TailLines = 10
	// tailSize is the most bytes that a Tail keeps, newlines included.
	tailSize = 2 << 10
	// tailShare is the size to which a long line is shortened to make room.
	tailShare = tailSize/TailLines - 1
)

// A Tail keeps the last ten lines of a run, in at most 2 KiB. To make them fit
// it shortens long lines, the oldest first. A line loses only its end, so that a secret in it can
// still be recognised and masked. A nil Tail keeps nothing.
type Tail struct {
	mu    sync.Mutex
	text  []byte // text holds the lines, each with its newline.
	sizes []int  // sizes holds each line's length, without the newline.
}

// Lines returns the lines so far, without their newlines.
func (t *Tail) Lines() []string {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sizes == nil {
		return nil
	}
	return strings.Split(string(t.text[:len(t.text)-1]), "\n")
}

// addLines records whole lines, each with its newline. It looks only at the last TailLines of them,
// as no more are kept.
func (t *Tail) addLines(lines []byte) {
	// Move end back to the newline just before the lines that are kept.
	end := len(lines) - 1
	for n := 0; n < TailLines && end >= 0; n++ {
		end = bytes.LastIndexByte(lines[:end], '\n')
	}
	for line := range bytes.Lines(lines[end+1:]) {
		t.add(line[:len(line)-1])
	}
}

// add records one line, which comes without its newline. To make room it drops the oldest line or
// shortens lines.
func (t *Tail) add(line []byte) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.sizes) == TailLines {
		t.text = append(t.text[:0], t.text[t.sizes[0]+1:]...)
		t.sizes = slices.Delete(t.sizes, 0, 1)
	}
	for i, start := 0, 0; i < len(t.sizes) && len(t.text)+len(line) >= tailSize; i++ {
		size := t.sizes[i]
		kept := len(shorten(t.text[start:start+size], tailShare))
		t.text = slices.Delete(t.text, start+kept, start+size)
		t.sizes[i] = kept
		start += kept + 1
	}
	line = shorten(line, tailSize-len(t.text)-1)
	t.text = append(append(t.text, line...), '\n')
	t.sizes = append(t.sizes, len(line))
}
