package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// steadyTime is how long the children write in one sample.
const steadyTime = 2 * time.Second

// monotonic reads a clock that all processes share.
func monotonic() time.Duration {
	var now unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_MONOTONIC, &now))
	return time.Duration(now.Nano())
}

// writeSteadily is the child. It takes START INTERVAL in nanoseconds, and from
// then on writes a line at each interval, which ends in the time of its write.
func writeSteadily(args []string) {
	next, interval := must(strconv.ParseInt(args[0], 10, 64)), must(strconv.ParseInt(args[1], 10, 64))
	runtime.LockOSThread()
	check(unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)) // With the default timer slack, the kernel would bunch the lines.
	for line := []byte{}; ; next += interval {
		due := unix.NsecToTimespec(next)
		for unix.ClockNanosleep(unix.CLOCK_MONOTONIC, unix.TIMER_ABSTIME, &due, nil) == unix.EINTR {
		}
		line = fmt.Appendf(line[:0], "%*d\n", lineSize-1, int64(monotonic()))
		must(syscall.Write(1, line))
	}
}

// A trickle is a set of children that together write rate lines a second, evenly spaced, with one
// write for each.
type trickle struct{ children, rate int }

// writers returns the children's commands.
func (t trickle) writers() (commands []string) {
	start, interval := monotonic()+300*time.Millisecond, time.Second/time.Duration(t.rate)
	for i := range time.Duration(t.children) {
		commands = append(commands, fmt.Sprintf("%s steady %d %d", must(os.Executable()), start+i*interval, interval*time.Duration(t.children)))
	}
	return commands
}

func (t trickle) throughTend() *exec.Cmd {
	var procfile string
	for i, writer := range t.writers() {
		procfile += fmt.Sprintf("w%d: %s\n", i, writer)
	}
	return builds[0].with(procfile)
}

// through gives each child a relay of its own, as s6 does.
func (t trickle) through(relay string) *exec.Cmd {
	return asInit("sh", "-c", strings.Join(append(t.writers(), "wait"), " | "+relay+" & "))
}

// relayCPU returns the time on a processor of all that cmd runs, but for the writers.
func relayCPU(cmd *exec.Cmd) (total time.Duration) {
	_, pids := tree(cmd.Process.Pid)
	for _, pid := range pids {
		if argv := must(os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))); !bytes.Contains(argv, []byte("\x00steady\x00")) {
			total += cpuTime(pid)
		}
	}
	return total
}

// sample returns the relay's CPU for a line in µs, and the 99th percentile in
// ms from a child's write until the line can be read from the relay's stdout.
func (t trickle) sample(cmd *exec.Cmd) []float64 {
	r, w := must2(os.Pipe())
	defer r.Close()
	cmd.Stdout = w
	check(cmd.Start())
	defer end(cmd)
	w.Close()
	r.Fd() // Fd makes reads block in the kernel, which wakes the reader soonest.
	lines := bufio.NewReaderSize(r, 1<<20)
	read := func(span time.Duration) (delays []time.Duration) {
		for range t.rate * int(span/time.Millisecond) / 1000 {
			line := bytes.TrimSpace(must(lines.ReadSlice('\n')))
			written, err := strconv.ParseInt(string(line[bytes.LastIndexByte(line, ' ')+1:]), 10, 64)
			// Only tend's lines must all parse. The peers' relays share a pipe, and tear a line now
			// and then.
			if slices.Contains(cmd.Args, builds[0].path) {
				check(err)
			}
			delays = append(delays, monotonic()-time.Duration(written))
		}
		return delays
	}
	read(200 * time.Millisecond)
	before := relayCPU(cmd)
	delays := read(steadyTime)
	used := relayCPU(cmd) - before
	slices.Sort(delays)
	return []float64{used.Seconds() * 1e6 / float64(len(delays)), delays[len(delays)*99/100].Seconds() * 1e3}
}

func rates() {
	for _, t := range []trickle{{1, 100}, {1, 1000}, {8, 1000}, {1, 20000}, {8, 20000}} {
		fmt.Printf("%d lines a second in all, one write each, from %d: CPU, and delay at the 99th percentile\n", t.rate, t.children)
		samplers := []sampler{
			{"tend", func() []float64 { return t.sample(t.throughTend()) }},
			{"cat", func() []float64 { return t.sample(t.through("cat")) }},
		}
		if have("s6-log") {
			samplers = append(samplers, sampler{"s6-log", func() []float64 { return t.sample(t.through("s6-log -b T pweb.1 1")) }})
		}
		compareEach([]string{"µs a line", "ms"}, *rounds, samplers...)
	}
}
