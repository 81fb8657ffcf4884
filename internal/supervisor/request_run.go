package supervisor

import (
	"cmp"
	"path/filepath"
	"strings"

	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/prepare"
	"tend/internal/procfile"
)

// runOwner owns the calls that prepare a command for tend run. No entry can have its name.
const runOwner = "tend run"

// prepareOneOff answers tend run with a launch, which the client executes
// itself, so that the command has its terminal. args are the entry, if any, and
// then the command.
func (s *supervisor) prepareOneOff(t *task, args []string) error {
	if len(args) < 2 {
		return exit.Usagef("name a command")
	}
	plan, argv := s.Plan, control.Unpack(args[1])
	if s.foreground != nil {
		plan = nil // it has only what that command is after
	}
	files := s.filesOf(runOwner)
	if e := s.entryNamed(cmp.Or(args[0], argv[0])); e != nil {
		files = e.files // its paths are the entry's, and if they hang must take no second thread
	}
	t.begun = true // so that it is not logged: the arguments may hold a password
	s.addTask(t, s.offLoop(files, func() func() step {
		l, err := s.launchOneOff(plan, args[0], argv)
		return func() step {
			if l != nil {
				s.secrets.Add(l.Secrets...)
			}
			if err != nil {
				return failWith(exit.Errorf(exit.StatusOf(err, exit.CannotExecute), "%v", err))
			}
			t.note = strings.Join(l.Warnings, "; ")
			t.launch = &control.Launch{
				Path: []byte(l.Path), Dir: []byte(l.Dir), Argv: control.Pack(l.Argv), Env: control.Pack(l.Env),
				Credential: l.Credential, Umask: l.Umask,
			}
			return finished
		}
	}, nil))
	return nil
}

// launchOneOff prepares a command by plan, or if that is nil by the files. It may block.
func (s *supervisor) launchOneOff(plan *procfile.Plan, as string, argv []string) (l *prepare.Launch, err error) {
	if plan == nil {
		plan, err = s.Load()
	}
	if err == nil {
		plan, err = plan.OneOff(as, argv)
	}
	if err != nil {
		return nil, exit.Usagef("%v", err)
	}
	e := plan.Entries[len(plan.Entries)-1]
	e.Foreground = false // its stdio is the client's, not tend's
	if l, err = prepare.Start(plan, e, 1); err != nil {
		return nil, err
	}
	if err = s.Kernel.Find(l); err == nil {
		l.Dir, err = filepath.Abs(l.Dir) // the client may be anywhere
	}
	return l, err
}
