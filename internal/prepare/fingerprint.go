package prepare

import (
	"hash/maphash"
	"slices"
)

// A Fingerprint has a hash for each part of a launch, so that a reload can tell what a new start would change.
// The zero value stands for a launch that could not be prepared.
type Fingerprint [len(partNames)]uint32

const (
	partCommand = iota
	partVariables
	partUser
	partDir
	partUmask
	partFolders
	partTemplates
)

var partNames = [...]string{
	partCommand:   "command",
	partVariables: "variables",
	partUser:      "user",
	partDir:       "dir",
	partUmask:     "umask",
	partFolders:   "folders",
	partTemplates: "templates",
}

var seed = maphash.MakeSeed()

// Differences names the parts in which two fingerprints differ.
func (f Fingerprint) Differences(other Fingerprint) (parts []string) {
	if f != other && (f == Fingerprint{} || other == Fingerprint{}) {
		return []string{"setup"}
	}
	for i, part := range partNames {
		if f[i] != other[i] {
			parts = append(parts, part)
		}
	}
	return parts
}

// ForgetResults records that the files on disk are no longer the templates' results that this fingerprint was made from. The
// fingerprint then differs from that of any new start, so the next reload writes the results again.
func (f *Fingerprint) ForgetResults() { f[partTemplates] = 0 }

// Fingerprint returns the fingerprint of a launch, which may be nil. It reads no file, and ignores Options.Variables.
func (l *Launch) Fingerprint() Fingerprint {
	if l == nil {
		return Fingerprint{}
	}
	s := l.setup
	// An error is ignored, as the command may need a tube job's variables, which are left out here.
	argv, assigned, _ := s.entry.Command.Arguments(s.Lookup)
	var dir string
	if s.entry.Dir != nil {
		dir, _ = s.entry.Dir.Expand(s.Lookup)
	}
	var user, umask, folders, results []any
	if c := s.Account.Credential; c != nil {
		user = append(user, c.NoSetGroups, hash(c.Groups...))
	}
	if owner := s.Account.Owner; owner != nil {
		user = append(user, *owner)
	}
	if s.entry.Umask != nil {
		umask = append(umask, *s.entry.Umask)
	}
	for _, f := range s.folders {
		folders = append(folders, f.path, f.Action, f.Mode)
	}
	for _, f := range s.results {
		if !f.isFirstBootOnly {
			results = append(results, f.path, f.mode, f.sum)
		}
	}
	return Fingerprint{
		partCommand:   hash(slices.Concat(assigned, argv)...),
		partVariables: hash(s.Env...),
		partUser:      hash(user...),
		partDir:       hash(dir),
		partUmask:     hash(umask...),
		partFolders:   hash(folders...),
		partTemplates: hash(results...),
	}
}

func hash[T comparable](values ...T) uint32 {
	var h maphash.Hash
	h.SetSeed(seed)
	maphash.WriteComparable(&h, len(values)) // The number of values is hashed too, as on some CPUs an empty string adds next to nothing to a hash.
	for _, value := range values {
		maphash.WriteComparable(&h, value)
	}
	return uint32(h.Sum64())
}
