package prepare

import (
	"fmt"
	"hash/maphash"
	"slices"
)

// A Fingerprint sums up all of a launch that only a new start can change. It has
// a hash for each of fingerprintParts. The zero value is that of no launch.
type Fingerprint [len(fingerprintParts)]uint32

var fingerprintParts = [...]string{"command", "variables", "user", "dir", "umask", "folders", "templates"}

var seed = maphash.MakeSeed()

// Differences names the parts in which two fingerprints differ.
func (f Fingerprint) Differences(other Fingerprint) (parts []string) {
	if f != other && (f == Fingerprint{} || other == Fingerprint{}) {
		return []string{"setup"}
	}
	for i, part := range fingerprintParts {
		if f[i] != other[i] {
			parts = append(parts, part)
		}
	}
	return parts
}

// ForgetResults makes the fingerprint differ from any other in its templates, as their results are no longer in place.
func (f *Fingerprint) ForgetResults() { f[slices.Index(fingerprintParts[:], "templates")] = 0 }

// Fingerprint touches no file, and leaves out the variables of Options. The launch may be nil.
func (l *Launch) Fingerprint() Fingerprint {
	if l == nil {
		return Fingerprint{}
	}
	s := l.setup
	argv, assigned, _ := s.entry.Command.Arguments(s.Lookup) // It may fail without the variables of a job.
	var dir, umask string
	if s.entry.Dir != nil {
		dir, _ = s.entry.Dir.Expand(s.Lookup)
	}
	if s.entry.Umask != nil {
		umask = fmt.Sprint(*s.entry.Umask)
	}
	var folders, results []string
	for _, f := range s.folders {
		folders = append(folders, f.path, fmt.Sprint(f.Action, f.Mode))
	}
	for _, f := range s.files {
		if !f.isFirstBoots {
			results = append(results, f.path, fmt.Sprint(f.mode, f.sum))
		}
	}
	user := fmt.Sprint(s.Account.Credential, s.Account.Owner)
	return Fingerprint{hash(slices.Concat(assigned, argv)...), hash(s.Env...), hash(user), hash(dir), hash(umask), hash(folders...), hash(results...)}
}

func hash(texts ...string) uint32 {
	var h maphash.Hash
	h.SetSeed(seed)
	for _, text := range texts {
		h.WriteString(text)
		h.WriteByte(0)
	}
	return uint32(h.Sum64())
}
