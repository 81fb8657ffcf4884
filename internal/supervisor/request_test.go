package supervisor

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"tend/internal/control"
)

func TestStatusOfANameShowsItsLastFailure(t *testing.T) {
	w := newWorld(t, "d: x life=2s exit=3")
	w.run(sec)
	w.onSpawn = func(p *fakeProcess) { p.endAt = never }
	w.run(time.Minute)
	w.ask("restart d") // A run that tend stops is no failure.
	w.run(time.Minute)
	want := control.Failure{At: w.began.Add(2 * sec), Cause: "exited with status 3 after 2s", Output: []string{"last words of d.1"}}
	if got := w.ask("status d").Report.Instances[0].LastFailure; !reflect.DeepEqual(got, &want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestStatusShowsWhatIsOffAndAJobsLastRun(t *testing.T) {
	w := newWorld(t, "spare[x0]: x\nj[@* * * * *]: x life=2s exit=3")
	w.run(40 * sec)
	w.expectStates("j.1 idle, spare off")
	want := &control.LastRun{At: w.began.Add(30 * sec), Seconds: 2, Exit: 3, Result: "exited with status 3 after 2s"}
	if got := w.ask("status j").Report.Instances[0].LastRun; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOnceThatFailsWhenItIsRunAgainSaysSo(t *testing.T) {
	w := newWorld(t, "release: x life=1s\nweb: x")
	w.run(2 * sec)
	w.onSpawn = func(p *fakeProcess) { p.status = 1 << 8 }
	w.ask("restart release")
	w.run(2 * sec)
	if got := w.ask("status release").Report.Instances[0]; got.State != "done" || got.Detail != "its last run exited with status 1 after 1s" {
		t.Errorf("got %+v, want done, and how its last run ended", got)
	}
}

// FuzzRequest takes bytes from the socket all the way through the loop.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{`"status","args":["d.1"]`, `"scale","args":["d=3","j=0"]`, `"signal","args":["HUP","d"]`, `"trigger","args":["j"]`, `"stop"`, `"restart"`, `"reload"`} {
		f.Add(`{"command":` + seed + "}\n")
	}
	f.Fuzz(func(t *testing.T, line string) {
		req, err := control.ReadRequest(strings.NewReader(line))
		if err != nil {
			return
		}
		w, answers := newWorld(t, "d[x2]: x\nj[@daily]: x life=1s"), 0
		w.run(0)
		w.send(func() { w.s.requested(control.Call{Request: req, Answer: func(control.Response) { answers++ }}) })
		w.run(time.Minute)
		if answers != 1 {
			t.Fatalf("%+v got %d answers", req, answers)
		}
	})
}
