package prepare

import (
	"maps"
	"slices"

	"tend/internal/procfile"
	"tend/internal/shellwords"
)

// requireSecrets fails if the entry's command or one of its settings needs a secret that has no
// value. Env lines and paths are checked elsewhere, when they are expanded.
func (s *setup) requireSecrets() {
	e := s.entry
	if len(e.Secrets) == 0 {
		return
	}
	s.RequireSecretsIn("its command", e.Command)
	for _, key := range slices.Sorted(maps.Keys(e.Expanded)) {
		s.RequireSecretsIn(key, e.Expanded[key])
	}
	require := func(key string, v *shellwords.Value) {
		if v != nil {
			s.RequireSecretsIn(key, *v)
		}
	}
	require("user", e.User)
	require("dir", e.Dir)
	s.requireSecretsOf(e.Ready, e.Health)
	s.requireSecretsOf(e.AfterProbes...)
}

// requireSecretsOf fails if a probe needs a secret that has no value. It skips nil probes.
func (s *setup) requireSecretsOf(probes ...*procfile.Probe) {
	for _, p := range probes {
		if p != nil {
			s.RequireSecretsIn(p.Shown, p)
		}
	}
}
