// Package environ builds the environment with which an entry starts. Its sources are tend's own environment, env files,
// secrets, the account of the entry's user, and env lines. Loading a Procfile and starting an entry use the same evaluator, so
// they get the same values as long as the files do not change.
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

// NewBase returns a Base that holds only own, the NAME=value pairs that tend itself was started with.
func NewBase(own []string) Base {
	var b Base
	b.own.Set(own...)
	b.Env = slices.Clone(b.own)
	return b
}

// IsOwn reports whether tend itself was started with the named variable. A .env file never replaces such a variable.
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

// Override gives precedence to changes, the variables that the caller of tend run has set. It then applies the .env lines
// again, as the lines may use those variables. It ignores changes that only describe the caller: PWD, PS, TEND_ENTRY and
// TEND_INSTANCE, and HOME, USER or LOGNAME if tend itself was started without that variable.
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
	env.unset("PORT") // Do not copy PORT into b.Env, whose PORT may come from a port setting.
	b.Env = slices.Clone(b.Env)
	b.Env.Set(env.Without(b.own)...)
}
