package integration

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"
)

// newRoot returns a folder for a root file system. It has BusyBox's commands, and
// these programs of the machine's in /usr/bin, each with its libraries.
func newRoot(t *testing.T, programs ...string) string {
	t.Helper()
	need(t, append(programs, "busybox", "ldd")...)
	root := t.TempDir()
	const script = `
		mkdir -p bin usr/bin dev proc sys tmp
		for program in busybox "$@"; do
			path=$(command -v $program)
			cp $path usr/bin
			for library in $(ldd $path | grep -o '/[^ ]*'); do cp --parents $library .; done
		done
		for command in $(busybox --list); do ln -s /usr/bin/busybox bin/$command; done`
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, programs...)...)
	cmd.Dir = root
	expectRun(t, cmd, 0, "")
	return root
}

// This machine's kernel is not the one that users have. Debian's has cgroup v2 and
// huge pages, and in a virtual machine the clock can be set. testdata/kernel-init
// is that machine's init, and each of its checks is a subtest.
func TestDebianKernel(t *testing.T) {
	need(t, "qemu-system-x86_64")
	kernel := strings.TrimSpace(expectRun(t, exec.Command("../scripts/debian-kernel", "--name"), 0, ""))
	if _, err := os.Stat(kernel); err != nil || runtime.GOARCH != "amd64" {
		skipWithout(t, "amd64, and the kernel that scripts/debian-kernel fetches")
	}
	readSource()
	root, initrd := newRoot(t, "beanstalkd", "unshare", bin+"/tend", bin+"/child"), t.TempDir()+"/initrd"
	checks := must(os.ReadFile("testdata/kernel-init"))
	if err := os.WriteFile(root+"/init", checks, 0o755); err != nil {
		t.Fatal(err)
	}
	expectRun(t, exec.Command("sh", "-c", `cd "$0" && find . | busybox cpio -o -H newc >"$1"`, root, initrd), 0, "")

	console, _ := output(t, exec.Command("qemu-system-x86_64", "-accel", "tcg,thread=single", "-smp", "3", "-m", "1024",
		"-nic", "none", "-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot", "-kernel", kernel, "-initrd", initrd,
		"-append", "console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off"), 5*time.Minute)
	for _, match := range compile(t, `^check (\w+)$`).FindAllSubmatch(checks, -1) {
		t.Run(string(match[1]), func(t *testing.T) {
			if !strings.Contains(console, "PASSED "+string(match[1])) {
				t.Error("did not pass")
			}
		})
	}
	if t.Failed() || testing.Verbose() {
		t.Log(console)
	}
}
