package prepare

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"tend/internal/exit"
	"tend/internal/procfile"
)

// Listen has bind make the socket file of an entry's listen, once the folders
// above that are made and the guard has passed the path. Errors in the rest of
// the entry are left to its start, as a once entry may yet mend them.
func Listen(plan *procfile.Plan, e *procfile.Entry, bind func() error) error {
	s, path := newSetup(plan, e, 1), e.Listen.Addr
	text, err := s.Trusted(e.ListenAs.Expand)
	if now, _ := procfile.ParseAddress(strings.TrimSpace(text), ""); err != nil || now.Addr != path {
		return s.mask(cmp.Or(err, s.firstError(), errors.New("its variables have changed since the load")))
	}
	s.listFolders()
	s.folders = slices.DeleteFunc(s.folders, func(f folder) bool { return f.action == procfile.Chown || !isWithin(path, f.path) })
	if err := s.makeFolders(new(Launch)); err != nil {
		return &exit.Error{Status: exit.CannotExecute, Cause: err}
	}
	return s.account.try(func(uint32) error {
		w, err := startWalk(path)
		if err != nil {
			return err
		}
		defer w.close()
		if _, err := w.advance(false); err != nil {
			return err
		} else if len(w.planters) > 0 {
			return errPlanted
		}
		return bind()
	})
}
