package guard

import (
	"slices"
	"sync"
	"weak"

	"tend/internal/threads"
)

// A Source is an env file, a secret or a template, as a start has read it.
type Source struct {
	Path     string
	Shown    string // Shown is the path with its variables unexpanded.
	Absolute string // Absolute is the cleaned, absolute form of Path.
	Writers  Writers
	Err      error
	IsSecret bool

	Result string  // For a template, Result is the absolute path of the file that is made from it.
	Mode   *uint32 // For a template, Mode is the file's permissions. For any other source it is nil.

	text *string
}

// Text returns what the file held.
func (s Source) Text() string { return *s.text }

func (s Source) equals(other Source) bool {
	sameMode := s.Mode == nil || other.Mode == nil || *s.Mode == *other.Mode
	return *s.text == *other.text && (s.Err == nil) == (other.Err == nil) && sameMode
}

// Sources are all the files that one start has read.
type Sources []Source

func (all Sources) find(path string) (Source, bool) {
	i := slices.IndexFunc(all, func(s Source) bool { return s.Path == path })
	if i < 0 {
		return Source{}, false
	}
	return all[i], true
}

// ChangedSince returns the sources that are new or different since an earlier start.
func (all Sources) ChangedSince(earlier Sources) (changed Sources) {
	for _, s := range all {
		if was, found := earlier.find(s.Path); !found || !s.equals(was) {
			changed = append(changed, s)
		}
	}
	return changed
}

// LostSince returns the path of a file that an earlier start could read and this one cannot, or "".
func (all Sources) LostSince(earlier Sources) string {
	for _, s := range all {
		if was, found := earlier.find(s.Path); found && was.Err == nil && s.Err != nil {
			return s.Path
		}
	}
	return ""
}

// A Reader reads the files of one start, or of a load, and records them.
type Reader struct {
	From Sources // A file that is in From is taken from there, and not from the disk.
	Read Sources // Read lists the files that have been read, in order.

	// If Lease is set, each file is read with a timeout, on a thread that is leased to the entry of that name. A read that
	// hangs then fails with threads.ErrNoAnswer.
	Lease string
}

// ReadSource reads a file as ReadFile does, or takes it from r.From, and appends it to r.Read. Any error is in the Source's
// Err. The result points into r.Read, and so is valid only until the next call.
func (r *Reader) ReadSource(path, shown string, limit int) *Source {
	source, isKnown := r.From.find(path)
	if !isKnown {
		source = r.readAnew(path, shown, limit)
	}
	r.Read = append(r.Read, source)
	return &r.Read[len(r.Read)-1]
}

func (r *Reader) readAnew(path, shown string, limit int) Source {
	read := func() Source {
		text, writers, err := ReadFile(path, shown, limit)
		return Source{Path: path, Shown: shown, Absolute: Absolute(path), Writers: writers, Err: err, text: share(path, text)}
	}
	if r.Lease == "" {
		return read()
	}
	source, err := threads.CallWithTimeout(r.Lease, read)
	if err != nil {
		return Source{Path: path, Shown: shown, Err: threads.ErrNoAnswer, text: new("")}
	}
	return source
}

// lastTexts has the text that was last read from each path, as a weak.Pointer[string].
var lastTexts sync.Map

// share returns a pointer to a string that equals text. If the last read of the path gave the same text, and something
// still holds that copy, share returns the pointer to it, so that a hundred instances hold one copy. Package unique would
// do this too, but would copy the text first.
func share(path, text string) *string {
	if last, ok := lastTexts.Load(path); ok {
		if kept := last.(weak.Pointer[string]).Value(); kept != nil && *kept == text {
			return kept
		}
	}
	lastTexts.Store(path, weak.Make(&text))
	return &text
}
