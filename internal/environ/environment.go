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

// An Environment holds the variables of one start, and the errors and warnings from building them. A variable that has an error
// is left out and the evaluation goes on, so that tend check can find further errors. Some errors also skip the remaining lines
// of the same env file, or the remaining env lines: see apply.
type Environment struct {
	Env
	Account  account.Account // Account is the entry's user.
	Secrets  []string        // Secrets has the values that must be masked.
	Warnings []string
	Errors   []error

	base       *Base
	fixed      Env // No env file, secret or env line replaces these variables. At a start, they are those that the caller of tend run has set.
	secrets    []Secret
	emptyFiles []string        // emptyFiles names the secrets whose file is empty.
	given      map[string]bool // An env file, a secret or an env line has set these names.
	references []reference
	trust
}

// A reference records that a line of an env file uses the variable named to, for refuseEarlyUse.
type reference struct {
	line variable
	to   string
}

// Evaluate builds the environment. It reads the env files and secrets through reader, so it may block.
func (s Spec) Evaluate(reader *guard.Reader) Environment { return s.evaluate(reader, ParseFile) }

// A parser turns the text of an env file into a File. Evaluate uses ParseFile, and Lookup uses a parser that keeps only the
// lines it needs. A parser returns nil to stop the evaluation.
type parser func(name, text string) *File

var errStopped = errors.New("the parser has stopped the evaluation")

func (s Spec) evaluate(reader *guard.Reader, parse parser) Environment {
	env := Environment{base: s.Base, fixed: s.Base.overrides, secrets: s.Secrets, references: slices.Clip(s.Base.references), trust: s.Base.trust.clone()}
	env.Env = append(make(Env, 0, len(s.Base.Env)+len(s.Added)), s.Base.Env...)
	env.setTrusted(s.Added...)
	env.setTrusted(env.fixed...)
	for i, written := range s.EnvFiles {
		path, err := env.expandTrusted(*written)
		if err == nil && shellwords.IsNone(path) { // A variable that gives "none" drops the earlier files, as env-file = none does.
			s.EnvFiles = s.EnvFiles[i+1:]
			return s.evaluate(reader, parse)
		}
		if err == nil {
			err = env.addFile(*written, path, reader, parse)
		}
		if err == errStopped {
			return env
		}
		isExcused := errors.Is(err, fs.ErrNotExist) && slices.Contains(s.OptionalEnvFiles, written)
		if err != nil && !isExcused {
			env.Fail("env-file %s: %w", written, err)
		}
	}
	fromFiles := env.addSecrets(s.EnvLines, reader)
	if s.User != nil {
		if err := env.login(*s.User); err != nil {
			env.Fail("user %s: %w", s.User, err)
		}
	}
	env.apply(s.EnvLines.all(), "")
	env.finishSecrets(fromFiles)
	return env
}

// IsFixed reports whether a variable, given as NAME or NAME=value, must keep its value whatever env files, secrets and env
// lines say. At a start, that is so for the variables that the caller of tend run has set.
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

// CheckTrust returns an error if v uses a variable from an untrusted file. Callers check user names and paths with it, so that
// another user cannot choose what tend does as root.
func (env *Environment) CheckTrust(v shellwords.Value) error {
	return env.CheckTrustOf(v.Names(env.Lookup)...)
}

// expandTrusted fills in a value, unless CheckTrust refuses it.
func (env *Environment) expandTrusted(v shellwords.Value) (string, error) {
	if err := env.CheckTrust(v); err != nil {
		return "", err
	}
	return v.Expand(env.Lookup)
}

// setTrusted sets NAME=value pairs that come from no env file or secret, and clears any mark that those variables are
// untrusted.
func (env *Environment) setTrusted(pairs ...string) {
	env.Set(pairs...)
	for _, pair := range pairs {
		delete(env.untrusted, nameOf(pair))
	}
}

// assign sets a variable from an env file, a secret or an env line. untrusted names the untrusted file that it comes from, if any.
func (env *Environment) assign(name, value, untrusted string) {
	if env.given == nil {
		env.given = map[string]bool{}
	}
	env.given[name] = true
	env.setSource(name, untrusted)
	env.Set(name + "=" + value)
}

// apply sets the variables of an env file's lines, or of an entry's env lines, in order, and skips those that are fixed.
// untrusted is the file's name if the file is untrusted, and else "". A variable is marked as untrusted if its file is, or if
// its value uses an untrusted variable.
func (env *Environment) apply(lines []variable, untrusted string) {
	var used execSize
	for _, v := range lines {
		if env.IsFixed(v.name) {
			continue
		}
		value, err := v.expand(env.Lookup, env.secretValues(), &used)
		if err != nil {
			env.Fail("%s%s: %w", cmp.Or(v.prefix(), "env "), v.name, err)
			// Go on to the next line only if the error is an unset variable, as from ${V:?x}. Any other error skips the
			// remaining lines, because after a size limit they would fail too.
			if !errors.Is(err, shellwords.ErrUnset) {
				return
			}
			continue
		}
		env.checkVariablesOf(v)
		from := untrusted
		for _, name := range v.value.Names(env.Lookup) {
			from = cmp.Or(from, env.untrusted[name])
			if v.isInFile() && name != v.name {
				env.references = append(env.references, reference{line: v, to: name})
			}
		}
		env.assign(v.name, value, from)
	}
}

// checkVariablesOf adds an error if v is an env line that needs a secret with no value, and warns if v uses any other unset
// variable. A line of an env file can only get the warning here, because env files are read before secrets. refuseEarlyUse
// checks its use of secrets later.
func (env *Environment) checkVariablesOf(v variable) {
	if !v.isInFile() {
		env.RequireSecretsIn("env "+v.name, v.value)
	}
	unset := v.value.Unset(env.Lookup)
	addsToItself := unset == v.name // A=$A:x gets no warning, as it is normal to extend a variable that may be unset.
	isMissingSecret := !v.isInFile() && env.Missing(unset) != nil
	if unset != "" && !addsToItself && !isMissingSecret {
		env.Warn("%s%s", v.prefix(), shellwords.UnsetWarning(unset, v.name))
	}
}

// login looks up the account of the entry's user, and sets HOME, USER and LOGNAME from it. It does not replace a variable that
// the entry's env files or secrets, or the caller of tend run, have set.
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
func (env *Environment) addFile(written shellwords.Value, path string, reader *guard.Reader, parse parser) error {
	source := reader.ReadSource(path, written.String(), guard.MaxTextSize)
	text, err := guard.AsText(source.Text(), source.Err)
	file := parse(written.String(), text)
	if file == nil {
		return errStopped
	}
	if len(file.Errors) > 0 {
		env.Errors = append(env.Errors, file.Errors[0])
	}
	env.applyFile(file, source.Writers)
	return written.Blame(err, env.Lookup)
}

// applyFile sets the variables of an env file, and marks them as untrusted if one of its writers is.
func (env *Environment) applyFile(file *File, writers guard.Writers) {
	var untrusted string
	if env.base.Distrusts(writers) && len(file.lines) > 0 {
		untrusted = file.Name
		env.UntrustedFiles = append(env.UntrustedFiles, UntrustedFile{file.Name, writers})
	}
	env.apply(file.lines, untrusted)
}

// withLines returns a copy of the environment with the lines applied.
func (env *Environment) withLines(lines []variable) *Environment {
	ahead := &Environment{Env: slices.Clone(env.Env), fixed: env.fixed, trust: env.trust.clone()}
	ahead.apply(lines, "")
	return ahead
}
