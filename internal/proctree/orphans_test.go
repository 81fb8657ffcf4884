package proctree

import "testing"

func TestLeftBehindFindsOnlyTheRunsOwnOrphans(t *testing.T) {
	for _, c := range []struct {
		name, orphan  string
		presume, want bool
	}{
		{name: "an orphan in the run's group is the run's", orphan: "x", want: true},
		{name: "an orphan with the run's mark is the run's", orphan: "x [setsid mark=own]", want: true},
		{name: "an orphan with another run's mark is not the run's", orphan: "x [setsid mark=other]", presume: true},
		{name: "an orphan with the run's tag is the run's", orphan: "x [setsid ps=d.1]", want: true},
		{name: "an orphan with another run's tag is not the run's", orphan: "x [setsid ps=other.1]", presume: true},
		{name: "an orphan that is older than the run is not the run's", orphan: "x [setsid ps=d.1 older-than-run]", presume: true},
		{name: "an orphan with no tag or mark is the run's if presume is set", orphan: "x [setsid]", presume: true, want: true},
		{name: "the reader of the run's log does not count", orphan: "tee [stdin=pipe1]"},
		{name: "an orphan with no tag or mark is not the run's without presume", orphan: "x [setsid]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFake(t, "d")
			tree := f.newTree(Rules{})
			f.fork("tend", c.orphan)
			f.exit("d", 0)
			tree.LeaderEnded()
			if left := tree.LeftBehind(Origin{Tag: "d.1"}, c.presume); (left != nil) != c.want {
				t.Errorf("found %v, want one: %v", left, c.want)
			}
		})
	}
}

func TestOnlyProvedOrphansAreAdopted(t *testing.T) {
	f := newFake(t, `
		d
			own [setsid ps=d.1]
				pool
		other [setsid ps=other.1]
		su [setsid mark=own]
		unknown [setsid]
		earlier [setsid ps=d.1 mark=other]
		old [setsid ps=d.1 older-than-run]
		marked [setsid ps=d.1 mark=own older-than-run]`)
	tree := f.newTree(Rules{})
	f.exit("d", 0)
	tree.LeaderEnded()
	tree.AdoptOrphans(Origin{Tag: "d.1"})
	tree.Kill()
	f.expect("KILL own, KILL marked, KILL pool")
}

func TestACrashReadsNoOtherRunsOrphans(t *testing.T) {
	f := newFake(t, `
		d
			child`)
	for range 1000 {
		f.fork("tend", "other [setsid ps=other.1 mark=other]")
	}
	tree := f.newTree(Rules{})
	f.exit("d", 0)
	tree.LeaderEnded()
	tree.LeftBehind(Origin{Tag: "d.1"}, true)
	tree.AdoptOrphans(Origin{Tag: "d.1"})
	if f.reads > 5 {
		t.Errorf("read %d processes, want 5 at most", f.reads)
	}
}

func TestALongListingIsShared(t *testing.T) {
	var s cachedListing[int]
	lists := 0
	get := func(fresh bool, processes, want int) {
		t.Helper()
		if got := s.get(fresh, func() (int, int) { lists++; return lists, processes }); got != want {
			t.Errorf("got listing %d, want %d", got, want)
		}
	}
	get(false, 10, 1)
	get(false, 1e9, 2)
	get(false, 1e9, 2)
	get(true, 1e9, 3)
}

func TestWhatASurveyFoundIsKeptWhileTheLeaderIsAZombie(t *testing.T) {
	f := newFake(t, `
		sh
			master [setsid]`)
	tree := f.newTree(Rules{})
	tree.Survey()
	f.named("sh").Zombie = true
	f.named("master").Parent = 1
	tree.Suspended()
	f.exit("sh", 0)
	tree.LeaderEnded()
	tree.Kill()
	f.expect("KILL master")
}
