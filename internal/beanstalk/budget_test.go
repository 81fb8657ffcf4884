package beanstalk

import (
	"strings"
	"testing"
)

func TestMemoryBudget(t *testing.T) {
	// Each case asks for shares of 100 bytes, named a, b, c…, and then releases some.
	for _, c := range []struct {
		name     string
		sizes    []int64
		released string
		holding  string
	}{
		{name: "all fit", sizes: []int64{50, 50, 0}, holding: "abc"},
		{name: "one waits", sizes: []int64{60, 60}, holding: "a"},
		{name: "and then has its turn", sizes: []int64{60, 60, 60}, released: "a", holding: "b"},
		{name: "a small one does not pass a large one", sizes: []int64{60, 100, 1}, holding: "a"},
		{name: "unless that gives up", sizes: []int64{60, 100, 1}, released: "b", holding: "ac"},
		{name: "one release serves several", sizes: []int64{100, 30, 30, 50}, released: "a", holding: "bc"},
		{name: "what could never fit holds up nothing", sizes: []int64{101, 100}, holding: "b"},
		{name: "and frees nothing", sizes: []int64{101, 100, 1}, released: "a", holding: "b"},
	} {
		t.Run(c.name, func(t *testing.T) {
			budget := Budget{Size: 100}
			var shares []*share
			for _, size := range c.sizes {
				room, granted := budget.request(size)
				if granted != isGranted(room) {
					t.Errorf("a request for %d: got %t, want %t as its channel says", size, granted, !granted)
				}
				shares = append(shares, room)
			}
			for _, name := range c.released {
				budget.release(shares[name-'a'])
			}
			holding := ""
			for i, room := range shares {
				if name := string(rune('a' + i)); isGranted(room) && !strings.Contains(c.released, name) {
					holding += name
				}
			}
			if holding != c.holding {
				t.Errorf("got %q holding memory, want %q", holding, c.holding)
			}
			for i, room := range shares {
				if !strings.ContainsRune(c.released, rune('a'+i)) {
					budget.release(room)
				}
			}
			if budget.used != 0 || len(budget.waiting) != 0 {
				t.Errorf("got %d bytes used and %d waiting after all releases, want none", budget.used, len(budget.waiting))
			}
		})
	}
}

func isGranted(room *share) bool {
	select {
	case <-room.granted:
		return true
	default:
		return false
	}
}
