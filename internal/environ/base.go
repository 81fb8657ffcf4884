// Package environ makes the variables of a start, out of tend's own, env files, secrets, the
// user's login and env lines. A load and a start go through one evaluator, and so agree while the files stay the same.
package environ

import (
	"slices"

	"tend/internal/account"
	"tend/internal/guard"
)

// A Base is what the environment of every entry starts from: tend's own variables, and those that the .env files add.
type Base struct {
	Env     Env
	Authors guard.Writers // Authors are the users and groups that can write a Procfile, and so are trusted as root is.

	own        Env        // tend itself was started with these variables.
	overrides  Env        // The caller of tend run has set these variables, and nothing replaces them.
	lines      []variable // AddFile collects the lines of the .env files, so that Override can apply them again.
	references []reference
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

// AddFile adds the variables of a .env file. writers says who can write the file, and so whether it is trusted.
func (b *Base) AddFile(file *File, writers guard.Writers) (warnings []string, errs []error) {
	env := Environment{Env: slices.Clone(b.Env), base: b, fixed: b.own, references: b.references, trust: b.trust.clone()}
	env.applyFile(file, writers)
	b.Env = env.Env
	b.references = env.references
	b.trust = env.trust
	b.lines = append(b.lines, file.lines...)
	return env.Warnings, env.Errors
}

// Override gives precedence to the variables that the caller of tend run has set, and applies the .env lines again,
// as those may use them. It ignores the variables that only describe the caller, such as PWD.
func (b *Base) Override(changes Env) {
	for _, pair := range changes {
		name := nameOf(pair)
		isOfCaller := slices.Contains([]string{"PWD", "PS", "TEND_ENTRY", "TEND_INSTANCE"}, name) || account.IsLoginVariable(name) && !b.IsOwn(name)
		if !isOfCaller {
			b.overrides.Set(pair)
		}
	}
	env := Environment{fixed: slices.Clone(b.own)}
	env.fixed.Set(b.overrides...)
	env.Set(env.fixed...)
	env.apply(b.lines, "")
	env.unset("PORT") // b.Env keeps its PORT, which a port setting may have replaced.
	b.Env = slices.Clone(b.Env)
	b.Env.Set(env.Without(b.own)...)
}
