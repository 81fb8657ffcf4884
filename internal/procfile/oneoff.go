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

// A Run is what tend run asks for.
type Run struct {
	As      string      // the entry to set the command up as; if empty, the file's defaults
	Argv    []string    // one word that names an entry stands for that entry's command
	After   []string    // the entries to start first; or "none", to wait for nothing at all
	Changes environ.Env // the variables that the caller has set differently from the running container
}

// OneOff returns the plan of tend run. Its last entry is the command, and the
// others are those of run.After. leftOut are the entries that any of them is
// after, and that will not be started.
func (p *Plan) OneOff(run Run) (_ *Plan, leftOut []string, err error) {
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
	e.Where, e.setup, e.Surroundings, e.needsPort = model.Where, model.setup, model.Surroundings, model.PortOf(1) != 0
	e.Kind, e.Critical, e.Restart, e.LogFormat, e.Foreground = Once, true, Never, Inherit, true
	e.Creates = model.Creates // The command runs in any case, but leaves what the first boot has written.
	e.Command = Command{Command: shellwords.Exact(run.Argv)}
	if named != nil {
		e.Command, e.Timeout = named.Command, named.Timeout
		e.StopSignal, e.StopSignalSet, e.SignalTarget = named.StopSignal, named.StopSignalSet, named.SignalTarget
	}
	if named != model { // this command is not the one that writes them
		e.OptionalEnvFiles = nil
	}
	if slices.Equal(run.After, []string{"none"}) {
		run.After, e.After, e.AfterProbes, e.afterRelease = nil, nil, nil, false
	}
	for _, name := range run.After {
		if _, err := p.find(name); err != nil {
			return nil, nil, err
		} else if name == e.Name {
			return nil, nil, fmt.Errorf("the command takes the place of %s, and so cannot be after it", name)
		}
	}
	plan := *p
	plan.MadeFrom, plan.Logger = p, nil
	plan.Override(run.Changes)
	return &plan, plan.startOnly(run.After, e), nil
}

func (p *Plan) find(name string) (*Entry, error) {
	names := namesOf(p.Entries)
	if i := slices.Index(names, name); i >= 0 {
		return p.Entries[i], nil
	}
	return nil, fmt.Errorf("no entry is named %q%s", name, phrase.Hint(name, names))
}

// startOnly leaves in the plan copies of the named entries, each after the one
// before, and then last. It returns the others that any of these is after.
func (p *Plan) startOnly(names []string, last *Entry) (leftOut []string) {
	entries := slices.DeleteFunc(p.InOrder(), func(e *Entry) bool { return !slices.Contains(names, e.Name) })
	p.Entries = nil
	for _, e := range append(entries, last) {
		e = new(*e)
		if e.afterRelease {
			e.After = e.After[:len(e.After)-1]
		}
		leftOut = append(leftOut, e.After...)
		e.Critical = e.Foreground || e.Critical && e.Kind != Once // whose success must not stop tend
		e.MaxRestarts = min(e.MaxRestarts, 2)                     // or the command would wait for ever on one that cannot run
		e.After, e.Count = namesOf(p.Entries), max(e.Count, 1)
		p.Entries = append(p.Entries, e)
	}
	return slices.DeleteFunc(unique(leftOut), func(name string) bool { return slices.Contains(names, name) })
}

// chooseOneOffDefaults gives a command of tend run the defaults of the files with entries, or none if
// those disagree. A file that only amends has a say only if it has such defaults itself.
func (b *builder) chooseOneOffDefaults(documents []*document) {
	shaping := func(doc *document) (lines []string) {
		for _, a := range doc.settings {
			if shapesOneOff(a) {
				lines = append(lines, a.Key+"="+strings.TrimSpace(a.text))
			}
		}
		return lines
	}
	voters := slices.DeleteFunc(slices.Clone(documents), func(doc *document) bool {
		return len(doc.entries) == 0 || !doc.addsEntries && shaping(doc) == nil
	})
	if len(voters) == 0 {
		return
	}
	first := shaping(voters[0])
	switch {
	case slices.ContainsFunc(voters, func(doc *document) bool { return !slices.Equal(shaping(doc), first) }):
		b.plan.defaults = nil
	case len(voters) == 1, first != nil:
		b.plan.defaults = voters[0].defaults
	}
}

// shapesOneOff reports whether a default matters to a command of tend run.
func shapesOneOff(a assignment) bool {
	return slices.Contains([]string{"env", "env-file", "secret", "user", "dir", "umask", "mkdir", "template", "after"}, a.Key)
}

// defaultEntry returns what the file's defaults make of a once entry with no
// settings, under a name that no entry has.
func (p *Plan) defaultEntry() (*Entry, error) {
	if p.defaults == nil {
		return nil, errors.New("the Procfiles have defaults of their own; say whose with --as ENTRY")
	}
	b := (&Loader{}).newBuilder(p)
	d := &draft{Entry: new(p.defaults.early), defaults: b.newDefaults(p.defaults, nil)}
	d.Name, d.Where, d.Kind = "run", "the command line", Once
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
