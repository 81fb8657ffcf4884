package integration

import (
	"debug/elf"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

// release runs the release script of a checkout, and returns its folder.
func release(t *testing.T, checkout, arch string) string {
	t.Helper()
	dist := t.TempDir()
	cmd := exec.Command(checkout+"/scripts/release", arch)
	cmd.Env = append(os.Environ(), "DIST="+dist)
	expectRun(t, cmd, 0, "tend-linux-"+arch)
	for _, program := range must(elf.Open(dist + "/tend-linux-" + arch)).Progs {
		if program.Type == elf.PT_INTERP || program.Type == elf.PT_DYNAMIC {
			t.Fatal("got a binary that needs a dynamic loader, want a static one")
		}
	}
	return dist
}

func TestReleaseFromACloneIsReproducibleAndRuns(t *testing.T) {
	need(t, "git")
	commit, err := exec.Command("git", "rev-parse", "--short=12", "HEAD").Output()
	if err != nil {
		skipWithout(t, "a git checkout")
	}
	var sums []string
	var binary string
	for range 2 {
		clone := t.TempDir()
		expectRun(t, exec.Command("git", "clone", "-q", "--no-tags", "file://"+must(os.Getwd())+"/..", clone), 0, "")
		dist := release(t, clone, runtime.GOARCH)
		sums, binary = append(sums, string(must(os.ReadFile(dist+"/SHA256SUMS")))), dist+"/tend-linux-"+runtime.GOARCH
	}
	if sums[0] != sums[1] {
		t.Errorf("got the sums %q from two builds, want them equal", sums)
	}
	expectRun(t, exec.Command(binary, "version"), 0, "^tend "+strings.TrimSpace(string(commit)))
	b := boot(t, "release: echo hello", binary, "-f", "Procfile")
	b.expectExit(0)
	b.expectOrder(`release.1 +\| hello`)
}

// No image can be pulled, so one with this machine's Go and git stands in for golang.
func TestDockerfileGivesTheBytesOfARelease(t *testing.T) {
	needDocker(t)
	root := newRoot(t, "git")
	if exec.Command("git", "rev-parse", "HEAD").Run() != nil {
		skipWithout(t, "a git checkout")
	}
	standIn, built, clone := image+"-golang", image+"-built", t.TempDir()
	defer exec.Command("docker", "rmi", "-f", standIn, built).Run()
	const importScript = `
		mkdir -p $0/usr/local $0/go/pkg/mod/cache/download/golang.org/x
		cp -a $(go env GOROOT) $0/usr/local/go
		cp -r $(go env GOMODCACHE)/cache/download/golang.org/x/sys $0/go/pkg/mod/cache/download/golang.org/x
		tar -cC $0 . | docker import -c 'ENV PATH=/usr/local/go/bin:/usr/bin:/bin GOPATH=/go GOPROXY=off' - $1`
	expectRun(t, exec.Command("sh", "-ec", importScript, root, standIn), 0, "")
	expectRun(t, exec.Command("git", "clone", "-q", "file://"+must(os.Getwd())+"/..", clone), 0, "")
	want := must(os.ReadFile(release(t, clone, runtime.GOARCH) + "/tend-linux-" + runtime.GOARCH))

	build := exec.Command("docker", "build", "--network", "none", "--force-rm", "--build-arg", "GO_IMAGE="+standIn, "-t", built, clone)
	if out, status := output(t, build, 3*commandTimeout); status != 0 { // it compiles the standard library too
		t.Fatal(out)
	}
	b := newFolder(t, "").inImage(built, nil, []string{"version"}).start()
	b.expectExit(0)
	expectRun(t, exec.Command("docker", "cp", b.container+":/tend", b.dir), 0, "")
	if got := b.read("tend"); got != string(want) {
		t.Errorf("got %d bytes that say %q, want the %d of scripts/release", len(got), b.out.String(), len(want))
	}
}

func TestArm64UnderEmulation(t *testing.T) {
	need(t, "qemu-aarch64-static")
	b := boot(t, "d: child signals\nj[@every 100ms]: echo tick", "qemu-aarch64-static", release(t, "..", "arm64")+"/tend-linux-arm64", "-f", "Procfile")
	b.await("listening")
	b.awaitNth(2, `j.1 +\| tick`)
	b.run("tend status", 0, "d.1 +running")
	b.stop()
	b.expectOrder("signal 15")
}

func TestCronVectorsOnBuiltInZoneData(t *testing.T) {
	t.Parallel()
	var script, want strings.Builder
	for _, row := range strings.Split(strings.TrimSpace(string(must(os.ReadFile("../internal/cronexpr/testdata/vectors.tsv")))), "\n")[1:] {
		column := strings.Split(row, "\t")
		script.WriteString("chroot " + bin + " /tend next -n 4 --timezone " + column[1] + " --from " + column[2] + " '" + column[0] + "'\n")
		want.WriteString(strings.ReplaceAll(column[3], " ", "\n") + "\n")
	}
	b := boot(t, script.String(), "sh", "Procfile")
	b.expectExit(0)
	if got := b.out.String(); got != want.String() {
		t.Fatalf("got:\n%s\nwant:\n%s", got, want.String())
	}
}
