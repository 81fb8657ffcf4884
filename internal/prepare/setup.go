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
	takesNoLocks bool                // With takesNoLocks, mkdir locks no folder. A lock would outlast the command of a tend run.
	asUser       bool                // asUser is true while the thread has the rights of a user other than root.
}

// newSetup returns a setup that has its variables and its account.
func newSetup(plan *procfile.Plan, e *procfile.Entry, n int) *setup {
	return newSetupWith(plan, e, n, Options{})
}

func newSetupWith(plan *procfile.Plan, e *procfile.Entry, n int, o Options) *setup {
	s := &setup{plan: plan, entry: e, n: n, options: o, reader: guard.Reader{From: o.From}}
	s.Environment = plan.EnvironmentOf(e, n).Evaluate(&s.reader)
	return s
}

// readSetup returns a setup that also has its marker, its folders and its filled-in templates.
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

// start makes the folders, writes the results and returns the entry's launch.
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

// expandPath fills in a path that a setting names.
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
