package supervisor

import (
	"maps"
	"slices"

	"tend/internal/phrase"
	"tend/internal/prepare"
)

// A snapshot is an instance as it was before a change touched it.
type snapshot struct {
	instance    *instance
	want        want // gone for one that the change has added
	state       state
	trial       trial
	next, live  *definition
	fingerprint fingerprint
	last        *outcome
	inputs      *prepare.Inputs

	passed bool // it has come up since
}

// touch records an instance, before the change does something to it.
func (c *change) touch(in *instance) *snapshot {
	was := &snapshot{in, in.want, in.state(), in.trial, in.next, in.live, in.fingerprint, in.last, in.inputs, false}
	c.touched = append(c.touched, was)
	return was
}

// undo takes back a change that has halted. The old definitions apply to every
// later start. What it added is stopped, and once that has ended, what it
// removed or failed to replace is as it was. What it has replaced stays.
func (c *change) undo(cause error) step {
	c.warn("%s: %v", c.name, cause)
	for _, revert := range slices.Backward(c.revert) {
		revert()
	}
	var leaving []*instance
	var returning []*snapshot
	for _, was := range c.touched {
		switch in := was.instance; {
		case was.want == gone:
			leaving = append(leaving, in)
			c.dismissFor(c.task, in, gone)
			for _, twin := range in.entry.instances {
				if twin.original == in {
					leaving = append(leaving, twin)
					c.dismissFor(c.task, twin, gone)
				}
			}
		case was.passed && !in.hasEndedForGood(), was.stillTrying():
		default:
			was.passed = false
			in.trial = replaced
			c.dismissFor(c.task, in, down)
			c.putBack(in, down, in.rest) // even if it was gone, so that a command finds it
			leaving, returning = append(leaving, in), append(returning, was)
		}
	}
	culprit := c.culprit
	return inTurn(regardless(awaitEnded(leaving)), later(func() step { return c.restoreInOrder(returning) }), func() progress {
		if down := stillDown(returning); down != "" {
			c.note = "the old definitions are back, but " + down + " did not come up on them either; its program, or a file that it reads, may have changed"
			c.warn("%s: %s", c.name, c.note)
		} else if len(leaving) > 0 {
			c.warn("%s: undone", c.name)
		}
		c.culprit = culprit
		c.endTrials()
		return finished()
	})
}

// stillDown names the instances that were running before a change, and have failed since it was undone.
func stillDown(returned []*snapshot) string {
	var tags []string
	for _, was := range returned {
		in := was.instance
		hasFailed := in.lastError != "" && !was.passed
		if was.state == running && in.want == up && hasFailed {
			tags = append(tags, in.tag)
		}
	}
	return phrase.List(tags)
}

// hasEndedForGood reports whether an instance has given up, or is a daemon that is done.
func (in *instance) hasEndedForGood() bool {
	return in.gaveUp() || in.isService && in.state() == done
}

// stillTrying reports whether an instance is on its way up with the definition
// and files that it had before. To start it again would only throw away what it
// has done, such as a database's recovery.
func (was *snapshot) stillTrying() bool {
	in := was.instance
	unchanged := in.live == was.next && in.fingerprint == was.fingerprint
	ended := in.state() == done || in.state() == failed
	return in.want == up && was.wasWorking() && unchanged && !ended
}

func (was *snapshot) wasWorking() bool {
	return was.want == up && was.state != done && was.state != failed
}

// restoreInOrder puts instances back, each once those that it is after are up again.
func (c *change) restoreInOrder(returning []*snapshot) step {
	byDepth := map[int][]*snapshot{}
	for _, was := range returning {
		depth := was.instance.entry.depth
		byDepth[depth] = append(byDepth[depth], was)
	}
	var steps []step
	for _, depth := range slices.Sorted(maps.Keys(byDepth)) {
		steps = append(steps, later(func() step {
			var waits []step
			for _, was := range byDepth[depth] {
				waits = append(waits, regardless(c.restore(was)))
			}
			return inTurn(waits...)
		}))
	}
	return inTurn(steps...)
}

// restore puts an instance back, and returns the wait for it.
func (c *change) restore(was *snapshot) step {
	in := was.instance
	if !in.busy() {
		in.live, in.fingerprint = was.live, was.fingerprint
	}
	switch {
	case in.stoppedBy > c.number && was.state != done, was.want == down: // what is done is not stopped, so that the next reload runs it
		c.putBack(in, down, in.initial)
	case !was.wasWorking():
		c.putBack(in, up, was.state)
	default:
		if was.state == running && was.live == was.next {
			in.pinned = was.inputs
		}
		return c.startAgain(was)
	}
	in.trial = was.trial
	return finished
}

// startAgain starts an instance on its old definition, and returns the wait for
// it. If it fails on what its files held before, as on a secret that has been
// revoked, it gets one more start on what they hold now.
func (c *change) startAgain(was *snapshot) step {
	in := was.instance
	in.trial, was.last = replaced, in.last
	c.revive(in)
	if !in.entry.cleared {
		in.trial = was.trial
		return finished
	} else if in.pinned == nil {
		return c.awaitUp(was, settleTime)
	}
	return onFailure(c.awaitUp(was, settleTime), func(error) step {
		if in.want != up {
			return finished
		}
		in.pinned = nil
		c.dismissFor(c.task, in, up)
		return c.startAgain(was)
	})
}
