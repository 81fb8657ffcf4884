// Package integration drives the release build as PID 1 of a new namespace, and
// in Docker. Nothing here runs tend's supervisor outside one or the other.
// Most tests are scripts: see testdata/README.md.
package integration

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// The timeouts only bound a test that has already failed.
const (
	defaultTimeout = 90 * time.Second
	commandTimeout = 5 * time.Minute // A command may be a build.
)

var (
	full       = flag.Bool("full", false, "run the long versions of the stress tests")
	otherBuild = flag.String("tend", "", "test the static binary at this absolute `path`, not a new build")

	bin   string // This folder holds tend and child, static and readable by all.
	tend  string // This binary runs in namespaces. It has the race detector if the tests do.
	raced bool
)

func TestMain(m *testing.M) {
	flag.Parse()
	bin = must(os.MkdirTemp("", "tend-bin"))
	defer os.RemoveAll(bin)
	defer removeImage()
	os.Chmod(bin, 0o755)
	buildPrograms()
	os.Setenv("PATH", filepath.Dir(tend)+":"+bin+":"+os.Getenv("PATH")+":/usr/sbin")
	os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	os.Unsetenv("PORT")
	os.Unsetenv("NO_COLOR")
	m.Run()
}

// buildPrograms fills bin, and sets tend and raced.
func buildPrograms() {
	build := func(argv ...string) {
		if out, err := exec.Command("env", argv...).CombinedOutput(); err != nil {
			panic(fmt.Sprintf("%s: %v\n%s", argv, err, out))
		}
	}
	build("CGO_ENABLED=0", "go", "build", "-trimpath", "-o", bin, "./child")
	tend = bin + "/tend"
	if *otherBuild != "" {
		build("install", *otherBuild, tend)
		return
	}
	build("DIST="+bin, "../scripts/release", runtime.GOARCH)
	build("mv", bin+"/tend-linux-"+runtime.GOARCH, tend)
	info, _ := debug.ReadBuildInfo()
	raced = slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if raced {
		tend = bin + "/race/tend"
		build("CGO_ENABLED=1", "go", "build", "-race", "-o", tend, "..")
	}
}

// readSource touches what the binary is built from, because go test caches a
// result by the files that the test has touched.
var readSource = sync.OnceFunc(func() {
	os.Stat(*otherBuild)
	os.Stat("../scripts/release")
	filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path == "../.git" {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, ".go") {
			os.Stat(path)
		}
		return nil
	})
})

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// pipe returns a pipe that is closed when the test ends.
func pipe(t *testing.T) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

// skipWithout skips a test because something is missing. In CI it fails the test.
func skipWithout(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("CI needs", what)
	}
	t.Skip("needs", what)
}

// need skips a test unless the programs are installed.
func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			skipWithout(t, program)
		}
	}
}

func needRoot(t *testing.T) {
	t.Helper()
	if os.Getuid() != 0 {
		skipWithout(t, "root")
	}
}

// scaled chooses the size of a stress test by the flag -full.
func scaled(quick, long int) int {
	if *full {
		return long
	}
	return quick
}
