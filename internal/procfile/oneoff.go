package procfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tend/internal/environ"
	"tend/internal/phrase"
	"tend/internal/shellwords"
)

// A OneOffRequest is what tend run asks for.
type OneOffRequest struct {
	// As names the entry whose settings the command gets. If As is empty, the command gets those of the entry that
	// Argv names, or else the file's defaults.
	As      string
	Argv    []string    // Argv is the command. A single word that names an entry stands for that entry's command.
	After   []string    // These entries are started before the command. "none" means to wait for nothing at all.
	Changes environ.Env // Changes has the variables that the caller of tend run has set, and that override the container's.
}

// WaitsForNothing reports whether After is the word none.
func (r OneOffRequest) WaitsForNothing() bool {
	return len(r.After) == 1 && shellwords.IsNone(r.After[0])
}

// OneOff returns the plan of tend run. Its last entry is the command, and the others are those that run.After names. leftOut
// names the entries that the command or those others would normally wait for, but that this plan does not start.
func (p *Plan) OneOff(run OneOffRequest) (_ *Plan, leftOut []string, err error) {
	if len(run.Argv) == 0 || run.Argv[0] == "" {
		return nil, nil, errors.New("the command is missing")
	}
	var named *Entry
	if len(run.Argv) == 1 {
		named, _ = p.find(run.Argv[0])
	}
	model := named
	if run.As != "" {
		model, err = p.find(run.As)
	} else if model == nil {
		model, err = p.defaultEntry()
	}
	if err != nil {
		return nil, nil, err
	}

	e := newEntry(model.Name, model.StopTimeout)
	e.Where = model.Where
	e.earlySettings = model.earlySettings
	e.oneOffSettings = model.oneOffSettings
	e.needsPort = model.PortOf(1) != 0
	e.Kind = Once
	e.Critical = true
	e.Restart = Never
	e.LogFormat = Inherit
	e.Foreground = true
	// The command runs even if the path of creates exists. The path is copied so that the templates which only the
	// first boot writes are not written again.
	e.Creates = model.Creates
	e.Command = Command{Command: shellwords.Exact(run.Argv)}
	if named != nil {
		e.Command, e.Timeout = named.Command, named.Timeout
		e.StopSignal, e.StopSignalSet = named.StopSignal, named.StopSignalSet
		e.SignalTarget = named.SignalTarget
	}
	// OptionalEnvFiles is kept only for an entry's own command, which may be what writes those
	// files. For any other command they must exist.
	if named != model {
		e.OptionalEnvFiles = nil
	}
	if run.WaitsForNothing() {
		run.After = nil
		e.After, e.AfterProbes = nil, nil
		e.afterRelease = false
	}
	for _, name := range run.After {
		if _, err := p.find(name); err != nil {
			return nil, nil, err
		}
		if name == e.Name {
			return nil, nil, fmt.Errorf("the command takes the place of %s, and so cannot be after it", name)
		}
	}
	plan := *p
	plan.MadeFrom = p
	plan.Logger = nil
	plan.Override(run.Changes)
	leftOut = plan.startOnly(run.After, e)
	return &plan, leftOut, nil
}

func (p *Plan) find(name string) (*Entry, error) {
	names := namesOf(p.Entries)
	if i := slices.Index(names, name); i >= 0 {
		return p.Entries[i], nil
	}
	return nil, fmt.Errorf("no entry is named %q%s", name, phrase.Hint(name, names))
}

// startOnly replaces the plan's entries with copies of the named entries, in their order of starting, followed by a copy of the
// entry last. Each copy waits for all the copies before it. startOnly returns the names of the entries that were in a copy's
// after setting, and are no longer in the plan.
func (p *Plan) startOnly(names []string, last *Entry) (leftOut []string) {
	entries := slices.DeleteFunc(p.InOrder(), func(e *Entry) bool { return !slices.Contains(names, e.Name) })
	p.Entries = nil
	for _, e := range append(entries, last) {
		e = new(*e)
		if e.afterRelease {
			e.After = e.After[:len(e.After)-1]
		}
		leftOut = append(leftOut, e.After...)
		// A once entry other than the command loses critical, as its success would otherwise stop tend before the command has run.
		e.Critical = e.Foreground || e.Critical && e.Kind != Once
		// Restarts are limited to two, as the command would otherwise wait for ever for an entry that keeps failing.
		e.MaxRestarts = min(e.MaxRestarts, 2)
		e.After = namesOf(p.Entries)
		e.Count = max(e.Count, 1)
		p.Entries = append(p.Entries, e)
	}
	return slices.DeleteFunc(unique(leftOut), func(name string) bool { return slices.Contains(names, name) })
}

// chooseOneOffDefaults sets plan.defaults, which a command of tend run gets if it names no entry. It compares the files that
// have entries by their defaults for the settings marked forRun. If they disagree, plan.defaults becomes nil, and tend run
// needs --as. If they agree, it becomes the first file's defaults, unless there are several files and none has a default marked
// forRun. A file that only amends entries takes part only if it has such a default.
func (b *builder) chooseOneOffDefaults(documents []*document) {
	candidates := slices.DeleteFunc(slices.Clone(documents), func(doc *document) bool {
		return len(doc.entries) == 0 || !doc.addsEntries && doc.oneOffDefaults() == nil
	})
	if len(candidates) == 0 {
		return
	}
	first := candidates[0].oneOffDefaults()
	disagrees := func(doc *document) bool { return !slices.Equal(doc.oneOffDefaults(), first) }
	switch {
	case slices.ContainsFunc(candidates, disagrees):
		b.plan.defaults = nil
	case len(candidates) == 1, first != nil:
		b.plan.defaults = candidates[0].defaults
	}
}

// oneOffDefaults returns the file's defaults for the settings marked forRun, each as key=value.
func (doc *document) oneOffDefaults() (lines []string) {
	for _, a := range doc.settings {
		if a.forRun {
			lines = append(lines, a.Key+"="+strings.TrimSpace(a.text))
		}
	}
	return lines
}

// defaultEntry returns a once entry that has only the file's defaults, for a command of tend run that names no entry. Its name
// is run, with underscores added if an entry has that name. It fails if the files' defaults disagree.
func (p *Plan) defaultEntry() (*Entry, error) {
	if p.defaults == nil {
		return nil, errors.New("the Procfiles have defaults of their own; say whose with --as ENTRY")
	}
	plan := *p
	plan.Notes = nil // The copy drops Notes, as the builder may append to them, and must not write to the slice that p still uses.
	b := (&Loader{}).newBuilder(&plan)
	d := &draft{Entry: new(p.defaults.early), defaults: b.newDefaults(p.defaults, nil)}
	d.Name = "run"
	d.Where = "the command line"
	d.Kind = Once
	for slices.Contains(namesOf(p.Entries), d.Name) {
		d.Name += "_"
	}
	b.inherit(d, b.lookupFor(d))
	b.chooseShells(d)
	if len(b.problems) > 0 {
		return nil, b.problems
	}
	return d.Entry, nil
}
