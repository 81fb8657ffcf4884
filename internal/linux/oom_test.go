package linux

import (
	"fmt"
	"os"
	"testing"
)

func TestEachKillIsClaimedOnce(t *testing.T) {
	c := OOMCounter{file: t.TempDir() + "/memory.events"}
	for _, step := range []struct {
		name         string
		kills        int
		forget, want bool
	}{
		{name: "before any kill", kills: 0, want: false},
		{name: "the first of two", kills: 2, want: true},
		{name: "the second", kills: 2, want: true},
		{name: "a third", kills: 2, want: false},
		{name: "one that is forgotten", kills: 3, forget: true, want: false},
		{name: "after that", kills: 4, want: true},
	} {
		if err := os.WriteFile(c.file, fmt.Appendf(nil, "oom_kill_disable 0\noom_kill %d\n", step.kills), 0o600); err != nil {
			t.Fatal(err)
		}
		if step.forget {
			c.Forget()
		}
		if got := c.Claim(); got != step.want {
			t.Errorf("%s: got %v, want %v", step.name, got, step.want)
		}
	}
}
