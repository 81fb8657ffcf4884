package environ

import (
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
// The NAME_FILE of a secret stays set, as it does for the env lines.
func (s Spec) Lookup(name string, reader *guard.Reader, cache *FileCache) (string, bool) {
	for {
		needed, names := s.narrowedTo(name, cache)
		known := len(cache.lines)
		env := needed.evaluate(reader, cache.parserFor(names))
		if len(cache.lines) == known {
			return env.Lookup(name)
		}
		// A file that is new to the cache may use lines that were left out, so start again. No file is read twice, as it could differ each time.
		reader.From = slices.Concat(reader.From, reader.Read)
		reader.Read = nil
	}
}

// narrowedTo returns the spec with only the settings that can affect one variable, counting every env
// file. It also returns the names of that variable and of all that those settings and the cached files use.
func (s Spec) narrowedTo(name string, cache *FileCache) (Spec, map[string]bool) {
	if line, isSet := s.EnvLines.last(name); isSet && !line.value.HasVariables() {
		s.Settings = Settings{EnvLines: &Lines{lines: []variable{line}}}
		return s, nil
	}
	needed := Settings{EnvFiles: s.EnvFiles, OptionalEnvFiles: s.OptionalEnvFiles}
	roots := []string{name}
	for _, path := range s.EnvFiles {
		roots = append(roots, path.Mentioned()...)
	}
	names := withAllUsed(roots, func(name string) []string {
		used := slices.Clone(cache.uses[name])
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
	for _, secret := range s.Secrets {
		if !names[secret.Name] { // Its file is not read, but a copy of its value is still encoded as a secret.
			secret = Secret{Name: secret.Name, byVariable: true}
		}
		needed.Secrets = append(needed.Secrets, secret)
	}
	needed.EnvLines = s.EnvLines.only(names)
	s.Settings = needed
	return s, names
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

// parserFor returns a parser that gives only the lines that set the names. It stops at a file that is new to the cache.
func (c *FileCache) parserFor(names map[string]bool) parser {
	return func(name, text string) *File {
		if c.lines[text] == nil {
			c.add(text, ParseFile(name, text))
			return nil
		}
		return &File{Name: name, lines: c.lines[text].only(names).lines}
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
