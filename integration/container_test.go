package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

var (
	image      = fmt.Sprint("tend-test:", os.Getpid()) // The image is built from Dockerfile.test.
	imageBuilt bool

	dockerWorks = sync.OnceValue(func() error { return exec.Command("docker", "info").Run() })
	buildImage  = sync.OnceFunc(func() {
		if out, err := exec.Command("docker", "build", "-t", image, "-f", "../Dockerfile.test", bin).CombinedOutput(); err != nil {
			panic(string(out))
		}
		imageBuilt = true
	})
	findDebianImage = sync.OnceValues(func() (string, error) {
		out, err := exec.Command("../scripts/debian-image", "--name").Output()
		if err != nil {
			return "", err
		}
		name := strings.TrimSpace(string(out))
		return name, exec.Command("docker", "image", "inspect", name).Run()
	})
)

func removeImage() {
	if imageBuilt {
		exec.Command("docker", "rmi", image).Run()
	}
}

func needDocker(t *testing.T) {
	t.Helper()
	if err := dockerWorks(); err != nil {
		skipWithout(t, "Docker: "+err.Error())
	}
}

// newContainer prepares a new box for inScratch.
func newContainer(t *testing.T, procfile, flags string, args ...string) *box {
	t.Helper()
	return newFolder(t, procfile).inScratch(strings.Fields(flags), args)
}

// inScratch makes the box a container with only /tend, /child, /Procfile and /data.
func (b *box) inScratch(flags, args []string) *box {
	b.Helper()
	needDocker(b.T)
	buildImage()
	b.scratch = true
	return b.inImage(image, append([]string{"-v", b.dir + "/Procfile:/Procfile:ro"}, flags...), args)
}

// inDebian makes the box a container of Debian with real daemons. It runs in
// /data, and has tend and child in its PATH as well as in /.
func (b *box) inDebian(flags, args []string) *box {
	b.Helper()
	needDocker(b.T)
	debian, err := findDebianImage()
	if err != nil {
		skipWithout(b.T, "the image that scripts/debian-image makes")
	}
	own := []string{"-w", "/data", "--entrypoint", "/tend"}
	for _, path := range []string{"/tend", "/child"} {
		own = append(own, "-v", bin+path+":"+path+":ro", "-v", bin+path+":/usr/local/bin"+path+":ro")
	}
	if len(args) == 0 {
		args = []string{"-f", "Procfile"}
	}
	return b.inImage(debian, append(own, flags...), args)
}

// inImage makes docker run the box's command, with its folder at /data.
func (b *box) inImage(image string, flags, args []string) *box {
	b.container = fmt.Sprintf("tend-test-%016x", rand.Uint64())
	run := []string{"run", "--name", b.container, "-v", b.dir + ":/data"}
	if !strings.Contains(strings.Join(flags, " "), "--network") {
		run = append(run, "--network", "none")
	}
	b.cmd = exec.Command("docker", slices.Concat(run, flags, []string{image}, args)...)
	b.cmd.Stdout, b.cmd.Stderr, b.cmd.SysProcAttr = b.out, b.out, &syscall.SysProcAttr{Setsid: true}
	b.Cleanup(func() { exec.Command("docker", "rm", "-f", b.container).Run() })
	return b
}

// docker runs a docker command on the box's container, and returns its output.
func (b *box) docker(words ...string) string {
	b.Helper()
	return strings.TrimSpace(expectRun(b.T, exec.Command("docker", append(words, b.container)...), 0, ""))
}

func (b *box) dockerStop() {
	b.Helper()
	b.docker("stop")
	b.expectExit(0)
}
