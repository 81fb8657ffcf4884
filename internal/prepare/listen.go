package prepare

import (
	"errors"
	"slices"
	"strings"

	"tend/internal/exit"
	"tend/internal/guard"
	"tend/internal/procfile"
	"tend/internal/sock"
)

// Listen returns the socket of an entry's listen. One that is a file is made once
// the folders above it are, and the guard has passed its path. Errors in the
// rest of the entry are left to its start, as a once entry may yet mend them.
func Listen(plan *procfile.Plan, e *procfile.Entry) (fd int, err error) {
	path := e.Listen.Addr
	if e.Listen.Network != "unix" || path[0] == '@' {
		return sock.Listen(*e.Listen)
	}
	s := newSetup(plan, e, 1)
	s.listFolders()
	s.folders = slices.DeleteFunc(s.folders, func(f folder) bool { return f.Action == procfile.Chown || !guard.IsWithin(path, f.path) })
	s.Errors = nil
	// The load has filled in the path with no guard, so the same must come out here.
	written := e.Expanded["listen"]
	text, _ := written.Expand(s.Lookup)
	if now, _ := procfile.ParseAddress(strings.TrimSpace(text), ""); written.HasVariables() && now.Addr != path {
		return 0, errors.New("its variables have changed since the load")
	} else if err := s.CheckTrust(written); err != nil {
		return 0, err
	}
	if s.makeFolders(); s.Errors != nil {
		return 0, &exit.Error{Status: exit.CannotExecute, Cause: s.firstError()}
	}
	s.touch("", func() error {
		w, _, err := guard.WalkTo(path, false)
		defer w.Close()
		if w.HasPlantedLink() {
			return guard.ErrPlanted
		}
		if err == nil {
			fd, err = sock.Listen(*e.Listen)
		}
		return err
	})
	return fd, s.firstError()
}
