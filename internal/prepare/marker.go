package prepare

import (
	"fmt"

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
func (s *setup) findMarker() error {
	if s.entry.Creates == nil {
		return nil
	}
	m := &Marker{Shown: s.entry.Creates.String(), owner: s.account.owner}
	s.marker = m
	return s.touch("creates "+m.Shown, func() (err error) {
		if m.path, err = expandPath(*s.entry.Creates, s.env); err == nil {
			m.Found, err = m.exists()
		}
		return err
	})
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
		err = file{path: m.path, mode: 0o644, source: new(unix.Stat_t)}.write(m.owner)
	}
	if err != nil {
		return fmt.Errorf("creates %s: %w", m.Shown, err)
	}
	return nil
}
