package supervisor

import (
	"cmp"
	"strings"

	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/prepare"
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
		var err error
		if plan == nil {
			if plan, err = s.Load(); err != nil {
				return func() step { return failWith(exit.Usagef("%v", err)) }
			}
		}
		l, err := prepare.OneOff(plan, args[0], argv, s.Kernel.Find)
		return func() step {
			if l != nil {
				s.secrets.Add(l.Secrets...)
			}
			if err != nil {
				return failWith(err)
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
