package supervisor

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/control"
	"tend/internal/linux"
	"tend/internal/procfile"
)

const sec = time.Second

// A world runs a supervisor on a fake clock and a fake kernel. No real process
// is started or signalled.
type world struct {
	*testing.T
	*fakeKernel
	s        *supervisor
	procfile string

	began, mono, wall time.Time
	leases            []*lease
	dropped           chan struct{} // Later requests get this as their Call.Dropped.
	observe           func()        // observe is called whenever the state may have changed.
	stalled           bool          // Nothing reads tend's output.
	openStdios        int
	log               []string

	configured       *procfile.Plan // The output was last fitted to this plan.
	cancelled        map[*link]bool // This has the links that connectWorkers has accepted.
	hasCancelledLink bool
}

// A lease is work on the file system that waits for its turn.
type lease struct {
	ctx   context.Context
	owner string
	work  func()
	done  event
}

func newWorld(t *testing.T, text string) *world {
	w := &world{T: t, procfile: filepath.Join(t.TempDir(), "Procfile"), observe: func() {}, cancelled: map[*link]bool{}}
	w.fakeKernel = &fakeKernel{w: w, procs: map[int]*fakeProcess{}, lastPID: 1, hung: map[string]bool{}, hungAt: map[string]time.Time{}, hanging: make(chan bool)}
	w.began = time.Date(2030, 1, 1, 0, 0, 30, 0, time.UTC)
	w.mono, w.wall = w.began, w.began
	w.write(text)
	loader := &procfile.Loader{Procfiles: []string{w.procfile}, Environ: []string{"TZ=UTC"}}
	plan, err := loader.Load()
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	w.s = newSupervisor(Config{
		Plan: plan, Load: loader.Load,
		Kernel: w.fakeKernel, Output: fakeOutput{w}, Calendar: fakeCalendar{}, Terminal: linux.NoTerminal, Memory: 1 << 30,
	}, func() (time.Time, time.Time) { return w.mono, w.wall })
	w.s.background = func(func() event) {} // The tests play the probes, the links and the flush.
	w.s.onLease = func(ctx context.Context, owner string, work func(), done event) {
		w.leases = append(w.leases, &lease{ctx: ctx, owner: owner, work: work, done: done})
	}
	w.s.leasedFor = func(owner string, d time.Duration) (own, all bool) {
		return w.hung[owner] && w.mono.Sub(w.hungAt[owner]) >= d, false
	}
	if w.s.listeners, err = openListeners(plan, nil); err != nil {
		t.Fatal(err)
	}
	w.s.adoptFirstPlan()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("\n%s\n%s", text, strings.Join(w.log[max(len(w.log)-60, 0):], "\n"))
		}
	})
	return w
}

func (w *world) write(text string) {
	if err := os.WriteFile(w.procfile, []byte(text), 0o644); err != nil {
		w.Fatal(err)
	}
}

func (w *world) record(what string) { w.log = append(w.log, w.mono.Sub(w.began).String()+" "+what) }

// freeze lets time pass with nothing running.
func (w *world) freeze(d time.Duration) { w.mono, w.wall = w.mono.Add(d), w.wall.Add(d) }

func (w *world) instance(tag string) *instance {
	w.Helper()
	found, err := w.s.findInstances([]string{tag})
	if err != nil {
		w.Fatal(err)
	}
	return found[0]
}

// expect compares the log's lines that match pattern, joined by commas.
func (w *world) expect(pattern, want string) {
	w.Helper()
	re := regexp.MustCompile(`^\S+ (` + pattern + `)`)
	got := slices.DeleteFunc(slices.Clone(w.log), func(line string) bool { return !re.MatchString(line) })
	if got := strings.Join(got, ", "); got != want {
		w.Fatalf("lines with %q:\n got %s\nwant %s", pattern, got, want)
	}
}

func (w *world) expectExit(status int, at string) {
	w.Helper()
	if !w.s.over() || w.s.shutdown.exitStatus() != status || w.mono.Sub(w.began).String() != at {
		w.Fatalf("at %s the shutdown is %+v; want exit %d at %s", w.mono.Sub(w.began), w.s.shutdown, status, at)
	}
}

// turn is one turn of the loop.
func (w *world) turn(e event) {
	if w.s.over() {
		return
	}
	w.s.turn(func() {
		if e != nil {
			e()
		}
		w.observe()
	})
	w.observe()
}

// nextLease returns the index of the work whose turn it is, or -1.
func (w *world) nextLease() int {
	return slices.IndexFunc(w.leases, func(l *lease) bool { return !w.hung[l.owner] || l.ctx.Err() != nil })
}

// serveLease does the work whose turn it is.
func (w *world) serveLease() {
	l := w.leases[w.nextLease()]
	w.leases = slices.DeleteFunc(w.leases, func(other *lease) bool { return other == l })
	if l.ctx.Err() == nil {
		go func() { l.work(); w.hanging <- false }()
		w.hung[l.owner] = <-w.hanging
		if w.hung[l.owner] {
			w.hungAt[l.owner] = w.mono
			return
		}
	}
	w.turn(l.done)
}

// send applies events, and does all that follows from them in no time.
func (w *world) send(events ...event) {
	for _, e := range events {
		w.turn(e)
	}
	for began, turns := w.mono, 0; w.mono == began && !w.s.over(); turns++ {
		switch {
		case turns > 100000:
			w.Fatal("the loop spins")
		case w.s.reached(w.s.agenda.next()):
			w.turn(nil)
		case w.nextLease() >= 0:
			w.serveLease()
		default:
			return
		}
	}
}

func (w *world) signal(sig syscall.Signal) { w.send(func() { w.s.signalled(sig) }) }

// run lets time pass. The loop is woken only when it has asked to be, or a child
// ends, so a deadline that it forgets is missed here as it would be for real.
func (w *world) run(d time.Duration) {
	w.Helper()
	end := w.mono.Add(d)
	for turns := 0; !w.s.over(); turns++ {
		if d := w.s.shutdown; d != nil && !w.stalled && (d.phase == flushing || d.phase == flushingLast) {
			w.send(func() { d.enter(w.s, d.phase+1) })
			continue
		}
		next := w.nextWakeUp()
		if next.IsZero() || next.After(end) {
			w.freeze(max(end.Sub(w.mono), 0))
			return
		}
		if next.After(w.mono) {
			w.freeze(next.Sub(w.mono))
			turns = 0
		} else if turns > 10000 {
			w.Fatal("the loop spins")
		}
		if w.endProcesses() {
			w.signal(unix.SIGCHLD)
		} else {
			w.send(nil)
		}
	}
}

func (w *world) nextWakeUp() (next time.Time) {
	if w.nextLease() >= 0 {
		return w.mono
	}
	if at := w.s.agenda.next(); !at.IsZero() {
		next = at.Add(w.s.paused)
	}
	if at := w.s.ticks.next(); !at.IsZero() {
		next = earliest(next, w.mono.Add(at.Sub(w.wall)))
	}
	for _, p := range w.procs {
		next = earliest(next, p.endAt)
	}
	return next
}

func (w *world) setClock(by time.Duration) {
	w.wall = w.wall.Add(by)
	w.send(nil)
}

// ask makes a request, whose answer is there once its Status is not -1.
func (w *world) ask(words string) *control.Response {
	answer, fields := &control.Response{Status: -1}, strings.Fields(words)
	w.record("ask " + words)
	call := control.Call{Request: control.Request{Command: fields[0], Args: fields[1:]}, Dropped: w.dropped}
	call.Answer = func(r control.Response) {
		if answer.Status != -1 {
			w.Errorf("%s was answered twice", words)
		}
		*answer = r
	}
	w.send(func() { w.s.requested(call) })
	return answer
}

func (w *world) expectAnswer(r *control.Response, status int, text string) {
	w.Helper()
	if r.Status != status || !strings.Contains(r.Error, text) {
		w.Fatalf("got the answer %+v, want status %d and %q", *r, status, text)
	}
}

// proberOf returns the prober that an instance has at work, if any.
func proberOf(in *instance) *prober {
	switch {
	case in.waitsOutside():
		return in.start.outside.prober
	case in.run == nil:
		return nil
	case in.run.readyAt.IsZero():
		return in.run.readiness
	}
	return in.run.health
}

// probe answers an instance's next try.
func (w *world) probe(tag string, err error) {
	w.Helper()
	in := w.instance(tag)
	for deadline := w.mono.Add(time.Hour); proberOf(in) == nil || proberOf(in).try == nil; w.run(10 * time.Millisecond) {
		if w.mono.After(deadline) {
			w.Fatalf("%s is not probed", tag)
		}
	}
	p := proberOf(in)
	w.send(func() { p.endTry(w.s, p.try, err) })
	w.run(0)
}

// runProbing lets time pass, and answers each try of a probe.
func (w *world) runProbing(d time.Duration, answer func(*instance) error) {
	for end := w.mono.Add(d); ; w.run(100 * time.Millisecond) {
		for range 2 { // A health probe follows a ready probe at once.
			w.run(0)
			for _, in := range slices.Collect(w.s.instances) {
				if p := proberOf(in); p != nil && p.try != nil {
					w.send(func() { p.endTry(w.s, p.try, answer(in)) })
				}
			}
		}
		if !w.mono.Before(end) {
			return
		}
	}
}

func passing(*instance) error { return nil }

func (w *world) crash(tag string) { w.kill(tag, 1<<8) }

func (w *world) kill(tag string, status unix.WaitStatus) {
	p := w.procs[w.instance(tag).run.pid]
	p.endAt, p.status = w.mono, status
	w.run(5 * sec)
}

func (w *world) crashAtOnce() {
	w.onSpawn = func(p *fakeProcess) { p.endAt, p.status = w.mono, 1<<8 }
}

func (w *world) states() string {
	var got []string
	for _, in := range w.ask("status").Report.Instances {
		got = append(got, in.Proc+" "+in.State)
	}
	return strings.Join(got, ", ")
}

func (w *world) expectStates(want string) {
	w.Helper()
	if got := w.states(); got != want {
		w.Fatalf("got %s, want %s", got, want)
	}
}

func (w *world) expectLines(r *control.Response, want ...string) {
	w.Helper()
	if !slices.Equal(r.Lines, want) {
		w.Fatalf("got the lines %q, want %q", r.Lines, want)
	}
}
