package prepare

import (
	"path/filepath"
	"slices"
	"strconv"

	"tend/internal/exit"
	"tend/internal/procfile"
)

// OneOff prepares the command of tend run while another tend runs plan, and finds its
// program. inUse reports whether a running entry uses the file at a template's destination.
// An error carries the status that tend run exits with.
func OneOff(plan *procfile.Plan, run procfile.OneOffRequest, inUse func(path string) bool) (*Launch, error) {
	if caller := run.Changes.Get("TEND_ENTRY"); caller != "" { // When an entry calls tend run, the variables that it inherited are not overrides.
		if own, _, err := plan.OneOff(procfile.OneOffRequest{Argv: []string{caller}}); err == nil {
			n, _ := strconv.Atoi(run.Changes.Get("TEND_INSTANCE"))
			run.Changes = run.Changes.Without(newSetup(own, own.Entries[0], n).Env)
		}
	}
	run.After = nil
	oneOff, _, err := plan.OneOff(run)
	if err != nil {
		return nil, exit.Usagef("%v", err)
	}
	s := readSetup(oneOff, oneOff.Entries[0], 1, Options{})
	withoutOverrides := readSetup(plan, oneOff.Entries[0], 1, Options{})
	for i, f := range s.results {
		s.results[i].inUse = inUse(f.path)
		if s.results[i].inUse && !slices.Contains(withoutOverrides.results, f) {
			s.Fail("template %s: a running entry has this file, and your variables would change it; give the command one of its own", f.shown)
		}
	}
	s.takesNoLocks = true
	l, err := s.start()
	if err == nil {
		err = l.Find()
	}
	if err == nil {
		l.Dir, err = filepath.Abs(l.Dir) // Dir is made absolute, as the client that runs the command may have another working directory.
	}
	if err != nil {
		return l, exit.Errorf(exit.StatusOf(err, exit.CannotExecute), "%v", err)
	}
	return l, nil
}
