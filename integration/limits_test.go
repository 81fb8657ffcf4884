package integration

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func init() {
	verbs["at-most"] = verb{2, (*script).atMost}
	verbs["put-many"] = verb{3, (*script).putMany}
}

// atMost takes KEY N, and bounds a number in the /proc status of the box's PID 1.
// It reads that from outside, as the box may have no pid to spare.
func (s *script) atMost(args []string) {
	pid := strconv.Itoa(s.cmd.Process.Pid)
	if s.container != "" {
		pid = s.docker("inspect", "-f", "{{.State.Pid}}")
	} else if raced {
		return
	}
	status, err := os.ReadFile("/proc/" + pid + "/status")
	s.check(err)
	got := s.number(string(regexp.MustCompile(args[0] + `:\s+(\d+)`).FindSubmatch(status)[1]))
	if got > s.number(args[1]) {
		s.Fatalf("got %s %d, want at most %s", args[0], got, args[1])
	}
}

// putMany takes TUBE COUNT BYTES [TTR], and puts jobs whose bodies have that size.
func (s *script) putMany(args []string) {
	size := s.number(args[2])
	ttr := "60"
	if len(args) > 3 {
		ttr = args[3]
	}
	put := fmt.Sprintf("use %s\r\nput 1024 0 %s %d\r\n%s", args[0], ttr, size, strings.Repeat("x", size))
	for range s.number(args[1]) {
		if reply := s.server.ask(put); !strings.Contains(reply, "INSERTED") {
			s.Fatalf("got %q, want INSERTED", reply)
		}
	}
}

// Each entry of a chain stops after the one that follows it. Time is too noisy to
// compare, so this counts the reads that tend makes, nearly all of them in /proc.
func TestStopOfAChainIsLinear(t *testing.T) {
	for name, command := range map[string]string{"direct": "sleep 1000", "behind a shell": "sleep 1000; true"} {
		t.Run(name, func(t *testing.T) {
			short, long := readsToStopChain(t, command, 40), readsToStopChain(t, command, scaled(400, 4000))
			t.Logf("read %d bytes for each entry of the short chain, and %d of the long", short, long)
			if long > 2*short {
				t.Errorf("got %d bytes read for each entry of the long chain, want at most twice the %d of the short one", long, short)
			}
		})
	}
}

// readsToStopChain returns the bytes that tend reads for each entry of a chain, as it stops that.
func readsToStopChain(t *testing.T, command string, length int) int {
	procfile := "stop-timeout = 10m\nlast: trap 'grep rchar /proc/1/io; exit' TERM; echo trapped; sleep 1000 & wait\ne0: " + command + "\n after = last\n"
	for i := 1; i < length; i++ {
		procfile += fmt.Sprintf("e%d: %s\n after = e%d\n", i, command, i-1)
	}
	b := boot(t, procfile)
	b.await("trapped")
	b.eventually("the chain has started", func() bool { return strings.Count(b.out.String(), " started") > length })
	before := must(strconv.Atoi(strings.Fields(b.run("grep rchar /proc/1/io", 0, ""))[1]))
	b.stop()
	return (must(strconv.Atoi(b.await(`rchar: (\d+)`))) - before) / length
}
