package supervisor

import (
	"cmp"
	"os"
	"strings"

	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/prepare"
	"tend/internal/procfile"
)

// runOwner owns the calls that prepare a command for tend run. No entry can have its name.
const runOwner = "tend run"

// prepareOneOff answers tend run with a launch, which the client executes
// itself, so that the command has its terminal. args are the entry, if any, the
// command and the client's variables.
func (s *supervisor) prepareOneOff(t *task, args []string) error {
	if len(args) != 3 {
		return exit.Usagef("name a command")
	}
	plan, run := cmp.Or(s.Plan.MadeFrom, s.Plan), procfile.Run{As: args[0], Argv: control.Unpack(args[1])}
	run.Changes.Set(control.Unpack(args[2])...)
	run.Changes = run.Changes.Without(os.Environ())
	files := s.filesOf(runOwner)
	if e := s.entryNamed(cmp.Or(run.As, run.Argv[0])); e != nil {
		files = e.files // its paths are the entry's, and if they hang must take no second thread
	}
	t.begun = true // so that it is not logged: the arguments may hold a password
	var wait fileWait
	var l *prepare.Launch
	var err error
	work := func() { l, err = prepare.OneOff(plan, run, prepare.WasWritten) }
	s.addTask(t, func() progress {
		if p := wait.await(s, files, work); !p.done {
			return p
		}
		if l != nil {
			s.secrets.Add(l.Secrets...)
		}
		if err != nil {
			return progress{err: err}
		}
		t.note = strings.Join(l.Warnings, "; ")
		t.launch = &control.Launch{
			Path: []byte(l.Path), Dir: []byte(l.Dir), Argv: control.Pack(l.Argv), Env: control.Pack(l.Env),
			Credential: l.Credential, Umask: l.Umask,
		}
		return finished()
	})
	return nil
}
