package procfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tend/internal/phrase"
	"tend/internal/shellwords"
)

// A draft is an entry on its way into the plan.
type draft struct {
	*Entry
	place
	header
	defaults *defaults
	own      []assignment

	defaultAfter *inherited // holds the file's default after; nil if the entry has its own
	awaited      bool       // by that default
}

// declare drafts the entries of one file.
func (b *builder) declare(declarations []*declaration, defaults *defaults) {
	if len(b.drafts)+len(declarations) > MaxInstances {
		b.problem(declarations[MaxInstances-len(b.drafts)].place, "over the limit of %d entries", MaxInstances)
		return
	}
	for _, decl := range declarations {
		command, commandErr := shellwords.Parse(decl.command)
		h, err := parseHeader(decl.header, command.Source)
		if err = cmp.Or(err, commandErr); err != nil {
			b.problem(decl.place, "%v", err)
		} else if startsWithSchedule(command.Source) {
			b.problem(decl.place, crontabAdvice)
		}
		if twin := b.byName[h.name]; twin != nil {
			b.problem(decl.place, "%s is declared at %s already; give each entry its own name", h.name, twin.where)
		} else if h.name != "" {
			b.draft(decl.place, h, command, defaults, decl.settings)
		}
	}
}

func (b *builder) draft(at place, h header, command shellwords.Command, defaults *defaults, own []assignment) {
	d := &draft{Entry: new(defaults.early), place: at, header: h, defaults: defaults, own: own}
	d.Name, d.Where, d.Command.Command = h.name, at.where, command
	d.needsPort = d.needsPort || shellwords.Mentions(command.Source, "PORT")
	b.applyEarly(d.Entry, own)
	if h.glued {
		b.note(fmt.Sprintf("%s: read %sx%s as %[2]s[x%[3]s]; if it is one name, write %[2]sx%[3]s[x1]", at.where, h.name, h.count))
	}
	b.drafts, b.plan.Declared = append(b.drafts, d), append(b.plan.Declared, d.Entry)
	b.byName[d.Name] = d
}

// unknownEntry records that no entry has the name.
func (b *builder) unknownEntry(at place, name string) {
	if len(b.problems) > maxProblems {
		return
	}
	written := value{source: cmp.Or(at.text, name)}
	b.problem(at, "no entry is named %s%s", written.shown(name), phrase.Hint(name, namesOf(b.plan.Declared)))
}

// setCounts takes each count from the header, then from -c.
func (b *builder) setCounts() {
	for _, d := range b.drafts {
		if d.count != "" {
			v := value{source: d.count, lookup: b.lookupFor(d)}
			n, err := ParseCount(v.text())
			if err = cmp.Or(v.err, err); err != nil {
				b.problem(d.place, "x%.40s: %v", d.count, err)
			}
			d.Count = n
		}
	}
	at := b.newPlace("--concurrency")
	for _, pair := range b.Concurrency {
		name, count, _ := strings.Cut(pair, "=")
		n, err := ParseCount(count)
		switch d := b.byName[strings.TrimSpace(name)]; {
		case count == "":
			b.problem(at, "%q is not NAME=COUNT", pair)
		case err != nil:
			b.problem(at, "%s: %v", pair, err)
		case d != nil:
			d.Count = n
		default:
			b.unknownEntry(at, name)
		}
	}
	for _, name := range b.Names {
		if d := b.byName[name]; d != nil {
			d.Count = max(d.Count, 1)
		}
	}
}

// complete applies the rest of an entry's settings, and checks them together.
func (b *builder) complete(d *draft) {
	if len(b.problems) > maxProblems {
		return
	}
	lookup := b.lookupFor(d)
	d.Kind = kindOf(d, lookup)
	from := b.inherit(d, lookup)
	if _, own := lastOf(d.own, "after"); !own {
		d.defaultAfter, d.After = from, nil // until checkAfter has seen whom it waits for
	}
	for _, a := range d.own {
		if fits := a.fits(d.Kind); fits && !a.has(early) {
			b.apply(a, d.Entry, lookup)
		} else if !fits && !saysNone(a.text) { // tube = none is what has made it another kind
			b.problem(a.place, "%s does not apply to %s, which is a %s entry; remove it, or make that a %s entry", a.Key, d.Name, d.Kind, kinds[slices.IndexFunc(kinds, a.fits)])
		}
	}
	if d.Restart == "" && d.Critical && d.MaxRestarts == NoLimit {
		d.Restart = Never
	}
	d.Restart = cmp.Or(d.Restart, Always)
	if d.TTY && d.LogFormat == Inherit { // tend must copy from the terminal, and adds nothing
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
	if d.Kind == Cron {
		b.completeSchedule(d, lookup)
	}
}

// placeOf returns where the setting in force was given.
func (d *draft) placeOf(key string) place {
	own, _ := lastOf(d.own, key)
	return cmp.Or(own.place, d.defaults.last[key].place, d.place)
}

func lastOf(assignments []assignment, key string) (assignment, bool) {
	for _, a := range slices.Backward(assignments) {
		if a.Key == key {
			return a, true
		}
	}
	return assignment{}, false
}

// kindOf lets what an entry says of itself decide, before the file's defaults.
func kindOf(d *draft, lookup shellwords.Lookup) Kind {
	if d.schedule != "" {
		return Cron
	}
	tube, _ := lastOf(d.own, "tube")
	once, _ := lastOf(d.own, "once")
	if saysNothing := tube.Setting == nil && once.Setting == nil; saysNothing && d.Name == "release" {
		return Once
	} else if saysNothing {
		tube, once = d.defaults.last["tube"], d.defaults.last["once"]
	}
	switch v := (value{source: once.text, literal: once.literal, lookup: lookup}); {
	case tube.Setting != nil && !saysNone(tube.text):
		return Tube
	case v.boolean(): // whose error is left for apply
		return Once
	}
	return Daemon
}
