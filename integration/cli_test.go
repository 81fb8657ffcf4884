package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tend/internal/procfile"
)

// These commands start and signal nothing, and so need no namespace.
func TestCommandLine(t *testing.T) {
	t.Parallel()
	b := newFolder(t, "web[x2]: nope --port $PORT $SECRET\nboth: true && true\nnightly[@0 3 * * *]: true\n timezone = Asia/Tokyo\n")
	for _, c := range []struct {
		args    string
		status  int
		pattern string
	}{
		{"check -f Procfile", 0, `(?s)^Procfile:1: warning: web: nope: not found.*web +daemon +2 +5000 +direct +- +nope --port \$PORT \$SECRET\n.*shell.*T03:00:00\+09:00 \(Asia/Tokyo\)`},
		{"check -f . --json both -c both=3", 0, `\A\{"entries":\[\{"name":"both","kind":"daemon","count":3,"command":"true && true","shell":true,"port":0,"schedule":""\}\]\}$`},
		{"check -fProcfile --strict", 2, "^Procfile:1: web: nope"},
		{"check -f Procfile wbe", 2, `did you mean "web"`},
		{"check -f Procfile --stop-timout 1", 2, "did you mean --stop-timeout"},
		{"check -f Procfile --stop-timeout=soon", 2, "^--stop-timeout: .*not a duration"},
		{"check -f missing", 2, "^missing: no such file"},
		{"check -f /dev/zero", 2, "limit of 1 MiB"},
		{"check --total 2", 2, "needs a command"},
		{"next -n 2 --from 2027-03-28T00:00:00Z --timezone Europe/Berlin 30 2 * * *", 0, `\A2027-03-28T03:00:00\+02:00\n2027-03-29T02:30:00\+02:00\n\z`},
		{"next -n1 --from 2027-01-01T00:00:00Z --timezone UTC 0 0 31 2 1", 0, `\A2027-02-01T00:00:00Z$`},
		{"next */90 * * * *", 2, "@every 90m"},
		{"next", 2, "usage: tend next SCHEDULE"},
		{"put -- -bad", 2, "a tube's name"},
		{"version", 0, `^tend \S+ go`}, {"--version", 0, `^tend \S+ go`},
		{"-h", 0, "Commands:"}, {"help start", 0, "spawn-interval"}, {"scale --help", 0, "Example:"}, {"help stats", 2, `"status"`},
	} {
		cmd := exec.Command(tend, strings.Fields(c.args)...)
		cmd.Dir, cmd.Env = b.dir, append(os.Environ(), "SECRET=hunter2")
		expectRun(t, cmd, c.status, c.pattern)
	}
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
	if b.out.String() != want.String() {
		t.Fatal("the times differ")
	}
}

func manual() []string {
	return slices.Concat([]string{"../README.md"}, must(filepath.Glob("../docs/*.md")))
}

func TestEveryProcfileInTheManualLoads(t *testing.T) {
	t.Parallel()
	var procfiles []string
	for _, path := range append(must(filepath.Glob("../examples/*.Procfile")), "../Procfile.example") {
		procfiles = append(procfiles, string(must(os.ReadFile(path))))
	}
	for _, path := range manual() {
		for _, block := range regexp.MustCompile("(?s)```procfile\n(.*?)```").FindAllSubmatch(must(os.ReadFile(path)), -1) {
			procfiles = append(procfiles, string(block[1]))
		}
	}
	if len(procfiles) < 15 {
		t.Errorf("only %d were found", len(procfiles))
	}
	for _, text := range procfiles {
		cmd := exec.Command(tend, "check", "-f", "-")
		cmd.Stdin = strings.NewReader(text)
		expectRun(t, cmd, 0, "^NAME")
	}
}

func TestEverySettingIsInTheReference(t *testing.T) {
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\|").FindAllSubmatch(must(os.ReadFile("../docs/settings.md")), -1) {
		documented = append(documented, string(row[1]))
	}
	if got, want := slices.Sorted(slices.Values(documented)), slices.Sorted(slices.Values(procfile.SettingKeys())); !slices.Equal(got, want) {
		t.Errorf("docs/settings.md has\n%s, and tend has\n%s", got, want)
	}
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	for _, path := range manual() {
		for _, link := range regexp.MustCompile(`\]\(([^)#]+)#?([^)]*)\)`).FindAllStringSubmatch(string(must(os.ReadFile(path))), -1) {
			target := filepath.Join(filepath.Dir(path), link[1])
			text, _ := os.ReadFile(target)
			heading := regexp.MustCompile("(?im)^#+ " + strings.ReplaceAll(link[2], "-", "[ -]") + "$")
			if _, err := os.Stat(target); err != nil || link[2] != "" && !heading.Match(text) {
				t.Errorf("%s: %s leads nowhere", path, link[0])
			}
		}
	}
}
