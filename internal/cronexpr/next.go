package cronexpr

import "time"

// All arithmetic here is on Unix seconds. A wall time is what the clock shows,
// held as if it were UTC: an instant plus the zone's offset. time.Date and
// ZoneBounds are avoided, as neither is reliable around a change of offset.
const (
	oneDay = 24 * 60 * 60
	// horizon is how far ahead, in seconds, Next looks for a match. A schedule that fires at all does so within 40 years: the
	// longest wait is for 29 February on a given weekday, across a century year that has no leap day.
	horizon = 41 * 366 * oneDay
)

// Next returns the first time later than after at which s fires, in after's
// zone. ok is false if there is none.
//
// A schedule with Wildcard set fires whenever the clock shows a match.
// Any other fires when the clock first reaches or passes a match. So a match in a
// skipped hour fires right after that hour, and one in a repeated hour fires once.
func (s Schedule) Next(after time.Time) (next time.Time, ok bool) {
	switch {
	case s.Reboot:
		return time.Time{}, false
	case s.Every > 0:
		return after.Add(s.Every), true
	}
	z := zone{after.Location()}
	now := after.Unix()
	end := now + horizon
	offset := z.offset(now)
	// passed is the latest wall time that the clock has shown, and the search begins after it. If the clock has been set back
	// within the last day, passed may be ahead of the clock, so that a repeated hour does not fire twice. A Wildcard schedule does
	// fire again, so for it passed is simply the clock's time.
	passed := now + offset
	if change, ok := z.change(now-oneDay, now); ok && !s.Wildcard {
		passed = max(passed, change-1+z.offset(change-1))
	}
	wall, ok := s.nextWallTime(passed, end)
	for ok {
		due := wall - offset
		until := min(due, now+oneDay)
		change, changed := z.change(now, until)
		if !changed {
			now = until
			if now == due {
				return time.Unix(due, 0).In(z.Location), true
			}
			// The offset has held for a day, so the search jumps to three days before the match. Only a change of offset within those last
			// days can move the instant at which the match fires.
			now = max(now, due-3*oneDay)
			offset = z.offset(now)
			continue
		}
		now = change
		offset = z.offset(change)
		if s.Wildcard {
			wall, ok = s.nextWallTime(now+offset-1, end)
		} else {
			wall = max(wall, now+offset)
		}
	}
	return time.Time{}, false
}

// nextWallTime returns the first wall time later than passed that matches s.
func (s Schedule) nextWallTime(passed, end int64) (int64, bool) {
	t := time.Unix(passed, 0).UTC().Truncate(time.Minute).Add(time.Minute)
	for t.Unix() < end {
		switch {
		case !s.months.has(int(t.Month())):
			t = time.Date(t.Year(), t.Month()+1, 1, 0, 0, 0, 0, time.UTC)
		case !s.matchesDay(t):
			t = t.Truncate(24 * time.Hour).Add(24 * time.Hour)
		case !s.hours.has(t.Hour()):
			t = t.Truncate(time.Hour).Add(time.Hour)
		case !s.minutes.has(t.Minute()):
			t = t.Add(time.Minute)
		default:
			return t.Unix(), true
		}
	}
	return 0, false
}

func (s Schedule) matchesDay(t time.Time) bool {
	year, month, day := t.Date()
	daysLeft := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day() - day
	weekday := int(t.Weekday())
	lastWorkday := daysLeft == 0 && weekday >= 1 && weekday <= 5 || daysLeft <= 2 && weekday == 5
	byDate := s.days.has(day) || s.lastDay && daysLeft == 0 || s.lastWorkday && lastWorkday
	byWeekday := s.weekdays.has(weekday) || s.nthWeekdays[(day-1)/7].has(weekday) || s.lastWeekdays.has(weekday) && daysLeft < 7
	if s.bothDays {
		return byDate && byWeekday
	}
	return byDate || byWeekday
}

type zone struct{ *time.Location }

func (z zone) offset(instant int64) int64 {
	_, offset := time.Unix(instant, 0).In(z.Location).Zone()
	return int64(offset)
}

// change returns the instant in (from, to] at which the zone's offset changes, or false if it does not change. The bounds must
// be at most a day apart: the search assumes a single change, and no zone changes twice in a day.
func (z zone) change(from, to int64) (instant int64, ok bool) {
	before := z.offset(from)
	if z.offset(to) == before {
		return 0, false
	}
	for to-from > 1 {
		if middle := from + (to-from)/2; z.offset(middle) == before {
			from = middle
		} else {
			to = middle
		}
	}
	return to, true
}
