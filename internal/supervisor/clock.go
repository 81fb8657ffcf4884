package supervisor

import (
	"time"

	"tend/internal/phrase"
	"tend/internal/procfile"
)

const (
	// A turn of the loop that is more than pauseThreshold late means that tend was not running.
	pauseThreshold = 2 * time.Second
	// tend cannot tell when in the loop's sleep a pause began. So deadlines are put off by the time overslept, and
	// also by the planned length of the sleep, up to pauseGrace.
	pauseGrace = 10 * time.Second
)

// never is the deadline that does not come.
var never time.Time

// A clock is the loop's view of the time. It moves only when it is read.
type clock struct {
	read func() (monotonic, wall time.Time)

	now        time.Time // Deadlines use this time, which is monotonic and leaves out the pauses.
	wall       time.Time // Schedules use this time.
	paused     time.Duration
	sleepUntil time.Time
}

func realClock() (monotonic, wall time.Time) {
	now := time.Now()
	return now, now.Round(0)
}

// after returns the deadline that is d from now. It returns never if d is procfile.Forever or a large fraction of
// it, because the steps of a stop are fractions of a timeout that may be Forever.
func (c *clock) after(d time.Duration) time.Time {
	if d > procfile.Forever/16 {
		return never
	}
	return c.now.Add(d)
}

// reached reports whether a deadline has come.
func (c *clock) reached(deadline time.Time) bool {
	return !deadline.IsZero() && !deadline.After(c.now)
}

// since returns the time that has passed, rounded for a message.
func (c *clock) since(t time.Time) time.Duration { return phrase.Duration(c.now.Sub(t)) }

// earliest returns the first of the deadlines. The zero time means never, so any other time comes before it.
func earliest(deadlines ...time.Time) (first time.Time) {
	for _, t := range deadlines {
		if first.IsZero() || !t.IsZero() && t.Before(first) {
			first = t
		}
	}
	return first
}

// latest returns the later of two deadlines. The zero time means never, so it is later than any other.
func latest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && a.After(b) {
		return a
	}
	return b
}

// doubled returns a backoff: first for one failure, twice that for two, and so on, up to most.
func doubled(first time.Duration, failures int, most time.Duration) time.Duration {
	return min(first<<min(max(failures-1, 0), 30), most)
}

// readClock updates s.now and s.wall. If the wall clock has been set back by over a second, it tells the cron
// schedules.
func (s *supervisor) readClock() {
	monotonic, wall := s.read()
	now := monotonic.Add(-s.paused)
	step := wall.Sub(s.wall) - now.Sub(s.now)
	wentBack := step < -time.Second && !s.now.IsZero()
	s.now, s.wall = now, wall
	if wentBack {
		s.clockWentBack(-step)
	}
}

// wakeUp reads the clock after a sleep. If tend has overslept, the container was paused, as by docker
// pause. The children could not run either, so the pause does not count towards deadlines.
func (s *supervisor) wakeUp() {
	slept := s.sleepUntil.Sub(s.now)
	s.readClock()
	if late := s.now.Sub(s.sleepUntil); !s.sleepUntil.IsZero() && late > pauseThreshold {
		s.warn("resumed after a pause of at least %s; timeouts are put off by as much", phrase.Duration(late))
		credit := late + min(max(slept, 0), pauseGrace)
		s.paused += credit
		s.now = s.now.Add(-credit)
	}
}
