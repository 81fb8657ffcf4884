package procfile

import (
	"cmp"
	"fmt"
	"slices"

	"tend/internal/phrase"
	"tend/internal/shellwords"
)

// A draft is an entry that the load is still building, with the text and the places that it is built from.
type draft struct {
	*Entry
	place // The embedded place is where the entry's command is written.
	header
	defaults *defaults
	own      []assignment // These settings stand under the entry, or come from its amendments.

	countAt, scheduleAt place
	declaredAt          place        // This is where the entry was last declared or amended.
	declaredIn          *document    // This is the last file that declares or amends the entry.
	addedAfter          []assignment // These are the after settings of amendments.

	defaultAfters      []*defaultAfter
	isAwaitedByDefault bool // A default after setting names this entry, or names another that waits for it, directly or not.
}

// declare makes a draft of each new entry in one file, and applies the file's amendments to the entries of earlier files.
func (b *builder) declare(doc *document) {
	isEarlier := func(name string) bool { return b.byName[name] != nil && b.byName[name].declaredIn != doc }
	if len(doc.entries) > MaxInstances {
		b.problem(doc.entries[MaxInstances].place, "over the limit of %d entries", MaxInstances)
		return
	}
	for _, decl := range doc.entries {
		command, commandErr := shellwords.Parse(decl.command)
		h, err := parseHeader(decl.header)
		if err == nil && !isEarlier(h.name) {
			h, err = h.cutCountFromName(command.Source)
		}
		if commandErr == shellwords.ErrNoCommand {
			commandErr = b.checkAmends(h.name, isEarlier(h.name))
		}
		err = cmp.Or(err, commandErr)
		if err != nil {
			b.problem(decl.place, "%v", err)
		} else if startsWithSchedule(command.Source) {
			b.problem(decl.place, crontabAdvice)
		}
		if h.countWasInName {
			b.note(fmt.Sprintf("%s: read %sx%s as %[2]s[x%[3]s]; if it is one name, write %[2]sx%[3]s[x1]", decl.where, h.name, h.count))
		}
		d := b.byName[h.name]
		switch {
		case h.name == "":
		case isEarlier(h.name):
			b.amend(d, doc, decl, h, command)
		case d != nil:
			b.problem(decl.place, "%s is declared at %s already; give each entry its own name", h.name, d.declaredAt.where)
		case len(b.drafts) == MaxInstances: // The limit on entries also holds for all files together.
			b.problem(decl.place, "over the limit of %d entries", MaxInstances)
			return
		default:
			d = b.addDraft(decl.place, h, command, doc.defaults, decl.settings)
			d.Files = []string{doc.name}
			d.declaredIn = doc
			doc.addsEntries = true
		}
	}
}

// checkAmends checks a declaration that has no command, which is valid only as an amendment. It returns an error if no entry of
// that name has been declared. isEarlier says that an earlier file has declared it.
func (b *builder) checkAmends(name string, isEarlier bool) error {
	switch {
	case isEarlier, b.byName[name] != nil: // If the name is repeated within one file, declare reports that instead.
		return nil
	case len(b.problems) > maxProblems, len(b.drafts) == 0:
		return shellwords.ErrNoCommand
	}
	return fmt.Errorf("%w, and no earlier file has an entry %s to amend%s", shellwords.ErrNoCommand, name, phrase.Hint(name, namesOf(b.plan.Declared)))
}

// addDraft declares a new entry, and applies its early settings.
func (b *builder) addDraft(at place, h header, command shellwords.Command, defaults *defaults, own []assignment) *draft {
	d := &draft{
		Entry:      new(defaults.early),
		header:     h,
		defaults:   defaults,
		own:        own,
		countAt:    at,
		scheduleAt: at,
		declaredAt: at,
	}
	d.Name = h.name
	d.setCommand(at, command)
	b.applyEarly(d.Entry, own)
	b.drafts = append(b.drafts, d)
	b.plan.Declared = append(b.plan.Declared, d.Entry)
	b.byName[d.Name] = d
	return d
}

func (d *draft) setCommand(at place, command shellwords.Command) {
	d.place = at
	d.Where = at.where
	d.Command.Command = command
	d.needsPort = d.needsPort || shellwords.Mentions(command.Source, "PORT")
}

// unknownEntry records the problem that no entry has this name, with a hint at a similar name.
func (b *builder) unknownEntry(at place, name string) {
	if len(b.problems) > maxProblems {
		return
	}
	written := value{source: cmp.Or(at.text, name)}
	b.problem(at, "no entry is named %s%s", written.shown(name), phrase.Hint(name, namesOf(b.plan.Declared)))
}

// complete finishes a draft: it decides the entry's kind, applies the defaults and the entry's own settings that are not marked
// early, and checks the settings against each other.
func (b *builder) complete(d *draft) {
	if len(b.problems) > maxProblems {
		return
	}
	lookup := b.lookupFor(d)
	d.Kind = kindOf(d, lookup)
	from := b.inherit(d, lookup)
	ownAfter, hasOwnAfter := lastOf(d.own, "after")
	if !hasOwnAfter {
		d.defaultAfters = []*defaultAfter{from.after}
		d.After, d.AfterProbes = nil, nil // checkAfter puts the default after back, except on the entries that the default itself waits for.
	}
	for _, a := range d.own {
		switch {
		case a.fits(d.Kind) && !a.early:
			b.apply(a, d.Entry, lookup)
		case a.fits(d.Kind): // applyEarly has applied the setting.
		case a.isDefault, a.isAmended:
			// The setting does not fit the entry's kind, but is an amending file's default or predates an amendment, so it is ignored.
		case a.value(lookup).isNone(): // The value none is allowed for any kind, as tube = none is how an entry stops being a tube entry.
		default:
			b.problem(a.place, "%s does not apply to %s, which is a %s entry; remove it, or make that a %s entry", a.Key, d.Name, d.Kind, a.kinds[0])
		}
	}
	b.checkNames(d.After, ownAfter.place)
	for _, a := range d.addedAfter {
		b.addAfter(d, a, lookup)
	}
	if d.Restart == "" && d.Critical && d.MaxRestarts == NoLimit {
		d.Restart = Never
	}
	d.Restart = cmp.Or(d.Restart, Always)
	// With tty, inherit becomes raw: tend must copy the terminal's output itself, and raw is the format that adds nothing to it.
	if d.TTY && d.LogFormat == Inherit {
		d.LogFormat = Raw
	}
	if d.Health != nil && d.Health.Notify {
		b.problem(d.placeOf("health"), "notify says only that it is ready; use another probe for health")
	}
	b.checkProbe(d, "ready", d.Ready, lookup)
	b.checkProbe(d, "health", d.Health, lookup)
	for _, probe := range d.AfterProbes {
		b.checkProbe(d, "after", probe, lookup)
	}
	for _, after := range d.defaultAfters {
		for _, probe := range after.probes {
			b.checkProbe(d, "after", probe, lookup)
		}
	}
	if d.Kind == Cron {
		b.completeSchedule(d, lookup)
	}
}

// placeOf returns where the entry's value for a key was written, for a problem to point at. If the key is neither among the
// entry's own settings nor among its late defaults, it returns the place of the entry's command.
func (d *draft) placeOf(key string) place {
	added, _ := lastOf(d.addedAfter, key)
	own, _ := lastOf(d.own, key)
	return cmp.Or(added.place, own.place, d.defaults.last[key].place, d.place)
}

func lastOf(assignments []assignment, key string) (assignment, bool) {
	for _, a := range slices.Backward(assignments) {
		if a.Key == key {
			return a, true
		}
	}
	return assignment{}, false
}

// kindOf returns an entry's kind. A schedule makes it Cron. Otherwise its own tube or once setting decides. With neither, an
// entry named release is Once, and any other follows the defaults for tube and once. What is left is a Daemon.
func kindOf(d *draft, lookup shellwords.Lookup) Kind {
	if d.schedule != "" {
		return Cron
	}
	tube, _ := lastOf(d.own, "tube")
	once, _ := lastOf(d.own, "once")
	if tube.Setting == nil && once.Setting == nil {
		if d.Name == "release" {
			return Once
		}
		tube, once = d.defaults.last["tube"], d.defaults.last["once"]
	}
	// If a variable gives tube the value none, the kind is still Tube, so that value.tubes can refuse the value.
	if tube.Setting != nil && (!tube.value(lookup).isNone() || tube.value(lookup).hasVariables()) {
		return Tube
	}
	if once.value(lookup).boolean() { // A bad value is reported when the setting is applied.
		return Once
	}
	return Daemon
}
