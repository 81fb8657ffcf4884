package supervisor

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/beanstalk"
	"tend/internal/control"
	"tend/internal/procfile"
)

var seeds = flag.Uint64("seeds", 1500, "how many worlds TestSimulation runs")

// A simulation does random things to a random Procfile, and checks throughout:
//
//   - an instance never has two live runs, but for a cron job's overlap;
//   - nothing starts before what it is after, or during a stop;
//   - no job is deleted unless its command exited 0 unsignalled;
//   - the tallies are true, and no deadline is missing from the agenda;
//   - no instance in a change stops tend, and with no change under way the entries, their
//     counts and every later start are those of the last plan that was taken whole;
//   - a change leaves no worker paused, and keeps no instance or stdio that is no longer needed;
//   - whenever the loop is idle, each queued cron run is still queued, has run or was stopped, and each
//     trigger that has no answer has a run that will give it;
//   - every stop ends by its deadline, leaves no process, and answers or has
//     cancelled every request.
type simulation struct {
	*world
	*rand.Rand
	answers   []*control.Response
	mayStart  map[*entry]bool
	succeeded map[*instance]bool
	passed    map[*run]bool
	kinds     map[int]procfile.Kind // The key is the process group.
	links     []*fakeLink
	queued    map[*instance]int // A cron job had made so many starts when it was last seen with a run queued.
}

func newSimulation(t *testing.T, r *rand.Rand, text string) *simulation {
	return &simulation{world: newWorld(t, text), Rand: r, mayStart: map[*entry]bool{}, succeeded: map[*instance]bool{}, passed: map[*run]bool{}, kinds: map[int]procfile.Kind{}, queued: map[*instance]int{}}
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomProcfile(r *rand.Rand) string {
	text := pick(r, "", "stop-timeout = 4\n", "stop-timeout = 0\n", "spawn-interval = 300ms\n") + pick(r, "", "env-file = vars\n")
	for i := range 1 + r.IntN(5) {
		command := "x " + pick(r, "", "", "life=0s", "life=300ms", "life=3s", "life=20s") + pick(r, "", "", " exit=1", " exit=127") +
			pick(r, "", "", " drain=1s", " drain=1h") + pick(r, "", "", "", " linger=1s", " linger=1h", " orphan=1s", " orphan=1h")
		text += fmt.Sprintf("e%d[x%d]", i, pick(r, 0, 1, 1, 1, 2, 3))
		switch r.IntN(7) {
		case 0:
			text += ": " + strings.Replace(command, "exit", "no", r.IntN(3)) + "\n once = true\n timeout = 30\n"
		case 1:
			text += "[@" + pick(r, "every 2s", "* * * * *", "reboot") + "]: " + command + "\n overlap = " + pick(r, "skip", "wait", "allow") + "\n"
		case 2:
			text += ": " + pick(r, command, command, "missing") + "\n tube = t\n" + pick(r, "", " timeout = 5\n")
		default:
			text += ": " + command + "\n" + pick(r, "", "", " ready = tcp://:1\n", " ready = tcp://:1\n ready-timeout = 4\n") +
				pick(r, "", " health = tcp://:1\n health-interval = 1\n") + pick(r, "", " signal-target = leader\n") +
				pick(r, "", "", " restart = on-failure\n", " max-restarts = 2\n", " critical = true\n max-restarts = 4\n")
		}
		if i > 0 && r.IntN(2) == 0 {
			text += fmt.Sprintf(" after = e%d%s\n", r.IntN(i), pick(r, "", "", " tcp://:2"))
		}
	}
	return text
}

func TestSimulation(t *testing.T) {
	t.Chdir(t.TempDir())
	starts := 0
	for seed := range *seeds {
		passed := t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			os.WriteFile("vars", []byte("V=0"), 0o600)
			sim := newSimulation(t, r, randomProcfile(r))
			sim.onSpawn = func(p *fakeProcess) { starts++; sim.checkStart(p) }
			sim.observe = func() { sim.noteReadiness(); sim.checkShutdownCause() }
			for range r.IntN(200) {
				if sim.s.shutdown == nil {
					sim.disturb()
					sim.checkBookkeeping()
					sim.checkDefinitions()
					sim.checkNothingIsLeftOver()
					sim.checkQueuedRuns()
				}
			}
			sim.checkStop()
		})
		if !passed {
			return
		}
	}
	t.Logf("%d starts", starts)
}

func (sim *simulation) disturb() {
	name := fmt.Sprint("e", sim.IntN(5))
	switch sim.IntN(24) {
	case 0, 1, 2:
		sim.answers = append(sim.answers, sim.ask(pick(sim.Rand, "restart", "restart "+name, "restart "+name+".1", "stop "+name, "stop "+name+".2",
			"trigger "+name, "signal TERM "+name, fmt.Sprint("scale ", name, "=", sim.IntN(4)), fmt.Sprint("scale e0=", sim.IntN(3), " e1=", sim.IntN(3)), "status", "health", "reload")))
	case 3:
		sim.signal(pick(sim.Rand, unix.SIGHUP, unix.SIGUSR2, unix.SIGCHLD))
	case 4:
		if sim.IntN(2) == 0 {
			sim.write(pick(sim.Rand, randomProcfile(sim.Rand), randomProcfile(sim.Rand), "bad"))
			sim.answers = append(sim.answers, sim.ask(pick(sim.Rand, "reload", "health")))
		}
	case 5:
		if procs := sim.sorted(); len(procs) > 0 {
			p := pick(sim.Rand, procs...)
			p.endAt, p.status = sim.mono, pick[unix.WaitStatus](sim.Rand, 0, 1<<8, 9)
		}
	case 6:
		sim.spawnErr = pick(sim.Rand, nil, nil, nil, error(unix.EAGAIN))
	case 7:
		sim.setClock(time.Duration(sim.IntN(200)-100) * sec)
	case 8:
		os.WriteFile("vars", fmt.Append(nil, "V=", sim.IntN(2)), 0o600)
	default:
		sim.play()
		sim.run(pick(sim.Rand, 0, 10*time.Millisecond, 300*time.Millisecond, 2*sec))
	}
}

type fakeLink struct {
	*link
	worker                    *tubeWorker
	cancelled, holding, ended bool
}

func (sim *simulation) checkStart(p *fakeProcess) {
	e := sim.s.entryNamed(p.tag[:2])
	if e == nil || e.removed || sim.s.shutdown != nil {
		sim.Fatalf("%s started during a stop, or after its removal", p.tag)
	}
	sim.noteReadiness()
	if !sim.mayStart[e] {
		sim.Fatalf("%s started before what it is after", p.tag)
	}
	sim.kinds[p.PID] = e.Kind
	for _, other := range sim.procs {
		live := other.leader || sim.kinds[other.Group] == procfile.Daemon // A job may leave its group running.
		overlaps := e.Kind == procfile.Cron && sim.kinds[other.Group] == procfile.Cron && len(e.instances) > 1
		if other != p && other.tag == p.tag && live && !other.ended && !overlaps {
			sim.Fatalf("%s has two live runs", p.tag)
		}
	}
}

// noteReadiness records each entry whose prerequisites are all ready, going by
// the processes and by the probes that the simulation has passed.
func (sim *simulation) noteReadiness() {
	unready := func(in *instance) bool {
		switch kind := in.entry.Kind; {
		case in.want == gone || kind == procfile.Cron || kind == procfile.Tube:
			return false
		case in.run == nil:
			return !sim.succeeded[in]
		default:
			return kind == procfile.Once || in.run.readiness != nil && !sim.passed[in.run]
		}
	}
	for in := range sim.s.instances {
		sim.succeeded[in] = sim.succeeded[in] || in.last != nil && in.last.status == 0
	}
	for range sim.s.entries { // The entries are not sorted by after, so this takes several passes.
		for _, e := range sim.s.entries {
			sim.mayStart[e] = sim.mayStart[e] || !slices.ContainsFunc(e.after, func(before *entry) bool {
				return !sim.mayStart[before] || slices.ContainsFunc(before.instances, unready)
			})
		}
	}
}

// checkShutdownCause checks that an instance that is part of a change never causes tend's stop.
func (sim *simulation) checkShutdownCause() {
	if len(sim.log) == 0 {
		return
	}
	cause, stopping := strings.CutPrefix(strings.SplitN(sim.log[len(sim.log)-1], " ", 2)[1], "tend: stopping: ")
	if !stopping || sim.s.shutdown != nil {
		return
	}
	for in := range sim.s.instances {
		if in.inChange != nil && in.want != gone && strings.HasPrefix(cause, in.tag+" ") {
			sim.Fatalf("%s has stopped tend during its change", in.tag)
		}
	}
}

func (sim *simulation) checkBookkeeping() {
	onAgenda := func(name string, a actor) {
		if due, p := a.deadline(), a.place(); !due.IsZero() && (p.index == 0 || p.at.After(due) && p.at.After(sim.s.now)) {
			sim.Fatalf("%s is due at %v, but on the agenda for %+v", name, due, *p)
		}
	}
	busy := 0
	for in := range sim.s.instances {
		if got, want := in.counted, in.tally(); got != want {
			sim.Fatalf("%s is counted as %+v, want %+v", in.tag, got, want)
		}
		busy += in.counted.busy
		onAgenda(in.tag, in)
	}
	if busy != sim.s.totals.busy {
		sim.Fatalf("got a total of %d busy instances, want %d", sim.s.totals.busy, busy)
	}
	onAgenda("the boot", &sim.s.boot)
	onAgenda("a task", &sim.s.tasks)
}

// isChanging reports whether a change or tend's stop is under way.
func (sim *simulation) isChanging() bool {
	return sim.s.shutdown != nil || slices.ContainsFunc(sim.s.tasks.tasks, func(t *task) bool { return t.change != nil })
}

func (sim *simulation) checkNothingIsLeftOver() {
	if sim.isChanging() {
		return
	}
	stdios := 0
	for _, e := range sim.s.entries {
		if e.isPaused || e.removed && len(e.instances) == 0 {
			sim.Fatalf("%s is still paused, or is removed and not forgotten", e.Name)
		}
		for _, in := range e.instances {
			if in.want == gone && !in.busy() {
				sim.Fatalf("%s has ended, and is not forgotten", in.tag)
			}
			if in.stdio != nil {
				stdios++
			}
		}
	}
	if sim.openStdios != stdios {
		sim.Fatalf("%d stdios are open, want %d", sim.openStdios, stdios)
	}
}

func (sim *simulation) checkDefinitions() {
	if sim.isChanging() {
		return
	}
	var specs []*procfile.Entry
	for _, e := range sim.s.entries {
		if e.removed {
			continue
		}
		specs = append(specs, e.Entry)
		if !e.scaled && e.count() != e.Count {
			sim.Fatalf("%s has %d instances, want %d", e.Name, e.count(), e.Count)
		}
		wanted := 0
		for _, in := range e.instances {
			if in.inChange != nil || in.want != gone && in.next != e.definition {
				sim.Fatalf("%s is still part of a change, or would start from another definition", in.tag)
			}
			if in.want != gone && in.original == nil {
				wanted++
				if in.number != wanted {
					sim.Fatalf("%s is in place %d", in.tag, wanted)
				}
			}
		}
		if wanted != e.count() {
			sim.Fatalf("%s has %d instances of its own, want %d", e.Name, wanted, e.count())
		}
	}
	if !slices.Equal(specs, sim.s.Plan.Entries) {
		sim.Fatal("the entries are not those of the plan")
	}
}

// checkQueuedRuns checks that no queued cron run or trigger is lost. The loop must be idle.
func (sim *simulation) checkQueuedRuns() {
	awaited := 0
	for in := range sim.s.instances {
		job, ok := in.role.(*cronJob)
		if !ok {
			continue
		}
		if starts, wasQueued := sim.queued[in]; wasQueued && !job.isQueued && in.starts == starts && in.want == up && in.stoppedBy == 0 {
			sim.Fatalf("%s has lost its queued run", in.tag)
		}
		delete(sim.queued, in)
		if job.isQueued && in.entry.dependenciesReady {
			sim.queued[in] = in.starts
		}
		if job.onQueuedEnd != nil && !job.isQueued || job.onRunEnd != nil && in.run == nil {
			sim.Fatalf("a trigger waits for a run of %s that will never come", in.tag)
		}
		if job.onQueuedEnd != nil || job.onRunEnd != nil {
			awaited++
		}
	}
	isWaiting := func(t *task) bool { return strings.HasPrefix(t.name, "trigger") && t.failure == nil }
	if awaited == 0 && slices.ContainsFunc(sim.s.tasks.tasks, isWaiting) && !sim.s.reached(sim.s.agenda.next()) {
		sim.Fatal("a trigger has no answer, and waits for no run")
	}
}

// play moves each probe and each worker's link on by a step.
func (sim *simulation) play() {
	var events []event
	for in := range sim.s.instances {
		if p := proberOf(in); p != nil && p.try != nil && sim.IntN(3) > 0 {
			try, err := p.try, pick(sim.Rand, nil, error(unix.ECONNREFUSED))
			sim.passed[in.run] = sim.passed[in.run] || err == nil
			events = append(events, func() { p.endTry(sim.s, try, err) })
		}
		if w, ok := in.role.(*tubeWorker); ok && w.link != nil && !slices.ContainsFunc(sim.links, func(f *fakeLink) bool { return f.link == w.link }) {
			f := &fakeLink{link: w.link, worker: w, cancelled: in.roleState == stopping}
			f.cancel = func() { f.cancelled = true }
			sim.links = append(sim.links, f)
			events = append(events, func() { w.connected(sim.s, f.link) })
		}
	}
	for _, f := range sim.links {
		switch w := f.worker; {
		case f.ended || sim.IntN(4) == 0:
		case f.holding && len(f.Verdicts) > 0:
			verdict := <-f.Verdicts
			if last := w.in.last; verdict.Action == beanstalk.Delete && (last.status != 0 || last.failed) {
				sim.Fatalf("a job that %s was deleted", last.text)
			}
			f.holding = false
			events = append(events, func() { w.settled(sim.s, f.link, nil) })
		case f.holding:
		case f.cancelled && sim.IntN(4) > 0, sim.IntN(20) == 0:
			f.ended = true
			events = append(events, func() { w.linkEnded(sim.s, f.link, unix.ECONNRESET) })
		default:
			f.holding = true
			events = append(events, func() { w.reserved(sim.s, f.link, &job{Job: &beanstalk.Job{TTR: 2 * sec}}) })
		}
	}
	sim.send(events...)
}

func (sim *simulation) checkStop() {
	sim.stalled = sim.IntN(4) == 0
	timeout := sim.s.Plan.StopTimeout.Kill
	for in := range sim.s.instances { // An instance from another plan has its own timeout.
		if in.busy() {
			timeout = max(timeout, in.live.StopTimeout.Kill)
		}
	}
	if d := sim.s.shutdown; d != nil { // The shutdown took its timeout from runs that may have ended since.
		timeout = d.timeout
	}
	sim.signal(unix.SIGTERM)
	// Past stop-timeout a silent server gets two seconds, orphans one, and output one.
	limit := sim.mono.Add(timeout + 4*sec)
	for silent := sim.IntN(4) == 0; !sim.s.over(); sim.run(100 * time.Millisecond) {
		if !silent {
			sim.play()
		}
		if sim.mono.After(limit) {
			sim.Fatalf("the stop is past its deadline: %+v", sim.s.shutdown)
		}
	}
	if len(sim.procs) > 0 || len(sim.s.children) > 0 || sim.s.totals.inShortage != 0 {
		sim.Fatalf("left behind: %d processes, %d children, %d in a shortage", len(sim.procs), len(sim.s.children), sim.s.totals.inShortage)
	}
	if slices.ContainsFunc(sim.answers, func(r *control.Response) bool { return r.Status == -1 }) {
		sim.Fatal("a request was never answered")
	}
}

// soundProcfile returns a random Procfile whose entries all work.
func soundProcfile(r *rand.Rand) string {
	text := pick(r, "", "stop-timeout = 4\n")
	for i := range 1 + r.IntN(5) {
		text += fmt.Sprintf("e%d[x%d]", i, 1+r.IntN(3))
		switch kind := r.IntN(5); {
		case i > 0 && kind == 0:
			text += ": x life=1s\n once = true\n"
		case i > 0 && kind == 1:
			text += "[@" + pick(r, "every 1h", "reboot") + "]: x life=0s\n"
		default:
			text += ": x" + pick(r, "", " drain=1s") + "\n" + pick(r, "", " critical = true\n", " restart = never\n")
		}
		if i > 0 && r.IntN(2) == 0 {
			text += fmt.Sprintf(" after = e%d\n", r.IntN(i))
		}
	}
	return text
}

// A sound Procfile is reloaded with random ones. For as long as each reload
// halts, tend stays up, cuts no work short, and comes back to the states and the health that it had.
func TestSimulationOfHaltedChanges(t *testing.T) {
	t.Chdir(t.TempDir())
	os.WriteFile("vars", []byte("V=0"), 0o600)
	halts := 0
	for seed := range *seeds / 5 {
		passed := t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			sim := newSimulation(t, r, soundProcfile(r))
			sim.run(10 * sec)
			before := sim.states()
			sim.observe = sim.checkNothingIsCutShort
			for range 3 {
				if !sim.reloadHalts(randomProcfile(r)) {
					return
				}
				halts++
				sim.checkDefinitions()
				sim.checkBookkeeping()
				sim.expectRecovery(before)
				sim.checkNothingIsLeftOver()
			}
		})
		if !passed {
			return
		}
	}
	if halts == 0 {
		t.Error("no reload halted")
	}
}

// checkNothingIsCutShort checks that no job or once is being stopped, unless another entry needs its name.
func (sim *simulation) checkNothingIsCutShort() {
	for in := range sim.s.instances {
		if in.isService || in.run == nil || !in.run.dismissed || in.run.failure != "" || sim.s.shutdown != nil {
			continue
		}
		if sim.s.entryNamed(in.entry.Name) == in.entry {
			sim.Fatalf("a reload has stopped the run of %s", in.tag)
		}
	}
}

func (sim *simulation) reloadHalts(text string) bool {
	sim.record("write\n" + text)
	sim.write(text)
	answer := sim.ask("reload")
	for limit := sim.mono.Add(time.Hour); answer.Status == -1; sim.run(500 * time.Millisecond) {
		sim.play()
		if sim.mono.After(limit) {
			sim.Fatal("the reload does not end")
		}
	}
	return answer.Status != 0
}

// expectRecovery ends each run that still has a new definition or is left to finish, as may happen at any
// time, and checks that the instances return to the given states.
func (sim *simulation) expectRecovery(states string) {
	if sim.s.shutdown != nil {
		sim.Fatal("a reload that halted has stopped tend")
	}
	for in := range sim.s.instances {
		if in.isService && in.want == gone {
			sim.Fatalf("the undo has not stopped %s", in.tag)
		}
		if in.run != nil && (in.live != in.next || in.isLeftToFinish()) && sim.procs[in.run.pid] != nil {
			p := sim.procs[in.run.pid]
			p.endAt, p.status = sim.mono, 0
			if in.isService {
				p.status = pick[unix.WaitStatus](sim.Rand, 0, 1<<8)
			}
		}
	}
	for range 40 {
		sim.play()
		sim.run(sec)
	}
	if sim.s.shutdown != nil {
		sim.Fatal("what a halted reload left has stopped tend")
	}
	sim.expectAnswer(sim.ask("health"), 0, "")
	// A @reboot job shows how its last run ended, and that run may have had the new definition.
	for in := range sim.s.instances {
		if in.entry.scheduler != nil && in.entry.Schedule.Reboot && in.live != in.next && in.state() == failed {
			states = strings.Replace(states, in.tag+" done", in.tag+" failed", 1)
		}
	}
	if got := sim.states(); got != states {
		sim.Fatalf("got %s, want %s", got, states)
	}
}
