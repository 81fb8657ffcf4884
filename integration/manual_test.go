package integration

import (
	"cmp"
	"fmt"
	"go/build"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tend/internal/procfile"
)

func manual() []string {
	return slices.Concat([]string{"../README.md", "../CHANGELOG.md"}, must(filepath.Glob("../docs/*.md")))
}

func TestEveryProcfileInTheManualLoads(t *testing.T) {
	t.Parallel()
	procfiles := map[string]string{}
	for _, pattern := range []string{"../Procfile.example", "../examples/*.Procfile", "../examples/*/Procfile"} {
		for _, path := range must(filepath.Glob(pattern)) {
			procfiles[strings.TrimPrefix(path, "../")] = string(must(os.ReadFile(path)))
		}
	}
	for _, path := range manual() {
		for i, block := range regexp.MustCompile("(?s)```procfile\n(.*?)```").FindAllSubmatch(must(os.ReadFile(path)), -1) {
			procfiles[fmt.Sprint(filepath.Base(path), "#", i+1)] = string(block[1])
		}
	}
	if len(procfiles) < 15 {
		t.Errorf("found %d Procfiles, want at least 15", len(procfiles))
	}
	for name, text := range procfiles {
		t.Run(name, func(t *testing.T) {
			cmd := exec.Command(tend, "check", "-f", "-")
			cmd.Stdin = strings.NewReader(text)
			expectRun(t, cmd, 0, "^NAME")
		})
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
		for _, link := range regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`).FindAllStringSubmatch(string(must(os.ReadFile(path))), -1) {
			target, anchor := filepath.Join(filepath.Dir(path), cmp.Or(link[1], filepath.Base(path))), link[2]
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchorsOf(target), anchor) {
				t.Errorf("%s: %s leads nowhere, want a file and heading that exist", path, link[0])
			}
		}
	}
}

// anchorsOf returns the anchors that GitHub makes of a page's headings.
func anchorsOf(path string) (anchors []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(string(must(os.ReadFile(path))), -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := string(must(os.ReadFile("../README.md")))
	for _, path := range manual()[1:] {
		if link := "](" + strings.TrimPrefix(path, "../") + ") |"; !strings.Contains(readme, link) {
			t.Errorf("README.md has no row for %s, want one for each page", path)
		}
	}
}

// rowsOf returns, for each name in the first column of the map's table with that heading, the number of its row.
func rowsOf(heading string) map[string]int {
	_, table, _ := strings.Cut(string(must(os.ReadFile("../docs/architecture.md"))), "\n| "+heading)
	table, _, _ = strings.Cut(table, "\n\n")
	rows := map[string]int{}
	for i, row := range strings.Split(table, "\n")[1:] {
		for _, name := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(strings.Split(row, "|")[1], -1) {
			rows[name[1]] = i
		}
	}
	return rows
}

func TestImportsPointDownTheMap(t *testing.T) {
	rows := rowsOf("Where")
	for _, dir := range must(filepath.Glob("../internal/*")) {
		name := filepath.Base(dir)
		if rows[name] == 0 {
			t.Errorf("docs/architecture.md has no row for %s, want one for each package", name)
		}
		for _, path := range must(build.ImportDir(dir, 0)).Imports {
			if other, isOwn := strings.CutPrefix(path, "tend/internal/"); isOwn && rows[other] <= rows[name] {
				t.Errorf("%s imports %s, want only packages that are below it in docs/architecture.md", name, other)
			}
		}
	}
}

func TestTheMapListsTheSupervisorsFiles(t *testing.T) {
	const dir = "../internal/supervisor/"
	var listed []string
	for pattern := range rowsOf("Files of `supervisor`") {
		matches := must(filepath.Glob(dir + pattern))
		if matches == nil {
			t.Errorf("docs/architecture.md lists %s, want only files that exist", pattern)
		}
		listed = append(listed, matches...)
	}
	for _, name := range must(build.ImportDir(dir, 0)).GoFiles {
		if !slices.Contains(listed, dir+name) {
			t.Errorf("docs/architecture.md lacks %s, want a row for each file", name)
		}
	}
}
