package supervisor

import (
	"slices"

	"tend/internal/guard"
	"tend/internal/phrase"
	"tend/internal/prepare"
)

// This file is the part of an undo that concerns files. tend cannot take back an edit, so an
// instance whose files have changed is held: it starts from their old contents. A job is never held,
// and reads its files at each start.

// planRestores returns the operations that put back the files which the change's templates have
// overwritten, the last first. It needs the new definitions, so it must be called before the undo log
// is applied.
func (c *change) planRestores() (restores []operation) {
	for _, r := range slices.Backward(c.log) {
		if was, ok := r.(*entryRecord); ok && len(was.entry.Templates) > 0 {
			restores = append(restores, &restoreResults{entry: was.entry, journal: was.entry.journal})
		}
	}
	return restores
}

// planHolds returns the operations that hold instances and repair the results of their templates. It
// includes the given restores, which come from planRestores.
func (c *change) planHolds(restores []operation) []operation {
	c.rejected = map[string]*rejectedFile{}
	var holds, others, surveys, rewrites []operation
	for _, e := range c.entries {
		switch {
		case e.removed || !e.ReadsFiles() || e.files.stalled():
			continue
		case e.runsJobs():
			surveys = append(surveys, &surveyJobs{entry: e, isInScope: slices.Contains(c.scope, e)})
			continue
		case slices.Contains(c.scope, e):
			holds = append(holds, &hold{entry: e, isInScope: true})
		default:
			others = append(others, &hold{entry: e})
		}
		if len(e.Templates) > 0 {
			rewrites = append(rewrites, &restoreResults{entry: e})
		}
	}
	// A job whose start began before the holds may still write a template's result. Each surveyJobs waits in its
	// entry's file queue behind such starts, so the restores and rewrites come after the surveys in order to write
	// last.
	return slices.Concat(holds, others, surveys, restores, rewrites)
}

// A rejectedFile is a file that an undo has found changed.
type rejectedFile struct {
	shown string
	jobs  []string // The jobs of these entries go on reading the file.
}

func (c *change) reject(source guard.Source) {
	if c.rejected[source.Absolute] == nil {
		c.rejected[source.Absolute] = &rejectedFile{shown: source.Path}
	}
}

// acceptedSources returns the file contents that an instance is to start from if its files are
// rejected, or nil. A run that began during the change, as after a crash, does not count, because it
// may have read the rejected files. Such a run does count if there is no earlier good one.
func (c *change) acceptedSources(in *instance) guard.Sources {
	switch {
	case in.held != nil:
		return in.held
	case in.want != up || in.state() == failed || in.entry.runsJobs():
		return nil
	case c.hasSettled(in) && in.live == in.next && in.run.startedAt.Before(c.beganAt), in.run != nil && in.lastGood == nil:
		return in.run.sources
	}
	return in.lastGood
}

// hasSettled reports whether an instance has been up for long enough to show that its files are good.
func (s *supervisor) hasSettled(in *instance) bool {
	return in.isUp() && s.now.Sub(in.run.upAt) >= settleTime
}

// A comparison holds what an earlier start of an instance read, and which of those files have changed.
type comparison struct {
	instance         *instance
	earlier, changed guard.Sources
}

// compareFiles fills in what has changed. It may block.
func compareFiles(def *definition, comparisons []*comparison) {
	for _, files := range comparisons {
		files.changed = def.changedSince(files.instance.number, files.earlier)
	}
}

// hold finds each of an entry's instances whose files have changed, and has it start from their old
// contents: see acceptedSources.
type hold struct {
	entry *entry
	// isInScope is set if the entry is in the change's scope. Otherwise only a file that another entry
	// has rejected counts.
	isInScope bool

	fileWait
	comparisons []*comparison
}

func (op *hold) String() string { return "comparing the files of " + op.entry.Name }

func (op *hold) advance(c *change) stepResult {
	if !op.hasBegun() {
		for _, in := range op.entry.instances {
			if accepted := c.acceptedSources(in); accepted != nil && (op.isInScope || in.held == nil) {
				op.comparisons = append(op.comparisons, &comparison{instance: in, earlier: accepted})
			}
		}
	}
	def := op.entry.definition
	if p := op.await(c.supervisor, op.entry.files, func() { compareFiles(def, op.comparisons) }); !p.done {
		return p
	}
	for _, files := range op.comparisons {
		files.instance.held = nil
		for _, source := range files.changed {
			if op.isInScope || c.rejected[source.Absolute] != nil {
				files.instance.held = files.earlier
				c.reject(source)
			}
		}
	}
	return finished()
}

// heldResults returns the paths that the templates of held instances write. No job may overwrite those files.
func (s *supervisor) heldResults() (paths []string) {
	for in := range s.instances {
		for _, source := range in.held {
			if source.Result != "" && in.want != gone {
				paths = append(paths, source.Result)
			}
		}
	}
	return paths
}

// heldEntries lists the names of the entries that are held, for a message.
func (s *supervisor) heldEntries() string {
	var names []string
	for in := range s.instances {
		if in.isHeld() {
			names = append(names, in.entry.Name)
		}
	}
	return phrase.List(slices.Compact(names))
}

// surveyJobs finds the rejected files that an entry's jobs go on reading.
type surveyJobs struct {
	entry     *entry
	isInScope bool // The entry is in the change's scope, so each of its changed files is rejected.

	fileWait
	sources, changed guard.Sources
}

func (op *surveyJobs) String() string { return "comparing the files of " + op.entry.Name }

func (op *surveyJobs) advance(c *change) stepResult {
	e, def, accepted := op.entry, op.entry.definition, op.entry.accepted
	op.inTurn = true
	if p := op.await(c.supervisor, e.files, func() { op.read(def, accepted) }); !p.done {
		return p
	}
	for _, source := range op.changed {
		c.reject(source)
	}
	held := c.heldResults()
	willRun := e.tally.upcoming > 0 || slices.ContainsFunc(e.instances, (*instance).isComingBack)
	for _, source := range op.sources {
		file := c.rejected[source.Absolute]
		if file != nil && willRun && !slices.Contains(held, source.Result) {
			file.jobs = append(file.jobs, e.Name)
		}
	}
	return finished()
}

// read finds the files that a job reads, and those of them that have changed. It may block.
func (op *surveyJobs) read(def *definition, accepted guard.Sources) {
	_, op.sources = prepare.Preview(def.plan, def.Entry, 1, nil)
	if op.isInScope && accepted != nil {
		op.changed = def.changedSince(1, accepted)
	}
}

// restoreResults puts back the files in a journal. With no journal, it rewrites the template results
// of the instances that are held or were left running, because a job may have filled those in from the
// new files.
type restoreResults struct {
	entry   *entry
	journal *prepare.Journal

	fileWait
	restored []string
	err      error
}

func (op *restoreResults) String() string { return "putting back the files of " + op.entry.Name }

func (op *restoreResults) advance(c *change) stepResult {
	if !op.hasBegun() && op.entry.files.stalled() {
		return halted("%s is %s", op.entry.Name, op.entry.files)
	}
	def := op.entry.definition
	heldResults := c.heldResults()
	starts := map[int]prepare.Options{}
	for _, in := range op.entry.instances {
		if in.isHeld() {
			starts[in.number] = prepare.Options{From: in.held}
		} else if in.inChange != nil && in.isUp() {
			starts[in.number] = prepare.Options{Held: heldResults}
		}
	}
	op.inTurn = true
	if p := op.await(c.supervisor, op.entry.files, func() { op.err = op.write(def, starts) }); !p.done {
		return p
	}
	// A file that has been put back is no longer rejected. It may have been, if a template's result is also read
	// as an env file.
	for _, path := range op.restored {
		delete(c.rejected, path)
	}
	for _, in := range op.entry.instances {
		hasOldResults := op.restored != nil || op.journal == nil && in.held != nil
		if hasOldResults && in.inChange != nil && !in.inChange.isReturning {
			// The instance runs on, but its templates' results on disk are the old ones again. Forgetting them
			// makes the next reload see a difference, and so replace the instance and write them anew.
			in.fingerprint.launch.ForgetResults()
		}
	}
	if op.err != nil {
		return halted("%s: a file could not be put back: %w", op.entry.Name, op.err)
	}
	return finished()
}

// write restores or rewrites the files. It may block.
func (op *restoreResults) write(def *definition, starts map[int]prepare.Options) (err error) {
	if op.journal != nil {
		op.restored, err = op.journal.PutBack()
		return err
	}
	for n, options := range starts {
		if _, err := prepare.Start(def.plan, def.Entry, n, options); err != nil {
			return err
		}
	}
	return nil
}
