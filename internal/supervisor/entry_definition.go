package supervisor

import (
	"tend/internal/guard"
	"tend/internal/prepare"
	"tend/internal/procfile"
)

// A definition is what runs are started from: an entry, and the plan whose
// environment it has. A reload hands a new one to one entry at a
// time, and then to one instance at a time. It never changes, and so can be
// used off the loop.
type definition struct {
	*procfile.Entry
	plan  *procfile.Plan
	depth int // the length of the longest chain of after that leads to it
}

// definitionsOf returns those of a plan's entries by name, and in an order in
// which each follows all that it is after.
func definitionsOf(plan *procfile.Plan) (byName map[string]*definition, inOrder []*definition) {
	byName = map[string]*definition{}
	for _, spec := range plan.InOrder() {
		def := &definition{Entry: spec, plan: plan}
		for _, name := range spec.After {
			def.depth = max(def.depth, byName[name].depth+1)
		}
		byName[spec.Name], inOrder = def, append(inOrder, def)
	}
	return byName, inOrder
}

// hasScheduleOf reports whether two definitions of a cron entry fire at the same times.
func (d *definition) hasScheduleOf(other *definition) bool {
	return d.Schedule == other.Schedule && d.Zone.String() == other.Zone.String()
}

// runsJobs reports whether the runs are cron or tube jobs, which a stop leaves to finish.
func (d *definition) runsJobs() bool { return d.Kind == procfile.Cron || d.Kind == procfile.Tube }

// A fingerprint sums up all about an instance that only a new start can change.
type fingerprint struct {
	settings *procfile.Entry // It is nil before the first start.
	launch   prepare.Fingerprint
}

// differences names what a start with the other fingerprint would change.
func (f fingerprint) differences(other fingerprint) []string {
	if f.settings == nil || other.settings == nil {
		return []string{"setup"}
	}
	return append(f.launch.Differences(other.launch), f.settings.Differences(other.settings)...)
}

func (f fingerprint) equals(other fingerprint) bool { return f == other || f.differences(other) == nil }

// fingerprintOf takes a nil launch for one that could not be prepared.
func (d *definition) fingerprintOf(l *prepare.Launch) fingerprint {
	return fingerprint{settings: d.Entry, launch: l.Fingerprint()}
}

// fingerprint returns that of instance n if it were started now. It may block.
func (d *definition) fingerprint(n int) fingerprint {
	launch, _ := prepare.Preview(d.plan, d.Entry, n, nil)
	return fingerprint{settings: d.Entry, launch: launch}
}

// changedSince returns the files of instance n that are not as in earlier, if that makes a difference to its start. It may block.
func (d *definition) changedSince(n int, earlier guard.Sources) guard.Sources {
	now, sources := prepare.Preview(d.plan, d.Entry, n, nil)
	changed := sources.ChangedSince(earlier)
	if changed == nil {
		return nil
	}
	if was, _ := prepare.Preview(d.plan, d.Entry, n, earlier); was == now {
		return nil
	}
	return changed
}

// check returns what a start of instance n would read, and fail on. It may block.
func (d *definition) check(k Kernel, n int) (guard.Sources, error) {
	return prepare.Check(d.plan, d.Entry, n, k.Find)
}

// checkOwners returns an error if a change from old, which may be nil, would have instance n take another user's files. It may block.
func (d *definition) checkOwners(n int, old *definition) error {
	if old == nil {
		old = new(definition)
	}
	return prepare.CheckOwners(d.plan, d.Entry, n, old.plan, old.Entry)
}
