package supervisor

import (
	"fmt"
	"maps"
	"slices"

	"tend/internal/guard"
	"tend/internal/phrase"
	"tend/internal/prepare"
	"tend/internal/procfile"
)

// halt applies the undo log in reverse, so that every later start has the old definitions, and plans
// the rest of the undo. The undo stops what the change added, and then brings back what it removed or
// failed to replace. An instance that was replaced successfully keeps running.
func (c *change) halt(cause error) {
	c.fail("%s: %v", c.task.name, cause)
	c.failure = cause
	c.todo, c.awaited, c.leaving = nil, nil, nil
	c.setPaused(c.entries, false)
	restores := c.planRestores()
	for _, r := range slices.Backward(c.log) {
		r.undo(c)
	}
	byDepth := map[int][]*instanceChange{}
	deepest := 0
	var last []operation
	for _, ic := range c.tracked {
		switch e := ic.instance.entry; {
		case !ic.isReturning:
		case e.Kind == procfile.Once && ic.instance.isRunning():
			// A once that is still running is left to finish, and is restored last, so that no daemon's return has
			// to wait for a migration.
			last = append(last, &awaitFinish{entries: []*entry{e}, limit: procfile.Forever}, restore{[]*instanceChange{ic}})
		default:
			byDepth[e.depth] = append(byDepth[e.depth], ic)
			deepest = max(deepest, e.depth)
		}
	}
	operations := append(c.planHolds(restores), awaitLeft{})
	for depth := range deepest + 1 {
		operations = append(operations, restore{byDepth[depth]}, awaitUp{})
	}
	c.then(slices.Concat(operations, last, []operation{awaitUp{}, conclude{}})...)
}

// An entryRecord is an entry as it was before a change touched it.
type entryRecord struct {
	entry             *entry
	definition        *definition
	after             []*entry
	dependenciesReady bool
	scaled, removed   bool
	ticker            Ticker
}

// remember adds an entry's present state to the undo log.
func (c *change) remember(e *entry) *entryRecord {
	was := &entryRecord{
		entry:             e,
		definition:        e.definition,
		after:             e.after,
		dependenciesReady: e.dependenciesReady,
		scaled:            e.scaled,
		removed:           e.removed,
	}
	if e.scheduler != nil {
		was.ticker = e.scheduler.Ticker
	}
	if e.journal == nil {
		e.journal = new(prepare.Journal)
	}
	c.log = append(c.log, was)
	return was
}

func (was *entryRecord) undo(c *change) {
	e := was.entry
	e.definition, e.scaled = was.definition, was.scaled
	if e.scheduler != nil {
		e.scheduler.Ticker = was.ticker
	}
	if !was.dependenciesReady && !slices.Equal(e.after, was.after) {
		// The entry waits again for its old dependencies.
		e.dependenciesReady = false
	}
	for _, in := range e.instances {
		in.next = was.definition
		c.changed(in)
	}
	c.setAfter(e, was.after)
	c.setRemoved(e, was.removed)
}

// A snapshot is an instance as it was before a change touched it.
type snapshot struct {
	want        want // want is gone for an instance that the change has added.
	state       state
	last        *outcome
	next, live  *definition
	fingerprint fingerprint
	accepted    guard.Sources
}

func (c *change) snapshot(in *instance) snapshot {
	return snapshot{
		want:        in.want,
		state:       in.state(),
		last:        in.last,
		next:        in.next,
		live:        in.live,
		fingerprint: in.fingerprint,
		accepted:    c.acceptedSources(in),
	}
}

func (was snapshot) isWorking() bool {
	return was.want == up && was.state != done && was.state != failed
}

// A redefinition records that an instance was given a new definition with no new start.
type redefinition struct {
	instance *instance
	was      snapshot
	isLive   bool // The instance's current run has the new definition too.
}

func (r *redefinition) undo(c *change) {
	in := r.instance
	in.lastGood, in.held = r.was.accepted, r.was.accepted
	if r.isLive {
		in.setLive(c.supervisor, r.was.live)
	}
}

// A restRecord is the state of rest that a cron job had before its schedule was changed.
type restRecord struct {
	instance *instance
	rest     state
}

func (r restRecord) undo(c *change) {
	if r.rest != backoff {
		c.setRest(r.instance, r.rest)
	}
}

func (ic *instanceChange) undo(c *change) {
	in := ic.instance
	in.lastGood = ic.was.accepted
	in.held = ic.was.accepted // The hold operation clears held if the files have not changed.
	switch {
	case ic.was.want == gone:
		for _, other := range in.entry.instances {
			if other == in || other.original == in {
				c.leave(other, gone)
			}
		}
	case ic.result == cameUp && !in.hasEndedForGood(), ic.isStillTrying():
	default:
		ic.isReturning, ic.result = true, notAwaited
		c.leave(in, down)
		// leave cannot lower a want of gone, so it is set to down here. A command can then find even an instance
		// that the change had removed.
		c.putBack(in, down, in.rest)
	}
}

// isStillTrying reports whether an instance is on its way up with the definition
// and files that it had before. To start it again would only throw away what it
// has done, such as a database's recovery.
func (ic *instanceChange) isStillTrying() bool {
	in := ic.instance
	unchanged := in.live == ic.was.next && in.fingerprint.equals(ic.was.fingerprint)
	ended := in.state() == done || in.state() == failed
	return in.want == up && ic.was.isWorking() && unchanged && !ended
}

// restore puts instances back as they were.
type restore struct{ instances []*instanceChange }

func (restore) String() string { return "starting what it has stopped" }

func (op restore) advance(c *change) stepResult {
	for _, ic := range op.instances {
		in, was := ic.instance, ic.was
		if !in.busy() {
			in.live, in.fingerprint = was.live, was.fingerprint
		}
		switch {
		// An instance stays stopped if it was stopped before the change, or if a later tend stop has named it. But
		// one that was done before the change goes back to done, so that the next reload can run it.
		case in.stoppedBy > c.task.number && was.state != done, was.want == down:
			c.putBack(in, down, in.initial)
		case !was.isWorking():
			c.putBack(in, up, was.state)
		default:
			c.startAgain(ic)
		}
	}
	return finished()
}

// startAgain starts an instance on its old definition.
func (c *change) startAgain(ic *instanceChange) {
	in := ic.instance
	ic.mayFallBack = in.held != nil
	c.revive(in)
	if in.entry.dependenciesReady {
		c.expectUp(ic, settleTime)
	}
}

// fallBack handles an instance that fails during an undo. If it was started on the old contents of its
// files, such as a secret that has been revoked since, it gets one more start on their present
// contents.
func (c *change) fallBack(ic *instanceChange) {
	if in := ic.instance; ic.mayFallBack && in.want == up {
		c.undoProblems = append(c.undoProblems, in.tag+" has failed on the old contents of its files too, and has been started on the new ones")
		in.held, in.lastGood = nil, nil
		c.dismissFor(c.task, in, up)
		c.startAgain(ic)
	}
}

// conclude says how far the change has been undone.
type conclude struct{}

func (conclude) String() string { return "finishing" }

func (conclude) advance(c *change) stepResult {
	var down, replaced, ran, finishing []*instance
	isUndone := false
	for _, ic := range c.tracked {
		in := ic.instance
		isUndone = isUndone || ic.isReturning || ic.was.want == gone
		switch {
		case in.isLeftToFinish():
			finishing = append(finishing, in)
		case in.entry.Kind == procfile.Once && in.last != ic.was.last && !in.last.failed:
			ran = append(ran, in)
		case in.want != up || !in.isService:
		case ic.result != cameUp && ic.was.state == running && in.lastError != "" && (ic.isReturning || !in.isUp()):
			down = append(down, in)
		case !ic.isReturning && in.busy() && !in.fingerprint.equals(ic.was.fingerprint):
			replaced = append(replaced, in)
		}
	}
	for in := range c.instances {
		if in.inChange == nil && in.runsOnRejectedFiles() {
			replaced = append(replaced, in)
		}
	}
	if down != nil {
		c.undoProblems = append(c.undoProblems, fmt.Sprintf("the old definitions are back, but %s did not come up on them either; its program, or a file that it reads, may have changed", tagsOf(down)))
	}
	for _, path := range slices.Sorted(maps.Keys(c.rejected)) {
		if file := c.rejected[path]; file.jobs != nil {
			jobs := phrase.List(slices.Compact(file.jobs))
			c.undoProblems = append(c.undoProblems, fmt.Sprintf("%s has changed, and the jobs of %s read it at each start; put it back, if it is part of this change", file.shown, jobs))
		}
	}
	notes := slices.Compact(slices.Clone(c.undoProblems))
	if c.undoProblems == nil && isUndone {
		notes = []string{"undone"}
	}
	if ran != nil {
		notes = append(notes, "what has run cannot be taken back: "+tagsOf(ran))
	}
	if finishing != nil {
		notes = append(notes, "what has begun is left to finish: "+tagsOf(finishing))
	}
	if replaced != nil {
		notes = append(notes, "what has been replaced runs on until its next start: "+tagsOf(replaced))
	}
	if held := c.heldEntries(); held != "" {
		notes = append(notes, "held on the old contents of its files, until a reload succeeds or it is restarted: "+held)
	}
	for _, note := range notes {
		c.warn("%s: %s", c.task.name, note)
	}
	c.task.notes = notes
	return finished()
}

// The rest of this file is the part of an undo that concerns files. tend cannot take back an edit, so an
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
