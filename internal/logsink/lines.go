package logsink

import (
	"bytes"
	"sync/atomic"
	"time"
	"unicode/utf8"
)

const (
	maxLine = 1 << 20 // A line of more than maxLine bytes is split, and each part gets its own prefix.

	// maxUnfinished caps the bytes that both sinks together buffer for lines that have no newline
	// yet. Each sink may always buffer minUnfinished, as the other may be stalled and never free its
	// share.
	maxUnfinished = 8 << 20
	minUnfinished = 256 << 10
)

// unfinished is the sum of every sink's unfinished bytes.
var unfinished atomic.Int64

// A lineBuffer cuts one stream into whole lines, whatever size its reads are.
type lineBuffer struct {
	partial   []byte // partial is the start of a line that has no newline yet.
	tail      *Tail  // tail keeps the last lines of the run that is writing.
	continued bool   // An earlier part of this line has been written already.
	trimCR    bool   // Lines may end in CR LF, as on a terminal.
}

// feed adds the complete lines of data to b and to the tail, and keeps an unfinished last line for
// the next call. It stops early if b is full, and returns the part of data that it has not taken.
// data is never longer than maxLine.
func (l *lineBuffer) feed(b *batch, data []byte) []byte {
	for len(data) > 0 && !b.full() {
		if !l.inLine() && !l.trimCR {
			if n := b.addLines(data); n > 0 {
				l.tail.addLines(data[:n])
				data = data[n:]
				continue
			}
		}
		piece, rest, ended := bytes.Cut(data, []byte{'\n'})
		l.partial = append(l.partial, piece...)
		data = rest
		if len(l.partial) > maxLine {
			l.cut(b)
		}
		if ended {
			l.end(b)
		}
	}
	if cap(l.partial) > max(4096, 2*len(l.partial)) {
		l.partial = bytes.Clone(l.partial) // Free a buffer that grew for a long line.
	}
	return data
}

func (l *lineBuffer) inLine() bool { return len(l.partial) > 0 || l.continued }

// end adds the buffered line to b, now that its newline has come. If cut has written all of the line
// already, end adds nothing, so that no empty line appears.
func (l *lineBuffer) end(b *batch) {
	if line := l.trimmed(l.partial); len(line) > 0 || !l.continued {
		l.emit(b, line)
	}
	l.partial, l.continued = l.partial[:0], false
}

// cut adds the unfinished line to b, up to maxLine bytes of it. The rest follows under a new prefix.
func (l *lineBuffer) cut(b *batch) {
	start := wholeRunes(l.partial[:min(len(l.partial), maxLine)])
	if line := l.trimmed(start); len(line) > 0 {
		l.emit(b, line)
		l.continued = true
	}
	l.partial = bytes.Clone(l.partial[len(start):])
}

func (l *lineBuffer) trimmed(line []byte) []byte {
	if l.trimCR {
		return bytes.TrimRight(line, "\r")
	}
	return line
}

func (l *lineBuffer) emit(b *batch, line []byte) {
	b.add(line)
	if !l.continued {
		l.tail.add(line)
	}
}

// shorten returns at most size bytes of text, and cuts no character in two.
func shorten(text []byte, size int) []byte {
	if len(text) <= size {
		return text
	}
	return wholeRunes(text[:size])
}

// wholeRunes returns text without a last character that is incomplete.
func wholeRunes(text []byte) []byte {
	for i := max(len(text)-utf8.UTFMax+1, 0); i < len(text); i++ {
		if !utf8.FullRune(text[i:]) {
			return text[:i]
		}
	}
	return text
}

// addUnfinished records that the sink's unfinished bytes have changed by delta.
func (s *Sink) addUnfinished(delta int) {
	if delta != 0 {
		s.unfinished += int64(delta)
		unfinished.Add(int64(delta))
	}
}

// capUnfinished writes out the longest unfinished lines without waiting for their newlines, until the
// sink buffers no more than unfinishedLimit.
func (s *Sink) capUnfinished() {
	for s.unfinished > s.unfinishedLimit() {
		var longest *Source
		s.mu.Lock()
		for _, src := range s.sources {
			if longest == nil || len(src.lines.partial) > len(longest.lines.partial) {
				longest = src
			}
		}
		s.mu.Unlock()
		s.cut(longest)
	}
}

// unfinishedLimit returns how much of maxUnfinished this sink may use now.
func (s *Sink) unfinishedLimit() int64 {
	forOther := max(unfinished.Load()-s.unfinished, minUnfinished)
	return max(maxUnfinished-forOther, minUnfinished)
}

// cut adds a source's unfinished line to the batch as a line of its own. The rest of that line will
// follow under a new prefix.
func (s *Sink) cut(src *Source) {
	before := len(src.lines.partial)
	s.beginLines(src.label, time.Now())
	src.lines.cut(&s.batch)
	s.addUnfinished(len(src.lines.partial) - before)
	s.writeIfFull()
}
