// Bench measures tend beside the peers that it finds on PATH, in the same run,
// and prints ratios. Run it from the repository's root:
//
//	go run ./bench [-tend BINARY] [-against BINARY] [MEASURE…]
//
// The measures are lines, rates, json, wrap, restart, memory, idle, probes,
// ready, scale, crash, changes, tubes, template, chown and size. Every init
// runs as PID 1 of a namespace of its own.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

var (
	tend    = flag.String("tend", "", "the binary to measure, in place of a fresh build")
	against = flag.String("against", "", "another build of tend, to measure beside it")
	rounds  = flag.Int("rounds", 5, "of each timing; the median is shown")
	scratch string
	builds  []build
)

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && os.Args[1] == "writer" {
		writeLines(os.Args[2:])
		return
	}
	if len(os.Args) > 1 && os.Args[1] == "steady" {
		writeSteadily(os.Args[2:])
	}
	if len(os.Args) > 1 && os.Args[1] == "slow" {
		startSlowly(os.Args[2:])
	}
	flag.Parse()
	scratch = must(os.MkdirTemp("", "tend-bench"))
	defer os.RemoveAll(scratch)
	if *tend == "" {
		*tend = filepath.Join(scratch, "tend-linux-"+runtime.GOARCH)
		release := exec.Command("scripts/release", runtime.GOARCH)
		release.Env, release.Stderr = append(os.Environ(), "DIST="+scratch), os.Stderr
		check(release.Run())
	}
	builds = []build{{"tend", must(filepath.Abs(*tend))}}
	if *against != "" {
		builds = append(builds, build{"other", must(filepath.Abs(*against))})
	}
	_, cpu, _ := strings.Cut(string(must(os.ReadFile("/proc/cpuinfo"))), "model name\t: ")
	cpu, _, _ = strings.Cut(cpu, "\n")
	fmt.Printf("%d × %s, %s\n", runtime.NumCPU(), cpu, runtime.Version())
	for _, m := range []struct {
		name    string
		measure func()
	}{
		{"lines", lines}, {"rates", rates}, {"json", jsonLines}, {"wrap", wrap}, {"restart", restart}, {"memory", memory},
		{"idle", idle}, {"probes", probes}, {"ready", ready}, {"scale", scale}, {"crash", crash},
		{"changes", changes}, {"tubes", tubes}, {"template", template}, {"chown", chown}, {"size", size},
	} {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), m.name) {
			m.measure()
		}
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// have reports whether a program is on PATH, and prints a note if it is not.
func have(program string) bool {
	_, err := exec.LookPath(program)
	if err != nil {
		fmt.Printf("  (%s is missing from PATH)\n", program)
	}
	return err == nil
}

// asInit returns a command that will be PID 1 of a new namespace, so that it can
// signal nothing else, and takes all its children with it when it is killed.
func asInit(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	// Docker gives a container these variables.
	cmd.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/", "HOSTNAME=bench"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL}
	if uid := os.Getuid(); uid != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: 0, HostID: uid, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: 0, HostID: os.Getgid(), Size: 1}}
	}
	return cmd
}

func end(cmd *exec.Cmd) {
	cmd.Process.Kill()
	cmd.Wait()
}

// A build is a binary of tend.
type build struct{ name, path string }

// with returns a tend that runs a Procfile, and has a /proc of its own, as in a container.
func (b build) with(procfile string) *exec.Cmd {
	cmd := asInit("unshare", "--mount-proc", b.path, "-f", "-")
	cmd.Stdin = strings.NewReader(procfile)
	return cmd
}

func eachBuild(measure func(build) float64) (contenders []contender) {
	for _, b := range builds {
		contenders = append(contenders, contender{b.name, func() float64 { return measure(b) }})
	}
	return contenders
}

func size() {
	fmt.Println("The binary")
	for _, b := range builds {
		fmt.Printf("  %-20s %9.2f MB\n", b.name, float64(must(os.Stat(b.path)).Size())/1e6)
	}
}
