package prepare

import (
	"path/filepath"
	"slices"
	"strconv"

	"tend/internal/exit"
	"tend/internal/procfile"
)

// OneOff prepares the command of tend run beside a tend that runs plan, and finds
// its program. inUse reports whether a template's destination is a running
// entry's. Its errors have the status that tend run exits with.
func OneOff(plan *procfile.Plan, run procfile.Run, inUse func(path string) bool) (*Launch, error) {
	if caller := run.Changes.Get("TEND_ENTRY"); caller != "" { // has not set what its own entry gave it
		if own, _, err := plan.OneOff(procfile.Run{Argv: []string{caller}}); err == nil {
			n, _ := strconv.Atoi(run.Changes.Get("TEND_INSTANCE"))
			run.Changes = run.Changes.Without(newSetup(own, own.Entries[0], n).Env)
		}
	}
	run.After = nil
	oneOff, _, err := plan.OneOff(run)
	if err != nil {
		return nil, exit.Usagef("%v", err)
	}
	s, unchanged := readSetup(oneOff, oneOff.Entries[0], 1, Options{}), readSetup(plan, oneOff.Entries[0], 1, Options{})
	for i, f := range s.files {
		if s.files[i].inUse = inUse(f.path); s.files[i].inUse && !slices.Contains(unchanged.files, f) {
			s.Fail("template %s: a running entry has this file, and your variables would change it; give the command one of its own", f.shown)
		}
	}
	s.isGuest = true
	l, err := s.start()
	if err == nil {
		err = l.Find()
	}
	if err == nil {
		l.Dir, err = filepath.Abs(l.Dir) // the client may be anywhere
	}
	if err != nil {
		return l, exit.Errorf(exit.StatusOf(err, exit.CannotExecute), "%v", err)
	}
	return l, nil
}
