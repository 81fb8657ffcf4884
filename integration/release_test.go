package integration

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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

// standInForGolang returns an image with this machine's Go and git, so that the test needs no registry, and a clone to build in it.
func standInForGolang(t *testing.T) (standIn, clone string) {
	needDocker(t)
	root := newRoot(t, "git")
	if exec.Command("git", "rev-parse", "HEAD").Run() != nil {
		skipWithout(t, "a git checkout")
	}
	standIn, clone = image+"-golang", t.TempDir()+"/tend"
	t.Cleanup(func() { exec.Command("docker", "rmi", "-f", standIn).Run() })
	const importScript = `
		mkdir -p $0/usr/local $0/go/pkg/mod/cache/download/golang.org/x
		cp -a $(go env GOROOT) $0/usr/local/go
		cp -r $(go env GOMODCACHE)/cache/download/golang.org/x/sys $0/go/pkg/mod/cache/download/golang.org/x
		tar -cC $0 . | docker import -c 'ENV PATH=/usr/local/go/bin:/usr/bin:/bin GOPATH=/go GOPROXY=off' - $1`
	expectRun(t, exec.Command("sh", "-ec", importScript, root, standIn), 0, "")
	expectRun(t, exec.Command("git", "clone", "-q", "file://"+must(os.Getwd())+"/..", clone), 0, "")
	return standIn, clone
}

// buildWithGo builds an image whose Dockerfile compiles tend, and with it the standard library.
func buildWithGo(t *testing.T, context string, buildArgs ...string) (built string) {
	built = image + "-built"
	t.Cleanup(func() { exec.Command("docker", "rmi", "-f", built).Run() })
	build := exec.Command("docker", "build", "--network", "none", "--force-rm", "-t", built, context)
	for _, arg := range buildArgs {
		build.Args = append(build.Args, "--build-arg", arg)
	}
	if out, status := output(t, build, 3*commandTimeout); status != 0 {
		t.Fatal(out)
	}
	return built
}

// The manual's stage is built as BuildKit would for linux/arm/v6, whose CPU dies of the instructions of ARMv7.
func TestDockerStageInTheManualBuildsForARMv6(t *testing.T) {
	need(t, "qemu-arm-static")
	standIn, clone := standInForGolang(t)
	stage := regexp.MustCompile("(?s)FROM --platform=\\S+ golang:\\S+( AS tend.*?)```").FindSubmatch(must(os.ReadFile("../docs/recipes.md")))[1]
	context := filepath.Dir(clone)
	dockerfile := "FROM " + standIn + strings.Replace(string(stage), "FROM debian:bookworm-slim", "FROM scratch", 1)
	if err := os.WriteFile(context+"/Dockerfile", []byte(dockerfile), 0o644); err != nil {
		t.Fatal(err)
	}
	built := buildWithGo(t, context, "TARGETARCH=arm", "TARGETVARIANT=v6")
	b := newFolder(t, "").inImage(built, nil, []string{"/tend"})
	b.cmd.Args[1] = "create"
	expectRun(t, b.cmd, 0, "")
	expectRun(t, exec.Command("docker", "cp", b.container+":/tend", b.dir), 0, "")
	// The version is "unknown" if the stage cannot ask git.
	expectRun(t, exec.Command("qemu-arm-static", "-cpu", "arm1176", b.dir+"/tend", "version"), 0, "^tend [^u]")
}

func TestDockerfileGivesTheBytesOfARelease(t *testing.T) {
	standIn, clone := standInForGolang(t)
	want := must(os.ReadFile(release(t, clone, runtime.GOARCH) + "/tend-linux-" + runtime.GOARCH))

	built := buildWithGo(t, clone, "GO_IMAGE="+standIn)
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
