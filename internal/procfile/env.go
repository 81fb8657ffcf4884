package procfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tend/internal/shellwords"
)

// An Env is an environment: NAME=value pairs, sorted by name, each name once.
type Env []string

func (env Env) find(name string) (int, bool) {
	return slices.BinarySearchFunc(env, name, func(pair, name string) int {
		return strings.Compare(pair[:strings.IndexByte(pair, '=')], name)
	})
}

// Lookup returns a variable's value, and whether it is set.
func (env Env) Lookup(name string) (string, bool) {
	if i, ok := env.find(name); ok {
		return env[i][len(name)+1:], true
	}
	return "", false
}

// Get returns a variable's value, which is empty if it is not set.
func (env Env) Get(name string) string {
	value, _ := env.Lookup(name)
	return value
}

// Set adds or replaces NAME=value pairs, and passes over anything else.
func (env *Env) Set(pairs ...string) {
	for _, pair := range pairs {
		name, _, ok := strings.Cut(pair, "=")
		if !ok {
			continue
		}
		if i, found := env.find(name); found {
			(*env)[i] = pair
		} else {
			*env = slices.Insert(*env, i, pair)
		}
	}
}

// A variable is one env setting.
type variable struct {
	name  string
	value shellwords.Value
}

// PortOf returns the PORT that tend gives to instance n, or 0 for none.
func (e *Entry) PortOf(n int) int {
	switch {
	case e.Port == 0 || !e.needsPort && max(e.Count, n) == 1:
		return 0
	case e.Listen != nil: // the instances share one
		return e.Port
	}
	return e.Port + n - 1
}

// Environ returns the environment of instance n as of now: the entry's env
// files are read afresh. If the entry has a user, login is given it, and
// returns that user's variables.
func (p *Plan) Environ(e *Entry, n int, login func(user string) ([]string, error)) (Env, error) {
	env := p.baseEnviron(e, n)
	var fromFiles []string
	for _, file := range e.envFiles {
		path, err := file.Expand(env.Lookup)
		if err != nil {
			return nil, fmt.Errorf("env-file: %w", err)
		}
		text, err := readRegularFile(path)
		if err != nil {
			return nil, fmt.Errorf("env-file %s: %w", file, err)
		}
		problems := readDotenv(file.String(), text, &env, func(pair string) {
			env.Set(pair)
			fromFiles = append(fromFiles, pair)
		})
		if len(problems) > 0 {
			return nil, problems[0]
		}
	}
	if e.User != nil {
		user, err := e.User.Expand(env.Lookup)
		var pairs []string
		if err == nil {
			pairs, err = login(user)
		}
		if err != nil {
			return nil, fmt.Errorf("user %s: %w", e.User, err)
		}
		env.Set(append(pairs, fromFiles...)...)
	}
	return env, e.setVariables(&env)
}

// baseEnviron returns the plan's environment with what tend adds to it.
func (p *Plan) baseEnviron(e *Entry, n int) Env {
	env := append(make(Env, 0, len(p.Env)+len(e.env)+10), p.Env...)
	number := strconv.Itoa(n)
	env.Set("PS="+e.Name+"."+number, "TEND_ENTRY="+e.Name, "TEND_INSTANCE="+number)
	if _, ok := env.Lookup("PYTHONUNBUFFERED"); !ok {
		env.Set("PYTHONUNBUFFERED=1")
	}
	if port := e.PortOf(n); port != 0 {
		env.Set("PORT=" + strconv.Itoa(port))
	}
	return env
}

func (e *Entry) setVariables(env *Env) error {
	for _, v := range e.env {
		value, err := expandVariable(v.value, *env)
		if err != nil {
			return fmt.Errorf("env %s: %w", v.name, err)
		}
		env.Set(v.name + "=" + value)
	}
	return nil
}
