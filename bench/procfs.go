package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// tree returns the pids of a process's sleep children, and of all the rest.
func tree(pid int) (sleepers, others []int) {
	if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); string(name) == "sleep\n" {
		return []int{pid}, nil
	}
	others = []int{pid}
	for _, list := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))) {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			s, o := tree(must(strconv.Atoi(child)))
			sleepers, others = append(sleepers, s...), append(others, o...)
		}
	}
	return sleepers, others
}

// bootTime is how long after its last start tend still has work from the boot.
const bootTime = 2500 * time.Millisecond

// settle waits until all the sleepers run and the boot is over, and returns the supervising
// processes.
func settle(cmd *exec.Cmd, children int) []int {
	for range 300 {
		if sleepers, _ := tree(cmd.Process.Pid); len(sleepers) == children {
			time.Sleep(bootTime)
			_, others := tree(cmd.Process.Pid)
			return others
		}
		time.Sleep(200 * time.Millisecond)
	}
	panic("the children did not start")
}

// sum adds up the number after key in every file that matches, for each pid.
func sum(pids []int, pattern, key string) (total float64) {
	for _, pid := range pids {
		for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/%s", pid, pattern))) {
			_, rest, _ := strings.Cut(string(must(os.ReadFile(path))), key)
			total += must(strconv.ParseFloat(strings.Fields(rest)[0], 64))
		}
	}
	return total
}

func anonymousMiB(pids ...int) float64 { return sum(pids, "smaps_rollup", "\nPss_Anon:") / 1024 }

func wakeUps(pids ...int) float64 { return sum(pids, "task/*/status", "\nvoluntary_ctxt_switches:") }

// cpuTime returns the CPU time of the processes, without that of their children.
func cpuTime(pids ...int) time.Duration { return time.Duration(sum(pids, "task/*/schedstat", "")) }
