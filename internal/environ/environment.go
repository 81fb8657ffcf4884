package environ

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"tend/internal/account"
	"tend/internal/guard"
	"tend/internal/shellwords"
)

// An Environment is the variables of one start. It is made as far as it can be:
// what has an error is left out, so that tend check can go on to find the next.
type Environment struct {
	Env
	Account  account.Account // This is the entry's user.
	Secrets  []string        // These values must be masked.
	Warnings []string        // These are no errors, but may not be what was meant.
	Errors   []error

	base       *Base
	fixed      Env // Nothing replaces these variables.
	secrets    []Secret
	emptyFiles []string        // These secrets have an empty file.
	given      map[string]bool // A file or a line has set these names.
	uses       []use
	trust
}

// A use is a line of an env file that makes its variable of another.
type use struct {
	of string
	variable
}

// Evaluate returns the environment as of now. It has reader read the env files and secrets, so it may block.
func (s Spec) Evaluate(reader *guard.Reader) Environment {
	env := Environment{base: s.Base, fixed: s.Base.changes, secrets: s.Secrets, uses: slices.Clip(s.Base.uses), trust: s.Base.trust.clone()}
	env.Env = append(make(Env, 0, len(s.Base.Env)+len(s.Added)), s.Base.Env...)
	env.setTrusted(s.Added...)
	env.setTrusted(env.fixed...)
	for _, path := range s.EnvFiles {
		err := env.addFile(*path, reader)
		isExcused := errors.Is(err, fs.ErrNotExist) && slices.Contains(s.OptionalEnvFiles, path)
		if err != nil && !isExcused {
			env.Fail("env-file %s: %w", path, err)
		}
	}
	fromFiles := env.addSecrets(s.EnvLines, reader)
	if s.User != nil {
		if err := env.login(*s.User); err != nil {
			env.Fail("user %s: %w", s.User, err)
		}
	}
	env.apply(s.EnvLines.all(), "")
	env.settleSecrets(fromFiles)
	return env
}

// IsFixed reports whether nothing may replace a variable, given as NAME or NAME=value.
func (env *Environment) IsFixed(pair string) bool {
	_, isFixed := env.fixed.Lookup(nameOf(pair))
	return isFixed
}

// Fail adds an error.
func (env *Environment) Fail(format string, args ...any) {
	env.Errors = append(env.Errors, fmt.Errorf(format, args...))
}

// Warn adds a warning.
func (env *Environment) Warn(format string, args ...any) {
	env.Warnings = append(env.Warnings, fmt.Sprintf(format, args...))
}

// CheckTrust refuses a user or a path, which tend is to act on, if it is made of a variable from an untrusted file.
func (env *Environment) CheckTrust(v shellwords.Value) error {
	return env.CheckTrustOf(v.Names(env.Lookup)...)
}

// expandTrusted fills in a user or a path that tend is to act on.
func (env *Environment) expandTrusted(v shellwords.Value) (string, error) {
	if err := env.CheckTrust(v); err != nil {
		return "", err
	}
	return v.Expand(env.Lookup)
}

// setTrusted sets NAME=value pairs that come from tend itself.
func (env *Environment) setTrusted(pairs ...string) {
	env.Set(pairs...)
	for _, pair := range pairs {
		delete(env.untrusted, nameOf(pair))
	}
}

// give sets a variable that a file or a line names. untrusted is as for apply.
func (env *Environment) give(name, value, untrusted string) {
	if env.given == nil {
		env.given = map[string]bool{}
	}
	env.given[name] = true
	env.setSource(name, untrusted)
	env.Set(name + "=" + value)
}

// apply sets the variables of an env file's lines, or of an entry's env settings.
// untrusted is the file's name, if it is one that another user can write.
func (env *Environment) apply(lines []variable, untrusted string) {
	var used budget
	for _, v := range lines {
		if env.IsFixed(v.name) {
			continue
		}
		value, err := v.expand(env.Lookup, env.secretValues(), &used)
		if err != nil {
			env.Fail("%s%s: %w", cmp.Or(v.prefix(), "env "), v.name, err)
			if !errors.Is(err, shellwords.ErrUnset) { // The value is too large, as each later one would be.
				return
			}
			continue
		}
		env.checkVariablesOf(v)
		from := untrusted
		for _, name := range v.value.Names(env.Lookup) {
			from = cmp.Or(from, env.untrusted[name])
			if v.isInFile() && name != v.name {
				env.uses = append(env.uses, use{name, v})
			}
		}
		env.give(v.name, value, from)
	}
}

// checkVariablesOf fails if a line lacks a secret, and warns of any other variable that it lacks. An env file is read before any secret.
func (env *Environment) checkVariablesOf(v variable) {
	if !v.isInFile() {
		env.RequireSecretsIn("env "+v.name, v.value)
	}
	unset := v.value.Unset(env.Lookup)
	addsToItself := unset == v.name // A=$A:x adds to a variable that may be unset.
	isMissingSecret := !v.isInFile() && env.Missing(unset) != nil
	if unset != "" && !addsToItself && !isMissingSecret {
		env.Warn("%s%s", v.prefix(), shellwords.UnsetWarning(unset, v.name))
	}
}

// login finds the entry's user, and adds the variables of that, but for those that a file has set.
func (env *Environment) login(written shellwords.Value) error {
	user, err := env.expandTrusted(written)
	if err != nil {
		return err
	}
	env.Account, err = account.Find(user, env.base.Env.Get("HOME"))
	for _, pair := range env.Account.Variables {
		if !env.given[nameOf(pair)] && !env.IsFixed(pair) {
			env.setTrusted(pair)
		}
	}
	return written.Blame(err, env.Lookup)
}

// addFile sets the variables of one of an entry's env files.
func (env *Environment) addFile(written shellwords.Value, reader *guard.Reader) error {
	path, err := env.expandTrusted(written)
	if err != nil {
		return err
	}
	source := reader.ReadSource(path, written.String(), guard.MaxTextSize)
	text, err := guard.AsText(source.Text(), source.Err)
	file := ParseFile(written.String(), text)
	if len(file.Errors) > 0 {
		env.Errors = append(env.Errors, file.Errors[0])
	}
	env.applyFile(file, source.Writers)
	return written.Blame(err, env.Lookup)
}

// applyFile sets the variables of an env file that has these writers.
func (env *Environment) applyFile(file *File, writers guard.Writers) {
	var untrusted string
	if env.base.Distrusts(writers) && len(file.lines) > 0 {
		untrusted = file.Name
		env.UntrustedFiles = append(env.UntrustedFiles, UntrustedFile{file.Name, writers})
	}
	env.apply(file.lines, untrusted)
}

// withLines returns what env lines will make of the environment, and leaves that as it is.
func (env *Environment) withLines(lines []variable) *Environment {
	ahead := &Environment{Env: slices.Clone(env.Env), fixed: env.fixed, trust: env.trust.clone()}
	ahead.apply(lines, "")
	return ahead
}
