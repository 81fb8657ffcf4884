package procfile

import (
	"cmp"
	"fmt"
	"strings"

	"tend/internal/shellwords"
)

const concurrencyVariable = "TEND_CONCURRENCY"

// setCounts sets how many instances each entry has: from -c, or else from TEND_CONCURRENCY, or else from the [xN] in the
// entry's header. An entry that is named as an argument, as in tend start web, gets a count of at least 1.
func (b *builder) setCounts() {
	given := map[*draft]int{}
	if text := b.plan.Env.Get(concurrencyVariable); text != "" && b.Argv == nil { // The variable does not apply to a command after --.
		b.readConcurrencyVariable(text, given)
	}
	b.readCounts(b.newPlace("--concurrency"), b.Concurrency, given)
	for _, d := range b.drafts {
		n, isGiven := given[d]
		if d.count != "" {
			b.setCountFromHeader(d, isGiven)
		}
		if isGiven {
			d.Count = n
		}
	}
	for _, name := range b.Names {
		if d := b.byName[name]; d != nil {
			d.Count = max(d.Count, 1)
		}
	}
}

func (b *builder) setCountFromHeader(d *draft, isReplaced bool) {
	v := value{source: d.count, lookup: b.lookupFor(d)}
	n, err := ParseCount(v.text())
	d.Count = n
	err = cmp.Or(v.err, err)
	switch {
	case err != nil:
		b.problem(d.countAt, "x%.40s: %v", d.count, v.explain(err))
	case v.unset != "" && !isReplaced:
		b.note(fmt.Sprintf("%s: $%s is not set, so %s has a count of %d; set it, or write ${%[2]s:-%[4]d}", d.countAt.where, v.unset, d.Name, n))
	}
}

func (b *builder) readConcurrencyVariable(text string, counts map[*draft]int) {
	at := b.newPlace("$" + concurrencyVariable)
	err := b.plan.CheckTrustOf(concurrencyVariable)
	switch {
	case err != nil:
		b.problem(b.newPlace(""), "%v", err)
	case shellwords.IsQuoted(text):
		b.problem(at, "its value %v", shellwords.ErrHasQuotes)
	default:
		b.readCounts(at, splitList(text), counts)
	}
}

// readCounts parses pairs of the form NAME=COUNT, and stores each count in counts under its entry.
func (b *builder) readCounts(at place, pairs []string, counts map[*draft]int) {
	for _, pair := range pairs {
		name, count, _ := strings.Cut(pair, "=")
		n, err := ParseCount(count)
		d := b.byName[strings.TrimSpace(name)]
		switch {
		case count == "":
			b.problem(at, "%q is not NAME=COUNT", pair)
		case err != nil:
			b.problem(at, "%s: %v", pair, err)
		case d != nil:
			counts[d] = n
		default:
			b.unknownEntry(at, name)
		}
	}
}
