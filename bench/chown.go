package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// chown compares the CPU of a boot that changes a volume's owner with that of chown -R. It also
// compares many entries that have chown with many that have mkdir.
func chown() {
	if os.Geteuid() != 0 {
		fmt.Println("chown needs root")
		return
	}
	const files, perFolder = 100_000, 100
	volume := scratch + "/volume"
	for i := range files {
		folder := fmt.Sprint(volume, "/", i/perFolder)
		check(os.MkdirAll(folder, 0o755))
		check(os.WriteFile(fmt.Sprint(folder, "/", i), nil, 0o644))
	}
	uid := 4000
	for _, shape := range []struct {
		name string
		step int
	}{{"every owner is wrong", 1}, {"every owner is right", 0}} {
		fmt.Printf("A volume of 100,000 files, where %s: CPU\n", shape.name)
		contenders := eachBuild(func(b build) float64 {
			uid += shape.step
			return cpuOfBoot(b, fmt.Sprintf("a: true\n once = true\n user = %d\n chown = %s", uid, volume))
		})
		compare("ms", *rounds, append(contenders, contender{"chown -R", func() float64 {
			uid += shape.step
			return cpuOf(asInit("chown", "-R", fmt.Sprint(uid, ":", uid), volume))
		}})...)
	}
	for _, setting := range []string{"chown", "mkdir"} {
		fmt.Printf("1,000 entries with one %s of 100 files: CPU\n", setting)
		var procfile strings.Builder
		fmt.Fprintf(&procfile, "once = true\nuser = %d\n%s = %s/0\n", uid, setting, volume)
		for i := range 1000 {
			fmt.Fprintf(&procfile, "e%d: true\n", i)
		}
		compare("ms", *rounds, eachBuild(func(b build) float64 { return cpuOfBoot(b, procfile.String()) })...)
	}
}

func cpuOfBoot(b build, procfile string) float64 {
	cmd := asInit(b.path, "-f", "-")
	cmd.Stdin = strings.NewReader(procfile)
	return cpuOf(cmd)
}

// cpuOf runs a command, and returns its CPU in milliseconds.
func cpuOf(cmd *exec.Cmd) float64 {
	check(cmd.Run())
	return (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds() * 1000
}
