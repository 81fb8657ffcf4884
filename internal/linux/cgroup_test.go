package linux

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestOwnCgroup(t *testing.T) {
	const (
		v2 = "30 25 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n"
		v1 = "31 25 0:27 /docker/c /cg/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n" +
			"32 25 0:28 /docker/c /cg/my\\040memory ro - cgroup cgroup rw,memory\n" +
			"33 25 0:29 /docker/c /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
	)
	type limits struct {
		cpus    int
		memory  int64
		oomFile string
	}
	unlimited := limits{cpus: math.MaxInt32, memory: math.MaxInt64}
	for name, c := range map[string]struct {
		cgroup, mounts string
		files          map[string]string
		want           limits
	}{
		"v2 in a namespace": {cgroup: "0::/\n", mounts: v2, files: map[string]string{
			"cpu.max": "150000 100000\n", "memory.max": "1000\n", "memory.events": "oom 0\noom_kill 0\n",
		}, want: limits{2, 1000, "/cg/memory.events"}},
		"v2 under a tighter parent": {cgroup: "0::/a/b:c\n", mounts: v2, files: map[string]string{
			"a/cpu.max": "300000 100000\n", "a/b:c/cpu.max": "max 100000\n", "a/memory.max": "500\n", "a/b:c/memory.max": "900\n",
			"a/memory.events": "oom_kill 7\n", "a/b:c/memory.events": "oom_kill 0\n", "other/memory.max": "1\n",
		}, want: limits{3, 500, "/cg/a/b:c/memory.events"}},
		"v2 with no limit": {cgroup: "0::/\n", mounts: v2, files: map[string]string{"cpu.max": "max 100000\n", "memory.max": "max\n"}, want: unlimited},
		"v1 beside v2": {cgroup: "5:cpuset:/docker/c\n4:memory:/docker/c\n3:cpu,cpuacct:/docker/c\n0::/\n", mounts: v1 + v2, files: map[string]string{
			"cpu,cpuacct/cpu.cfs_quota_us": "20000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
			"my memory/memory.limit_in_bytes": "9223372036854771712\n", "my memory/memory.stat": "rss 1\nhierarchical_memory_limit 700\nswap 0\n",
			"my memory/memory.oom_control": "oom_kill_disable 0\noom_kill 0\n",
		}, want: limits{1, 700, "/cg/my memory/memory.oom_control"}},
		"outside the mount":     {cgroup: "4:memory:/docker/cc\n", mounts: v1, files: map[string]string{"my memory/memory.limit_in_bytes": "1\n"}, want: unlimited},
		"outside the namespace": {cgroup: "0::/../x\n", mounts: v2, files: map[string]string{"memory.max": "1\n"}, want: unlimited},
		"no /proc":              {cgroup: "", mounts: "", files: nil, want: unlimited},
	} {
		t.Run(name, func(t *testing.T) {
			files := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.cgroup)}, "proc/self/mountinfo": {Data: []byte(c.mounts)}}
			for path, text := range c.files {
				files["cg/"+path] = &fstest.MapFile{Data: []byte(text)}
			}
			root := newRootFS(files)
			got := limits{root.cpuQuota(), root.memoryLimit(), root.oomKillsFile()}
			if got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}
