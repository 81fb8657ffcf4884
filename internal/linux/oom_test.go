package linux

import (
	"fmt"
	"os"
	"testing"
)

func TestAKillExplainsOneProcessThatFilledTheMemory(t *testing.T) {
	for version, files := range map[string]struct{ events, usage string }{
		"v1": {"memory.oom_control", "memory.usage_in_bytes"},
		"v2": {"memory.events", "memory.current"},
	} {
		t.Run(version, func(t *testing.T) {
			dir := t.TempDir()
			write := func(name, text string) {
				if err := os.WriteFile(dir+"/"+name, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			write(files.usage, "900\n")
			write("memory.stat", "inactive_file 500\nactive_file 300\n")
			c := OOMCounter{file: dir + "/" + files.events, limit: 1000}
			for _, step := range []struct {
				name        string
				kills, peak int64
				want        bool
			}{
				{"before any kill", 0, 900, false},
				{"the first of two", 2, 900, true},
				{"the second", 2, 700, true},
				{"a third", 2, 900, false},
				{"a small one", 3, 100, false},
				{"after that", 3, 900, false},
			} {
				write(files.events, fmt.Sprintf("oom_kill_disable 0\noom_kill %d\n", step.kills))
				if got := c.Explains(step.peak); got != step.want {
					t.Errorf("%s: got %v, want %v", step.name, got, step.want)
				}
			}
		})
	}
}
