package linux

import (
	"path"
	"strconv"

	"tend/internal/raw"
)

// An OOMCounter follows the kills of the OOM killer in the cgroup, with raw
// calls alone. Its zero value counts none.
type OOMCounter struct {
	file  string
	limit int64 // bytes
	seen  int64
}

// CountOOMKills begins to count, in a cgroup that may use limit bytes.
func CountOOMKills(limit int64) OOMCounter {
	c := OOMCounter{file: system().oomKillsFile(), limit: limit}
	c.seen = c.kills()
	return c
}

// SpareMemory returns how many more bytes the cgroup can hold now.
func SpareMemory() int64 {
	c := CountOOMKills(Memory())
	return c.limit - c.held()
}

// Counts reports whether the kernel has a count.
func (c *OOMCounter) Counts() bool { return c.file != "" }

// Explains reports whether a new kill accounts for the end of a process that held
// at most peak bytes. The kernel only counts its kills, and one may have struck
// another process long ago, so this one must also have all but filled the memory.
func (c *OOMCounter) Explains(peak int64) bool {
	kills := c.kills()
	if kills > c.seen && c.held()+peak > c.limit/4*3 {
		c.seen++
		return true
	}
	c.seen = kills
	return false
}

func (c *OOMCounter) kills() int64 { return readNumber(c.file, "oom_kill ") }

// held returns the bytes that the cgroup uses, less the cache that the kernel can drop.
func (c *OOMCounter) held() int64 {
	folder := path.Dir(c.file)
	used := readNumber(folder+"/memory.current", "") + readNumber(folder+"/memory.usage_in_bytes", "") // version 2 or 1
	return used - readNumber(folder+"/memory.stat", "active_file ") - readNumber(folder+"/memory.stat", "inactive_file ")
}

// readNumber returns the number after key in a file of the kernel's, or else 0.
func readNumber(path, key string) int64 {
	text, _ := raw.ReadFile(path, nil)
	n, _ := strconv.ParseInt(string(raw.Field(text, key)), 10, 64)
	return n
}
