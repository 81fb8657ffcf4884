package prepare

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"tend/internal/environ"
	"tend/internal/guard"
	"tend/internal/phrase"
	"tend/internal/procfile"
	"tend/internal/shellwords"
)

// Check tries a start of instance n without changing anything on disk. It returns the files that the start would read, and the
// first error that the start or its probes would meet. It cannot tell whether the folders can be made, or the templates'
// results written. The function find looks for a launch's dir and program.
func Check(plan *procfile.Plan, e *procfile.Entry, n int, find func(l *Launch) error) (guard.Sources, error) {
	s := check(plan, e, n, find)
	return s.reader.Read, s.firstError()
}

// A Finding is an error or a warning that tend check prints about an entry.
type Finding struct {
	Text string
	// Expected marks a finding that does not fail tend check --strict: a warning, or an error that is normal while an
	// image is built, such as a missing secret.
	Expected bool
}

// Review makes the same checks as Check, for an entry's first two instances, and
// returns every error and warning for tend check.
func Review(plan *procfile.Plan, e *procfile.Entry) (findings []Finding) {
	add := func(f Finding) {
		if !slices.Contains(findings, f) {
			findings = append(findings, f)
		}
	}
	for n := 1; n <= min(e.Count, 2); n++ { // The second instance is checked too, as it may clash with the first over a template.
		s := check(plan, e, n, (*Launch).Find)
		for _, warning := range s.Warnings {
			add(Finding{phrase.HidePasswords(warning), true})
		}
		for _, err := range s.Errors {
			missingSecret := errors.Is(err, environ.ErrSecret) && errors.Is(err, fs.ErrNotExist)
			isExpected := missingSecret || isAwaitedFile(err, e) || errors.Is(err, shellwords.ErrUnset)
			add(Finding{s.mask(err).Error(), isExpected})
		}
	}
	return findings
}

// isAwaitedFile reports whether err is about a missing file for which the entry waits with after.
func isAwaitedFile(err error, e *procfile.Entry) bool {
	missing, ok := errors.AsType[*guard.MissingError](err)
	if !ok {
		return false
	}
	probe := missing.Probe()
	// A template's path may have variables, as a probe can be expanded without that file.
	if slices.ContainsFunc(e.Templates, func(t procfile.Template) bool { return t.Source.String() == missing.Shown }) {
		probe = "file:" + missing.Shown
	}
	return slices.ContainsFunc(e.AfterProbes, func(p *procfile.Probe) bool { return p.Shown == probe })
}

func check(plan *procfile.Plan, e *procfile.Entry, n int, find func(l *Launch) error) *setup {
	s := readSetup(plan, e, n, Options{})
	s.refuseClashes()
	if !s.isSkipped() {
		s.checkCommand(&e.Command, find)
	}
	for _, probe := range []*procfile.Probe{e.Ready, e.Health} {
		switch {
		case probe == nil, probe.Notify:
		case probe.Exec != nil:
			s.checkCommand(probe.Exec, find)
		default:
			if _, err := probe.Target(s.Env, s.Secrets...); err != nil {
				s.Fail("%s: %w", probe.Shown, err)
			}
		}
	}
	if e.ReadyIsShared(s.Env) {
		s.Warn("ready: any instance may answer on the port that they share, so this proves nothing about a new one; use notify, or an exec or file probe of its own")
	}
	for _, probe := range e.AfterProbes { // The after probes are checked here, as a load skips one that may depend on an env file or a secret.
		if probe.Exec != nil {
			continue
		}
		target, err := probe.Target(s.Env, s.Secrets...)
		switch {
		case err != nil:
			s.Fail("after %s: %w", probe.Shown, err)
		case target.Skipped != nil:
			s.Warn("it does not wait for %s: %v", probe.Shown, target.Skipped)
		}
	}
	return s
}

// checkCommand records an error if find cannot find a command's dir or program. It does not ask for a dir that the entry's
// mkdir will make, nor for a program with the same base name as a result of its templates.
func (s *setup) checkCommand(command *procfile.Command, find func(l *Launch) error) {
	var jobVariables []string
	if s.entry.Kind == procfile.Tube {
		jobVariables = JobVariables(1, s.entry.Tubes[0], 1)
	}
	l, err := s.launch(command, jobVariables)
	if err == nil {
		if slices.ContainsFunc(s.results, func(f resultFile) bool { return filepath.Base(f.path) == filepath.Base(l.Argv[0]) }) {
			return
		}
		if slices.ContainsFunc(s.folders, func(f folder) bool { return guard.IsWithin(f.path, l.Dir) }) {
			if strings.Contains(l.Argv[0], "/") {
				l.Argv[0] = filepath.Clean(l.Resolve(l.Argv[0]))
			}
			l.Dir = ""
		}
		err = find(l)
	}
	if s.entry.Dir != nil {
		err = s.entry.Dir.Blame(err, s.Lookup)
	}
	if err != nil {
		s.Errors = append(s.Errors, command.Program.Blame(err, s.Lookup))
	}
}
