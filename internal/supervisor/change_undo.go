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
