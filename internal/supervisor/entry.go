package supervisor

import (
	"context"
	"slices"
	"strconv"
	"time"

	"tend/internal/guard"
	"tend/internal/phrase"
	"tend/internal/prepare"
	"tend/internal/procfile"
)

// A definition is what runs are started from: a Procfile entry, and the plan that supplies its
// environment. A reload hands out new definitions entry by entry, and then instance by instance. A
// definition never changes, so it can be used off the loop.
type definition struct {
	*procfile.Entry
	plan  *procfile.Plan
	depth int // This is the length of the longest chain of after that leads to the entry.
}

// definitionsOf returns the definitions of a plan's entries, both by name and in an order in which
// each follows all that it is after.
func definitionsOf(plan *procfile.Plan) (byName map[string]*definition, inOrder []*definition) {
	byName = map[string]*definition{}
	for _, spec := range plan.InOrder() {
		def := &definition{Entry: spec, plan: plan}
		for _, name := range spec.After {
			def.depth = max(def.depth, byName[name].depth+1)
		}
		byName[spec.Name] = def
		inOrder = append(inOrder, def)
	}
	return byName, inOrder
}

// hasScheduleOf reports whether two definitions of a cron entry fire at the same times.
func (d *definition) hasScheduleOf(other *definition) bool {
	return d.Schedule == other.Schedule && d.Zone.String() == other.Zone.String()
}

// runsJobs reports whether the runs are cron or tube jobs, which a stop leaves to finish.
func (d *definition) runsJobs() bool { return d.Kind == procfile.Cron || d.Kind == procfile.Tube }

// startupGrace is how long an entry with no ready-timeout gets to come up in a change, or to pass its first health
// check. With no limit, one bad version would block every later change.
const startupGrace = time.Minute

func (d *definition) timeToStart() time.Duration {
	if d.ReadyTimeout == procfile.Forever {
		return startupGrace
	}
	return d.ReadyTimeout
}

// check returns the files that a start of instance n would read, and the error that it would meet. It may block.
func (d *definition) check(k Kernel, n int) (guard.Sources, error) {
	return prepare.Check(d.plan, d.Entry, n, k.Find)
}

// checkOwners returns an error if a change from old, which may be nil, would make instance n take over
// another user's files. It may block.
func (d *definition) checkOwners(n int, old *definition) error {
	if old == nil {
		old = new(definition)
	}
	return prepare.CheckOwners(d.plan, d.Entry, n, old.plan, old.Entry)
}

// changedSince returns the files of instance n whose contents differ from those in earlier, or nil if the difference
// would not affect its start. It may block.
func (d *definition) changedSince(n int, earlier guard.Sources) guard.Sources {
	now, sources := prepare.Preview(d.plan, d.Entry, n, nil)
	changed := sources.ChangedSince(earlier)
	if changed == nil {
		return nil
	}
	if was, _ := prepare.Preview(d.plan, d.Entry, n, earlier); was == now {
		return nil
	}
	return changed
}

// fingerprint returns the fingerprint that instance n would have if it were started now. It may block.
func (d *definition) fingerprint(n int) fingerprint {
	launch, _ := prepare.Preview(d.plan, d.Entry, n, nil)
	return fingerprint{settings: d.Entry, launch: launch}
}

// fingerprintOf returns the fingerprint of a launch. l is nil if the launch could not be prepared.
func (d *definition) fingerprintOf(l *prepare.Launch) fingerprint {
	return fingerprint{settings: d.Entry, launch: l.Fingerprint()}
}

// A fingerprint sums up everything about an instance that only a new start can change.
type fingerprint struct {
	settings *procfile.Entry // settings is nil before the first start.
	launch   prepare.Fingerprint
}

// differences names what a start with the other fingerprint would change.
func (f fingerprint) differences(other fingerprint) []string {
	if f.settings == nil || other.settings == nil {
		return []string{"setup"}
	}
	return append(f.launch.Differences(other.launch), f.settings.Differences(other.settings)...)
}

func (f fingerprint) equals(other fingerprint) bool { return f == other || f.differences(other) == nil }

// An entry is a Procfile's entry and its instances.
type entry struct {
	slot
	*definition

	instances []*instance
	color     int
	files     *fileQueue
	scaled    bool // tend scale has set the count, so a count of 0 does not make tend exit.
	removed   bool // A reload has removed the entry, which stays until its instances have ended.
	order

	tally      tally
	alive      bool // The entry is counted in totals.alive.
	inShortage int  // This counts the instances that are waiting for a shortage to end.
	scheduler  *scheduler

	warnings   []string // The entry's last start gave these warnings.
	isPaused   bool     // A tube entry takes no job, as a change needs its workers idle.
	serverLost bool     // A tube entry has logged the loss of its server.

	checkErr        error         // The last check found that this error would keep the entry's jobs from starting.
	accepted        guard.Sources // An undo compares the jobs' files with this copy, from the first check or the last good reload.
	checkAt         time.Time
	journal         *prepare.Journal // This saves the files that templates overwrite during a change, for an undo.
	healthRestartAt time.Time        // An instance of the entry was last stopped for its health checks at this time.
	misses          streak           // A tube entry counts its failed jobs here.
}

// order is an entry's place in the graph of after. The entries that it is after are its dependencies,
// and those that are after it are its dependents. Dependencies start first and stop last.
type order struct {
	after             []*entry
	dependenciesReady bool   // Every entry in after has been ready. Restarts do not wait again.
	chownsBefore      int    // This many chowns had begun when the entry became free to start: see prepare.Options.
	afterProbesPassed bool   // Each probe in the entry's after setting has passed once.
	blockedBy         *entry // This dependency will not become ready.

	asDependency dependencyState
	waiters      map[*entry]bool // These entries are woken when asDependency changes.

	delaysDependencies bool // The entry's dependencies must wait for it before they stop.
	dependentsToStop   int  // This counts the dependents that have delaysDependencies set.
}

// A dependencyState tells the entries that are after an entry whether they can start.
type dependencyState int

const (
	notReadyYet dependencyState = iota
	readyForDependents
	willNotBeReady
)

// A tally counts an entry's instances by condition, so that no event has to loop over them.
type tally struct {
	unready  int // unready counts the instances that the entry's dependents must wait for.
	gaveUp   int // gaveUp counts the instances that the entry's dependents would await for ever.
	up       int
	busy     int
	leaving  int // leaving counts the instances that are busy, and no longer wanted.
	stopped  int // stopped counts the instances whose want is down, by tend stop, tend's own stop or an undo.
	upcoming int // upcoming counts the instances that are wanted up, running or not, and are neither done nor failed.
}

// totals count over all entries but the logger.
type totals struct {
	busy       int // This counts the instances that are busy.
	alive      int // This counts the entries that could still run something. tend exits when none is left.
	inShortage int // This counts the entries that are waiting for a shortage to end.
}

// newEntry returns an entry that has no instances yet, and is after nothing.
func (s *supervisor) newEntry(def *definition, color int) *entry {
	e := &entry{slot: s.newSlot(), definition: def, color: color, files: s.filesOf(def.Name)}
	s.wake(e)
	return e
}

func (e *entry) deadline() time.Time { return e.checkAt }

// advance repeats the check of the entry's jobs if that is due, and lets the entry start once all its
// dependencies are ready.
func (e *entry) advance(s *supervisor) {
	if s.reached(e.checkAt) {
		e.checkJobs(s)
	}
	if e.dependenciesReady || e.removed || s.shutdown != nil {
		return
	}
	var blocker *entry
	allReady := true
	for _, before := range e.after {
		if before.asDependency == readyForDependents {
			continue
		}
		allReady = false
		if before.asDependency == willNotBeReady {
			blocker = before
		}
		if before.waiters == nil {
			before.waiters = map[*entry]bool{}
		}
		before.waiters[e] = true
	}
	if blocker != nil && e.blockedBy == nil {
		s.warn("%s cannot start: it is after %s", e.Name, blocker.describeBlocker())
	}
	e.dependenciesReady, e.blockedBy = allReady, blocker
	if allReady {
		e.chownsBefore = prepare.ChownsBegun()
		s.allowStarts(e)
	}
	if e != s.logger {
		s.entryChanged(e)
	}
	s.wake(&s.tasks)
}

// count returns the entry's present count, which is the highest number among its instances that have not been
// removed. Stopped instances are included.
func (e *entry) count() (highest int) {
	for _, in := range e.instances {
		if in.want != gone {
			highest = max(highest, in.number)
		}
	}
	return highest
}

// describeBlocker names an entry that its dependents would wait for in vain, and says why.
func (e *entry) describeBlocker() string {
	if e.tally.stopped > 0 {
		return e.Name + ", which is stopped"
	}
	return e.Name + ", which is not coming up"
}

// awaited names what an entry is still waiting for.
func (e *entry) awaited() string {
	var names []string
	for _, before := range e.after {
		if before.asDependency != readyForDependents {
			names = append(names, before.Name)
		}
	}
	return phrase.List(names)
}

// recheckInterval is how often checkJobs is repeated for a tube entry that has failed it.
const recheckInterval = 5 * time.Second

// checkJobs looks for what would keep a cron or tube entry's jobs from starting, so
// that this shows at boot, and not when the first of them is due.
func (e *entry) checkJobs(s *supervisor) {
	def := e.definition
	e.checkAt = never
	e.files.push(s, fileCall{ctx: context.Background(), work: func() event {
		sources, err := def.check(s.Kernel, 1)
		return func() {
			if e.accepted == nil {
				e.accepted = sources
			}
			s.takeCheck(e, err)
		}
	}})
}

// takeCheck records the result of checkJobs, and logs a failure that is new.
func (s *supervisor) takeCheck(e *entry, err error) {
	if err != nil && e.checkErr == nil {
		s.warn("%s could not start a job now: %v", e.Name, err)
	}
	e.checkErr = err
	if err != nil && e.Kind == procfile.Tube && !e.removed {
		// A tube entry fails tend health until a check passes, so the check is repeated.
		e.checkAt = s.after(recheckInterval)
		s.wake(e)
	}
}

// logWarnings logs the warnings of a start, unless the entry's last start had the same.
func (s *supervisor) logWarnings(e *entry, warnings []string) {
	const most = 10
	warnings = slices.Clone(warnings[:min(len(warnings), most)])
	if slices.Equal(warnings, e.warnings) {
		return
	}
	for _, warning := range warnings {
		s.warn("%s: %s", e.Name, warning)
	}
	e.warnings = warnings
}

func lookUp(byName map[string]*entry, names []string) (entries []*entry) {
	for _, name := range names {
		entries = append(entries, byName[name])
	}
	return entries
}

// fitTags configures the prefix of output lines from the plan, and widens it to fit the tags of these entries.
func (s *supervisor) fitTags(entries ...*procfile.Entry) {
	for _, e := range entries {
		s.tagWidth = max(s.tagWidth, len(tagOf(e.Name, e.Count)))
	}
	s.Output.Configure(s.Plan, s.tagWidth)
}

func tagOf(name string, n int) string { return name + "." + strconv.Itoa(n) }

// grow gives an entry the instances up to number count, and returns those that it has added or revived.
func (s *supervisor) grow(e *entry, count int) (added []*instance) {
	if width := len(tagOf(e.Name, count)); width > s.tagWidth {
		s.tagWidth = width
		s.fitTags()
	}
	byNumber := map[int]*instance{}
	for _, in := range e.instances {
		// An extra instance of a cron job shares its original's number, so it is skipped. It may outlast the
		// original, and must not be revived in its place.
		if in.original == nil {
			byNumber[in.number] = in
		}
	}
	for n := 1; n <= count; n++ {
		switch in := byNumber[n]; {
		case in == nil:
			added = append(added, s.addInstance(e, n))
		case in.want == gone:
			// The instance is still ending. It is reused, because two runs must not share a number.
			in.next = e.definition
			s.revive(in)
			added = append(added, in)
		}
	}
	// A removed instance that is still finishing its run may have a higher number than those just appended, so the
	// order by number is restored.
	slices.SortStableFunc(e.instances, func(a, b *instance) int { return a.number - b.number })
	return added
}

func (s *supervisor) addInstance(e *entry, n int) *instance {
	in := &instance{slot: s.newSlot(), entry: e, number: n, tag: tagOf(e.Name, n), next: e.definition}
	in.assignRole()
	e.instances = append(e.instances, in)
	s.revive(in)
	return in
}

// prune forgets the instances, entries and listeners that are gone and have ended.
func (s *supervisor) prune() {
	s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool {
		e.instances = slices.DeleteFunc(e.instances, func(in *instance) bool {
			if in.want != gone || in.busy() {
				return false
			}
			in.closeStdio()
			return true
		})
		s.entryChanged(e)
		return e.removed && len(e.instances) == 0
	})
	s.closeUnusedListeners()
}

// setAfter replaces the entries that e is after.
func (s *supervisor) setAfter(e *entry, after []*entry) {
	s.setDelaysDependencies(e, false)
	e.after = after
	s.updateStopOrder(e)
	s.wake(e)
}

// allowStarts is called when an entry's dependencies have become ready. It hands the first starts to the boot
// queue, wakes the instances and the schedule, and checks that the entry's jobs could start.
func (s *supervisor) allowStarts(e *entry) {
	for _, in := range e.instances {
		if in.boot == queued {
			s.boot.push(s, in)
		}
		s.changed(in)
	}
	s.wakeSchedule(e)
	if len(e.instances) > 0 && e.runsJobs() && !e.Schedule.Reboot {
		e.checkJobs(s)
	}
}

func (s *supervisor) updateDependencyState(e *entry) {
	now := notReadyYet
	if e.dependenciesReady && !e.removed && e.tally.unready == 0 {
		now = readyForDependents
	} else if e.blockedBy != nil || e.tally.gaveUp > 0 {
		now = willNotBeReady
	}
	if now != e.asDependency {
		for waiter := range e.waiters {
			s.wake(waiter)
		}
		e.asDependency, e.waiters = now, nil
	}
}

// updateStopOrder makes an entry delay the stop of its dependencies while it is stopping, or while its
// own dependents are. So a daemon gets its stop signal after all that need it.
func (s *supervisor) updateStopOrder(e *entry) {
	s.setDelaysDependencies(e, e.tally.leaving > 0 || e.dependentsToStop > 0)
}

// setDelaysDependencies sets whether e's dependencies must wait for it before they stop, and updates them in turn.
func (s *supervisor) setDelaysDependencies(e *entry, delays bool) {
	if delays == e.delaysDependencies {
		return
	}
	e.delaysDependencies = delays
	for _, before := range e.after {
		if delays {
			before.dependentsToStop++
		} else {
			before.dependentsToStop--
		}
		if before.dependentsToStop == 0 && before.tally.leaving > 0 {
			for _, in := range before.instances {
				s.wake(in)
			}
		}
		s.updateStopOrder(before)
	}
}

// updateTally replaces an instance's share of its entry's tally and of the totals with now, and passes the change
// on to the entry.
func (s *supervisor) updateTally(in *instance, now tally) {
	was, e := in.counted, in.entry
	if now == was {
		return
	}
	in.counted = now
	e.tally.unready += now.unready - was.unready
	e.tally.gaveUp += now.gaveUp - was.gaveUp
	e.tally.up += now.up - was.up
	e.tally.busy += now.busy - was.busy
	e.tally.leaving += now.leaving - was.leaving
	e.tally.stopped += now.stopped - was.stopped
	e.tally.upcoming += now.upcoming - was.upcoming
	if e != s.logger {
		s.totals.busy += now.busy - was.busy
		s.entryChanged(e)
	}
}

// entryChanged passes a change in an entry on to the totals, its dependents and its dependencies.
func (s *supervisor) entryChanged(e *entry) {
	t := e.tally
	willStart := t.upcoming > 0 && e.blockedBy == nil
	// An entry that tend scale has set to 0 counts as alive, so that tend stays to let it be scaled up again.
	alive := t.busy+t.stopped > 0 || willStart || e.scaled && !e.removed && e.count() == 0
	if alive && !e.alive {
		s.totals.alive++
	} else if e.alive && !alive {
		s.totals.alive--
	}
	e.alive = alive
	s.updateDependencyState(e)
	s.updateStopOrder(e)
}
