package supervisor

import (
	"slices"

	"tend/internal/exit"
	"tend/internal/guard"
	"tend/internal/phrase"
	"tend/internal/prepare"
)

// This file is the part of an undo that concerns files. tend cannot take back an edit, so an instance
// whose files have changed is held: it starts from their old contents. A job reads its files at each start.

// planRestores returns the operations that put back what the change's templates have replaced, the
// last first. It goes by the new definitions, and so is called before those are taken back.
func (c *change) planRestores() (restores []operation) {
	for _, r := range slices.Backward(c.log) {
		if was, ok := r.(*entryRecord); ok && len(was.entry.Templates) > 0 {
			restores = append(restores, &restoreResults{entry: was.entry, journal: was.entry.journal})
		}
	}
	return restores
}

// planHolds returns the operations that hold instances, with restores after the surveys.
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
	// The surveys wait out each start of a job that began before the holds, and may write a result.
	return slices.Concat(holds, others, surveys, restores, rewrites)
}

// A rejectedFile is one that an undo has found changed.
type rejectedFile struct {
	shown string
	jobs  []string // The jobs of these entries go on reading it.
}

func (c *change) reject(source guard.Source) {
	if c.rejected[source.Absolute] == nil {
		c.rejected[source.Absolute] = &rejectedFile{shown: source.Path}
	}
}

// acceptedSources returns what an instance is to start from if its files are rejected, or nil.
// A run that has begun during the change, as after a crash, proves nothing, as it may have read those very files.
func (c *change) acceptedSources(in *instance) guard.Sources {
	switch {
	case in.held != nil:
		return in.held
	case in.want != up || in.state() == failed || in.entry.runsJobs():
		return nil
	case c.hasSettled(in) && in.live == in.next && in.run.startedAt.Before(c.beganAt), in.run != nil && in.proven == nil:
		return in.run.sources
	}
	return in.proven
}

// hasSettled reports whether an instance has been up for long enough to prove its files.
func (s *supervisor) hasSettled(in *instance) bool {
	return in.isUp() && s.now.Sub(in.run.upAt) >= settleTime
}

// A comparison is of an instance's files with what an earlier start read.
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

// hold holds each of an entry's instances whose files have changed since they were accepted.
type hold struct {
	entry     *entry
	isInScope bool // The change has judged this entry's files. If not, only a file that another entry has rejected counts.

	fileWait
	comparisons []*comparison
}

func (op *hold) String() string { return "comparing the files of " + op.entry.Name }

func (op *hold) advance(c *change) progress {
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

// releaseHold lets go of a daemon that has failed on the old contents of its files, as the new can do no worse.
// One that was killed from outside says nothing of them.
func (r *run) releaseHold(s *supervisor, end *outcome) {
	isFromOutside := r.failure == "" && (r.interrupted || end.status == exit.Killed)
	if in := r.instance; r.isHeld && in.held != nil && end.failed && !r.wasStable() && !isFromOutside {
		s.warn("%s has failed on the old contents of its files too, and is held no longer", in.tag)
		in.held, in.proven = nil, nil
	}
}

// heldResults returns the results of templates that no job may overwrite.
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

// heldEntries names the entries that are held.
func (s *supervisor) heldEntries() string {
	var names []string
	for in := range s.instances {
		if in.isHeld() {
			names = append(names, in.entry.Name)
		}
	}
	return phrase.List(slices.Compact(names))
}

// isHeld reports whether an instance keeps the old contents of its files. A once does so only for its results.
func (in *instance) isHeld() bool {
	return in.held != nil && in.want != gone && (in.isService || len(in.entry.Templates) > 0)
}

// surveyJobs finds the rejected files that an entry's jobs go on reading.
type surveyJobs struct {
	entry     *entry
	isInScope bool // The change has judged this entry's files, so each that has changed is rejected.

	fileWait
	sources, changed guard.Sources
}

func (op *surveyJobs) String() string { return "comparing the files of " + op.entry.Name }

func (op *surveyJobs) advance(c *change) progress {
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

// read may block.
func (op *surveyJobs) read(def *definition, accepted guard.Sources) {
	_, op.sources = prepare.Preview(def.plan, def.Entry, 1, nil)
	if op.isInScope && accepted != nil {
		op.changed = def.changedSince(1, accepted)
	}
}

// restoreResults restores the files in a journal. With no journal it writes again the results of the instances
// that are held or were left running, as a job may have filled those in from the new files.
type restoreResults struct {
	entry   *entry
	journal *prepare.Journal

	fileWait
	restored []string
	err      error
}

func (op *restoreResults) String() string { return "putting back the files of " + op.entry.Name }

func (op *restoreResults) advance(c *change) progress {
	if !op.hasBegun() && op.entry.files.stalled() {
		return halted("%s is %s", op.entry.Name, op.entry.files)
	}
	def, starts, heldResults := op.entry.definition, map[int]prepare.Options{}, c.heldResults()
	for _, in := range op.entry.instances {
		if in.isHeld() {
			starts[in.number] = prepare.Options{From: in.held}
		} else if in.trial != nil && in.isUp() {
			starts[in.number] = prepare.Options{Held: heldResults}
		}
	}
	op.inTurn = true
	if p := op.await(c.supervisor, op.entry.files, func() { op.err = op.write(def, starts) }); !p.done {
		return p
	}
	for _, path := range op.restored { // A result may be an env file, which the undo has found changed.
		delete(c.rejected, path)
	}
	for _, in := range op.entry.instances {
		hasOldResults := op.restored != nil || op.journal == nil && in.held != nil
		if hasOldResults && in.trial != nil && !in.trial.isReturning { // The next reload is to write its results again.
			in.fingerprint.launch.ForgetResults()
		}
	}
	if op.err != nil {
		return halted("%s: a file could not be put back: %w", op.entry.Name, op.err)
	}
	return finished()
}

// write may block.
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
