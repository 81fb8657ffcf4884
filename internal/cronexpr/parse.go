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
	Reboot bool          // Reboot is set for @reboot, which fires once, when tend starts.
	Every  time.Duration // Every is the interval of @every, which ignores the calendar. It is 0 for other schedules.
	// Wildcard is set if the minute or the hour field starts with *. Such a schedule fires whenever the clock shows a match, so at
	// a change of daylight saving it fires again in a repeated hour, and does not make up for a skipped one.
	Wildcard bool

	minutes, hours, days, months, weekdays set

	// lastDay is set if the day of month has L, the month's last day. lastWorkday is set if it has LW, the
	// month's last day that is a Monday to Friday.
	lastDay, lastWorkday bool
	// lastWeekdays has the weekdays, with Sunday as 0, that match only on their last occurrence in a month. For
	// example, 5L means the last Friday, and adds 5.
	lastWeekdays set
	// nthWeekdays[n-1] has the weekdays, with Sunday as 0, that match only on their nth occurrence in a month. For example, 5#2
	// means the second Friday, and adds 5 to nthWeekdays[1].
	nthWeekdays [5]set

	// bothDays says that a date must match both the day of month and the day of week. It is set if either field starts with *.
	// Otherwise a match of one field is enough.
	bothDays bool
}

// A set holds numbers from 0 to 63.
type set uint64

func (s set) has(n int) bool { return s>>n&1 != 0 }

func (s *set) add(n int)    { *s |= 1 << n }
func (s *set) remove(n int) { *s &^= 1 << n }

// A field is one of the five columns of a schedule.
type field struct {
	name     string
	min, max int
	names    []string // names are the words that may stand for the numbers, in order from min.
}

var (
	minute = field{name: "minute", min: 0, max: 59}
	hour   = field{name: "hour", min: 0, max: 23}
	day    = field{name: "day of month", min: 1, max: 31}
	month  = field{name: "month", min: 1, max: 12, names: []string{
		"january", "february", "march", "april", "may", "june",
		"july", "august", "september", "october", "november", "december",
	}}
	weekday = field{name: "day of week", min: 0, max: 7, names: []string{
		"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday",
	}}
)

// macros lists the schedules that start with @, each with the five fields that it stands for. @reboot and @every have no such
// fields, and parseMacro handles them itself.
var macros = []struct{ name, fields string }{
	{"@hourly", "0 * * * *"},
	{"@daily", "0 0 * * *"},
	{"@midnight", "0 0 * * *"},
	{"@weekly", "0 0 * * 0"},
	{"@monthly", "0 0 1 * *"},
	{"@yearly", "0 0 1 1 *"},
	{"@annually", "0 0 1 1 *"},
	{name: "@reboot"},
	{name: "@every"},
}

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
		firstRepeats := fields[0] == "*" || strings.Contains(fields[0], "/")
		restMatchAlways := strings.Trim(strings.Join(fields[1:], ""), "*?") == ""
		if firstRepeats && restMatchAlways {
			advice = ", or @every 30s for seconds"
		}
		return Schedule{}, fmt.Errorf("%d fields, and tools disagree on which are seconds or years; write five (minute hour day month weekday)%s", n, advice)
	case n != 5:
		return Schedule{}, fmt.Errorf("needs five fields (minute hour day month weekday), not %d; for example 0 3 * * * or @daily", n)
	}
	minutes, hours, days, months, weekdays := fields[0], fields[1], fields[2], fields[3], fields[4]
	if days == "?" {
		days = "*"
	}
	if weekdays == "?" {
		weekdays = "*"
	}
	s := Schedule{
		Wildcard: minutes[0] == '*' || hours[0] == '*',
		bothDays: days[0] == '*' || weekdays[0] == '*',
	}
	lists := []struct {
		text string
		add  func(item string) error
	}{
		{minutes, func(item string) error { return minute.add(&s.minutes, item) }},
		{hours, func(item string) error { return hour.add(&s.hours, item) }},
		{days, s.addDay},
		{months, func(item string) error { return month.add(&s.months, item) }},
		{weekdays, s.addWeekday},
	}
	for _, list := range lists {
		for item := range strings.SplitSeq(list.text, ",") {
			if err := list.add(item); err != nil {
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
	var names []string
	for _, macro := range macros {
		names = append(names, macro.name)
	}
	i := slices.Index(names, name)
	switch {
	case i < 0:
		return Schedule{}, fmt.Errorf("unknown macro %s%s", name, phrase.Hint(name, names))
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
	return Parse(macros[i].fields)
}

// ParseDuration reads a duration such as 500ms or 1h30m. A number with no unit is in seconds. It refuses a negative duration.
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
	if into.has(7) { // Sunday is both 0 and 7, and is stored as 0.
		into.remove(7)
		into.add(0)
	}
	return err
}

// add parses one item of a field's comma-separated list, and adds the values that it matches to the set into. An item is *, N
// or N-M, with or without /step. N/step runs from N to the field's last value.
func (f field) add(into *set, item string) (err error) {
	span, stepText, stepped := strings.Cut(item, "/")
	from, to, ranged := strings.Cut(span, "-")
	first, last := f.min, f.max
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
		last = 7 // Sunday at the end of a range, as in sat-sun, counts as 7, so that the range is not reversed.
	}
	if first > last {
		return fmt.Errorf("%s range %s is reversed; to wrap around, write %d-%d%s,%d-%d%[5]s", f.name, span, first, f.max, item[len(span):], f.min, last)
	}
	step := 1
	if stepped {
		if step, err = f.step(stepText); err != nil {
			return err
		}
	}
	for n := first; n <= last; n += step {
		into.add(n)
	}
	return nil
}

// step parses the number after a slash. It must be from 1 to the count of the field's values, so */60 is
// allowed for minutes, and matches only minute 0.
func (f field) step(text string) (int, error) {
	size := f.max + 1 - f.min
	if f.name == weekday.name {
		size-- // The week has 7 values and not 8, as Sunday is both 0 and 7.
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
	for i, name := range f.names {
		if len(text) >= 3 && strings.HasPrefix(name, text) {
			return f.min + i, nil
		}
	}
	if n, err := strconv.ParseUint(text, 10, 8); err == nil && int(n) >= f.min && int(n) <= f.max {
		return int(n), nil
	}
	if len(f.names) > 0 {
		return 0, fmt.Errorf("%s %q is neither %d to %d nor a name such as %s", f.name, text, f.min, f.max, f.names[1][:3])
	}
	return 0, fmt.Errorf("%s %q is not a number from %d to %d", f.name, text, f.min, f.max)
}
