package procfile

import (
	"path/filepath"
	"strings"
)

// overrides returns the settings that TEND_ variables give, followed by those that flags give, so that a flag wins.
func (b *builder) overrides() (overrides []assignment) {
	for i := range Settings {
		s := &Settings[i]
		text := b.plan.Env.Get(s.Variable())
		if text == "" || s.Key == "env-file" || isLinkVariable(s.Variable(), text) { // TEND_ENV_FILE stands for -e, and not for the env-file setting.
			continue
		}
		if err := b.plan.CheckTrustOf(s.Variable()); err != nil {
			b.problem(b.newPlace(""), "%v", err)
		} else {
			overrides = append(overrides, assignment{place: b.newPlace("$" + s.Variable()), Setting: s, text: text, literal: true})
		}
	}
	for _, f := range b.Flags {
		overrides = append(overrides, assignment{place: b.newPlace("--" + f.Setting.Key), Setting: f.Setting, text: f.Value, literal: true})
	}
	return overrides
}

// isLinkVariable reports whether a TEND_ variable was set by Docker or Kubernetes
// for a link or a service that is named tend, and so is not a setting.
func isLinkVariable(name, value string) bool {
	if name == "TEND_NAME" {
		return strings.HasPrefix(value, "/") && strings.EqualFold(filepath.Base(value), "tend")
	}
	return name == "TEND_PORT" && strings.Contains(value, "://")
}
