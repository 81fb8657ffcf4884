package proctree

import "time"

// A Usage is what a run's processes use together.
type Usage struct {
	Memory int64 // Memory is the resident size in bytes.
	CPU    time.Duration
}

// Usages returns the usage of each leader's run: the leader, its group and their descendants.
func Usages(all []Process, leaders []int) map[int]Usage {
	children, groups := map[int][]Process{}, map[int][]Process{}
	for _, p := range all {
		children[p.Parent] = append(children[p.Parent], p)
		groups[p.Group] = append(groups[p.Group], p)
		if p.PID != p.Group { // A leader counts even if it has left its group.
			groups[p.PID] = append(groups[p.PID], p)
		}
	}
	// Drop the key 0, or a run with no leader (pid 0) would count the processes whose group is in
	// another PID namespace (group 0).
	delete(groups, 0)
	usages, counted := map[int]Usage{}, map[int]bool{}
	for _, leader := range leaders {
		for queue := groups[leader]; len(queue) > 0; queue = queue[1:] {
			if p := queue[0]; !counted[p.PID] {
				counted[p.PID] = true
				usages[leader] = Usage{Memory: usages[leader].Memory + p.Memory, CPU: usages[leader].CPU + p.CPU}
				queue = append(queue, children[p.PID]...)
			}
		}
	}
	return usages
}
