package prepare

import (
	"errors"

	"tend/internal/account"
	"tend/internal/environ"
	"tend/internal/guard"
	"tend/internal/procfile"
	"tend/internal/shellwords"
)

// A setup holds what is worked out anew for each start of an instance: its variables, user, folders
// and templates. Making one changes nothing on disk. Its methods add their failures to Errors.
type setup struct {
	plan    *procfile.Plan
	entry   *procfile.Entry
	n       int
	options Options

	environ.Environment
	marker       *Marker
	folders      []folder
	results      []resultFile
	reader       guard.Reader
	used         shellwords.Bindings // used has the variables that the templates have looked up, for renderLike.
	takesNoLocks bool                // If takesNoLocks is set, mkdir locks no folder. It is for tend run, as a lock would outlast the command.
	asUser       bool                // asUser is true while the thread has the rights of a user other than root.
}

// newSetup returns a setup of instance n in which only the variables and the user's account are
// worked out. It may read env files and secrets.
func newSetup(plan *procfile.Plan, e *procfile.Entry, n int) *setup {
	return newSetupWith(plan, e, n, Options{})
}

func newSetupWith(plan *procfile.Plan, e *procfile.Entry, n int, o Options) *setup {
	s := &setup{plan: plan, entry: e, n: n, options: o, reader: guard.Reader{From: o.From}}
	s.Environment = plan.EnvironmentOf(e, n).Evaluate(&s.reader)
	return s
}

// readSetup returns a setup of instance n with all that a start needs: its variables and account, its marker, its folders and
// its filled-in templates. It reads files, and changes none.
func readSetup(plan *procfile.Plan, e *procfile.Entry, n int, options Options) *setup {
	s := newSetupWith(plan, e, n, options)
	s.refuseUntrustedVariables()
	secretErrors := s.lookForMarker()
	s.refuseSharedMarker()
	s.listFolders()
	s.renderTemplates()
	switch {
	case !s.isSkipped():
		s.requireSecrets()
	case len(s.results) > 0: // A skipped entry that still writes a template needs its secrets, or the template would get default values.
		s.Errors = append(secretErrors, s.Errors...)
	}
	return s
}

// start does the work of a start on disk: it adds the user's rows to /etc/passwd and /etc/group, makes and chowns the folders,
// and writes the templates' results. It returns the entry's launch, or the setup's first error.
func (s *setup) start() (*Launch, error) {
	if s.Errors == nil {
		s.addRows()
	}
	s.makeFolders()
	for _, f := range s.results {
		s.runStep("template "+f.shown+": ", func() error { return s.write(f) })
	}
	l, err := s.ownLaunch()
	if err != nil {
		return nil, err
	}
	l.Sources = s.reader.Read
	if !s.entry.Foreground {
		l.Marker = s.marker
	}
	return l, nil
}

// addRows gives the user the rows in /etc/passwd and /etc/group that it lacks.
func (s *setup) addRows() {
	err := s.Account.AddRows(s.Env.Get("HOME"))
	_, canGoOn := errors.AsType[*account.NoRowError](err)
	switch {
	case err == nil:
	case !canGoOn:
		s.Fail("%w", err)
	default:
		s.Warn("%v", err)
	}
}

func (s *setup) firstError() error {
	if len(s.Errors) == 0 {
		return nil
	}
	return s.mask(s.Errors[0])
}

var errEmptyPath = errors.New("the path is empty")

// expandPath fills in the variables of a path that a setting names. It fails if a variable has neither a value nor a default,
// comes from an untrusted file, or has quotes around its value, and if the path is empty.
func (s *setup) expandPath(written shellwords.Value) (string, error) {
	path, err := written.ExpandStrictly(s.Lookup)
	if distrust := s.CheckTrust(written); distrust != nil {
		return path, distrust
	}
	switch {
	case err != nil:
		return path, err
	case path == "":
		return "", errEmptyPath
	}
	return path, written.CheckQuotes(s.Lookup)
}
