package main

import (
	"fmt"
	"math"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

// startTime is about how long each daemon takes to start in the "ready" measure.
const startTime = 4 * time.Second

// ready shows how late an entry starts after a slow daemon, and what a long wait costs.
func ready() {
	kinds := []string{"tcp", "http", "unix", "file"}
	fmt.Println("From a daemon's being ready to the next entry's start, as a share of its 4 s")
	var rows []row
	for _, kind := range kinds {
		for _, b := range builds {
			rows = append(rows, row{b.name + ", " + kind, b.lateness(kind)})
		}
	}
	printRows("%", rows)

	fmt.Println("Tend's share of a core, from 10 s to 20 s into a wait for a daemon")
	rows = nil
	for _, kind := range kinds {
		cmd := builds[0].with("slow: sleep 1000\n ready = " + newProbe(kind))
		check(cmd.Start())
		time.Sleep(10 * time.Second)
		before := cpuTime(cmd.Process.Pid)
		time.Sleep(10 * time.Second)
		rows = append(rows, row{kind, []float64{(cpuTime(cmd.Process.Pid) - before).Seconds() * 10}})
		end(cmd)
	}
	printRows("%", rows)
}

// lateness measures how late tend sees that a daemon is ready. The daemons run side by side, and
// their start times differ a little, so that they spread over the pause between two tries.
func (b build) lateness(kind string) (percents []float64) {
	const daemons = 15
	self, procfile := must(os.Executable()), "log-format = raw\nnotices = false\n"
	for i := range daemons {
		probe, delay := newProbe(kind), startTime+time.Duration(i)*37*time.Millisecond
		procfile += fmt.Sprintf("d%d: %s slow %[1]d %[3]s %s\n ready = %[3]s\n", i, self, probe, delay)
		procfile += fmt.Sprintf("n%d: date '+%[1]d %%s%%N'\n once = true\n after = d%[1]d\n", i)
	}
	cmd := b.with(procfile)
	out := must(cmd.StdoutPipe())
	check(cmd.Start())
	defer end(cmd)
	for first := map[int]int64{}; len(percents) < daemons; {
		var i int
		var at int64
		must(fmt.Fscanln(out, &i, &at))
		if first[i] == 0 {
			first[i] = at
		} else {
			percents = append(percents, 100*math.Abs(float64(at-first[i]))/float64(startTime))
		}
	}
	return percents
}

// newProbe returns a probe of that kind, which nothing answers yet.
func newProbe(kind string) string {
	if kind == "unix" || kind == "file" {
		return kind + ":" + must(os.MkdirTemp(scratch, "")) + "/ready"
	}
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	defer free.Close()
	return kind + "://" + free.Addr().String()
}

// startSlowly takes NUMBER PROBE DELAY. After the delay it prints its number and
// the time, and passes the probe.
func startSlowly(args []string) {
	time.Sleep(must(time.ParseDuration(args[2])))
	fmt.Println(args[0], time.Now().UnixNano())
	switch kind, address, _ := strings.Cut(args[1], ":"); kind {
	case "file":
		check(os.WriteFile(address, nil, 0o600))
		time.Sleep(time.Hour)
	case "unix":
		check(http.Serve(must(net.Listen("unix", address)), nil))
	default:
		check(http.Serve(must(net.Listen("tcp", address[2:])), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	}
}
