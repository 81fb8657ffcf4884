package supervisor

import (
	"fmt"

	"tend/internal/prepare"
	"tend/internal/procfile"
)

// A definition is what runs are started from: an entry, and the plan whose
// environment it has. A reload hands a new one to one entry at a
// time, and then to one instance at a time. It never changes, and so can be
// used off the loop.
type definition struct {
	*procfile.Entry
	plan     *procfile.Plan
	settings string // their part of each fingerprint
	depth    int    // the length of the longest chain of after that leads to it
}

// definitionsOf returns those of a plan's entries by name, and in an order in
// which each follows all that it is after.
func definitionsOf(plan *procfile.Plan) (byName map[string]*definition, inOrder []*definition) {
	byName = map[string]*definition{}
	for _, spec := range plan.InOrder() {
		def := &definition{Entry: spec, plan: plan, settings: settingsOf(spec)}
		for _, name := range spec.After {
			def.depth = max(def.depth, byName[name].depth+1)
		}
		byName[spec.Name], inOrder = def, append(inOrder, def)
	}
	return byName, inOrder
}

// A fingerprint sums up all about an instance that only a new start can change.
type fingerprint struct {
	settings string
	launch   uint64
}

// settingsOf spells out those of an entry's settings that are not in a launch.
func settingsOf(e *procfile.Entry) string {
	return fmt.Sprintln(e.LogFormat, e.TTY, e.Listen, e.Tubes, e.Beanstalkd.Addr, e.Ready, e.Health)
}

// fingerprintOf takes a nil launch for one that could not be prepared.
func (d *definition) fingerprintOf(l *prepare.Launch) fingerprint {
	f := fingerprint{settings: d.settings}
	if l != nil {
		f.launch = l.Fingerprint()
	}
	return f
}

// fingerprint returns that of instance n if it were started now. It may block.
func (d *definition) fingerprint(n int) fingerprint {
	l, _ := prepare.Command(d.plan, d.Entry, n) // the start itself will report an error
	return d.fingerprintOf(l)
}

// check returns what a start of instance n would fail on. It may block.
func (d *definition) check(k Kernel, n int) error {
	return prepare.Check(d.plan, d.Entry, n, k.Find)
}
