// Package cronexpr parses cron schedules and time zones, and finds when a
// schedule fires. It reads no clock, and knows nothing of jobs.
package cronexpr

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"tend/internal/phrase"
)

// minInterval is the shortest interval that @every takes.
const minInterval = 100 * time.Millisecond

// A Schedule says when a job fires. Schedules can be compared with ==.
type Schedule struct {
	Reboot bool          // @reboot: once, at the start
	Every  time.Duration // @every: at this interval, whatever the calendar says
	// RealTime is set if the minute or hour starts with *. Such a schedule follows
	// whatever the clock shows, and does not make up for a change of it.
	RealTime bool

	minutes, hours, days, months, weekdays set

	lastDay, lastWorkday bool   // L and LW
	lastWeekdays         set    // 5L
	nthWeekdays          [5]set // 1#2 is in nthWeekdays[1]

	bothDays bool // a day field starts with *, so both must match
}

// A set holds numbers from 0 to 63.
type set uint64

func (s set) has(n int) bool { return s>>n&1 != 0 }

type field struct {
	name     string
	min, max int
	names    string // of min, min+1, …
}

var (
	minute  = field{"minute", 0, 59, ""}
	hour    = field{"hour", 0, 23, ""}
	day     = field{"day of month", 1, 31, ""}
	month   = field{"month", 1, 12, "january february march april may june july august september october november december"}
	weekday = field{"day of week", 0, 7, "sunday monday tuesday wednesday thursday friday saturday"}

	macroNames = []string{"@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually", "@reboot", "@every"}
	macros     = []string{"0 * * * *", "0 0 * * *", "0 0 * * *", "0 0 * * 0", "0 0 1 * *", "0 0 1 1 *", "0 0 1 1 *"}
)

// Parse reads five cron fields, or a macro that starts with @.
func Parse(expr string) (Schedule, error) {
	fields := strings.Fields(strings.ReplaceAll(strings.ToLower(expr), ", ", ","))
	switch n := len(fields); {
	case n > 0 && fields[0][0] == '@':
		return parseMacro(fields[0], fields[1:])
	case n > 0 && strings.Contains(fields[0], "tz="):
		return Schedule{}, errors.New("a zone is not part of a schedule; use the timezone setting")
	case n == 6 || n == 7:
		advice := ""
		if (fields[0] == "*" || strings.Contains(fields[0], "/")) && strings.Trim(strings.Join(fields[1:], ""), "*?") == "" { // names no time of day
			advice = ", or @every 30s for seconds"
		}
		return Schedule{}, fmt.Errorf("%d fields, and tools disagree on which are seconds or years; write five (minute hour day month weekday)%s", n, advice)
	case n != 5:
		return Schedule{}, fmt.Errorf("needs five fields (minute hour day month weekday), not %d; for example 0 3 * * * or @daily", n)
	}
	for _, i := range []int{2, 4} {
		if fields[i] == "?" {
			fields[i] = "*"
		}
	}
	s := Schedule{
		RealTime: fields[0][0] == '*' || fields[1][0] == '*',
		bothDays: fields[2][0] == '*' || fields[4][0] == '*',
	}
	for i, add := range []func(item string) error{
		func(item string) error { return minute.add(&s.minutes, item) },
		func(item string) error { return hour.add(&s.hours, item) },
		s.addDay,
		func(item string) error { return month.add(&s.months, item) },
		s.addWeekday,
	} {
		for item := range strings.SplitSeq(fields[i], ",") {
			if err := add(item); err != nil {
				return Schedule{}, err
			}
		}
	}
	if _, ok := s.Next(time.Unix(0, 0).UTC()); !ok {
		return Schedule{}, errors.New("never fires, as none of its months has such a day; write L for the last day of a month")
	}
	return s, nil
}

func parseMacro(name string, args []string) (Schedule, error) {
	i := slices.Index(macroNames, name)
	switch {
	case i < 0:
		return Schedule{}, fmt.Errorf("unknown macro %s%s", name, phrase.Hint(name, macroNames))
	case name == "@every":
		every, err := ParseDuration(strings.Join(args, " "))
		if err != nil || every < minInterval {
			return Schedule{}, fmt.Errorf("@every needs a duration of %v or more, in ms, s, m or h, such as @every 30s; for days, write a calendar schedule such as @daily", minInterval)
		}
		return Schedule{Every: every}, nil
	case len(args) > 0:
		return Schedule{}, fmt.Errorf("nothing may follow %s", name)
	case name == "@reboot":
		return Schedule{Reboot: true}, nil
	}
	return Parse(macros[i])
}

// ParseDuration reads 500ms, 1h30m or plain seconds.
func ParseDuration(text string) (time.Duration, error) {
	if strings.Trim(text, "0123456789. ") == "" {
		text += "s"
	} else {
		text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("not a duration; write it as 500ms, 30s, 2m, 24h or plain seconds")
	}
	return d, nil
}

func (s *Schedule) addDay(item string) error {
	switch item {
	case "l":
		s.lastDay = true
	case "lw":
		s.lastWorkday = true
	default:
		return day.add(&s.days, item)
	}
	return nil
}

func (s *Schedule) addWeekday(item string) error {
	into := &s.weekdays
	if name, nth, ok := strings.Cut(item, "#"); ok {
		n, err := field{name: "week of month", min: 1, max: 5}.number(nth)
		if err != nil {
			return err
		}
		item, into = name, &s.nthWeekdays[n-1]
	} else if name, ok := strings.CutSuffix(item, "l"); ok {
		item, into = name, &s.lastWeekdays
	}
	if into != &s.weekdays && (item == "" || strings.ContainsAny(item, "*-/")) {
		return errors.New("one day of week must come before L or #, as in 5L or 1#2")
	}
	err := weekday.add(into, item)
	if into.has(7) {
		*into = *into&^(1<<7) | 1
	}
	return err
}

// add reads one item of a list: *, N or N-M, with or without /step.
func (f field) add(into *set, item string) (err error) {
	span, stepText, stepped := strings.Cut(item, "/")
	from, to, ranged := strings.Cut(span, "-")
	first, last, step := f.min, f.max, 1
	if span != "*" {
		if first, err = f.number(from); err != nil {
			return err
		}
		if ranged {
			last, err = f.number(to)
		} else if !stepped {
			last = first
		}
		if err != nil {
			return err
		}
	}
	if f.name == weekday.name && last == 0 && first > 0 {
		last = 7 // sat-sun
	}
	if first > last {
		return fmt.Errorf("%s range %s is reversed; to wrap around, write %d-%d%s,%d-%d%[5]s", f.name, span, first, f.max, item[len(span):], f.min, last)
	}
	if stepped {
		if step, err = f.step(stepText); err != nil {
			return err
		}
	}
	for n := first; n <= last; n += step {
		*into |= 1 << n
	}
	return nil
}

// step reads what follows a slash. It may be the field's size, as in */60,
// which leaves the first value alone.
func (f field) step(text string) (int, error) {
	size := f.max + 1 - f.min
	if f.name == weekday.name {
		size-- // 0 and 7 are one day
	}
	step, err := strconv.ParseUint(text, 10, 31)
	switch n := int(step); {
	case err != nil || n == 0:
		return 0, fmt.Errorf("%s step %q is not a number from 1 to %d", f.name, text, size)
	case n <= size:
		return n, nil
	case f.name == minute.name && n%60 == 0 && 24%(n/60) == 0:
		return 0, fmt.Errorf("minute step %d is more than an hour; write 0 */%d * * *", n, n/60)
	}
	return 0, fmt.Errorf("%s step %d is over %d, where the field starts again; use a larger field, or list the times, in several entries if need be", f.name, step, size)
}

func (f field) number(text string) (int, error) {
	names := strings.Fields(f.names)
	for i, name := range names {
		if len(text) >= 3 && strings.HasPrefix(name, text) {
			return f.min + i, nil
		}
	}
	if n, err := strconv.ParseUint(text, 10, 8); err == nil && int(n) >= f.min && int(n) <= f.max {
		return int(n), nil
	}
	if len(names) > 0 {
		return 0, fmt.Errorf("%s %q is neither %d to %d nor a name such as %s", f.name, text, f.min, f.max, names[1][:3])
	}
	return 0, fmt.Errorf("%s %q is not a number from %d to %d", f.name, text, f.min, f.max)
}
