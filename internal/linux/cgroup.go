package linux

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// CPUs returns how many CPUs the process may use: the lesser of the number in its affinity mask and
// its cgroup's CPU quota, rounded up. Go's default GOMAXPROCS is not used, as a quota never brings
// that under two.
func CPUs() int { return min(runtime.NumCPU(), realRoot().cpuQuota()) }

// Memory returns how many bytes the process may use: the lesser of the machine's memory and the
// tightest limit of its cgroup and that cgroup's ancestors.
func Memory() int64 {
	var machine unix.Sysinfo_t
	unix.Sysinfo(&machine) // Sysinfo fails only for a bad address.
	return min(int64(machine.Totalram)*int64(machine.Unit), realRoot().memoryLimit())
}

// OpenFiles returns how many descriptors this process may have open. That is the hard limit, as the
// Go runtime raises the soft limit to it at start-up, and puts the old one back only for children.
func OpenFiles() int {
	var limit unix.Rlimit
	unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // Getrlimit fails only for a bad address.
	return int(min(limit.Max, 1<<30))
}

// A rootFS is the root file system, or a test's stand-in for it.
type rootFS struct {
	fs.FS
	mounts []mount // mounts holds only the mounts of cgroup file systems.
}

var realRoot = sync.OnceValue(func() rootFS { return newRootFS(os.DirFS("/")) })

func newRootFS(root fs.FS) rootFS {
	r := rootFS{FS: root}
	for line := range strings.Lines(r.read("/proc/self", "mountinfo")) {
		if !strings.Contains(line, " - cgroup") {
			continue
		}
		if m, ok := parseMount(strings.Clone(line)); ok { // The clone keeps m from holding on to all of mountinfo, which can be megabytes.
			r.mounts = append(r.mounts, m)
		}
	}
	return r
}

// read returns a file's text, which is empty if the kernel has no such file.
func (r rootFS) read(dir, name string) string {
	data, _ := fs.ReadFile(r, path.Join(dir, name)[1:])
	return string(data)
}

func (r rootFS) cpuQuota() int {
	cpus := int64(math.MaxInt32)
	for _, dir := range r.ancestry("cpu") {
		quotaText, periodText, isVersion2 := strings.Cut(r.read(dir, "cpu.max"), " ")
		if !isVersion2 {
			quotaText = r.read(dir, "cpu.cfs_quota_us")
			periodText = r.read(dir, "cpu.cfs_period_us")
		}
		quota, _ := strconv.ParseInt(strings.TrimSpace(quotaText), 10, 64) // "max" and -1 mean no limit.
		period, _ := strconv.ParseInt(strings.TrimSpace(periodText), 10, 64)
		if quota > 0 && period > 0 {
			cpus = min(cpus, (quota+period-1)/period)
		}
	}
	return int(cpus)
}

// memoryLimit returns the tightest limit in bytes. With no limit it returns a number near 2^63, as
// cgroup version 1 does.
func (r rootFS) memoryLimit() int64 {
	bytes := int64(math.MaxInt64)
	for _, dir := range r.ancestry("memory") {
		// Version 1 also reports the limits of ancestors that the mount hides.
		_, inherited, _ := strings.Cut(r.read(dir, "memory.stat"), "hierarchical_memory_limit ")
		for _, text := range []string{r.read(dir, "memory.max"), r.read(dir, "memory.limit_in_bytes"), inherited} {
			text, _, _ = strings.Cut(text, "\n")
			if limit, err := strconv.ParseInt(text, 10, 64); err == nil && limit > 0 {
				bytes = min(bytes, limit)
			}
		}
	}
	return bytes
}

// oomKillsFile returns the file whose "oom_kill N" line counts the OOM kills, or "" if there is
// none. It searches upwards, as a version 2 cgroup without the memory controller is accounted to the
// nearest ancestor that has it.
func (r rootFS) oomKillsFile() string {
	for _, dir := range r.ancestry("memory") {
		for _, name := range []string{"memory.events", "memory.oom_control"} {
			if strings.Contains(r.read(dir, name), "oom_kill ") {
				return path.Join(dir, name)
			}
		}
	}
	return ""
}

// ancestry returns the folder of the process's cgroup for a controller, then
// those of its ancestors as far as they are mounted.
func (r rootFS) ancestry(controller string) (dirs []string) {
	own, v1 := r.membership(controller)
	for _, m := range r.mounts {
		serves := m.kind == "cgroup2"
		if v1 {
			serves = m.kind == "cgroup" && inCommaList(m.options, controller)
		}
		below, isWithin := cutFolder(own, m.root)
		if !serves || !isWithin || strings.HasPrefix(below, "../") {
			continue
		}
		dirs = nil // Only the last mount that fits is used, as it may cover an earlier one.
		for dir := path.Join(m.point, below); dir != m.point; dir = path.Dir(dir) {
			dirs = append(dirs, dir)
		}
		dirs = append(dirs, m.point)
	}
	return dirs
}

// membership returns the process's cgroup for a controller, and whether that
// is in a version 1 hierarchy.
func (r rootFS) membership(controller string) (cgroup string, v1 bool) {
	for line := range strings.Lines(r.read("/proc/self", "cgroup")) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		switch {
		case len(fields) < 3:
		case inCommaList(fields[1], controller):
			return fields[2], true
		case fields[1] == "":
			cgroup = fields[2]
		}
	}
	return cgroup, false
}

func inCommaList(list, item string) bool { return slices.Contains(strings.Split(list, ","), item) }
