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
		{name: "its own group", self: 7, pid: 0, want: unix.EINVAL},
		{name: "its own group as PID 1", self: 1, pid: 0, want: unix.EINVAL},
		{name: "every process", self: 7, pid: -1, want: unix.EINVAL},
		{name: "one process", self: 7, pid: os.Getpid(), want: nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := (&kernel{self: c.self}).Kill(c.pid, 0); got != c.want {
				t.Errorf("kill(%d): got %v, want %v", c.pid, got, c.want)
			}
		})
	}
}
