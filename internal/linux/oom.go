package linux

import (
	"path"

	"tend/internal/raw"
)

// An OOMCounter follows the kills of the OOM killer in the cgroup, with raw
// calls alone. The kernel says how many there were, and not of whom. The zero
// value counts none.
type OOMCounter struct {
	file string
	seen int64
}

// CountOOMKills begins to count.
func CountOOMKills() OOMCounter {
	c := OOMCounter{file: system().oomKillsFile()}
	c.Forget()
	return c
}

// Forget leaves the kills so far unclaimed for good.
func (c *OOMCounter) Forget() { c.seen = c.kills() }

// Claim takes one kill that is new, and reports whether there was one.
func (c *OOMCounter) Claim() bool {
	before := c.seen
	c.seen = min(c.kills(), before+1)
	return c.seen > before
}

func (c *OOMCounter) kills() int64 { return raw.ReadNumber(c.file, "oom_kill ") }

// SpareMemory returns how many more bytes the cgroup can hold now, once the
// kernel has dropped its cache.
func SpareMemory() int64 {
	folder := path.Dir(system().oomKillsFile())
	used := raw.ReadNumber(folder+"/memory.current", "") + raw.ReadNumber(folder+"/memory.usage_in_bytes", "") // version 2 or 1
	cache := raw.ReadNumber(folder+"/memory.stat", "active_file ") + raw.ReadNumber(folder+"/memory.stat", "inactive_file ")
	return Memory() - used + cache
}
