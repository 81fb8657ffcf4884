package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"
)

const idleChildren = 100

func memory() {
	const calls = 300
	fmt.Printf("Anonymous memory with %d idle children: fresh, and after %d calls of tend health\n", idleChildren, calls)
	var samplers []sampler
	for _, b := range builds {
		samplers = append(samplers, sampler{b.name, func() []float64 {
			cmd, _ := b.startSleepers(idleChildren, "")
			defer end(cmd)
			fresh := anonymousMiB(settle(cmd, idleChildren)...)
			check(inside(cmd, "sh", "-ec", fmt.Sprintf(`for i in $(seq %d); do "$0" health; done`, calls), b.path).Run())
			return []float64{fresh, anonymousMiB(settle(cmd, idleChildren)...)}
		}})
	}
	compareEach([]string{"MiB fresh", "MiB after"}, *rounds, samplers...)
}

// inside returns a command that runs in an init's namespaces, as with docker exec.
func inside(init *exec.Cmd, argv ...string) *exec.Cmd {
	options := []string{"--target", strconv.Itoa(init.Process.Pid), "--pid", "--mount"}
	if os.Getuid() != 0 {
		options = append(options, "--user", "--preserve-credentials")
	}
	cmd := exec.Command("nsenter", append(options, argv...)...)
	cmd.Stderr = os.Stderr
	return cmd
}

func idle() {
	fmt.Printf("%d idle children, each with its output relayed\n", idleChildren)
	measure := func(name string, cmd *exec.Cmd) {
		defer end(cmd)
		pids := settle(cmd, idleChildren)
		before := wakeUps(pids...)
		time.Sleep(10 * time.Second)
		fmt.Printf("  %-20s %6.2f MiB anonymous, %3.0f threads, %.0f wake-ups in 10 s\n",
			name, anonymousMiB(pids...), sum(pids, "status", "\nThreads:"), wakeUps(pids...)-before)
	}
	for _, b := range builds {
		cmd, _ := b.startSleepers(idleChildren, "")
		measure(b.name, cmd)
		cmd, _ = b.startSleepers(idleChildren, "", asOnCores(256))
		measure(b.name+", 256 cores", cmd)
	}
	for _, peer := range []struct{ program, logger string }{{"s6-svscan", "exec s6-log T 1"}, {"runsvdir", "exec svlogd ."}} {
		if have(peer.program) {
			dir := scratch + "/" + peer.program
			for i := range idleChildren {
				serviceDir(serviceDir(fmt.Sprint(dir, "/", i), "exec sleep 1000")+"/log", peer.logger)
			}
			cmd := asInit(peer.program, dir)
			check(cmd.Start())
			measure(peer.program, cmd)
		}
	}
}
