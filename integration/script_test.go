package integration

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// TestScript runs each testdata/TOPIC/NAME.txt as the subtest TOPIC/NAME.
// testdata/README.md describes the language.
func TestScript(t *testing.T) {
	t.Parallel()
	for _, path := range must(filepath.Glob("testdata/*/*.txt")) {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(path, "testdata/"), ".txt"), func(t *testing.T) { runScript(t, path) })
	}
}

// A script is the state of one script file as it runs.
type script struct {
	*box                       // The box is the one booted last, and at first is only a folder.
	vars     map[string]string // vars holds the values of ${NAME}.
	env      []string          // Each command that is started gets these too.
	memory   int               // memory is the cap in MiB, or 0 for none.
	terminal bool              // Each boot gets a terminal.
	keys     *os.File          // keys is the master of that terminal.
	server   *server
}

func runScript(t *testing.T, path string) {
	commands, files := splitArchive(string(must(os.ReadFile(path))))
	lines := strings.Split(commands, "\n")
	if !slices.Contains(lines, "serial") {
		t.Parallel()
	}
	s := &script{box: newFolder(t, "")}
	s.vars = map[string]string{"dir": s.dir, "repo": must(filepath.Abs(".."))}
	for _, file := range files {
		s.write(file.name, file.text)
	}
	at := 0
	defer func() {
		if t.Failed() {
			t.Logf("\n%s:%d: %s", path, at+1, lines[at])
		}
	}()
	for at = range lines {
		s.execute(lines[at])
		if t.Failed() {
			return
		}
	}
}

// execute runs one line of a script.
func (s *script) execute(line string) {
	words, err := splitWords(line)
	if err != nil {
		s.Fatal(err)
	}
	if len(words) == 0 {
		return
	}
	for i := range words {
		for name, value := range s.vars {
			words[i] = strings.ReplaceAll(words[i], "${"+name+"}", value)
		}
	}
	verb, ok := verbs[words[0]]
	if !ok {
		s.Fatalf("unknown verb %q", words[0])
	}
	if len(words)-1 < verb.minArgs {
		s.Fatalf("got %d arguments, want at least %d", len(words)-1, verb.minArgs)
	}
	verb.run(s, words[1:])
}

type archivedFile struct{ name, text string }

var fileHeading = regexp.MustCompile(`^-- (\S+) --\n?$`)

// splitArchive splits text at its "-- NAME --" lines.
func splitArchive(text string) (head string, files []archivedFile) {
	for line := range strings.Lines(text) {
		if m := fileHeading.FindStringSubmatch(line); m != nil {
			files = append(files, archivedFile{name: m[1]})
		} else if files == nil {
			head += line
		} else {
			files[len(files)-1].text += line
		}
	}
	return head, files
}

var firstWord = regexp.MustCompile(`^(?:'([^']*)'|"([^"]*)"|([^\s'"]+))(?:\s+|$)`)

// splitWords splits a line into bare and quoted words, up to a comment.
func splitWords(line string) (words []string, err error) {
	for line = strings.TrimSpace(line); line != "" && line[0] != '#'; {
		m := firstWord.FindStringSubmatch(line)
		if m == nil {
			return nil, errors.New("quotes must enclose a whole word: " + line)
		}
		words = append(words, m[1]+m[2]+m[3])
		line = line[len(m[0]):]
	}
	return words, nil
}
