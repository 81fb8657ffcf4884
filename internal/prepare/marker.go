package prepare

import (
	"fmt"

	"tend/internal/shellwords"

	"golang.org/x/sys/unix"
)

// A Marker is the path of a creates setting. While it exists, its entry counts as done.
type Marker struct {
	Shown string // with its variables unexpanded
	Found bool   // it was there when the start was prepared, which is therefore skipped

	path  string
	owner *owner
}

// findMarker looks for the entry's marker. One that may be there, but cannot be
// seen, is an error: to run a first boot again could destroy what that made.
func (s *setup) findMarker(written shellwords.Value) (m *Marker, err error) {
	m = &Marker{Shown: written.String(), owner: s.account.owner}
	if m.path, err = s.expandPath(written); err == nil {
		m.Found, err = m.exists()
	}
	return m, err
}

func (m *Marker) exists() (bool, error) {
	err := unix.Lstat(m.path, new(unix.Stat_t))
	if err == unix.ENOENT {
		return false, nil
	}
	return err == nil, err
}

// Make makes the marker as an empty file, unless the run has made it. It follows
// a run that has exited 0, and may block.
func (m *Marker) Make() error {
	found, err := m.exists()
	if !found && err == nil {
		err = file{path: m.path, mode: 0o644}.write(m.owner)
	}
	if err != nil {
		return fmt.Errorf("creates %s: %w", m.Shown, err)
	}
	return nil
}
