package main

import (
	"fmt"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
	"tend/internal/sock"
	"tend/internal/supervisor"
)

// A ticker computes when one cron entry is due, by the wall clock.
type ticker struct {
	*procfile.Entry
	next    time.Time
	firedAt time.Time
}

// NewTicker returns a ticker for the cron entry e, set to the entry's first tick after now.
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

// Next returns when the entry is next due, or the zero time if it never is.
func (t *ticker) Next() time.Time { return t.next }

// Fired advances to the first tick after now. If several ticks have passed, as after a pause or a
// step of the clock, one run makes up for them all.
func (t *ticker) Fired(now time.Time) {
	t.firedAt = now
	if every := t.Schedule.Every; every > 0 {
		late := now.Sub(t.next)
		t.next = t.next.Add(late - late%every + every) // Whole intervals are added, so ticks do not drift.
	} else {
		t.next = t.after(now)
	}
}

// correction is the size beyond which a step back of the wall clock is taken to mean that the clock
// was wrong before, so that ticks which have already fired may fire again.
const correction = 3 * time.Hour

// WentBack adjusts the next tick after the wall clock has been set back, as Debian's cron does.
// Usually a tick that has fired does not fire again when its time comes round a second time. It does
// fire again if the step was larger than correction, or if the step was at least a minute and the
// schedule has a wildcard minute or hour. A schedule with a fixed interval moves back with the clock,
// so its interval is unchanged.
func (t *ticker) WentBack(now time.Time, by time.Duration) {
	if by > correction || t.Schedule.Wildcard && by >= time.Minute {
		t.firedAt = time.Time{}
	}
	if t.Schedule.Every > 0 {
		t.next = t.next.Add(-by)
	} else if !t.firedAt.After(now) {
		t.next = t.after(now)
	}
}

// A calendar wakes the supervisor's loop at a time of the wall clock, and whenever that clock is
// set. Go's own timers are monotonic, and would miss steps and suspends.
type calendar struct {
	timerfd int
	flags   int
	at      time.Time
	rang    chan struct{}
}

// newCalendar returns a calendar with no alarm set. It tries out the timer's flags at once, so that
// no tick is lost later because the kernel refuses one of them.
func newCalendar() (*calendar, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("cannot make a timer: %w", err)
	}
	c := &calendar{timerfd: fd, flags: unix.TFD_TIMER_ABSTIME | unix.TFD_TIMER_CANCEL_ON_SET, rang: make(chan struct{}, 1)}
	if err = c.set(time.Time{}); err == unix.EINVAL {
		// gVisor lacks CANCEL_ON_SET, so under it tend notices that the clock has been set back only
		// when the loop next wakes.
		c.flags = unix.TFD_TIMER_ABSTIME
		err = c.set(time.Time{})
	}
	go c.watch(sock.NewFile(fd))
	return c, os.NewSyscallError("cannot set a timer", err)
}

// watch sends on c.rang whenever the timer expires or the clock is set.
func (c *calendar) watch(timer *sock.File) {
	expirations := make([]byte, 8)
	for {
		if _, err := timer.Read(expirations); err != nil && err != unix.ECANCELED {
			return
		}
		c.rang <- struct{}{}
	}
}

// Rang returns a channel that gets a value when the alarm's time has come, or the wall clock has been
// set.
func (c *calendar) Rang() <-chan struct{} { return c.rang }

// SetAlarm sets the time at which the channel of Rang next gets a value, in place of any earlier
// alarm. The zero time means never.
func (c *calendar) SetAlarm(at time.Time) {
	if at.Equal(c.at) && (at.IsZero() || at.After(time.Now())) {
		return
	}
	// set fails with ECANCELED if the clock has been set. After any error, wake the loop in a second,
	// so that it reads the clock and sets the alarm again.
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
		// A 32-bit timespec ends in 2038, so a later time is cut down to that.
		if timer.Value, err = unix.TimeToTimespec(at); err != nil {
			timer.Value = unix.Timespec{Sec: math.MaxInt32}
		}
	}
	return unix.TimerfdSettime(c.timerfd, c.flags, &timer, nil) // x/sys makes this a raw system call, so it needs no extra thread.
}
