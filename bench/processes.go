package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

func wrap() {
	fmt.Println("Wrap mode: a whole run of true")
	noop := must(exec.LookPath("true"))
	wrapper := func(name, path string, env ...string) contender {
		return contender{name, func() float64 {
			cmd := asInit(path, "--", noop)
			cmd.Env = append(cmd.Env, env...)
			return milliseconds(func() { check(cmd.Run()) })
		}}
	}
	var contenders []contender
	for _, b := range builds {
		contenders = append(contenders, wrapper(b.name, b.path), wrapper(b.name+", 64 cores", b.path, asOnCores(64)))
	}
	for _, peer := range []string{"tini-static", "dumb-init"} {
		if have(peer) {
			contenders = append(contenders, wrapper(peer, must(exec.LookPath(peer))))
		}
	}
	compare("ms", 100**rounds, contenders...)
}

// asOnCores returns the variable that has the Go runtime set itself up as on a host with n cores.
func asOnCores(n int) string { return fmt.Sprint("GOMAXPROCS=", n) }

// serviceDir makes a folder of the kind that runit and s6 supervise.
func serviceDir(path, script string) string {
	check(os.MkdirAll(path, 0o755))
	check(os.WriteFile(path+"/run", []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	return path
}

// staticChild starts as fast as a program can, and says that it has.
const staticChild = `#include <unistd.h>
int main(void) { return write(1, "\n", 1) + pause(); }`

func restart() {
	fmt.Println("Restart: from KILL until the replacement, a static C program, has written a line")
	if !have("cc") {
		return
	}
	service := serviceDir(scratch+"/restart", "")
	compile := exec.Command("cc", "-static", "-o", service+"/run", "-x", "c", "-")
	compile.Stdin, compile.Stderr = strings.NewReader(staticChild), os.Stderr
	check(compile.Run())

	// Each sample has an init of its own, as tend backs off from repeated failures.
	sample := func(cmd *exec.Cmd) float64 {
		output := bufio.NewReader(must(cmd.StdoutPipe()))
		check(cmd.Start())
		defer end(cmd)
		must(output.ReadByte())
		time.Sleep(1100 * time.Millisecond) // The inits leave a second between starts.
		_, pids := tree(cmd.Process.Pid)
		return milliseconds(func() {
			check(syscall.Kill(pids[1], syscall.SIGKILL))
			must(output.ReadByte())
		})
	}
	contenders := eachBuild(func(b build) float64 { return sample(b.with("log-format = inherit\nd: " + service + "/run")) })
	if have("runsv") {
		contenders = append(contenders, contender{"runsv", func() float64 { return sample(asInit("runsv", service)) }})
	}
	compare("ms", 4**rounds+1, contenders...)
}

// startSleepers runs n sleepers, and then the rest of a Procfile. It gives tend two
// pipes for output, as Docker does, and returns when it has logged the last start.
func (b build) startSleepers(n int, rest string, env ...string) (*exec.Cmd, *bufio.Scanner) {
	cmd := b.with(fmt.Sprintf("idle[x%d]: sleep 1000\n%s", n, rest))
	cmd.Env = append(cmd.Env, env...)
	must(cmd.StdoutPipe())
	notices := bufio.NewScanner(must(cmd.StderrPipe()))
	check(cmd.Start())
	for range n {
		if !notices.Scan() || !strings.Contains(notices.Text(), " started") {
			panic("in place of a start: " + notices.Text())
		}
	}
	return cmd, notices
}

func scale() {
	for _, n := range []int{100, 1000} {
		fmt.Printf("%d instances: start, stop and anonymous memory\n", n)
		var samplers []sampler
		for _, b := range builds {
			samplers = append(samplers, sampler{b.name, func() []float64 {
				began := time.Now()
				cmd, notices := b.startSleepers(n, "")
				start := time.Since(began).Seconds() * 1000
				memory := anonymousMiB(settle(cmd, n)...)
				stop := milliseconds(func() {
					check(cmd.Process.Signal(syscall.SIGTERM))
					for notices.Scan() {
					}
					check(cmd.Wait())
				})
				return []float64{start, stop, memory}
			}})
		}
		compareEach([]string{"ms to start", "ms to stop", "MiB"}, *rounds, samplers...)
	}
}
