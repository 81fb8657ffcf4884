package procfile

import (
	"slices"
	"strings"
)

func namesOf(entries []*Entry) (names []string) {
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names
}

// A defaultAfter is an after among a file's defaults. It holds for each entry that it does not itself wait for.
type defaultAfter struct {
	place
	names  []string
	probes []*Probe
	key    string // The key is the names, joined by spaces.
}

func newDefaultAfter(e *Entry, at place) *defaultAfter {
	return &defaultAfter{place: at, names: e.After, probes: e.AfterProbes, key: strings.Join(e.After, " ")}
}

// waitFor adds to what the entry waits for. Where that is nothing so far, it shares the lists.
func (d *draft) waitFor(names []string, probes []*Probe) {
	if len(d.After) > 0 {
		names = unique(slices.Concat(d.After, names))
	}
	if len(d.AfterProbes) > 0 {
		probes = slices.Concat(d.AfterProbes, probes)
	}
	d.After, d.AfterProbes = names, probes
}

// checkNames checks that each name in an after is an entry's.
func (b *builder) checkNames(names []string, at place) {
	for _, name := range names {
		if b.byName[name] == nil {
			b.unknownEntry(at, name)
		}
	}
}

// checkAfter gives the entries their default afters, and checks that no after is circular.
func (b *builder) checkAfter() {
	entries := b.plan.Declared
	awaited := map[string]map[string]bool{} // This maps each default's key to the entries that it waits for.
	for _, d := range b.drafts {
		for _, after := range d.defaultAfters {
			if awaited[after.key] == nil {
				b.checkNames(after.names, after.place)
				_, awaited[after.key] = closure(entries, after.names, nil)
			}
		}
	}
	for _, d := range b.drafts {
		for _, after := range d.defaultAfters {
			if awaited[after.key][d.Name] {
				d.awaited = true
			} else {
				d.waitFor(after.names, after.probes)
			}
		}
	}
	closure(entries, namesOf(entries), func(cycle []string) {
		if len(b.problems) <= maxProblems {
			b.problem(b.byName[cycle[0]].placeOf("after"), "%.200s after %s is a cycle, so none could start; remove one after", strings.Join(cycle, " after "), cycle[0])
		}
	})
}

// excuseEnvFiles lets a file-wide env-file be missing for a once entry that the
// whole file waits for, which may be there to write it, and for what that is after.
func (b *builder) excuseEnvFiles() {
	var writers []string
	for _, d := range b.drafts {
		if d.Kind == Once && (d.Name == "release" || d.awaited) {
			writers = append(writers, d.Name)
		}
	}
	excused, _ := closure(b.plan.Declared, writers, nil)
	for _, e := range excused {
		e.OptionalEnvFiles = b.byName[e.Name].defaults.early.EnvFiles
	}
}

// selectEntries puts in the plan the entries that were named, or all, and
// checks what matters only to an entry that will run.
func (b *builder) selectEntries() {
	for _, name := range b.Names {
		if b.byName[name] == nil {
			b.unknownEntry(b.newPlace(""), name)
		}
	}
	_, selected := closure(b.plan.Declared, b.Names, nil)
	instances := 0
	for _, d := range b.drafts {
		if len(b.Names) > 0 && !selected[d.Name] {
			continue
		}
		b.plan.Entries = append(b.plan.Entries, d.Entry)
		instances += d.Count
		if instances > MaxInstances && instances-d.Count <= MaxInstances {
			b.problem(d.place, "over the limit of %d instances in all", MaxInstances)
		}
		b.chooseShells(d)
		if d.Listen != nil && d.Command.Shell != "" {
			b.problem(d.placeOf("listen"), "listen needs a direct command, and %q needs a shell; move that part to a script that ends in exec", d.Command.Construct)
		}
	}
	b.putReleaseFirst()
	b.exemptStepsFromCritical()
}

// exemptStepsFromCritical takes a default critical from each once entry that
// another is after, whose success would stop tend before that had started.
func (b *builder) exemptStepsFromCritical() {
	for _, e := range b.plan.Entries {
		for _, name := range e.After {
			if d := b.byName[name]; d != nil && d.Kind == Once && d.Critical {
				own, isOwn := lastOf(d.own, "critical")
				d.Critical = isOwn && !own.isDefault
			}
		}
	}
}

// putReleaseFirst makes all wait for release that it does not itself wait for.
func (b *builder) putReleaseFirst() {
	_, earlier := closure(b.plan.Entries, []string{"release"}, nil)
	if !earlier["release"] || b.byName["release"].Kind != Once {
		return
	}
	var was, now []string // so that neighbours that share a list go on sharing one
	for _, e := range b.plan.Entries {
		if earlier[e.Name] || slices.Contains(e.After, "release") {
			continue
		}
		if now == nil || !slices.Equal(e.After, was) {
			was, now = e.After, append(slices.Clip(e.After), "release")
		}
		e.After, e.afterRelease = now, true
	}
}

// InOrder returns the entries so that each follows all that it is after, and
// otherwise in file order.
func (p *Plan) InOrder() []*Entry {
	order, _ := closure(p.Entries, namesOf(p.Entries), nil)
	return order
}

// closure returns the entries that roots name and all that they are after,
// prerequisites first, and the set of their names. It lends each cycle that it
// meets to onCycle, which may be nil.
func closure(entries []*Entry, roots []string, onCycle func(path []string)) (order []*Entry, met map[string]bool) {
	byName := make(map[string]*Entry, len(entries))
	for _, e := range entries {
		byName[e.Name] = e
	}
	var path []string
	met = map[string]bool{}
	onPath := map[string]bool{}
	var visit func(names []string)
	visit = func(names []string) {
		for _, name := range names {
			if e := byName[name]; e != nil && !met[name] {
				met[name] = true
				path, onPath[name] = append(path, name), true
				visit(e.After)
				path, onPath[name] = path[:len(path)-1], false
				order = append(order, e)
			} else if onPath[name] && onCycle != nil {
				onCycle(path[slices.Index(path, name):])
			}
		}
	}
	visit(roots)
	return order, met
}
