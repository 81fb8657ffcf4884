package environ

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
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

func TestALookupReadsAFileOnce(t *testing.T) {
	const differsAtEachRead = "/proc/sys/kernel/random/uuid"
	spec := Spec{Base: new(NewBase(nil)), Settings: Settings{EnvFiles: []*shellwords.Value{new(shellwords.Literal(differsAtEachRead))}}}
	var reader guard.Reader
	spec.Lookup("A", &reader, new(FileCache))
	if len(reader.Read) != 1 {
		t.Errorf("got %d reads, want 1", len(reader.Read))
	}
}

// The entries of one load share a cache, and name files that use each other's variables, some of them untrusted.
// Where a start would succeed, a lookup gives its value. No lookup reads a path that a start would not.
func TestALookupAgreesWithAStart(t *testing.T) {
	t.Chdir(t.TempDir())
	r := randomLoad{rand.New(rand.NewPCG(25, 25))}
	compared := 0
	for round := range 1000 {
		base := NewBase([]string{"PW=a%41b", "P=f1"})
		base.AddFile(ParseFile(".env", r.file()), r.writers())
		sources := r.sources(t)
		var cache FileCache
		for range 3 {
			spec := r.spec(&base)
			start := guard.Reader{From: sources}
			want := spec.Evaluate(&start)
			for _, name := range []string{"A", "B", "P", "Q", "PW", "KEY", "HOME"} {
				load := guard.Reader{From: sources}
				got, isSet := spec.Lookup(name, &load, &cache)
				wantValue, wantSet := want.Lookup(name)
				if len(want.Errors) == 0 {
					compared++
					if got != wantValue || isSet != wantSet {
						t.Fatalf("round %d: $%s is %q (%v), want %q (%v)", round, name, got, isSet, wantValue, wantSet)
					}
				}
				if extra := load.Read.ChangedSince(start.Read); extra != nil {
					t.Fatalf("round %d: the lookup of $%s read %q, and a start does not", round, name, extra[0].Path)
				}
			}
		}
	}
	if compared < 5000 {
		t.Errorf("only %d lookups were compared", compared)
	}
}

// A randomLoad makes the parts of a load out of a few names, so that they often use each other.
type randomLoad struct{ *rand.Rand }

func (r randomLoad) pick(texts ...string) string { return texts[r.IntN(len(texts))] }

func (r randomLoad) value(texts ...string) shellwords.Value {
	v, _, _ := shellwords.ReadValue(r.pick(texts...), shellwords.AnyVariable)
	return v
}

func (r randomLoad) line() (name, value string) {
	used := r.pick("A", "B", "P", "Q", "PW", "KEY", "HOME")
	value = r.pick("f0", "f1", "f2", "none", "0", "$V", "${V}", "${V:-f2}", "${V:+f0}", "${V:?}", "${V}${A}", "pg://u:${V}@db")
	return r.pick("A", "A", "B", "B", "P", "Q", "Q", "HOME", "KEY_FILE"), strings.ReplaceAll(value, "V", used)
}

func (r randomLoad) file() (text string) {
	for range r.IntN(5) {
		name, value := r.line()
		text += name + "=" + value + "\n"
	}
	return text
}

func (r randomLoad) writers() guard.Writers {
	if r.IntN(4) == 0 {
		return guard.Writers{{Kind: guard.ByUser, ID: 1000}}
	}
	return nil
}

// sources writes the files f0, f1 and f2, and returns them as read.
func (r randomLoad) sources(t *testing.T) guard.Sources {
	var reader guard.Reader
	for _, path := range []string{"f0", "f1", "f2"} {
		if err := os.WriteFile(path, []byte(r.file()), 0o600); err != nil {
			t.Fatal(err)
		}
		reader.ReadSource(path, path, guard.MaxTextSize).Writers = r.writers()
	}
	return reader.Read
}

func (r randomLoad) spec(base *Base) Spec {
	spec := Spec{Base: base}
	for range r.IntN(4) {
		spec.EnvFiles = append(spec.EnvFiles, new(r.value("f0", "f1", "f2", "$P", "${Q:-f0}")))
	}
	secrets := []Secret{SecretByVariable("PW"), SecretByVariable("KEY")}
	spec.Secrets = slices.DeleteFunc(secrets, func(Secret) bool { return r.IntN(2) == 0 })
	if r.IntN(4) == 0 {
		spec.User = new(r.value("0", "${Q:+1}0"))
	}
	for range r.IntN(4) {
		name, value := r.line()
		spec.EnvLines = spec.EnvLines.NewLayer()
		spec.EnvLines.Add(name, r.value(value), base.Env)
	}
	return spec
}
