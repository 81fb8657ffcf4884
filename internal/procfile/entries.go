package procfile

import (
	"cmp"
	"fmt"
	"slices"

	"tend/internal/phrase"
	"tend/internal/shellwords"
)

// A draft is an entry on its way into the plan.
type draft struct {
	*Entry
	place // This is where the entry's command is written.
	header
	defaults *defaults
	own      []assignment // These settings stand under the entry, or come from its amendments.

	countAt, scheduleAt place
	declaredAt          place        // This is where the entry was last declared or amended.
	declaredIn          *document    // This is the last file that declares or amends the entry.
	addedAfter          []assignment // These are the after settings of amendments.

	defaultAfters      []*defaultAfter
	isAwaitedByDefault bool // An after among the defaults waits for this entry, directly or through others.
}

// declare drafts the entries of one file, and applies its amendments.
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
		case len(b.drafts) == MaxInstances: // Several files may be over the limit together.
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

// checkAmends returns the error for a declaration with no command, unless an earlier file has its entry.
func (b *builder) checkAmends(name string, isEarlier bool) error {
	switch {
	case isEarlier, b.byName[name] != nil: // A second declaration in one file has its own error.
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

// unknownEntry records that no entry has the name.
func (b *builder) unknownEntry(at place, name string) {
	if len(b.problems) > maxProblems {
		return
	}
	written := value{source: cmp.Or(at.text, name)}
	b.problem(at, "no entry is named %s%s", written.shown(name), phrase.Hint(name, namesOf(b.plan.Declared)))
}

// complete applies the rest of an entry's settings, and checks them together.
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
		d.After, d.AfterProbes = nil, nil // checkAfter adds the default after setting, unless it would make a cycle.
	}
	for _, a := range d.own {
		switch {
		case a.fits(d.Kind) && !a.early:
			b.apply(a, d.Entry, lookup)
		case a.fits(d.Kind): // applyEarly has applied the setting.
		case a.isDefault, a.isAmended: // The setting was not written for an entry of this kind, so it is ignored.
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
	if d.TTY && d.LogFormat == Inherit { // tend must copy a terminal's output itself, and raw is the format that adds nothing.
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

// placeOf returns where the setting in force was given.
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

// kindOf returns an entry's kind. Its schedule, its own settings and the name release all win over the file's defaults.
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
