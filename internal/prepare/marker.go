package prepare

import (
	"cmp"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"tend/internal/environ"
	"tend/internal/guard"
	"tend/internal/procfile"
)

// A Marker is the path of a creates setting. While it exists, its entry counts as done.
type Marker struct {
	Shown string // This has its variables unexpanded.
	Found bool   // It was there when the start was prepared, which is therefore skipped.

	path  string
	setup *setup
}

// findMarker looks for the entry's marker. One that may be there, but cannot be
// seen, is an error: to run a first boot again could destroy what that made.
func (s *setup) findMarker() *Marker {
	written := s.entry.Creates
	m := &Marker{Shown: written.String(), setup: s}
	s.touch("creates "+m.Shown+": ", func() (err error) {
		m.path, err = s.expandPath(*written)
		if err = cmp.Or(err, unix.Lstat(m.path, new(unix.Stat_t))); err == unix.ENOENT {
			return nil
		}
		m.Found = err == nil
		return err
	})
	return m
}

// lookForMarker sets the setup's marker. If the entry is skipped, it takes out the errors of secrets that cannot be read, and returns
// them: those may be for the first boot alone. For tend run, whose command runs in any case, a marker that cannot be seen counts as found.
func (s *setup) lookForMarker() (secretErrors []error) {
	if s.entry.Creates == nil {
		return nil
	}
	isMissing := func(name string) bool { return s.Missing(name) != nil }
	isOther := func(err error) bool { return !errors.Is(err, environ.ErrSecret) }
	if slices.ContainsFunc(s.Errors, isOther) || s.Errors != nil && slices.ContainsFunc(s.entry.Creates.Names(s.Lookup), isMissing) {
		return nil
	}
	search := *s
	search.Errors = nil
	s.marker = search.findMarker()
	s.marker.setup = s
	switch {
	case s.entry.Foreground:
		s.marker.Found = s.marker.Found || search.Errors != nil
	case s.marker.Found:
		secretErrors = s.Errors
		s.Errors = nil
	default:
		s.Errors = append(s.Errors, search.Errors...)
	}
	return secretErrors
}

// isSkipped reports whether the entry's command is not to run. That of tend run always is.
func (s *setup) isSkipped() bool { return s.marker != nil && s.marker.Found && !s.entry.Foreground }

// refuseSharedMarker fails an instance whose marker is the first one's too, as one of them would be skipped.
func (s *setup) refuseSharedMarker() {
	if s.marker == nil || s.n == 1 || s.Errors != nil {
		return
	}
	first, _ := newSetup(s.plan, s.entry, 1).expandPath(*s.entry.Creates) // That instance reports its own error.
	if first == s.marker.path {
		s.Fail("creates %s: %w", s.marker.Shown, procfile.ErrSharedMarker)
	}
}

// firstBootResult reports whether the result of a template is for the first boot alone, as it is if it is the entry's
// marker or is on a volume. Once the marker exists, such a result is left as it is, since someone may have edited it.
func (s *setup) firstBootResult(t procfile.Template) (isFirstBoots, isLeft bool) {
	dest, err := s.expandPath(t.Dest)
	if s.marker == nil || err != nil {
		return false, false
	}
	w, found, err := guard.WalkTo(dest, false)
	defer w.Close()
	isFirstBoots = guard.Absolute(dest) == guard.Absolute(s.marker.path) || w.IsOnVolume()
	mayExist := found != nil || err != nil
	return isFirstBoots, isFirstBoots && mayExist && s.marker.Found
}

// Exists reports whether the marker is there now. It may block.
func (m *Marker) Exists() bool {
	s := *m.setup
	return s.findMarker().Found
}

// Make makes the marker as an empty file, unless the run has made it. It follows
// a run that has exited 0, and may block.
func (m *Marker) Make() error {
	s := *m.setup
	if !s.findMarker().Found {
		s.touch("creates "+m.Shown+": ", func() error {
			return s.write(file{path: m.path, mode: procfile.Mode{Bits: 0o644}})
		})
	}
	return s.firstError()
}
