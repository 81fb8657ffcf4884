package prepare

import (
	"fmt"
	"unique"

	"tend/internal/procfile"
	"tend/internal/shellwords"

	"golang.org/x/sys/unix"
)

// A Marker is the path of a creates setting. While it exists, its entry counts as done.
type Marker struct {
	Shown string // with its variables unexpanded
	Found bool   // it was there when the start was prepared, which is therefore skipped

	path  string
	setup *setup
}

// findMarker looks for the entry's marker. One that may be there, but cannot be
// seen, is an error: to run a first boot again could destroy what that made.
func (s *setup) findMarker(written shellwords.Value) (m *Marker, err error) {
	m = &Marker{Shown: written.String(), setup: s}
	if m.path, err = s.expandPath(written); err == nil {
		err = s.account.try(m.look)
	}
	return m, err
}

func (m *Marker) look(uint32) error {
	err := unix.Lstat(m.path, new(unix.Stat_t))
	if m.Found = err == nil; err == unix.ENOENT {
		return nil
	}
	return err
}

// Make makes the marker as an empty file, unless the run has made it. It follows
// a run that has exited 0, and may block.
func (m Marker) Make() error {
	err := m.setup.account.try(func(self uint32) error {
		if err := m.look(self); err != nil || m.Found {
			return err
		}
		return m.setup.write(file{path: m.path, content: unique.Make(""), mode: procfile.Mode{Bits: 0o644}}, new(Launch))
	})
	if err != nil {
		return fmt.Errorf("creates %s: %w", m.Shown, err)
	}
	return nil
}
