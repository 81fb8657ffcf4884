package logsink

import (
	"bytes"
	"time"

	"tend/internal/procfile"
)

const (
	batchSize   = 256 << 10
	minTagWidth = 10
)

// palette holds the terminal's colour codes. It has no red, which reads as an error.
var palette = [...]string{"36", "33", "32", "35", "34", "96", "93", "92", "95", "94"}

// Color returns the nth of the colours that tell entries apart.
func Color(n int) string { return palette[n%len(palette)] }

// A Style holds the settings that the prefixes of all lines share. A sink's goroutine reads it
// without a lock, so it must not be changed after SetStyle: pass a new one instead.
type Style struct {
	TimeLayout   string // The layout ends in a space, unless it is empty.
	Zone         *time.Location
	TagWidth     int
	Color        string // Color is "auto", "always" or "never".
	NoticeFormat procfile.LogFormat
}

// A Label says whose lines these are, and how they are to be written.
type Label struct {
	Tag, Stream string
	Color       string             // Color is a result of the function Color, or empty for none.
	Format      procfile.LogFormat // If Format is empty, Style.NoticeFormat applies.
	level       Level              // Only a notice has a level.
}

// A Level is the severity of a notice, which is a line of tend's own.
type Level string

const (
	Info  Level = "info"
	Warn  Level = "warn"
	Error Level = "error" // A run, a start or a change has failed.
)

// A batch collects formatted lines for one write. It makes no allocation per line: the prefix is
// made once for each read, and the buffers are reused.
type batch struct {
	lines  []byte
	prefix []byte
	label  Label
}

func (b *batch) setPrefix(l Label, s *Style, toTerminal bool, now time.Time) {
	p := b.prefix[:0]
	now = now.In(s.Zone)
	switch l.Format {
	case procfile.Raw:
	case procfile.JSON:
		p = now.AppendFormat(append(p, `{"time":"`...), "2006-01-02T15:04:05.000Z07:00")
		p = appendAll(p, `","proc":"`, l.Tag, `","stream":"`, l.Stream)
		if l.level != "" {
			p = appendAll(p, `","level":"`, string(l.level))
		}
		p = append(p, `","message":"`...)
	default:
		colored := s.Color == "always" || s.Color == "auto" && toTerminal
		if colored {
			p = appendAll(p, "\x1b[", l.Color, "m")
		}
		p = append(now.AppendFormat(p, s.TimeLayout), l.Tag...)
		for range max(s.TagWidth, minTagWidth) - len(l.Tag) {
			p = append(p, ' ')
		}
		p = append(p, " |"...)
		if colored {
			p = append(p, "\x1b[0m"...)
		}
		p = append(p, ' ')
	}
	b.prefix, b.label = p, l
}

func appendAll(b []byte, texts ...string) []byte {
	for _, text := range texts {
		b = append(b, text...)
	}
	return b
}

func (b *batch) full() bool { return len(b.lines) >= batchSize }

// add formats one line, which comes without its newline.
func (b *batch) add(line []byte) {
	if b.label.Format == procfile.JSON {
		b.addJSON(line)
	} else {
		b.lines = append(append(append(b.lines, b.prefix...), line...), '\n')
	}
}

// addLines formats the whole lines that data starts with, until b is full, and
// returns how many bytes they were.
func (b *batch) addLines(data []byte) (n int) {
	asJSON := b.label.Format == procfile.JSON
	for !b.full() {
		end := n + bytes.IndexByte(data[n:], '\n') + 1
		if end == n {
			break
		}
		if asJSON {
			b.addJSON(data[n : end-1])
		} else {
			b.lines = append(b.lines, b.prefix...)
			b.lines = append(b.lines, data[n:end]...)
		}
		n = end
	}
	return n
}

// take empties the batch and returns its lines, which are valid until the next add.
func (b *batch) take() []byte {
	lines := b.lines
	b.lines = lines[:0]
	if cap(lines) > maxLine && len(lines) < batchSize {
		b.lines = nil // Free a buffer that grew for very long lines.
	}
	return lines
}
