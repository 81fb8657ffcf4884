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

// Lookup returns one variable as Evaluate would set it, but evaluates only what can affect that variable. So loading a Procfile
// reads no unrelated secret, whose file might be on a dead mount, and a lookup's cost does not grow with the number of
// unrelated lines. Unlike Evaluate, Lookup still finds the NAME_FILE of a secret, so a setting can use that variable as an env
// line can.
func (s Spec) Lookup(name string, reader *guard.Reader, cache *FileCache) (string, bool) {
	for {
		needed, names := s.narrowedTo(name, cache)
		known := len(cache.lines)
		env := needed.evaluate(reader, cache.parserFor(names))
		if len(cache.lines) == known {
			return env.Lookup(name)
		}
		// The evaluation stopped at an env file that was not in the cache. The file's lines may use variables that narrowedTo
		// left out, so narrow and evaluate again. The reader keeps the files that it has read, because a second read could give
		// different text.
		reader.From = slices.Concat(reader.From, reader.Read)
		reader.Read = nil
	}
}

// narrowedTo returns a copy of s without the env lines, the user and the secrets' files that cannot affect the named variable.
// It keeps every env file, as any of them might set the variable. It also returns the set of names to evaluate: name, the
// variables in the env files' paths, and all that those use. If the last env line for name has no variables, the copy has only
// that line, and the set is nil.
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
		// Keep an unneeded secret, but without its file, so that the file is not read. If the secret is set as a plain
		// variable, other variables that hold its value are then still encoded as secrets.
		if !names[secret.Name] {
			secret = Secret{Name: secret.Name, byVariable: true}
		}
		needed.Secrets = append(needed.Secrets, secret)
	}
	needed.EnvLines = s.EnvLines.only(names)
	s.Settings = needed
	return s, names
}

// withAllUsed returns a set of the given variable names and of every variable that they use, directly or indirectly. usedBy
// returns the variables that one variable uses directly.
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

// parserFor returns a parser that gives only those lines of a cached file that set one of names. If a file is not in the cache,
// the parser adds it and returns nil, which stops the evaluation so that Lookup can start again.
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
