package supervisor

import (
	"fmt"
	"time"

	"tend/internal/phrase"
	"tend/internal/procfile"
)

// A tick that is later than lateTick is logged as such.
const lateTick = 5 * time.Second

// A Calendar knows when schedules fire, by the wall clock.
type Calendar interface {
	// NewTicker returns the ticks of e's schedule that come after now.
	NewTicker(e *procfile.Entry, now time.Time) Ticker
	// SetAlarm has Rang yield at a time, or for the zero time not at all, and
	// whenever the clock is set.
	SetAlarm(at time.Time)
	Rang() <-chan struct{}
}

// A Ticker is the ticks of one schedule.
type Ticker interface {
	// Next returns the coming tick, or the zero time if there is none.
	Next() time.Time
	// Fired moves on past now, however many ticks that leaves out.
	Fired(now time.Time)
	// WentBack follows a step back of the clock, which now shows now.
	WentBack(now time.Time, by time.Duration)
}

// A schedule fires the instances of a cron entry. It is on the agenda of ticks.
type schedule struct {
	slot
	Ticker
	entry *entry
}

// reschedule finds an entry's next tick afresh.
func (s *supervisor) reschedule(e *entry) {
	if e.schedule == nil {
		e.schedule = &schedule{slot: s.newSlot(), entry: e}
	}
	e.schedule.Ticker = s.Calendar.NewTicker(e.Entry, s.wall)
	if e.Count == 0 && !e.scaled {
		s.notice("%s is off: its count is 0", e.Name)
	} else {
		s.notice("%s %s", e.Name, e.schedule.describe())
	}
	s.wakeSchedule(e)
}

func (s *supervisor) wakeSchedule(e *entry) {
	if e.schedule != nil {
		s.ticks.add(e.schedule, s.wall)
	}
}

func (sc *schedule) describe() string {
	switch next := sc.Next(); {
	case sc.entry.Schedule.Reboot:
		return "runs once, at the start"
	case next.IsZero():
		return "has no next run"
	default:
		return fmt.Sprintf("runs next at %s (%s)", next.Format(time.RFC3339), phrase.Zone(next))
	}
}

func (sc *schedule) deadline() time.Time {
	if !sc.entry.cleared || sc.entry.removed {
		return never
	}
	return sc.Next()
}

// advance fires the tick if it has come. However many have come, as after a
// pause or a step of the clock, it fires once.
func (sc *schedule) advance(s *supervisor) {
	e, tick := sc.entry, sc.deadline()
	if tick.IsZero() || tick.After(s.wall) {
		return
	}
	if s.wall.Sub(tick) > lateTick && e.tally.upcoming > 0 {
		s.warn("%s was due at %s, and runs once now", e.Name, tick.Format(time.RFC3339))
	}
	for _, in := range e.instances {
		if in.want == up && in.original == nil {
			in.role.fire(s, nil) // which logs a refusal
		}
	}
	sc.Fired(s.wall)
}

func (s *supervisor) clockWentBack(by time.Duration) {
	for _, e := range s.entries {
		if sc := e.schedule; sc != nil && !sc.Next().IsZero() {
			sc.WentBack(s.wall, by)
			s.warn("the clock went back by %s; %s %s", phrase.Duration(by), e.Name, sc.describe())
			s.wakeSchedule(e)
		}
	}
}
