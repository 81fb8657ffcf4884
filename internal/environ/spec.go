package environ

import (
	"maps"
	"slices"

	"tend/internal/account"
	"tend/internal/guard"
	"tend/internal/shellwords"
)

// Settings are the settings of an entry that decide its environment. Entries may share their slices.
type Settings struct {
	EnvFiles         []*shellwords.Value
	OptionalEnvFiles []*shellwords.Value // These paths are in EnvFiles too, and their files may be missing.
	Secrets          []Secret
	User             *shellwords.Value // User is nil if the entry sets none.
	EnvLines         *Lines
}

// A Spec is all that decides the environment of one instance, apart from what its files hold.
type Spec struct {
	Base  *Base
	Added Env // Added has the variables that tend sets for the instance.
	Settings
}

// Lookup returns one variable as Evaluate would set it, but evaluates only what can affect that variable. A load then
// reads no other secret, which might be on a dead mount, and its cost does not grow with the number of other lines.
func (s Spec) Lookup(name string, reader *guard.Reader, cache *FileCache) (string, bool) {
	needed, names := s.narrowedTo(name)
	for {
		known := len(cache.lines)
		env := needed.evaluate(reader, cache.parserFor(names))
		if len(cache.lines) == known { // A file that was new to the cache may use lines that were left out of an earlier file.
			return env.Lookup(name)
		}
	}
}

// narrowedTo returns the spec with only the settings that can affect one variable, counting every env
// file. It also returns the names of that variable and of all that those settings use.
func (s Spec) narrowedTo(name string) (Spec, []string) {
	if line, isSet := s.EnvLines.last(name); isSet && !line.value.HasVariables() {
		s.Settings = Settings{EnvLines: &Lines{lines: []variable{line}}}
		return s, nil
	}
	needed := Settings{EnvFiles: s.EnvFiles, OptionalEnvFiles: s.OptionalEnvFiles}
	names := withAllUsed([]string{name}, func(name string) (used []string) {
		for _, line := range s.EnvLines.thatSet(name) {
			used = append(used, line.value.Mentioned()...)
		}
		if i := slices.IndexFunc(s.Secrets, func(secret Secret) bool { return secret.Name == name }); i >= 0 {
			used = append(used, s.Secrets[i].file.Mentioned()...)
		}
		if s.User != nil && account.IsLoginVariable(name) {
			needed.User = s.User
			used = append(used, s.User.Mentioned()...)
		}
		return used
	})
	needed.Secrets = slices.DeleteFunc(slices.Clone(s.Secrets), func(secret Secret) bool { return !names[secret.Name] })
	needed.EnvLines = s.EnvLines.only(names)
	s.Settings = needed
	ofFiles := slices.Collect(maps.Keys(names))
	for _, path := range s.EnvFiles {
		ofFiles = append(ofFiles, path.Mentioned()...)
	}
	return s, ofFiles
}

// withAllUsed returns the set of the names, and of all that they use, directly or through others.
func withAllUsed(names []string, usedBy func(name string) []string) map[string]bool {
	all := map[string]bool{}
	for queue := slices.Clip(names); len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; !all[name] {
			all[name] = true
			queue = append(queue, usedBy(name)...)
		}
	}
	return all
}

// A FileCache holds the env files that one load has parsed. The zero value is empty.
type FileCache struct {
	lines map[string]*Lines   // lines maps a file's text to its lines.
	uses  map[string][]string // uses maps a variable to those that its lines mention, in any of the files.
}

// parserFor returns a parser that leaves out the lines that cannot affect the names.
func (c *FileCache) parserFor(names []string) parser {
	return func(name, text string) *File {
		if c.lines[text] == nil {
			c.add(text, ParseFile(name, text))
		}
		needed := withAllUsed(names, func(name string) []string { return c.uses[name] })
		return &File{Name: name, lines: c.lines[text].only(needed).lines}
	}
}

func (c *FileCache) add(text string, file *File) {
	if c.lines == nil {
		c.lines, c.uses = map[string]*Lines{}, map[string][]string{}
	}
	lines := new(Lines)
	for _, line := range file.lines {
		lines.push(line)
		if line.value.HasVariables() {
			c.uses[line.name] = append(c.uses[line.name], line.value.Mentioned()...)
		}
	}
	c.lines[text] = lines
}
