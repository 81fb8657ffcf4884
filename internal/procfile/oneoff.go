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
	As      string      // The command gets this entry's settings, or the file's defaults if As is empty.
	Argv    []string    // A single word that names an entry stands for that entry's command.
	After   []string    // These entries are started before the command. "none" means to wait for nothing at all.
	Changes environ.Env // The caller has set these variables differently from the running container.
}

// WaitsForNothing reports whether After is the word none.
func (r OneOffRequest) WaitsForNothing() bool {
	return len(r.After) == 1 && shellwords.IsNone(r.After[0])
}

// OneOff returns the plan of tend run. Its last entry is the command, and the
// others are those of run.After. leftOut names the entries that one of them
// would wait for, but that will not be started.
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
	e.Creates = model.Creates // The command runs even if this path exists, but templates for the first boot are then not written again.
	e.Command = Command{Command: shellwords.Exact(run.Argv)}
	if named != nil {
		e.Command, e.Timeout = named.Command, named.Timeout
		e.StopSignal, e.StopSignalSet = named.StopSignal, named.StopSignalSet
		e.SignalTarget = named.SignalTarget
	}
	if named != model { // An env file may be missing only for the entry's own command, which may be what writes it.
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

// startOnly replaces the plan's entries with copies of the named ones and then of last, each of which
// waits for those before it. It returns the other entries that any of them would have waited for.
func (p *Plan) startOnly(names []string, last *Entry) (leftOut []string) {
	entries := slices.DeleteFunc(p.InOrder(), func(e *Entry) bool { return !slices.Contains(names, e.Name) })
	p.Entries = nil
	for _, e := range append(entries, last) {
		e = new(*e)
		if e.afterRelease {
			e.After = e.After[:len(e.After)-1]
		}
		leftOut = append(leftOut, e.After...)
		// The success of a once entry must not stop tend before the command has run.
		e.Critical = e.Foreground || e.Critical && e.Kind != Once
		// Without a limit, the command would wait for ever for an entry that cannot run.
		e.MaxRestarts = min(e.MaxRestarts, 2)
		e.After = namesOf(p.Entries)
		e.Count = max(e.Count, 1)
		p.Entries = append(p.Entries, e)
	}
	return slices.DeleteFunc(unique(leftOut), func(name string) bool { return slices.Contains(names, name) })
}

// chooseOneOffDefaults gives a command of tend run the defaults of the files with entries, or none if
// those files disagree on a setting marked forRun. A file that only amends is ignored, unless it has a default for such a setting.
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

// defaultEntry returns what the file's defaults make of a once entry with no
// settings, under a name that no entry has.
func (p *Plan) defaultEntry() (*Entry, error) {
	if p.defaults == nil {
		return nil, errors.New("the Procfiles have defaults of their own; say whose with --as ENTRY")
	}
	plan := *p
	plan.Notes = nil // The builder may add notes, and must not write to the slice of p, which is in use.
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
