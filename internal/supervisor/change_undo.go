package supervisor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tend/internal/guard"
	"tend/internal/phrase"
	"tend/internal/prepare"
	"tend/internal/procfile"
)

// halt takes back the undo log, and plans the rest of the undo. The old definitions apply to every
// later start. What the change added is stopped, and once that has ended, what it
// removed or failed to replace is as it was. What it has replaced stays.
func (c *change) halt(cause error) {
	c.fail("%s: %v", c.task.name, cause)
	c.failure = cause
	c.todo, c.undecided, c.leaving = nil, nil, nil
	restores := c.planRestores()
	for _, r := range slices.Backward(c.log) {
		r.undo(c)
	}
	byDepth := map[int][]*trial{}
	deepest := 0
	for _, t := range c.trials {
		if t.isReturning {
			depth := t.instance.entry.depth
			byDepth[depth] = append(byDepth[depth], t)
			deepest = max(deepest, depth)
		}
	}
	operations := append(c.planHolds(restores), awaitLeft{})
	for depth := range deepest + 1 {
		operations = append(operations, restore{byDepth[depth]}, awaitUp{})
	}
	c.then(append(operations, conclude{})...)
}

// An entryRecord is an entry as it was before a change touched it.
type entryRecord struct {
	entry           *entry
	definition      *definition
	after           []*entry
	cleared         bool
	scaled, removed bool
	ticker          Ticker
}

func (c *change) remember(e *entry) *entryRecord {
	was := &entryRecord{entry: e, definition: e.definition, after: e.after, cleared: e.cleared, scaled: e.scaled, removed: e.removed}
	if e.schedule != nil {
		was.ticker = e.schedule.Ticker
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
	if e.schedule != nil {
		e.schedule.Ticker = was.ticker
	}
	if !was.cleared && !slices.Equal(e.after, was.after) { // It waits again for what it was after.
		e.cleared = false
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
	want        want // It is gone for one that the change has added.
	state       state
	next, live  *definition
	fingerprint fingerprint
	accepted    guard.Sources
}

func (c *change) snapshot(in *instance) snapshot {
	return snapshot{want: in.want, state: in.state(), next: in.next, live: in.live, fingerprint: in.fingerprint, accepted: c.acceptedSources(in)}
}

func (was snapshot) isWorking() bool {
	return was.want == up && was.state != done && was.state != failed
}

// A redefinition records that an instance was given a new definition with no new start.
type redefinition struct {
	instance *instance
	was      snapshot
	isLive   bool // Its run has taken that on too.
}

func (r *redefinition) undo(c *change) {
	in := r.instance
	in.proven, in.held = r.was.accepted, r.was.accepted
	if r.isLive {
		in.setLive(c.supervisor, r.was.live)
	}
}

// A restRecord is how a cron job rested before its schedule was changed.
type restRecord struct {
	instance *instance
	rest     state
}

func (r restRecord) undo(c *change) {
	if r.rest != backoff {
		c.settle(r.instance, r.rest)
	}
}

func (t *trial) undo(c *change) {
	in := t.instance
	in.proven = t.was.accepted
	in.held = t.was.accepted // The hold operation lets go of that if the files are the same.
	switch {
	case t.was.want == gone:
		for _, other := range in.entry.instances {
			if other == in || other.original == in {
				c.leave(other, gone)
			}
		}
	case t.result == passed && !in.hasEndedForGood(), t.isStillTrying():
	default:
		t.isReturning, t.result = true, untried
		c.leave(in, down)
		c.putBack(in, down, in.rest) // Even one that was gone is listed again, so that a command finds it.
	}
}

// hasEndedForGood reports whether an instance has given up, or is a daemon that is done.
func (in *instance) hasEndedForGood() bool {
	return in.gaveUp() || in.isService && in.state() == done
}

// isStillTrying reports whether an instance is on its way up with the definition
// and files that it had before. To start it again would only throw away what it
// has done, such as a database's recovery.
func (t *trial) isStillTrying() bool {
	in := t.instance
	unchanged := in.live == t.was.next && in.fingerprint.equals(t.was.fingerprint)
	ended := in.state() == done || in.state() == failed
	return in.want == up && t.was.isWorking() && unchanged && !ended
}

// restore puts instances back as they were.
type restore struct{ trials []*trial }

func (restore) String() string { return "starting what it has stopped" }

func (op restore) advance(c *change) progress {
	for _, t := range op.trials {
		in, was := t.instance, t.was
		if !in.busy() {
			in.live, in.fingerprint = was.live, was.fingerprint
		}
		switch {
		case in.stoppedBy > c.task.number && was.state != done, was.want == down: // An instance that was done is not marked as stopped, so that the next reload can run it.
			c.putBack(in, down, in.initial)
		case !was.isWorking():
			c.putBack(in, up, was.state)
		default:
			c.startAgain(t)
		}
	}
	return finished()
}

// startAgain starts an instance on its old definition.
func (c *change) startAgain(t *trial) {
	in := t.instance
	t.mayFallBack = in.held != nil
	c.revive(in)
	if in.entry.cleared {
		c.expectUp(t, settleTime)
	}
}

// fallBack follows an instance's failure in an undo. If that was on what its files held before, as
// on a secret that has been revoked, it gets one more start on what they hold now.
func (c *change) fallBack(t *trial) {
	if in := t.instance; t.mayFallBack && in.want == up {
		c.unmended = append(c.unmended, in.tag+" has failed on the old contents of its files too, and has been started on the new ones")
		in.held, in.proven = nil, nil
		c.dismissFor(c.task, in, up)
		c.startAgain(t)
	}
}

// conclude says how far the change has been undone.
type conclude struct{}

func (conclude) String() string { return "finishing" }

func (conclude) advance(c *change) progress {
	var down, replaced, ran []*instance
	isUndone := false
	for _, t := range c.trials {
		in := t.instance
		isUndone = isUndone || t.isReturning || t.was.want == gone
		switch {
		case in.entry.Kind == procfile.Once && t.result == passed && !t.isReturning:
			ran = append(ran, in)
		case in.want != up || !in.isService:
		case t.isReturning && t.result != passed && t.was.state == running && in.lastError != "":
			down = append(down, in)
		case !t.isReturning && in.busy() && !in.fingerprint.equals(t.was.fingerprint):
			replaced = append(replaced, in)
		}
	}
	if down != nil {
		c.unmended = append(c.unmended, fmt.Sprintf("the old definitions are back, but %s did not come up on them either; its program, or a file that it reads, may have changed", tagsOf(down)))
	}
	for _, path := range slices.Sorted(maps.Keys(c.rejected)) {
		if file := c.rejected[path]; file.jobs != nil {
			jobs := phrase.List(slices.Compact(file.jobs))
			c.unmended = append(c.unmended, fmt.Sprintf("%s has changed, and the jobs of %s read it at each start; put it back, if it is part of this change", file.shown, jobs))
		}
	}
	notes := slices.Compact(slices.Clone(c.unmended))
	if ran != nil {
		notes = append(notes, "what has run cannot be taken back: "+tagsOf(ran))
	}
	if replaced != nil {
		notes = append(notes, "what has been replaced runs on until its next start: "+tagsOf(replaced))
	}
	if held := c.heldEntries(); held != "" {
		notes = append(notes, "held on the old contents of its files, until a reload succeeds or it is restarted: "+held)
	}
	if c.unmended == nil && isUndone {
		c.warn("%s: undone", c.task.name)
	}
	for _, note := range notes {
		c.warn("%s: %s", c.task.name, note)
	}
	c.task.note = strings.Join(notes, "\n")
	return finished()
}
