package procfile

import (
	"fmt"
	"slices"
	"strings"

	"tend/internal/shellwords"
)

// A later file amends an entry of an earlier one, so that an image can change one thing in its base.
// Its settings replace or add to the entry's, as an entry's own settings do to the defaults.

// maxAmendedSettings limits the number of a file's defaults, multiplied by the number of entries that the file amends. Each
// amended entry gets a copy of the defaults, so that product is the cost of the load.
const maxAmendedSettings = 100_000

// amend applies a declaration in doc to an entry of an earlier file. If the declaration has no command, command.Source is empty.
func (b *builder) amend(d *draft, doc *document, decl *declaration, h header, command shellwords.Command) {
	doc.amended++
	if doc.amended*len(doc.settings) > maxAmendedSettings {
		b.problem(doc.settings[0].place, "this file's defaults, times the entries that it amends, are over the limit of %d", maxAmendedSettings)
		return
	}
	amendment := fmt.Sprintf("%s amends %s", decl.where, d.Name)
	if user, setsUser := lastOf(slices.Concat(doc.settings, decl.settings), "user"); setsUser {
		amendment += ", and gives it the user at " + user.where
	}
	b.plan.Amendments = append(b.plan.Amendments, amendment)
	d.Files = append(d.Files, doc.name)
	d.declaredAt = decl.place
	d.declaredIn = doc
	if h.count != "" {
		d.count, d.countAt = h.count, decl.place
	}
	if h.schedule != "" {
		d.schedule, d.scheduleAt = h.schedule, decl.place
	}
	if command.Source != "" {
		d.setCommand(decl.place, command)
	}
	for i := range d.own {
		d.own[i].isAmended = true
	}
	var defaults []assignment
	for _, a := range doc.settings {
		if a.ForEntries() && !isBasePort(a) {
			a.isDefault = true
			defaults = append(defaults, a)
		}
	}
	b.addSettings(d, defaults)
	b.addSettings(d, decl.settings)
}

// addSettings puts the assignments of an amendment on top of the entry's own.
func (b *builder) addSettings(d *draft, assignments []assignment) {
	b.applyEarly(d.Entry, assignments)
	for _, a := range assignments {
		switch {
		case a.Key == "after":
			d.addedAfter = append(d.addedAfter, a)
		case a.repeats:
			d.own = append(d.own, a)
		default: // The new value replaces the earlier one, which is never expanded, as it may need a variable that is unset.
			others := slices.DeleteFunc(d.own, func(earlier assignment) bool { return earlier.Key == a.Key })
			d.own = append(others, a)
		}
	}
}

// addAfter adds an amendment's after setting to what the entry waits for. The value none clears the list.
func (b *builder) addAfter(d *draft, a assignment, lookup shellwords.Lookup) {
	var added Entry
	b.apply(a, &added, lookup)
	switch {
	case a.value(lookup).isNone():
		d.After, d.AfterProbes = nil, nil
		d.defaultAfters = nil
	case a.isDefault:
		d.defaultAfters = append(d.defaultAfters, newDefaultAfter(&added, a.place))
	default:
		b.checkNames(added.After, a.place)
		d.waitFor(added.After, added.AfterProbes)
	}
}

// noteLosingDefaults warns of each default, in a file with no entries, that another file overrides with a different value. Such
// a default looks as if it held for every entry.
func (b *builder) noteLosingDefaults(documents []*document) {
	for i, doc := range documents {
		for _, a := range doc.settings {
			if len(doc.entries) > 0 || !a.ForEntries() || a.repeats {
				continue
			}
			for j, other := range documents {
				winner, isSet := lastOf(other.settings, a.Key)
				isForItsEntries := len(other.entries) > 0 && !isBasePort(a)
				switch {
				case !isSet, strings.TrimSpace(winner.text) == strings.TrimSpace(a.text):
				case isForItsEntries && !other.addsEntries && a.Key == "after": // An amendment's after adds to the default, and does not replace it.
				case isForItsEntries:
					b.note(fmt.Sprintf("%s: for the entries of %s, this %s loses to the default at %s", a.where, other.name, a.Key, winner.where))
				case j > i:
					b.note(fmt.Sprintf("%s: this %s loses to the default at %s", a.where, a.Key, winner.where))
				}
			}
		}
	}
}
