package proctree

import "testing"

func TestARunIsBlamedForItsOwn(t *testing.T) {
	for _, c := range []struct {
		name, orphan  string
		presume, want bool
	}{
		{name: "in its group", orphan: "tend>x", want: true},
		{name: "with its mark", orphan: "tend>x setsid mark=own", want: true},
		{name: "with another's mark", orphan: "tend>x setsid mark=other", presume: true},
		{name: "with its variable", orphan: "tend>x setsid ps=d.1", want: true},
		{name: "with another's variable", orphan: "tend>x setsid ps=other.1", presume: true},
		{name: "of an earlier run", orphan: "tend>x setsid ps=d.1 earlier", presume: true},
		{name: "with nothing, presumed", orphan: "tend>x setsid", presume: true, want: true},
		{name: "the reader of its log", orphan: "tend>tee in=a"},
		{name: "with nothing", orphan: "tend>x setsid"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFake(t, "tend>d")
			tree := f.newTree(Rules{})
			f.start(c.orphan)
			f.end("d")
			tree.LeaderEnded()
			if left := tree.LeftBehind(Origin{Tag: "d.1"}, c.presume); (left != nil) != c.want {
				t.Errorf("found %v, want one: %v", left, c.want)
			}
		})
	}
}

func TestOnlyProvedOrphansAreAdopted(t *testing.T) {
	f := newFake(t, "tend>d", "d>own setsid ps=d.1", "own>pool", "tend>other setsid ps=other.1", "tend>su setsid mark=own", "tend>unknown setsid",
		"tend>earlier setsid ps=d.1 mark=other", "tend>old setsid ps=d.1 earlier", "tend>marked setsid ps=d.1 mark=own earlier")
	tree := f.newTree(Rules{})
	f.end("d")
	tree.LeaderEnded()
	tree.AdoptOrphans(Origin{Tag: "d.1"})
	tree.Kill()
	f.expect("KILL own, KILL marked, KILL pool")
}

func TestACrashReadsNoOtherRunsOrphans(t *testing.T) {
	f := newFake(t, "tend>d", "d>child")
	for range 1000 {
		f.start("tend>other setsid ps=other.1 mark=other")
	}
	tree := f.newTree(Rules{})
	f.end("d")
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

func TestASurveyOutlastsALeaderThatIsYetToBeReaped(t *testing.T) {
	f := newFake(t, "tend>sh", "sh>master setsid")
	tree := f.newTree(Rules{})
	tree.Survey()
	f.named("sh").Zombie, f.named("master").Parent = true, 1
	tree.Suspended()
	f.end("sh")
	tree.LeaderEnded()
	tree.Kill()
	f.expect("KILL master")
}
