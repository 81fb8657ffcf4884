package procfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"tend/internal/shellwords"
)

const (
	maxValueSize = 128<<10 - 256 // execve takes 128 KiB for a name and its value
	maxVariables = 10000         // in one env file, or in one list of env settings
)

var (
	errValueTooLong     = errors.New("the value is over the 128 KiB that Linux allows")
	errTooManyVariables = fmt.Errorf("over the limit of %d variables", maxVariables)
)

// maxEnvSize returns what execve takes in all: a quarter of the stack limit,
// from 128 KiB to 6 MiB.
var maxEnvSize = sync.OnceValue(func() int {
	var stack syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_STACK, &stack) != nil {
		return 2 << 20
	}
	return int(min(max(stack.Cur/4, 128<<10), 6<<20))
})

// A budget counts the bytes that variables take at an exec.
type budget int

func (b *budget) spend(name string, valueSize int) error {
	const overhead = len("=\x00") + strconv.IntSize/8 // and the pointer to it
	if valueSize > maxValueSize {
		return errValueTooLong
	}
	*b += budget(len(name) + valueSize + overhead)
	if int(*b) > maxEnvSize() {
		return fmt.Errorf("the variables come to more than the %d KiB that Linux allows in all", maxEnvSize()>>10)
	}
	return nil
}

// A variable is one env setting, or one line of an env file.
type variable struct {
	name  string
	value shellwords.Value
	where string // file:line in an env file; empty for a setting
	size  int    // of the value, as far as a load can tell
}

// prefix starts a message about a line of an env file.
func (v variable) prefix() string {
	if v.where == "" {
		return ""
	}
	return v.where + ": "
}

// expand returns what the variable is to be set to.
func (v variable) expand(lookup shellwords.Lookup, secrets []string, used *budget) (string, error) {
	text, err := v.value.ExpandWith(lookup, secrets)
	if err != nil {
		return "", err
	}
	return text, used.spend(v.name, len(text))
}

// variables are assignments in order, each of which sees those before it. An
// entry's own stand on its file's defaults, which all entries share. Nil is empty.
type variables struct {
	below   *variables
	lines   []variable
	indexes map[string][]int // into lines, by name
	size    budget           // with all below
}

// newLayer returns variables to add to, leaving vs as it is.
func (vs *variables) newLayer() *variables {
	layer := &variables{below: vs}
	if vs != nil {
		layer.size = vs.size
	}
	return layer
}

func (vs *variables) push(v variable) {
	if vs.indexes == nil {
		vs.indexes = map[string][]int{}
	}
	vs.indexes[v.name] = append(vs.indexes[v.name], len(vs.lines))
	vs.lines = append(vs.lines, v)
}

// add appends an env setting, unless no exec could take the result on top of
// base. It keeps only lengths, so that a plan holds no expanded value.
func (vs *variables) add(v variable, base Env) error {
	if int(vs.size) > maxEnvSize() || len(vs.lines) > maxVariables {
		return nil // reported at the line that passed the limit
	}
	text, _ := v.value.Expand(func(name string) (string, bool) {
		for layer := vs; layer != nil; layer = layer.below {
			if at := layer.indexes[name]; at != nil {
				return strings.Repeat("x", layer.lines[at[len(at)-1]].size), true
			}
		}
		return base.Lookup(name)
	})
	v.size = len(text)
	if err := vs.size.spend(v.name, v.size); err != nil {
		return err
	}
	vs.push(v)
	if len(vs.lines) > maxVariables {
		return errTooManyVariables
	}
	return nil
}

// all returns every assignment, in order.
func (vs *variables) all() []variable {
	if vs == nil {
		return nil
	}
	return append(vs.below.all(), vs.lines...)
}

// over returns the environment that the variables make of base. It expands only
// those that are looked up. One that fails is empty; a start reports why.
func (vs *variables) over(base shellwords.Lookup) shellwords.Lookup {
	if vs == nil {
		return base
	}
	base = vs.below.over(base)
	values := map[int]string{}
	var used budget
	var before func(end int) shellwords.Lookup
	before = func(end int) shellwords.Lookup {
		return func(name string) (string, bool) {
			earlier, _ := slices.BinarySearch(vs.indexes[name], end)
			if earlier == 0 {
				return base(name)
			}
			i := vs.indexes[name][earlier-1]
			if _, done := values[i]; !done && int(used) <= maxEnvSize() {
				text, err := vs.lines[i].expand(before(i), nil, &used)
				if err != nil {
					text = ""
				}
				values[i] = text
			}
			return values[i], true
		}
	}
	return before(len(vs.lines))
}
