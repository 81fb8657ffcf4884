package environ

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
	maxValueSize = 128<<10 - 256 // Linux allows 128 KiB for a name and its value together, so this leaves 256 bytes for the name.
	maxVariables = 10000         // The limit applies to each env file, and to each list of env settings.
)

var (
	errValueTooLong     = errors.New("the value is over the 128 KiB that Linux allows")
	errTooManyVariables = fmt.Errorf("over the limit of %d variables", maxVariables)
)

// maxEnvSize returns how many bytes execve accepts in all. That is a quarter of
// the stack limit, but at least 128 KiB and at most 6 MiB.
var maxEnvSize = sync.OnceValue(func() int {
	var stack syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_STACK, &stack) != nil {
		return 2 << 20
	}
	return int(min(max(stack.Cur/4, 128<<10), 6<<20))
})

// An execSize counts the bytes that variables take at an exec.
type execSize int

func (size *execSize) add(name string, valueSize int) error {
	const pointerSize = strconv.IntSize / 8
	const overhead = len("=\x00") + pointerSize
	if valueSize > maxValueSize {
		return errValueTooLong
	}
	*size += execSize(len(name) + valueSize + overhead)
	if int(*size) > maxEnvSize() {
		return fmt.Errorf("the variables come to more than the %d KiB that Linux allows in all", maxEnvSize()>>10)
	}
	return nil
}

// A variable is one env setting, or one line of an env file.
type variable struct {
	name  string
	value shellwords.Value
	where string // where is FILE:LINE for a line of an env file, and empty for a setting.
	size  int    // size is the length of the expanded value, as far as a load can tell.
}

func (v variable) isInFile() bool { return v.where != "" }

// prefix returns "FILE:LINE: " for a line of an env file, and "" for a setting.
func (v variable) prefix() string {
	if !v.isInFile() {
		return ""
	}
	return v.where + ": "
}

// expand returns what the variable is to be set to.
func (v variable) expand(lookup shellwords.Lookup, secrets []string, used *execSize) (string, error) {
	text, err := v.value.ExpandWith(lookup, secrets)
	if err != nil {
		return "", err
	}
	return text, used.add(v.name, len(text))
}

// Lines are env settings in order, each of which can use those before it. An entry's own lines are a
// layer above the defaults of its Procfile, which all entries share. A nil *Lines is empty.
type Lines struct {
	below   *Lines
	lines   []variable
	indexes map[string][]int // indexes maps a name to the positions of the lines that set it.
	size    execSize         // size is the bytes that the lines take at an exec, with those of the layers below.
}

// NewLayer returns an empty layer above ls. Adding to the new layer does not change ls.
func (ls *Lines) NewLayer() *Lines {
	layer := &Lines{below: ls}
	if ls != nil {
		layer.size = ls.size
	}
	return layer
}

// thatSet returns the lines that set a variable, in order.
func (ls *Lines) thatSet(name string) []variable {
	if ls == nil {
		return nil
	}
	lines := ls.below.thatSet(name)
	for _, i := range ls.indexes[name] {
		lines = append(lines, ls.lines[i])
	}
	return lines
}

// last returns the line that sets a variable last.
func (ls *Lines) last(name string) (variable, bool) {
	for layer := ls; layer != nil; layer = layer.below {
		if at := layer.indexes[name]; at != nil {
			return layer.lines[at[len(at)-1]], true
		}
	}
	return variable{}, false
}

// only returns the lines that set one of the names, in order.
func (ls *Lines) only(names map[string]bool) *Lines {
	if ls == nil {
		return nil
	}
	var indexes []int
	for name := range names {
		indexes = append(indexes, ls.indexes[name]...)
	}
	slices.Sort(indexes)
	kept := &Lines{below: ls.below.only(names)}
	for _, i := range indexes {
		kept.push(ls.lines[i])
	}
	return kept
}

func (ls *Lines) push(v variable) {
	if ls.indexes == nil {
		ls.indexes = map[string][]int{}
	}
	ls.indexes[v.name] = append(ls.indexes[v.name], len(ls.lines))
	ls.lines = append(ls.lines, v)
}

// Has reports whether any line, in any layer, sets the named variable.
func (ls *Lines) Has(name string) bool {
	_, isSet := ls.last(name)
	return isSet
}

// Add appends an env setting. It fails if the lines, expanded with base, would be too large for an exec.
// It keeps only the length of the expanded value, so that a plan holds no expanded values.
func (ls *Lines) Add(name string, value shellwords.Value, base Env) error {
	v := variable{name: name, value: value}
	if int(ls.size) > maxEnvSize() || len(ls.lines) > maxVariables {
		return nil // Drop the line silently, because an earlier call has already reported the limit.
	}
	text, _ := v.value.Expand(func(name string) (string, bool) {
		if earlier, isSet := ls.last(name); isSet {
			return strings.Repeat("x", earlier.size), true
		}
		return base.Lookup(name)
	})
	v.size = len(text)
	if err := ls.size.add(v.name, v.size); err != nil {
		return err
	}
	ls.push(v)
	if len(ls.lines) > maxVariables {
		return errTooManyVariables
	}
	return nil
}

// all returns every assignment, in order.
func (ls *Lines) all() []variable {
	if ls == nil {
		return nil
	}
	return slices.Concat(ls.below.all(), ls.lines)
}
