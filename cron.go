package main

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
	"tend/internal/sock"
	"tend/internal/supervisor"
)

// A ticker is the ticks of one schedule, by the wall clock.
type ticker struct {
	*procfile.Entry
	next    time.Time
	firedAt time.Time
}

// NewTicker returns the ticks of e that come after now.
func (*calendar) NewTicker(e *procfile.Entry, now time.Time) supervisor.Ticker {
	t := &ticker{Entry: e}
	t.next = t.after(now)
	return t
}

// after returns the first tick that follows now, or the zero time if none does.
func (t *ticker) after(now time.Time) time.Time {
	next, _ := t.Schedule.Next(now.In(t.Zone))
	return next
}

// Next returns the coming tick.
func (t *ticker) Next() time.Time { return t.next }

// Fired moves on past now. However many ticks have come, as after a pause or a
// step of the clock, one run has made up for them all.
func (t *ticker) Fired(now time.Time) {
	t.firedAt = now
	if every := t.Schedule.Every; every > 0 {
		late := now.Sub(t.next)
		t.next = t.next.Add(late - late%every + every) // in step, with no drift
	} else {
		t.next = t.after(now)
	}
}

// correction is the step back beyond which the old time was simply wrong.
const correction = 3 * time.Hour

// WentBack follows a step back as Debian's cron does. After a correction, every
// schedule goes by the new time. One with a wildcard minute or hour does so after
// a step of a minute or more. Otherwise no tick is repeated.
func (t *ticker) WentBack(now time.Time, by time.Duration) {
	if by > correction || t.Schedule.RealTime && by >= time.Minute {
		t.firedAt = time.Time{}
	}
	if t.Schedule.Every > 0 {
		t.next = t.next.Add(-by)
	} else if !t.firedAt.After(now) {
		t.next = t.after(now)
	}
}

// A calendar wakes the loop at a time of the wall clock, and whenever that clock
// is set. Go's own timers are monotonic, and would miss steps and suspends.
type calendar struct {
	timer int // a timerfd
	flags int
	at    time.Time
	rang  chan struct{}
}

// newCalendar finds out at once how the timer can be set, so that no later tick is lost to that.
func newCalendar() (*calendar, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("cannot make a timer: %w", err)
	}
	c := &calendar{timer: fd, flags: unix.TFD_TIMER_ABSTIME | unix.TFD_TIMER_CANCEL_ON_SET, rang: make(chan struct{}, 1)}
	if err = c.set(time.Time{}); err == unix.EINVAL {
		c.flags = unix.TFD_TIMER_ABSTIME // gVisor; a step back is then seen only at the next wake-up
		err = c.set(time.Time{})
	}
	file := sock.NewFile(fd)
	go func() {
		for expirations := make([]byte, 8); ; c.rang <- struct{}{} {
			if _, err := file.Read(expirations); err != nil && err != unix.ECANCELED {
				return
			}
		}
	}()
	return c, os.NewSyscallError("cannot set a timer", err)
}

// Rang yields when the alarm's time has come, or the clock has been set.
func (c *calendar) Rang() <-chan struct{} { return c.rang }

// SetAlarm takes the zero time for never.
func (c *calendar) SetAlarm(at time.Time) {
	if at.Equal(c.at) && (at.IsZero() || at.After(time.Now())) {
		return
	}
	// ECANCELED says that the clock has been set. After that or any other
	// error the loop is to read the clock, and set the alarm again.
	if c.set(at) != nil {
		c.at = time.Time{}
		time.AfterFunc(time.Second, func() { c.rang <- struct{}{} })
	}
}

func (c *calendar) set(at time.Time) error {
	var timer unix.ItimerSpec
	c.at = at
	if !at.IsZero() {
		var err error
		if timer.Value, err = unix.TimeToTimespec(at); err != nil { // past 2038, on 32 bits
			timer.Value = unix.Timespec{Sec: 1<<31 - 1}
		}
	}
	return unix.TimerfdSettime(c.timer, c.flags, &timer, nil) // a raw call
}
