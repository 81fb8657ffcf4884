// Package environ makes the variables of a start, out of tend's own, env files, secrets, the
// user's login and env lines. A load and a start both go through Evaluate, and so cannot disagree.
package environ

import (
	"slices"

	"tend/internal/account"
	"tend/internal/guard"
)

// A Base is what the environment of every entry starts from: tend's own variables, and below them those of the .env files.
type Base struct {
	Env     Env
	Authors guard.Writers // They can write a Procfile, and so are trusted as root is.

	own     Env        // These are tend's own variables.
	changes Env        // The caller of tend run has set these, and nothing replaces them.
	lines   []variable // These are the lines of the .env files.
	uses    []use
	trust
}

// NewBase returns the base of a tend that has these NAME=value pairs.
func NewBase(own []string) Base {
	var b Base
	b.own.Set(own...)
	b.Env = slices.Clone(b.own)
	return b
}

// IsOwn reports whether tend itself has a variable, which no .env file replaces.
func (b *Base) IsOwn(name string) bool {
	_, isSet := b.own.Lookup(name)
	return isSet
}

// AddFile adds the variables of a .env file that has these writers. It returns what may not be meant, and what has failed.
func (b *Base) AddFile(file *File, writers guard.Writers) (warnings []string, errs []error) {
	env := Environment{Env: slices.Clone(b.Env), base: b, fixed: b.own, uses: b.uses, trust: b.trust.clone()}
	env.applyFile(file, writers)
	b.Env = env.Env
	b.uses = env.uses
	b.trust = env.trust
	b.lines = append(b.lines, file.lines...)
	return env.Warnings, env.Errors
}

// Override makes the variables that the caller of tend run has set win, also in what the .env
// files make of them. It leaves out those that only say who and where the caller is.
func (b *Base) Override(changes Env) {
	for _, pair := range changes {
		name := nameOf(pair)
		isOfCaller := slices.Contains([]string{"PWD", "PS", "TEND_ENTRY", "TEND_INSTANCE"}, name) || account.IsLoginVariable(name) && !b.IsOwn(name)
		if !isOfCaller {
			b.changes.Set(pair)
		}
	}
	env := Environment{fixed: slices.Clone(b.own)}
	env.fixed.Set(b.changes...)
	env.Set(env.fixed...)
	env.apply(b.lines, "")
	env.unset("PORT") // A port setting may have replaced it.
	b.Env = slices.Clone(b.Env)
	b.Env.Set(env.Without(b.own)...)
}
