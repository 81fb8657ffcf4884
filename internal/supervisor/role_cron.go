package supervisor

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tend/internal/control"
	"tend/internal/phrase"
	"tend/internal/procfile"
)

// maxOverlap bounds the runs of one instance under overlap = allow, so that a
// job that hangs every minute cannot use up the container.
const maxOverlap = 100

// A cronJob runs when its entry's schedule, or tend trigger, fires it.
type cronJob struct {
	commonRole
	isQueued bool         // A run has been asked for, and has not started.
	extras   []*cronJob   // These make the overlapping runs under overlap = allow.
	history  *cronHistory // The job shares its history with its extras.

	// onQueuedEnd and onRunEnd, if set, get the outcome of the queued run and of the current one.
	// A nil outcome means that the run was stopped before it began.
	onQueuedEnd, onRunEnd func(*outcome)
}

// A cronHistory is how an instance's runs have gone.
type cronHistory struct {
	last *control.LastRun
	streak
}

// reset queues a run if the job's schedule is @reboot. It also keeps a run that is queued already, unless the
// entry still waits for its dependencies. In that case only an earlier @reboot schedule can have queued the run,
// and a reload may have replaced that schedule.
func (c *cronJob) reset() {
	keepsQueued := c.isQueued && c.in.entry.dependenciesReady
	runsAtReboot := c.in.next.Schedule.Reboot && c.in.original == nil
	c.isQueued = keepsQueued || runsAtReboot
}

func (c *cronJob) advance(s *supervisor) {
	if c.isQueued && c.in.mayStart(s) && !c.in.isStoppedByChange() {
		c.in.startRun(s)
	}
}

func (c *cronJob) fire(s *supervisor, await func(*outcome)) error {
	job, err := c.pickForRun(s)
	if err == nil {
		job.isQueued, job.onQueuedEnd = true, await
		s.changed(job.in)
	} else if await == nil {
		s.warn("%v; skipping this run", err)
		c.history.count(true, "was skipped: "+err.Error())
	}
	return err
}

// pickForRun returns the job that is to make a new run, or why there can be none, by the entry's overlap setting.
func (c *cronJob) pickForRun(s *supervisor) (*cronJob, error) {
	in := c.in
	switch policy := in.entry.Overlap; {
	case in.waitsOutside(), in.start != nil && in.entry.files.stalled():
		return nil, errors.New(in.explain(s))
	case policy == procfile.Allow && (in.run != nil || c.isQueued) && !in.isStoppedByChange():
		return c.freeExtra(s)
	case c.isQueued:
		return nil, fmt.Errorf("%s has a run waiting already", in.tag)
	case policy == procfile.Skip && in.run != nil:
		return nil, fmt.Errorf("%s has been running for %s", in.tag, s.since(in.run.startedAt))
	}
	return c, nil
}

// freeExtra returns an idle extra instance for an overlapping run, which needs pipes of its own. It
// adds one if none is idle, and keeps it for the next time.
func (c *cronJob) freeExtra(s *supervisor) (*cronJob, error) {
	c.extras = slices.DeleteFunc(c.extras, func(extra *cronJob) bool { return extra.in.want == gone })
	free := slices.IndexFunc(c.extras, func(extra *cronJob) bool { return !extra.in.busy() && !extra.isQueued })
	if free < 0 && len(c.extras)+1 >= maxOverlap {
		return nil, fmt.Errorf("%s has %d runs going, which is the limit", c.in.tag, maxOverlap)
	}
	if free < 0 {
		in := s.addInstance(c.in.entry, c.in.number)
		extra := &cronJob{commonRole: commonRole{in}, history: c.history}
		in.original, in.role = c.in, extra
		free = len(c.extras)
		c.extras = append(c.extras, extra)
	}
	s.putBack(c.extras[free].in, c.in.want, idle)
	return c.extras[free], nil
}

// dequeue makes the queued run the current one.
func (c *cronJob) dequeue() {
	c.isQueued = false
	c.onRunEnd, c.onQueuedEnd = c.onQueuedEnd, nil
}

func (c *cronJob) started(s *supervisor, r *run) {
	c.dequeue()
	c.commonRole.started(s, r)
}

func (c *cronJob) notStarted(s *supervisor, err error) {
	if !isShortage(err) {
		c.dequeue()
	}
	c.in.failStart(s, err)
}

func (c *cronJob) ended(s *supervisor, r *run, end *outcome) {
	r.logEnd(s, end, "")
	c.history.last = &control.LastRun{
		At: end.at.Add(r.startedAt.Sub(s.now)).Truncate(time.Second), Seconds: seconds(r.exitedAt.Sub(r.startedAt)),
		Exit: end.status, Result: s.secrets.Mask(end.text),
	}
	if c.onRunEnd != nil {
		c.onRunEnd(end)
		c.onRunEnd = nil
	}
	if r.dismissed {
		return
	}
	c.history.count(end.failed, end.text)
	if c.in.next.Schedule.Reboot && !c.isQueued {
		s.setRest(c.in, end.rest())
	} else {
		s.setRest(c.in, idle)
	}
}

// dismiss drops the queued run. It keeps the run if the job is only being restarted, or if a change has stopped
// the job and may yet be undone, unless tend itself is stopping.
func (c *cronJob) dismiss(s *supervisor) {
	if s.shutdown == nil && (c.in.want == up || c.in.isStoppedByChange()) {
		return
	}
	c.isQueued = false
	if c.onQueuedEnd != nil {
		c.onQueuedEnd(nil)
		c.onQueuedEnd = nil
	}
}

func (c *cronJob) ready() bool { return c.in.entry.dependenciesReady }

func (c *cronJob) countsAsUp() bool {
	state := c.in.state()
	awaitsStart := c.isQueued && c.in.run == nil
	return state != waiting && state != stopping && !awaitsStart
}

func (c *cronJob) unhealthy(*supervisor) string {
	if h := c.history; c.in.want == up && c.in.original == nil && h.isTooLong(c.in.entry) {
		return fmt.Sprintf("%s has failed or skipped its last %d runs; the last %s", c.in.tag, h.length, h.lastMiss)
	}
	return ""
}

func (c *cronJob) describe(r *control.InstanceReport) {
	r.LastRun = c.history.last
	if c.in.want == up {
		r.NextRun = c.in.entry.scheduler.deadline().Truncate(time.Second)
	}
}

// A tick that is later than lateTick is logged as such.
const lateTick = 5 * time.Second

// A Calendar knows when schedules fire, by the wall clock.
type Calendar interface {
	// NewTicker returns the ticks of e's schedule that come after now.
	NewTicker(e *procfile.Entry, now time.Time) Ticker
	// SetAlarm sets the time at which the channel from Rang receives a value. The zero time turns the alarm off.
	// The channel also receives a value whenever the wall clock is set.
	SetAlarm(at time.Time)
	Rang() <-chan struct{}
}

// A Ticker is the ticks of one schedule.
type Ticker interface {
	// Next returns the coming tick, or the zero time if there is none.
	Next() time.Time
	// Fired moves on to the first tick after now, and skips any that were missed.
	Fired(now time.Time)
	// WentBack tells the ticker that the clock has been set back to now.
	WentBack(now time.Time, by time.Duration)
}

// A scheduler fires the instances of a cron entry. It is on the agenda of ticks.
type scheduler struct {
	slot
	Ticker
	entry *entry
}

// reschedule gives an entry the ticks of its schedule that come after a time.
func (s *supervisor) reschedule(e *entry, since time.Time) {
	if e.scheduler == nil {
		e.scheduler = &scheduler{slot: s.newSlot(), entry: e}
	}
	e.scheduler.Ticker = s.Calendar.NewTicker(e.Entry, since)
	if e.Count == 0 && !e.scaled {
		s.notice("%s is off: its count is 0", e.Name)
	} else {
		s.notice("%s %s", e.Name, e.scheduler.describe())
	}
	s.wakeSchedule(e)
}

func (s *supervisor) wakeSchedule(e *entry) {
	if e.scheduler != nil {
		s.ticks.add(e.scheduler, s.wall)
	}
}

func (sc *scheduler) describe() string {
	switch next := sc.Next(); {
	case sc.entry.Schedule.Reboot:
		return "runs once, at the start"
	case next.IsZero():
		return "has no next run"
	default:
		return fmt.Sprintf("runs next at %s (%s)", next.Format(time.RFC3339), phrase.Zone(next))
	}
}

func (sc *scheduler) deadline() time.Time {
	if !sc.entry.dependenciesReady || sc.entry.removed {
		return never
	}
	return sc.Next()
}

// advance fires the tick if it has come. However many have come, as after a
// pause or a step of the clock, it fires once.
func (sc *scheduler) advance(s *supervisor) {
	e, tick := sc.entry, sc.deadline()
	if tick.IsZero() || tick.After(s.wall) {
		return
	}
	if s.wall.Sub(tick) > lateTick && e.tally.upcoming > 0 {
		s.warn("%s was due at %s, and runs once now", e.Name, tick.Format(time.RFC3339))
	}
	for _, in := range e.instances {
		if (in.want == up || in.isComingBack()) && in.original == nil {
			in.role.fire(s, nil) // fire logs a refusal itself.
		}
	}
	sc.Fired(s.wall)
}

func (s *supervisor) clockWentBack(by time.Duration) {
	for _, e := range s.entries {
		if sc := e.scheduler; sc != nil && !sc.Next().IsZero() {
			sc.WentBack(s.wall, by)
			s.warn("the clock went back by %s; %s %s", phrase.Duration(by), e.Name, sc.describe())
			s.wakeSchedule(e)
		}
	}
}
