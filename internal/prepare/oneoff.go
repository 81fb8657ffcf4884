package prepare

import (
	"path/filepath"

	"tend/internal/exit"
	"tend/internal/procfile"
)

// OneOff prepares the command of tend run beside a tend that runs plan, and
// has find look for it. Its errors have the status that tend run exits with.
func OneOff(plan *procfile.Plan, as string, argv []string, find func(l *Launch) error) (*Launch, error) {
	plan, err := plan.OneOff(as, argv)
	if err != nil {
		return nil, exit.Usagef("%v", err)
	}
	l, err := readSetup(plan, plan.Entries[len(plan.Entries)-1], 1).Start()
	if err == nil {
		err = find(l)
	}
	if err == nil {
		l.Dir, err = filepath.Abs(l.Dir) // the client may be anywhere
	}
	if err != nil {
		return l, exit.Errorf(exit.StatusOf(err, exit.CannotExecute), "%v", err)
	}
	return l, nil
}
