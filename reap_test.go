package main

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// Signal 0 does nothing, so this is safe even where the guard is broken.
func TestKillIsGuarded(t *testing.T) {
	for _, c := range []struct {
		name      string
		self, pid int
		want      error
	}{
		{"its own group", 7, 0, unix.EINVAL},
		{"its own group as PID 1", 1, 0, unix.EINVAL},
		{"every process", 7, -1, unix.EINVAL},
		{"one process", 7, os.Getpid(), nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := (&kernel{self: c.self}).Kill(c.pid, 0); got != c.want {
				t.Errorf("kill(%d): got %v, want %v", c.pid, got, c.want)
			}
		})
	}
}
