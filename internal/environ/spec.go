package environ

import (
	"slices"

	"tend/internal/account"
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

// For returns the spec with only the settings that can affect one variable, counting every env file. A load then
// reads no other secret, which might be on a dead mount, and its cost does not grow with the number of other env lines.
func (s Spec) For(name string) Spec {
	if line, isSet := s.EnvLines.last(name); isSet && !line.value.HasVariables() {
		s.Settings = Settings{EnvLines: &Lines{lines: []variable{line}}}
		return s
	}
	needed := Settings{EnvFiles: s.EnvFiles, OptionalEnvFiles: s.OptionalEnvFiles}
	names := map[string]bool{}
	var need func(shellwords.Value)
	need = func(v shellwords.Value) {
		for _, name := range v.Mentioned() {
			if names[name] {
				continue
			}
			names[name] = true
			for _, line := range s.EnvLines.thatSet(name) {
				need(line.value)
			}
			if i := slices.IndexFunc(s.Secrets, func(secret Secret) bool { return secret.Name == name }); i >= 0 {
				need(s.Secrets[i].file)
			}
			if s.User != nil && account.IsLoginVariable(name) {
				needed.User = s.User
				need(*s.User)
			}
		}
	}
	need(shellwords.Variable(name))
	needed.Secrets = slices.DeleteFunc(slices.Clone(s.Secrets), func(secret Secret) bool { return !names[secret.Name] })
	needed.EnvLines = s.EnvLines.only(names)
	s.Settings = needed
	return s
}
