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
		{"before any kill", 0, false, false},
		{"the first of two", 2, false, true},
		{"the second", 2, false, true},
		{"a third", 2, false, false},
		{"one that is forgotten", 3, true, false},
		{"after that", 4, false, true},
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
