package environ

import (
	"slices"

	"tend/internal/account"
	"tend/internal/shellwords"
)

// Settings are those of an entry that its environment is made of. Entries may share their slices.
type Settings struct {
	EnvFiles         []*shellwords.Value // These are the paths of its env files.
	OptionalEnvFiles []*shellwords.Value // These are among EnvFiles, and may be missing.
	Secrets          []Secret
	User             *shellwords.Value // It is nil if it is not set.
	EnvLines         *Lines
}

// A Spec is all that decides the environment of one instance, apart from what its files hold.
type Spec struct {
	Base  *Base
	Added Env // tend gives these to the instance.
	Settings
}

// For returns the spec with only the settings that can decide one variable. So a load reads no
// file that it can do without, which may be on a dead mount, and its cost does not grow with the other lines.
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
			for _, line := range s.EnvLines.setting(name) {
				need(line.value)
			}
			if i := slices.IndexFunc(s.Secrets, func(secret Secret) bool { return secret.Name == name }); i >= 0 {
				needed.Secrets = append(needed.Secrets, s.Secrets[i])
				need(s.Secrets[i].file)
			}
			if s.User != nil && account.IsLoginVariable(name) {
				needed.User = s.User
				need(*s.User)
			}
		}
	}
	need(shellwords.Variable(name))
	needed.EnvLines = s.EnvLines.only(names)
	s.Settings = needed
	return s
}
