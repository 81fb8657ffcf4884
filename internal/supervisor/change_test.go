package supervisor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestRestartGoesOneAtATimeAndHaltsAtABrokenOne(t *testing.T) {
	w := newWorld(t, "web[x2]: x drain=2s\n critical = true")
	w.run(0)
	answer := w.ask("restart web")
	w.run(10 * sec)
	w.expectAnswer(answer, 0, "")
	w.write("web[x2]: x life=300ms exit=3\n critical = true")
	w.signal(unix.SIGUSR2)
	w.run(time.Minute)
	w.expect("start|TERM|tend: .*halted", "0s start web.1, 0s start web.2, 0s TERM web.1, 2s start web.1, 5s TERM web.2, 7s start web.2, "+
		"10s TERM web.1, 12s start web.1, 12.3s tend: reload on USR2: halted: web.1 exited with status 3 after 300ms, 12.3s start web.1")
	again := w.ask("reload") // This reload must not take web.1 for done and go on to web.2.
	w.run(10 * sec)
	w.expectAnswer(again, 1, "web.1 exited with status 3")
	w.write("web[x2]: x drain=2s\n critical = true")
	answer = w.ask("reload")
	w.run(10 * sec)
	w.expectAnswer(answer, 0, "")
	w.expect("TERM web.2", "5s TERM web.2")
	w.expectAnswer(w.ask("health"), 0, "")
}

func TestStopCancelsAChangeThatHangs(t *testing.T) {
	w := newWorld(t, "web: x\n ready = file:/f\nother: x")
	w.run(0)
	first, second := w.ask("restart web"), w.ask("restart other")
	w.run(5 * sec)
	w.expectAnswer(second, -1, "")
	stop := w.ask("stop web.1")
	w.run(5 * sec)
	w.expectAnswer(first, 1, "cancelled")
	w.expectAnswer(second, 0, "")
	w.expectAnswer(stop, 0, "")
	third := w.ask("restart web")
	w.run(2 * time.Minute)
	w.expectAnswer(third, 1, "web.1 is still starting after 1m0s (file:/f: no answer in time)")
}

func TestControlInBackoff(t *testing.T) {
	w := newWorld(t, "d: x life=2s exit=1\n restart-delay = 1h")
	w.run(10 * sec)
	w.expectAnswer(w.ask("signal HUP d"), 1, "d.1 is in backoff")
	restart := w.ask("restart d")
	w.run(10 * sec)
	w.expectAnswer(restart, 0, "")
	w.expectAnswer(w.ask("stop d"), 0, "")
	w.run(2 * time.Hour)
	w.expectAnswer(w.ask("scale d=0"), 0, "")
	w.run(sec)
	w.expect("start", "0s start d.1, 10s start d.1")
	w.expectAnswer(w.ask("restart d"), 1, "tend scale d=1")
	w.expectAnswer(w.ask("stop dd"), 2, `did you mean "d"?`)
}

func TestQueuedChangeYieldsToAStopAndToItsClientLeaving(t *testing.T) {
	w := newWorld(t, "slow: x drain=5s\nd: x")
	w.run(0)
	w.ask("restart slow")
	restart := w.ask("restart d")
	w.expectAnswer(w.ask("scale d=-1"), 2, "not a count")
	w.dropped = make(chan struct{})
	w.ask("scale d=2")
	close(w.dropped)
	w.ask("stop d")
	w.run(time.Minute)
	w.expectAnswer(restart, 1, "cancelled: d.1 was stopped")
	w.expect("start d", "0s start d.1")
}

func TestScalingUpWaitsForTheInstanceThatIsLeaving(t *testing.T) {
	w := newWorld(t, "bad[x0]: missing\nslow: x drain=5s")
	w.run(0)
	w.ask("scale bad=1 slow=0")
	w.run(sec)
	w.ask("scale slow=1")
	w.run(10 * sec)
	w.expect("start", "0s start slow.1, 5s start slow.1")
}

func TestReplacedInstancesStayAndTheNextReloadTakesUpFromThere(t *testing.T) {
	w := newWorld(t, "a: x old\nb: x old\n critical = true\nc: x old")
	w.run(0)
	var started []string
	w.onSpawn = func(p *fakeProcess) { started = append(started, fmt.Sprint(p.tag, " new=", p.has("new"))) }
	w.write("a: x new\nb: x new life=0s exit=2\n critical = true\nc: x new")
	answer := w.ask("reload")
	w.run(10 * sec)
	w.expectAnswer(answer, 1, "halted: b.1 exited with status 2")
	if got, want := answer.Output, []string{"last words of b.1"}; !slices.Equal(got, want) {
		t.Errorf("got the output %q, want %q", got, want)
	}
	w.write("a: x new\nb: x new\nc: x new")
	answer = w.ask("reload")
	w.run(10 * sec)
	w.expectAnswer(answer, 0, "")
	if got, want := strings.Join(started, ", "), "a.1 new=true, b.1 new=true, b.1 new=false, b.1 new=true, c.1 new=true"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHealthStaysWellThroughAFailedChange(t *testing.T) {
	w := newWorld(t, "release: x life=0s\nweb[x2]: x drain=1s")
	w.run(sec)
	w.observe = func() {
		if err := w.s.health(); err != nil {
			t.Fatalf("at %s: %v", w.mono.Sub(w.began), err)
		}
	}
	for _, text := range []string{"release: x life=5s exit=1\nweb[x2]: x", "release: x life=5s\nweb[x2]: x life=1s exit=1", "release: x life=5s\nweb[x2]: x drain=1s\nnew: x life=0s exit=1",
		"web[x2]: x drain=1s\nslow: x drain=5s\nnew: x life=0s exit=1"} {
		w.write(text)
		answer := w.ask("reload")
		w.run(time.Minute)
		w.expectAnswer(answer, 1, "halted")
	}
}

// The code on disk is broken, so the old definition fails too.
func TestWhatCannotRunEitherWayStopsTendOnlyIfNothingServes(t *testing.T) {
	for procfile, exits := range map[string]bool{"web[x2]: x": false, "web: x": true} {
		t.Run(procfile, func(t *testing.T) {
			w := newWorld(t, "critical = true\nother: x\n"+procfile)
			w.run(0)
			w.onSpawn = func(p *fakeProcess) { p.endAt, p.status = w.mono, 3<<8 }
			for range 2 {
				w.ask("restart web")
				w.run(time.Minute)
			}
			if w.s.over() != exits {
				t.Fatalf("tend has exited: got %t, want %t", w.s.over(), exits)
			} else if !exits {
				w.expect("TERM", "0s TERM web.1")
			}
		})
	}
}

// expectStarts compares how many runs have started at each time.
func (w *world) expectStarts(want string) {
	w.Helper()
	counts := map[time.Duration]int{}
	for _, line := range w.log {
		if at, rest, _ := strings.Cut(line, " "); strings.HasPrefix(rest, "start") {
			d, _ := time.ParseDuration(at)
			counts[d]++
		}
	}
	var got []string
	for _, at := range slices.Sorted(maps.Keys(counts)) {
		got = append(got, fmt.Sprint(counts[at], " at ", at))
	}
	if got := strings.Join(got, ", "); got != want {
		w.Fatalf("started %s, want %s", got, want)
	}
}

func TestThePaceOfARestart(t *testing.T) {
	for _, c := range []struct{ name, procfile, stopped, want string }{
		{name: "a quarter at a time with ready", procfile: "d[x10]: x\n ready = tcp://:1", want: "1 at 0s, 2 at 3s, 2 at 4s, 2 at 5s, 2 at 6s, 1 at 7s"},
		{name: "a quarter at a time with health", procfile: "d[x8]: x\n health = tcp://:1", want: "1 at 0s, 2 at 3s, 2 at 4s, 2 at 5s, 1 at 6s"},
		{name: "at least one at a time", procfile: "d[x3]: x\n ready = tcp://:1", want: "1 at 0s, 1 at 3s, 1 at 4s"},
		{name: "one at a time with no probe", procfile: "d[x8]: x", want: "1 at 0s, 1 at 3s, 1 at 4s, 1 at 5s, 1 at 6s, 1 at 7s, 1 at 8s, 1 at 9s"},
		{name: "what is stopped starts at once", procfile: "d[x8]: x\ne[x2]: x", stopped: "d e", want: "10 at 0s"},
		{name: "what is stopped starts in the order of after", procfile: "d[x2]: x\n after = e\ne: x", stopped: "d e", want: "1 at 0s, 2 at 1s"},
		{name: "the first that runs is still replaced alone", procfile: "d[x8]: x\n ready = tcp://:1", stopped: "d.2 d.3 d.4", want: "3 at 0s, 1 at 3s, 2 at 4s, 2 at 5s"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, c.procfile)
			w.runProbing(0, passing)
			if c.stopped != "" {
				w.ask("stop " + c.stopped)
				w.run(0)
			}
			w.log = nil
			answer := w.ask("restart")
			w.runProbing(20*sec, passing)
			w.expectAnswer(answer, 0, "")
			w.expectStarts(c.want)
		})
	}
}

func TestOneFailureInAQuarterHaltsTheRest(t *testing.T) {
	w := newWorld(t, "d[x8]: x\n ready = tcp://:1")
	w.runProbing(0, passing)
	w.write("d[x8]: x new\n ready = tcp://:1")
	w.onSpawn = func(p *fakeProcess) {
		if p.has("new") && p.tag == "d.3" {
			p.endAt, p.status = w.mono.Add(500*time.Millisecond), 1<<8
		}
	}
	answer := w.ask("reload")
	w.runProbing(20*sec, passing)
	w.expectAnswer(answer, 1, "halted: d.3 exited")
	w.expect("TERM", "0s TERM d.1, 3s TERM d.2, 3s TERM d.3, 3.5s TERM d.2")
	w.expectAnswer(w.ask("health"), 0, "")
}

func TestAChangeHaltsWithinReadyTimeoutWithOnlyHealth(t *testing.T) {
	w := newWorld(t, "d: x\n health = tcp://:1\n ready-timeout = 3")
	w.runProbing(0, passing)
	w.write("d: x new\n health = tcp://:1\n ready-timeout = 3")
	answer := w.ask("reload")
	w.runProbing(10*sec, func(in *instance) error {
		if in.live != in.entry.definition || w.s.tasks.empty() || w.s.tasks.tasks[0].change.failure != nil {
			return nil
		}
		return unix.ECONNREFUSED
	})
	w.expectAnswer(answer, 1, "halted: d.1 passed no health check within its ready-timeout")
	w.expect("start", "0s start d.1, 0s start d.1, 3s start d.1")
}

func TestAHaltedRestartLetsADaemonWithRetriesLeftGoOn(t *testing.T) {
	w := newWorld(t, "db: x\n health = tcp://:1\n health-retries = 30")
	w.runProbing(0, passing)
	answer := w.ask("restart db")
	w.runProbing(90*sec, func(*instance) error { return unix.ECONNREFUSED })
	w.expectAnswer(answer, 1, "db.1 is still running after 1m0s")
	w.expect("TERM", "0s TERM db.1")
}

func TestAChangeKeepsAQueuedCronRun(t *testing.T) {
	const job = ": x life=20s\n overlap = wait\n"
	for name, c := range map[string]struct{ request, procfile, starts string }{
		"a new schedule":      {"reload", "j[@hourly]" + job, "0s start j.1, 20s start j.1"},
		"a restart":           {"restart j", "", "0s start j.1, 5s start j.1"},
		"a removal is undone": {"reload", "bad: x life=0s exit=1", "0s start j.1, 20s start j.1"},
		"a removal":           {"reload", "good: x", "0s start j.1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "j[@daily]"+job)
			w.run(0)
			w.ask("trigger j")
			queued := w.ask("trigger j")
			w.write(c.procfile)
			w.ask(c.request)
			w.run(time.Minute)
			w.expect("start j", c.starts)
			if name == "a removal" {
				w.expectAnswer(queued, 1, "j.1 was stopped before it ran")
			} else {
				w.expectAnswer(queued, 0, "")
			}
		})
	}
}
