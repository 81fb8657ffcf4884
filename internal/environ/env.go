package environ

import (
	"slices"
	"strings"
)

// An Env is an environment: NAME=value pairs, sorted by name, each name once.
type Env []string

func nameOf(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	return name
}

func (env Env) find(name string) (int, bool) {
	return slices.BinarySearchFunc(env, name, func(pair, name string) int {
		return strings.Compare(nameOf(pair), name)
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

// Set adds or replaces NAME=value pairs, and ignores anything else.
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

func (env *Env) unset(name string) {
	if i, found := env.find(name); found {
		*env = slices.Delete(*env, i, i+1)
	}
}

// Without returns a copy of env without the NAME=value pairs that are also in others.
func (env Env) Without(others []string) Env {
	return slices.DeleteFunc(slices.Clone(env), func(pair string) bool { return slices.Contains(others, pair) })
}

// IsName reports whether s is one or more ASCII letters, digits, "_", "-" and ".". The names of variables and entries, and the
// name of a running tend, must have this form.
func IsName(s string) bool {
	return s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.") == ""
}
