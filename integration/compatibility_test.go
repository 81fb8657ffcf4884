package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// A later release may add fields to an entry, but must change none of these.
func TestReleasedProcfilesLoadToTheSamePlan(t *testing.T) {
	t.Parallel()
	readSource()
	_, files := splitArchive(string(must(os.ReadFile("testdata/released-plans.txt"))))
	if len(files) == 0 {
		t.Fatal("got no Procfiles, want those of the release")
	}
	for pair := range slices.Chunk(files, 2) {
		procfile, plan := pair[0], pair[1]
		t.Run(procfile.name, func(t *testing.T) {
			var stderr strings.Builder
			cmd := exec.Command(tend, "check", "--json", "-f", "-")
			cmd.Dir = t.TempDir()
			cmd.Env = []string{}
			cmd.Stdin = strings.NewReader(procfile.text)
			cmd.Stderr = &stderr
			out, err := cmd.Output()
			if err != nil {
				t.Fatalf("got %v and %q, want status 0", err, stderr.String())
			}
			got, want := decode[struct{ Entries []map[string]any }](t, out).Entries, decode[[]map[string]any](t, []byte(plan.text))
			if len(got) != len(want) {
				t.Fatalf("got the entries %v, want %v", got, want)
			}
			for i, entry := range want {
				for field, value := range entry {
					if !reflect.DeepEqual(got[i][field], value) {
						t.Errorf("%s: got %s %#v, want %#v", entry["name"], field, got[i][field], value)
					}
				}
			}
		})
	}
}

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatalf("got %q, want JSON: %v", text, err)
	}
	return value
}
