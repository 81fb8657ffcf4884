package supervisor

import (
	"time"

	"tend/internal/guard"
)

// An instance is one numbered copy of an entry. It has one run at a time.
type instance struct {
	slot
	entry  *entry
	number int
	tag    string
	role   role
	traits
	original *instance // if this is a twin, which exists only to run a cron job beside that one

	// Its state, which only state.go changes.
	want    want
	rest    state     // whenever it is doing nothing
	startAt time.Time // in backoff
	start   *start
	run     *run
	chore   state // of its role's work beside a run: a worker's connection, or the making of a once's marker

	next        *definition   // of its next start
	live        *definition   // of its last; nil before the first
	fingerprint fingerprint   // of its last start
	proven      guard.Sources // Its last run that did its job had read these. A job keeps none.
	held        guard.Sources // These take the place of its files, since a change to those was undone.
	counted     tally         // what it adds to its entry's

	stdio    Stdio
	stdioFor *definition

	boot       bootStage
	trial      *trial // It is nil unless the change that is under way has touched the instance.
	suspect    bool   // A change that halted has put it back, and it has not been up since.
	stoppedBy  int    // the number of the last task that stopped it
	inShortage bool   // its last start met a shortage

	starts      int
	last        *outcome
	lastFailure *outcome
	unwell      string // its last missed health check, until one passes
	lastError   string // why it is not up, since it was last revived
}

func (in *instance) advance(s *supervisor) {
	if in.run != nil {
		in.run.advance(s)
	}
	if in.waitsOutside() {
		in.advanceOutside(s)
	}
	if s.reached(in.startAt) {
		s.endBackoff(in)
	}
	in.role.advance(s)
}

func (in *instance) deadline() time.Time {
	return earliest(in.run.deadline(), in.start.deadline(), in.startAt, in.role.deadline())
}

// setLive applies a definition that needs no new start.
func (in *instance) setLive(s *supervisor, def *definition) {
	in.live = def
	if r := in.run; r != nil {
		r.tree.Target = def.SignalTarget
		r.retimeHealth(s)
	}
}

func (in *instance) busy() bool { return in.run != nil || in.start != nil || in.chore != "" }

// awaitsStart reports whether the instance is wanted, and has not ended for good.
func (in *instance) awaitsStart() bool {
	return in.want == up && (in.rest == waiting || in.rest == backoff)
}

// gaveUp reports whether what is after the instance would wait for ever.
func (in *instance) gaveUp() bool { return in.state() == failed && !in.role.ready() }

// String says what state the instance is in.
func (in *instance) String() string {
	switch state := in.state(); state {
	case backoff:
		return in.tag + " is in backoff"
	case failed:
		return in.tag + " has failed"
	default:
		return in.tag + " is " + string(state)
	}
}
