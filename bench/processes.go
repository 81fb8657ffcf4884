package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func milliseconds(do func()) float64 {
	began := time.Now()
	do()
	return time.Since(began).Seconds() * 1000
}

func wrap() {
	fmt.Println("Wrap mode: a whole run of true")
	var contenders []contender
	for _, init := range []string{*tend, "tini-static", "dumb-init"} {
		if have(init) {
			path, noop := must(exec.LookPath(init)), must(exec.LookPath("true"))
			contenders = append(contenders, contender{strings.TrimSuffix(filepath.Base(init), "-linux-"+runtime.GOARCH), func() float64 {
				cmd := asInit(path, "--", noop)
				return milliseconds(func() { check(cmd.Run()) })
			}})
		}
	}
	compare("ms", 100**rounds, contenders...)
}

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

// sum adds up a figure of every file that matches, for each pid.
func sum(pids []int, pattern, key string) (total float64) {
	for _, pid := range pids {
		for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/%s", pid, pattern))) {
			_, rest, _ := strings.Cut(string(must(os.ReadFile(path))), "\n"+key+":")
			total += must(strconv.ParseFloat(strings.Fields(rest)[0], 64))
		}
	}
	return total
}

// serviceDir makes a folder of the kind that runit and s6 supervise.
func serviceDir(path, script string) string {
	check(os.MkdirAll(path, 0o755))
	check(os.WriteFile(path+"/run", []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	return path
}

func restart() {
	fmt.Println("Restart: from KILL until the replacement has written a line to its stdout")
	service := serviceDir(scratch+"/restart", "echo; exec sleep 1000")
	// Each sample has an init of its own, as tend backs off from repeated failures.
	sample := func(cmd *exec.Cmd) float64 {
		output := bufio.NewReader(must(cmd.StdoutPipe()))
		check(cmd.Start())
		defer end(cmd)
		must(output.ReadByte())
		time.Sleep(1100 * time.Millisecond) // both space their starts by a second
		sleepers, _ := tree(cmd.Process.Pid)
		return milliseconds(func() {
			check(syscall.Kill(sleepers[0], syscall.SIGKILL))
			must(output.ReadByte())
		})
	}
	contenders := []contender{{"tend", func() float64 { return sample(tendWith("log-format = inherit\nd: " + service + "/run")) }}}
	if have("runsv") {
		contenders = append(contenders, contender{"runsv", func() float64 { return sample(asInit("runsv", service)) }})
	}
	compare("ms", 4**rounds+1, contenders...)
}

// settle returns the supervising processes once there are so many sleepers.
func settle(cmd *exec.Cmd, children int) []int {
	for range 300 {
		if sleepers, _ := tree(cmd.Process.Pid); len(sleepers) == children {
			time.Sleep(3 * time.Second)
			_, others := tree(cmd.Process.Pid)
			return others
		}
		time.Sleep(100 * time.Millisecond)
	}
	panic("the children did not start")
}

func anonymousMiB(pids []int) float64 { return sum(pids, "smaps_rollup", "Pss_Anon") / 1024 }

// sleepers gives tend two pipes for output, as Docker does.
func sleepers(n int, env ...string) (*exec.Cmd, *bufio.Scanner) {
	cmd := tendWith(fmt.Sprintf("idle[x%d]: sleep 1000", n))
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=/", "HOSTNAME=bench"}, env...)
	must(cmd.StdoutPipe())
	return cmd, bufio.NewScanner(must(cmd.StderrPipe()))
}

func idle() {
	fmt.Println("100 idle children, each with its output relayed")
	measure := func(name string, cmd *exec.Cmd) {
		check(cmd.Start())
		defer end(cmd)
		pids := settle(cmd, 100)
		switches := func() float64 { return sum(pids, "task/*/status", "voluntary_ctxt_switches") }
		before := switches()
		time.Sleep(10 * time.Second)
		fmt.Printf("  %-22s %6.2f MiB anonymous, %3.0f threads, %.0f wake-ups in 10 s\n", name, anonymousMiB(pids), sum(pids, "status", "Threads"), switches()-before)
	}
	cmd, _ := sleepers(100)
	measure("tend", cmd)
	cmd, _ = sleepers(100, "GOMAXPROCS=256") // the runtime sets itself up as it would on such a host
	measure("tend, as on 256 cores", cmd)
	for _, peer := range [][2]string{{"s6-svscan", "exec s6-log T 1"}, {"runsvdir", "exec svlogd ."}} {
		if dir := scratch + "/" + peer[0]; have(peer[0]) {
			for i := range 100 {
				serviceDir(serviceDir(fmt.Sprint(dir, "/", i), "exec sleep 1000")+"/log", peer[1])
			}
			measure(peer[0], asInit(peer[0], dir))
		}
	}
}

func scale() {
	fmt.Println("From 100 to 1,000 instances")
	for _, n := range []int{100, 1000} {
		cmd, notices := sleepers(n)
		start := milliseconds(func() {
			check(cmd.Start())
			for i := 0; i < n && notices.Scan(); i++ {
			}
		})
		memory := anonymousMiB(settle(cmd, n))
		stop := milliseconds(func() {
			check(cmd.Process.Signal(syscall.SIGTERM))
			for notices.Scan() {
			}
			check(cmd.Wait())
		})
		fmt.Printf("  %-14d start %6.0f ms, stop %5.0f ms, %5.2f MiB anonymous\n", n, start, stop, memory)
	}
}
