package main

import (
	"strings"
	"testing"
	"time"

	"tend/internal/cronexpr"
	"tend/internal/procfile"
)

// ticksOf returns when a schedule fires, counted from the start, if the clock
// takes a step between two stretches of time.
func ticksOf(t *testing.T, schedule string, before, step, after time.Duration) string {
	parsed, err := cronexpr.Parse(schedule)
	if err != nil {
		t.Fatal(err)
	}
	wall, elapsed := time.Date(2030, 1, 1, 0, 0, 30, 0, time.UTC), time.Duration(0)
	ticker := new(calendar).NewTicker(&procfile.Entry{Schedule: parsed, Zone: time.UTC}, wall)
	var fired []string
	run := func(d time.Duration) {
		end := elapsed + d
		for {
			if !ticker.Next().After(wall) {
				fired = append(fired, elapsed.String())
				ticker.Fired(wall)
			}
			if elapsed == end {
				return
			}
			wall = wall.Add(time.Second)
			elapsed += time.Second
		}
	}
	run(before)
	wall = wall.Add(step)
	if step < 0 {
		ticker.WentBack(wall, -step)
	}
	run(after)
	return strings.Join(fired, " ")
}

func TestOverdueJobRunsOnce(t *testing.T) {
	for schedule, want := range map[string]string{"@hourly": "0s 59m30s", "@every 2h": "0s 1h0m0s"} {
		t.Run(schedule, func(t *testing.T) {
			if got := ticksOf(t, schedule, 0, 5*time.Hour, time.Hour); got != want {
				t.Errorf("got ticks at %s, want %s", got, want)
			}
		})
	}
}

func TestStepBackRepeatsNothingAndSkipsNothing(t *testing.T) {
	for schedule, want := range map[string]string{"1 0,1 * * *": "30s 1h5m30s", "58 23 * * *": "2m30s", "@every 50m": "50m0s"} {
		t.Run(schedule, func(t *testing.T) {
			if got := ticksOf(t, schedule, 90*time.Second, -5*time.Minute, time.Hour+5*time.Minute); got != want {
				t.Errorf("got ticks at %s, want %s", got, want)
			}
		})
	}
}

func TestACorrectedClockIsFollowed(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for name, c := range map[string]struct {
		schedule            string
		before, step, after time.Duration
		want                string
	}{
		"a wildcard minute, at once":  {schedule: "* * * * *", before: time.Minute, step: -year, after: 2 * time.Minute, want: "30s 1m30s 2m30s"},
		"a wildcard hour, at once":    {schedule: "1 * * * *", before: time.Minute, step: -5 * time.Minute, after: 6 * time.Minute, want: "30s 5m30s"},
		"but not twice in one minute": {schedule: "* * * * *", before: 31 * time.Second, step: -2 * time.Second, after: 70 * time.Second, want: "30s 1m32s"},
		"a fixed time, over 3 hours":  {schedule: "1 0 * * *", before: time.Minute, step: -3*time.Hour - time.Second, after: 4 * time.Hour, want: "30s 3h0m31s"},
		"but not at 3 hours":          {schedule: "1 0 * * *", before: time.Minute, step: -3 * time.Hour, after: 4 * time.Hour, want: "30s"},
		"an interval is kept":         {schedule: "@every 2m", before: 3 * time.Minute, step: -year, after: 2 * time.Minute, want: "2m0s 4m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := ticksOf(t, c.schedule, c.before, c.step, c.after); got != c.want {
				t.Errorf("got ticks at %s, want %s", got, c.want)
			}
		})
	}
}

func TestAnAlarmThatCannotBeSetStillWakesTheLoop(t *testing.T) {
	c := &calendar{timerfd: -1, rang: make(chan struct{}, 1)}
	c.SetAlarm(time.Now().Add(time.Hour))
	select {
	case <-c.Rang():
	case <-time.After(time.Minute):
		t.Fatal("got no wake-up, want one to set the alarm again")
	}
	if !c.at.IsZero() {
		t.Errorf("the alarm counts as set for %v, want it unset", c.at)
	}
}
