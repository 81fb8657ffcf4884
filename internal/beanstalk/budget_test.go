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
		{"all fit", []int64{50, 50, 0}, "", "abc"},
		{"one waits", []int64{60, 60}, "", "a"},
		{"and then has its turn", []int64{60, 60, 60}, "a", "b"},
		{"a small one does not pass a large one", []int64{60, 100, 1}, "", "a"},
		{"unless that gives up", []int64{60, 100, 1}, "b", "ac"},
		{"one release serves several", []int64{100, 30, 30, 50}, "a", "bc"},
		{"what could never fit holds up nothing", []int64{101, 100}, "", "b"},
		{"and frees nothing", []int64{101, 100, 1}, "a", "b"},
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
