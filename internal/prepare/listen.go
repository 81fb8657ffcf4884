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

// Listen opens the socket of an entry's listen setting. For a socket file, it first makes the entry's
// folders above that file, and checks the path for planted links. Errors in the rest of
// the entry are left to its start, as a once entry may yet mend them.
func Listen(plan *procfile.Plan, e *procfile.Entry) (fd int, err error) {
	path := e.Listen.Addr
	if e.Listen.Network != "unix" || path[0] == '@' {
		return sock.Listen(*e.Listen)
	}
	s := newSetup(plan, e, 1)
	s.listFolders()
	s.folders = slices.DeleteFunc(s.folders, func(f folder) bool { return f.Action == procfile.Chown || !guard.IsWithin(path, f.path) })
	s.Errors = nil
	// The socket's path must use no variable from an untrusted file, which the load did not check when it filled the path in.
	// CheckTrust sees only the variables as they are now, so they must first be shown to give the same path.
	written := e.Expanded["listen"]
	text, _ := written.Expand(s.Lookup)
	now, _ := procfile.ParseAddress(strings.TrimSpace(text), "")
	if written.HasVariables() && now.Addr != path {
		return 0, errors.New("its variables have changed since the load")
	}
	if err := s.CheckTrust(written); err != nil {
		return 0, err
	}
	s.makeFolders()
	if s.Errors != nil {
		return 0, &exit.Error{Status: exit.CannotExecute, Cause: s.firstError()}
	}
	s.runStep("", func() error {
		w, _, err := guard.WalkTo(path, false)
		defer w.Release()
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
