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

// A defaultAfter is an after setting among a file's defaults. It applies to every entry except the entries that it names and
// their prerequisites, as those would otherwise wait for themselves.
type defaultAfter struct {
	place
	names  []string
	probes []*Probe
	key    string // key joins the names with spaces, so that equal lists are checked only once.
}

func newDefaultAfter(e *Entry, at place) *defaultAfter {
	return &defaultAfter{place: at, names: e.After, probes: e.AfterProbes, key: strings.Join(e.After, " ")}
}

// waitFor adds names and probes to what the entry waits for. Where the entry's list is still empty, it
// takes the given slice itself, to save a copy.
func (d *draft) waitFor(names []string, probes []*Probe) {
	if len(d.After) > 0 {
		names = unique(slices.Concat(d.After, names))
	}
	if len(d.AfterProbes) > 0 {
		probes = slices.Concat(d.AfterProbes, probes)
	}
	d.After, d.AfterProbes = names, probes
}

// checkNames records a problem for each name in an after setting that no entry has.
func (b *builder) checkNames(names []string, at place) {
	for _, name := range names {
		if b.byName[name] == nil {
			b.unknownEntry(at, name)
		}
	}
}

// checkAfter adds each default after setting to the entries that inherit it, except for those that the default itself waits
// for. Then it records a problem for each cycle of entries that wait for each other.
func (b *builder) checkAfter() {
	entries := b.plan.Declared
	awaited := map[string]map[string]bool{} // awaited maps each defaultAfter.key to the entries that it names and their prerequisites.
	for _, d := range b.drafts {
		for _, after := range d.defaultAfters {
			if awaited[after.key] == nil {
				b.checkNames(after.names, after.place)
				_, awaited[after.key] = withPrerequisites(entries, after.names, nil)
			}
		}
	}
	for _, d := range b.drafts {
		for _, after := range d.defaultAfters {
			if awaited[after.key][d.Name] {
				d.isAwaitedByDefault = true
			} else {
				d.waitFor(after.names, after.probes)
			}
		}
	}
	withPrerequisites(entries, namesOf(entries), func(cycle []string) {
		if len(b.problems) <= maxProblems {
			b.problem(b.byName[cycle[0]].placeOf("after"), "%.200s after %s is a cycle, so none could start; remove one after", strings.Join(cycle, " after "), cycle[0])
		}
	})
}

// markOptionalEnvFiles lets the env files of a default env-file setting be missing for the entries that run
// before all others: a once entry that is named release or that a default after waits for, and its
// prerequisites. That once entry may be what writes the files.
func (b *builder) markOptionalEnvFiles() {
	var writers []string
	for _, d := range b.drafts {
		if d.Kind == Once && (d.Name == "release" || d.isAwaitedByDefault) {
			writers = append(writers, d.Name)
		}
	}
	entries, _ := withPrerequisites(b.plan.Declared, writers, nil)
	for _, e := range entries {
		e.OptionalEnvFiles = b.byName[e.Name].defaults.early.EnvFiles
	}
}

// selectEntries fills plan.Entries with the entries that the command line names and their prerequisites, or
// with all entries if it names none. It makes the checks that matter only to those entries, such as that
// their shells exist, and has them wait for release.
func (b *builder) selectEntries() {
	for _, name := range b.Names {
		if b.byName[name] == nil {
			b.unknownEntry(b.newPlace(""), name)
		}
	}
	_, selected := withPrerequisites(b.plan.Declared, b.Names, nil)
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
	b.dropDefaultCritical()
}

// dropDefaultCritical clears an inherited critical on each once entry that another waits for.
// Otherwise the once entry's success would stop tend before the waiting entry had started.
func (b *builder) dropDefaultCritical() {
	for _, e := range b.plan.Entries {
		for _, name := range e.After {
			if d := b.byName[name]; d != nil && d.Kind == Once && d.Critical {
				own, isOwn := lastOf(d.own, "critical")
				d.Critical = isOwn && !own.isDefault
			}
		}
	}
}

// putReleaseFirst makes every entry wait for the once entry named release, if the plan has one. It leaves
// out release itself and its prerequisites.
func (b *builder) putReleaseFirst() {
	_, earlier := withPrerequisites(b.plan.Entries, []string{"release"}, nil)
	if !earlier["release"] || b.byName["release"].Kind != Once {
		return
	}
	var original, extended []string // Consecutive entries with equal After lists share one extended list, which saves memory.
	for _, e := range b.plan.Entries {
		if earlier[e.Name] || slices.Contains(e.After, "release") {
			continue
		}
		if extended == nil || !slices.Equal(e.After, original) {
			original = e.After
			extended = append(slices.Clip(original), "release")
		}
		e.After = extended
		e.afterRelease = true
	}
}

// InOrder returns the plan's entries in an order in which each comes after all the entries that it waits for.
// Otherwise they keep the order of the file.
func (p *Plan) InOrder() []*Entry {
	order, _ := withPrerequisites(p.Entries, namesOf(p.Entries), nil)
	return order
}

// withPrerequisites returns the entries that roots name, and all the entries that those wait for, directly or not. In order,
// each entry comes after its prerequisites, and met is the set of their names. Each cycle that is found is passed to onCycle,
// which may be nil and must not keep the slice.
func withPrerequisites(entries []*Entry, roots []string, onCycle func(path []string)) (order []*Entry, met map[string]bool) {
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
				onPath[name] = true
				path = append(path, name)
				visit(e.After)
				path = path[:len(path)-1]
				onPath[name] = false
				order = append(order, e)
			} else if onPath[name] && onCycle != nil {
				onCycle(path[slices.Index(path, name):])
			}
		}
	}
	visit(roots)
	return order, met
}

// unique drops the repeats from names, in place, and keeps their order.
func unique(names []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(names, func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}
