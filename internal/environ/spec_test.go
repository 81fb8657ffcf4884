package environ

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"tend/internal/guard"
	"tend/internal/shellwords"
)

func TestALookupCostsNoMoreInALargeFile(t *testing.T) {
	t.Chdir(t.TempDir())
	allocations := func(otherLines int) float64 {
		var text strings.Builder
		for i := range otherLines {
			fmt.Fprintf(&text, "OTHER_%d=$A\n", i)
		}
		if err := os.WriteFile("vars", []byte("A=1\n"+text.String()+"B=${A}2"), 0o600); err != nil {
			t.Fatal(err)
		}
		spec := Spec{Base: new(NewBase(nil)), Settings: Settings{EnvFiles: []*shellwords.Value{new(shellwords.Literal("vars"))}}}
		var first guard.Reader
		var cache FileCache
		spec.Lookup("A", &first, &cache)
		return testing.AllocsPerRun(10, func() {
			if got, _ := spec.Lookup("B", &guard.Reader{From: first.Read}, &cache); got != "12" {
				t.Errorf("$B is %q, want 12", got)
			}
		})
	}
	small := allocations(0)
	large := allocations(5000)
	if large > small {
		t.Errorf("a lookup makes %v allocations in a large file, and %v in a small one", large, small)
	}
}
