package main

import (
	"bufio"
	"fmt"
	"strings"
	"syscall"
	"time"
)

// crash kills all daemons at once, as the loss of their database would.
func crash() {
	for _, n := range []int{100, 1000} {
		fmt.Printf("%d daemons, each with a child, crash together: CPU until all have restarted, and the slowest tend health\n", n)
		var samplers []sampler
		for _, b := range builds {
			samplers = append(samplers, sampler{b.name, func() []float64 { return b.crashTogether(n) }})
		}
		compareEach([]string{"µs a crash", "ms"}, *rounds, samplers...)
	}
}

func (b build) crashTogether(n int) []float64 {
	cmd := b.with(fmt.Sprintf("d[x%d]: sleep 1000 & exec sleep 1000", n))
	restarted := make(chan struct{})
	notices := bufio.NewScanner(must(cmd.StderrPipe()))
	check(cmd.Start())
	defer end(cmd)
	go func() {
		for starts := 0; starts < 2*n && notices.Scan(); {
			starts += strings.Count(notices.Text(), " started")
		}
		close(restarted)
	}()
	pid := settle(cmd, n)[0]
	leaders, _ := tree(pid)

	before := cpuTime(pid)
	for _, leader := range leaders {
		check(syscall.Kill(leader, syscall.SIGKILL))
	}
	for slowest := 0.0; ; {
		// tend health fails while the daemons are down. Only its time counts here.
		health := inside(cmd, b.path, "health")
		health.Stderr = nil
		slowest = max(slowest, milliseconds(func() { health.Run() }))
		select {
		case <-restarted:
			return []float64{(cpuTime(pid) - before).Seconds() * 1e6 / float64(n), slowest}
		case <-time.After(250 * time.Millisecond):
		}
	}
}
