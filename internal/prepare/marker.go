package prepare

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"tend/internal/environ"
	"tend/internal/guard"
	"tend/internal/procfile"
	"tend/internal/shellwords"
)

// A Marker is the path of a creates setting. While it exists, its entry counts as done.
type Marker struct {
	Shown string // Shown is the path with its variables unexpanded.
	Found bool   // The path existed when the start was prepared, so the start is skipped.

	path  string
	setup *setup
}

// findMarker looks for the entry's marker. If it cannot tell whether the marker exists, it
// fails, because running a first-boot step again could destroy what that step has made.
func (s *setup) findMarker() *Marker {
	written := s.entry.Creates
	m := &Marker{Shown: written.String(), setup: s}
	s.runStep("creates "+m.Shown+": ", func() (err error) {
		m.path, err = s.expandPath(*written)
		if err != nil {
			return err
		}
		err = unix.Lstat(m.path, new(unix.Stat_t))
		if err == unix.ENOENT {
			return nil
		}
		m.Found = err == nil
		return err
	})
	return m
}

// lookForMarker looks for the path of the entry's creates setting, and sets s.marker. It does nothing if creates is unset or
// none, or if the setup has an error other than an unreadable secret that the path does not use.
//
// If the marker exists, the entry is skipped, and may no longer need its secrets. So their errors are
// removed from s.Errors, and returned. For tend run, whose command runs in any case, the errors stay, and a
// marker that cannot be checked counts as found.
func (s *setup) lookForMarker() (secretErrors []error) {
	if s.entry.Creates == nil {
		return nil
	}
	if path, err := s.expandPath(*s.entry.Creates); err == nil && shellwords.IsNone(path) {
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

// isSkipped reports whether the entry's command is skipped because the path of its creates setting exists.
// The command of tend run is never skipped.
func (s *setup) isSkipped() bool { return s.marker != nil && s.marker.Found && !s.entry.Foreground }

// refuseSharedMarker fails if an instance has the same marker as instance 1, as one of the two would be skipped.
func (s *setup) refuseSharedMarker() {
	if s.marker == nil || s.n == 1 || s.Errors != nil {
		return
	}
	first, _ := newSetup(s.plan, s.entry, 1).expandPath(*s.entry.Creates) // An error is ignored here, as the start of instance 1 reports it.
	if first == s.marker.path {
		s.Fail("creates %s: %w", s.marker.Shown, procfile.ErrSharedMarker)
	}
}

// firstBootResult reports whether a template's result is written at the first boot only. That is so if the entry has a creates
// setting, and the result is the path of that setting or is on a volume. isLeft is true if, in addition, the result and that
// path both exist already. The result is then left as it is, as someone may have edited it.
func (s *setup) firstBootResult(t procfile.Template) (isFirstBootOnly, isLeft bool) {
	dest, err := s.expandPath(t.Dest)
	if s.marker == nil || err != nil {
		return false, false
	}
	w, found, err := guard.WalkTo(dest, false)
	defer w.Release()
	isFirstBootOnly = guard.Absolute(dest) == guard.Absolute(s.marker.path) || w.IsOnVolume()
	mayExist := found != nil || err != nil
	return isFirstBootOnly, isFirstBootOnly && mayExist && s.marker.Found
}

// Exists reports whether the marker is there now. It may block.
func (m *Marker) Exists() bool {
	s := *m.setup
	return s.findMarker().Found
}

// Make makes the marker as an empty file, unless the run has made it. It is called
// after a run has exited 0, and may block.
func (m *Marker) Make() error {
	s := *m.setup
	if !s.findMarker().Found {
		s.runStep("creates "+m.Shown+": ", func() error {
			return s.write(resultFile{path: m.path, mode: procfile.Mode{Bits: 0o644}})
		})
	}
	return s.firstError()
}
