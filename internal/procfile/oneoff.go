package procfile

import (
	"errors"
	"fmt"
	"slices"

	"tend/internal/phrase"
	"tend/internal/shellwords"
)

// OneOff returns the plan of tend run. Its last entry is the command, set up as
// the entry named as is, or else by the file's defaults. The others are what
// that names in after, and what they name. An argv of one word that names an
// entry stands for that entry's command.
func (p *Plan) OneOff(as string, argv []string) (*Plan, error) {
	if len(argv) == 0 || argv[0] == "" {
		return nil, errors.New("the command is missing")
	}
	var named *Entry
	if len(argv) == 1 {
		named = p.find(argv[0])
	}
	model, err := named, error(nil)
	if as != "" {
		if model = p.find(as); model == nil {
			return nil, fmt.Errorf("no entry is named %q%s", as, phrase.Hint(as, namesOf(p.Entries)))
		}
	} else if model == nil {
		if model, err = p.defaultEntry(); err != nil {
			return nil, err
		}
	}

	e := newEntry(model.Name, model.StopTimeout)
	e.Where, e.setup, e.Dir, e.User, e.Folders, e.Templates = model.Where, model.setup, model.Dir, model.User, model.Folders, model.Templates
	e.Umask, e.Port, e.needsPort = model.Umask, model.Port, model.PortOf(1) != 0
	e.After, e.AfterProbes, e.afterRelease, e.ReadyTimeout = model.After, model.AfterProbes, model.afterRelease, model.ReadyTimeout
	e.Kind, e.Critical, e.Restart, e.LogFormat, e.Foreground = Once, true, Never, Inherit, true
	e.Command = Command{Command: shellwords.Exact(argv)}
	if named != nil {
		e.Command, e.Timeout = named.Command, named.Timeout
		e.StopSignal, e.StopSignalSet, e.SignalTarget = named.StopSignal, named.StopSignalSet, named.SignalTarget
	}
	if named != model { // this command is not the one that writes them
		e.optionalEnvFiles = nil
	}
	plan := *p
	plan.Entries, plan.Logger = p.withPrerequisites(e), nil
	return &plan, nil
}

func (p *Plan) find(name string) *Entry {
	if i := slices.IndexFunc(p.Entries, func(e *Entry) bool { return e.Name == name }); i >= 0 {
		return p.Entries[i]
	}
	return nil
}

// shapesOneOff reports whether a default matters to a command of tend run.
func shapesOneOff(a assignment) bool {
	return slices.Contains([]string{"env", "env-file", "secret", "user", "dir", "umask", "mkdir", "template", "after"}, a.setting.Key)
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
	for p.find(d.Name) != nil {
		d.Name += "_"
	}
	b.inherit(d, b.lookupFor(d))
	if len(b.problems) > 0 {
		return nil, b.problems
	}
	return d.Entry, nil
}

// withPrerequisites returns copies of the entries that last names in after,
// directly or through others, and then last.
func (p *Plan) withPrerequisites(last *Entry) []*Entry {
	var entries []*Entry
	for _, e := range p.Entries {
		if e.Name != last.Name {
			entries = append(entries, new(*e))
		}
	}
	entries = append(entries, last)
	for _, e := range entries {
		if e.afterRelease {
			e.After = e.After[:len(e.After)-1]
		}
	}
	needed := setOf(closure(entries, []string{last.Name}, nil))
	entries = slices.DeleteFunc(entries, func(e *Entry) bool { return !needed[e.Name] })
	for _, e := range entries {
		e.After = slices.DeleteFunc(slices.Clone(e.After), func(name string) bool { return !needed[name] })
		if e.afterRelease = e.afterRelease && needed["release"]; e.afterRelease {
			e.After = append(e.After, "release")
		}
	}
	return entries
}
