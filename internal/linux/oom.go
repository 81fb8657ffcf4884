package linux

import (
	"path"

	"tend/internal/raw"
)

// An OOMCounter counts the OOM killer's kills in the cgroup, with raw calls alone. The kernel says
// how many there were, but not which processes died. The zero value counts none.
type OOMCounter struct {
	file string
	seen int64
}

// CountOOMKills returns a counter of the kills from now on.
func CountOOMKills() OOMCounter {
	c := OOMCounter{file: realRoot().oomKillsFile()}
	c.Forget()
	return c
}

// Forget discards the kills so far, so that Claim never reports them.
func (c *OOMCounter) Forget() { c.seen = c.kills() }

// Claim reports whether the OOM killer has made a kill that no earlier Claim has reported and Forget
// has not discarded. Each call uses up at most one kill, so n kills explain the deaths of n
// processes.
func (c *OOMCounter) Claim() bool {
	before := c.seen
	c.seen = min(c.kills(), before+1)
	return c.seen > before
}

func (c *OOMCounter) kills() int64 { return raw.ReadNumber(c.file, "oom_kill ") }

// SpareMemory returns how many more bytes the cgroup can hold now, once the
// kernel has dropped its cache.
func SpareMemory() int64 {
	file := realRoot().oomKillsFile()
	if file == "" {
		return Memory()
	}
	folder := path.Dir(file)
	// Only one of the two files exists: the first in cgroup version 2, the second in version 1.
	used := raw.ReadNumber(folder+"/memory.current", "") + raw.ReadNumber(folder+"/memory.usage_in_bytes", "")
	cache := raw.ReadNumber(folder+"/memory.stat", "active_file ") + raw.ReadNumber(folder+"/memory.stat", "inactive_file ")
	return Memory() - used + cache
}
