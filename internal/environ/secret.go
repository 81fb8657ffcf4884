package environ

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tend/internal/guard"
	"tend/internal/shellwords"
)

// ErrSecret is wrapped by each error in reading a secret.
var ErrSecret = errors.New("secret")

// A Secret is a variable that may be read from a file, and is never shown.
type Secret struct {
	Name string

	file       shellwords.Value
	byVariable bool // The file is $NAME_FILE, which need not be set.
}

// SecretAt returns the secret that is always read from a file.
func SecretAt(name string, file shellwords.Value) Secret { return Secret{Name: name, file: file} }

// SecretByVariable returns the secret that is read from $NAME_FILE, if that is set.
func SecretByVariable(name string) Secret {
	return Secret{Name: name, file: shellwords.Variable(name + "_FILE"), byVariable: true}
}

// addSecrets sets the secrets that have a file, and returns their values by name. lines are the env lines, which are applied later.
func (env *Environment) addSecrets(lines *Lines, reader *guard.Reader) (fromFiles map[string]string) {
	fromFiles = map[string]string{}
	for _, s := range env.secrets {
		hasFile, err := env.addSecret(s, lines, reader)
		if hasFile {
			fromFiles[s.Name] = env.Get(s.Name)
		}
		if err == nil {
			err = env.refuseEarlyUse(s, hasFile, lines)
		}
		if err != nil {
			env.Fail("%w %s: %w", ErrSecret, s.Name, err)
		}
	}
	return fromFiles
}

// addSecret reads a secret's file and sets the variable. If an env line sets a variable in the file's path, such as NAME_FILE,
// the path is expanded with the env lines applied. hasFile is true if the file was read. It is also true if the caller of tend
// run has set the secret, in which case no file is read.
func (env *Environment) addSecret(s Secret, lines *Lines, reader *guard.Reader) (hasFile bool, err error) {
	if env.IsFixed(s.Name) {
		return true, nil
	}
	pathEnv := env
	if slices.ContainsFunc(s.file.Names(env.Lookup), lines.Has) {
		pathEnv = env.withLines(lines.all())
	}
	path, err := pathEnv.expandTrusted(s.file)
	switch {
	case err != nil, s.byVariable && path == "":
		return false, err
	case s.byVariable && env.Get(s.Name) != "":
		return false, s.setTwice()
	}
	content, writers, err := s.read(path, reader)
	if err != nil {
		return false, fmt.Errorf("%s: %w", s.file, s.file.Blame(err, pathEnv.Lookup))
	}
	env.assign(s.Name, content, "")
	if env.base.Distrusts(writers) {
		env.setSource(s.Name, s.file.String())
	}
	if content == "" {
		env.unset(s.Name)
		env.emptyFiles = append(env.emptyFiles, s.Name)
		env.Warn("secret %s: its file is empty, so it counts as not set", s.Name)
	}
	return true, nil
}

// finishSecrets runs after the env lines, and records the values to mask in env.Secrets. It adds an error if an env line has
// changed a secret that got a value from a file, and unsets NAME_FILE for each secret in fromFiles.
func (env *Environment) finishSecrets(fromFiles map[string]string) {
	for _, s := range env.secrets {
		content, hasFile := fromFiles[s.Name]
		if content != "" && env.Get(s.Name) != content {
			env.Fail("secret %s: %w", s.Name, s.setTwice())
		}
		if hasFile {
			env.unset(s.Name + "_FILE") // A program that reads NAME_FILE itself may refuse to start if NAME is set too.
		}
	}
	env.Secrets = env.secretValues()
}

func (env *Environment) secretValues() (values []string) {
	for _, s := range env.secrets {
		if value := env.Get(s.Name); value != "" {
			values = append(values, value)
		}
	}
	return values
}

// read returns what a secret's file holds, without a byte order mark and its last newlines.
func (s Secret) read(path string, reader *guard.Reader) (content string, writers guard.Writers, err error) {
	const limit = maxValueSize + len("\ufeff\r\n")
	source := reader.ReadSource(path, s.file.String(), limit)
	source.IsSecret = true
	content = strings.TrimRight(strings.TrimPrefix(source.Text(), "\ufeff"), "\r\n")
	switch {
	case len(content) > maxValueSize, len(source.Text()) > limit:
		return "", nil, errValueTooLong
	case strings.Contains(content, "\x00"):
		return "", nil, errors.New("holds a NUL byte, which no variable can (saved as UTF-16?); encode it, or let the program read the file")
	}
	return content, source.Writers, source.Err
}

func (s Secret) setTwice() error {
	if !s.byVariable {
		return errors.New("an env line sets it too; keep one")
	}
	return fmt.Errorf("both $%s and $%[1]s_FILE are set; keep one", s.Name)
}

// refuseEarlyUse returns an error if a line of an env file uses the secret s and has got a wrong value, because env files are
// read before secrets. There are three cases: the secret comes from a file, which had not been read yet; a line of a .env file
// encoded the value as a plain variable, where a secret is encoded differently or refused; or the line needs the secret, and
// the secret has no value. A line is not checked if an env line sets the same variable again.
// hasFile is the result of addSecret, so the first case also covers a secret that the caller of tend run has set.
func (env *Environment) refuseEarlyUse(s Secret, hasFile bool, lines *Lines) error {
	for i, ref := range env.references {
		if ref.to != s.Name || lines.Has(ref.line.name) {
			continue
		}
		isOfDotenv := i < len(env.base.references)
		if hasFile || isOfDotenv && env.secretsChange(ref.line.value) {
			return fmt.Errorf("%s uses it, and is read before any secret; move that line to the Procfile, as env = %s=…", ref.line.where, ref.line.name)
		}
		if value, isSet := env.Lookup(s.Name); value == "" && ref.line.value.Needs(s.Name, isSet) {
			return fmt.Errorf("%s: %w", ref.line.where, env.Missing(s.Name))
		}
	}
	return nil
}

// secretsChange reports whether v expands differently, or is refused, when the rules for encoding secrets are applied to it.
func (env *Environment) secretsChange(v shellwords.Value) bool {
	plain, _ := v.Expand(env.Lookup)
	guarded, _ := v.ExpandWith(env.Lookup, env.secretValues()) // If v is refused, guarded is empty, and so differs from plain.
	return guarded != plain
}

// ErrNoValue is wrapped by the error for a secret that is used, but is unset or empty.
var ErrNoValue = errors.New("it is a secret that is used")

// Missing returns an error if a variable is a secret that has no value, and so must not be used.
func (env *Environment) Missing(name string) error {
	if !slices.ContainsFunc(env.secrets, func(s Secret) bool { return s.Name == name }) {
		return nil
	}
	cause := "is"
	value, isSet := env.Lookup(name)
	switch {
	case value != "":
		return nil
	case slices.Contains(env.emptyFiles, name):
		cause = "has an empty file, which counts as"
	case isSet:
		cause = "is empty, which counts as"
	}
	return fmt.Errorf("$%s %s %w, and %w; give it a value, or write ${%[1]s:-} if it is optional", name, cause, shellwords.ErrUnset, ErrNoValue)
}

// A Text is a command or the value of a setting.
type Text interface {
	Needs(name string, isSet bool) bool
}

// RequireSecretsIn adds an error to env for each secret that t needs and that has no value. The argument what names t in the
// error.
func (env *Environment) RequireSecretsIn(what string, t Text) {
	for _, s := range env.secrets {
		if value, isSet := env.Lookup(s.Name); value == "" && t.Needs(s.Name, isSet) {
			env.Fail("%s: %w", what, env.Missing(s.Name))
		}
	}
}
