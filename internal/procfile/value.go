package procfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"tend/internal/beanstalk"
	"tend/internal/cronexpr"
	"tend/internal/environ"
	"tend/internal/linux"
	"tend/internal/phrase"
	"tend/internal/shellwords"
)

// A value reads the right side of a setting as one type or another. It keeps
// its first error, which never holds what a variable expanded to.
type value struct {
	source   string
	literal  bool
	lookup   shellwords.Lookup
	loadZone func(name string) (*time.Location, error)
	unset    string           // a variable that was found unset, and had no default
	expanded shellwords.Value // This is what text has filled in.
	err      error

	plan  *Plan // and entry are what a setting changes
	entry *Entry
}

func (v *value) check(err error) {
	if v.err == nil {
		v.err = err
	}
}

func (v *value) fail(format string, args ...any) { v.check(fmt.Errorf(format, args...)) }

// shown returns word, a part of the expanded value, if it was written so.
func (v *value) shown(word string) string {
	if strings.Contains(v.source, word) {
		return fmt.Sprintf("%.60q", word)
	}
	return "a variable's value"
}

func (v *value) parse(text string) shellwords.Value {
	if v.literal {
		return shellwords.Literal(text)
	}
	parsed, _, err := shellwords.ReadValue(text, shellwords.AnyVariable)
	v.check(err)
	return parsed
}

// deferred returns a value that is expanded at each start.
func (v *value) deferred() *shellwords.Value {
	parsed := v.parse(v.source)
	if parsed.String() == "" {
		v.fail("the value is missing")
	}
	return &parsed
}

func (v *value) text() string {
	parsed := v.parse(v.source)
	text, err := parsed.Expand(v.lookup)
	v.check(err)
	v.expanded = parsed
	v.unset = parsed.Unset(v.lookup)
	return strings.TrimSpace(text)
}

func (v *value) required() string {
	text := v.text()
	if text == "" {
		v.fail("the value is empty")
	}
	return text
}

// isNone reports whether the value is the word none, as it is written or as all that one variable gives.
func (v *value) isNone() bool {
	trial := value{literal: v.literal} // What is no single value, such as a list, is not none, and is no error here.
	parsed := trial.parse(v.source)
	if trial.err != nil || parsed.HasVariables() && !parsed.IsOneVariable() {
		return false
	}
	text, _ := parsed.Expand(v.lookup)
	return strings.EqualFold(strings.TrimSpace(text), "none")
}

// isNone reports whether an assignment's value is none, in an environment.
func (a assignment) isNone(lookup shellwords.Lookup) bool {
	return (&value{source: a.text, literal: a.literal, lookup: lookup}).isNone()
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

// words splits the value before it is expanded, so that a variable stays one word.
func (v *value) words(separators string) (words []shellwords.Value) {
	if v.literal {
		for word := range strings.FieldsFuncSeq(v.source, func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(separators, c) }) {
			words = append(words, shellwords.Literal(word))
		}
		return words
	}
	words, err := shellwords.ReadList(v.source, separators)
	v.check(err)
	return words
}

// maxItems bounds each list that an entry adds to its defaults, but for env.
const maxItems = 256

// extend returns list, which other entries may share, with more added.
func extend[T any](v *value, list []T, more ...T) []T {
	if v.isNone() {
		return nil
	}
	if len(list)+len(more) > maxItems {
		v.fail("over the limit of %d for one entry", maxItems)
		return list
	}
	return slices.Concat(list, more)
}

func oneOf[T ~string](v *value, word string, choices ...T) T {
	var names []string
	for _, choice := range choices {
		if strings.EqualFold(word, string(choice)) {
			return choice
		}
		names = append(names, string(choice))
	}
	v.fail("%s is not known%s", v.shown(word), phrase.Hint(word, names))
	return choices[0]
}

// ParseBool reads true, yes, on or 1, or their opposites, in any case.
func ParseBool(text string) (value, ok bool) {
	text = strings.ToLower(text)
	value = slices.Contains([]string{"true", "yes", "on", "1"}, text)
	return value, value || slices.Contains([]string{"false", "no", "off", "0"}, text)
}

func (v *value) boolean() bool {
	on, ok := ParseBool(v.text())
	if !ok {
		v.fail("write true or false")
	}
	return on
}

func (v *value) number(least, most int) int {
	n, err := strconv.Atoi(v.text())
	if err == nil && least <= n && n <= most {
		return n
	}
	if most == NoLimit {
		v.fail("write a whole number from %d up", least)
	}
	v.fail("write a whole number from %d to %d", least, most)
	return least
}

func (v *value) limit(least int) int {
	if v.isNone() {
		return NoLimit
	}
	return v.number(least, NoLimit)
}

func (v *value) duration(least time.Duration) time.Duration {
	d, err := cronexpr.ParseDuration(v.text())
	v.check(err)
	if d < least {
		v.fail("write %v or more", least)
	}
	return min(d, Forever)
}

func (v *value) timeout() time.Duration {
	if v.isNone() {
		return Forever
	}
	d := v.duration(0)
	if d == 0 {
		v.fail("0 would leave no time at all; write none for no limit")
	}
	return d
}

func (v *value) stopTimeout() StopTimeout {
	if v.isNone() {
		return StopTimeout{Forever, Forever}
	}
	d := v.duration(0)
	return StopTimeout{d, d}
}

// ParseStopTimeout reads a stop-timeout that comes with no Procfile.
func ParseStopTimeout(text string) (StopTimeout, error) {
	v := value{source: text, literal: true}
	timeout := v.stopTimeout()
	return timeout, v.err
}

func (v *value) name() string {
	name := v.text()
	if !environ.IsName(name) || len(name) > maxNameLength {
		v.fail(`use 1 to %d ASCII letters, digits, "_", "-" and "."`, maxNameLength)
	}
	return name
}

func (v *value) socket() string {
	if v.isNone() {
		return "none"
	}
	v.check(v.plan.CheckTrustOf(v.parse(v.source).Names(v.lookup)...))
	address, err := ParseAddress("unix:"+strings.TrimPrefix(v.text(), "unix:"), "")
	v.check(err)
	return address.Addr
}

func (v *value) addVariable() {
	if v.isNone() {
		*v.entry.EnvLines = environ.Lines{} // which is the layer of this entry, or of these defaults
		return
	}
	name, text, ok := strings.Cut(v.source, "=")
	name = strings.TrimSpace(name)
	if !ok || !environ.IsName(name) {
		v.fail("write NAME=value, with any quotes around the value alone")
	}
	parsed := v.parse(text)
	if words := strings.Fields(parsed.String()); !v.literal && len(words) > 1 && strings.IndexAny(strings.TrimSpace(text), `"'`) != 0 {
		if next, _, ok := strings.Cut(words[1], "="); ok && isUpperName(next) {
			v.fail("this may be one variable or several; give each its own line, or quote the value")
		}
	}
	v.check(v.entry.EnvLines.Add(name, parsed, v.plan.Env))
}

func isUpperName(word string) bool {
	return environ.IsName(word) && startsUpper(word) && word == strings.ToUpper(word)
}

func (v *value) signal(word string) syscall.Signal {
	sig, err := linux.ParseSignal(word)
	if err != nil {
		v.fail("%s is %v", v.shown(word), err)
	}
	return sig
}

func (v *value) tubes() []string {
	if v.isNone() && v.parse(v.source).HasVariables() {
		v.fail("none from a variable would turn the worker into a daemon; to switch it off, give it a count, as in NAME[x$VAR]")
	}
	names := splitList(v.required())
	if len(names) == 0 {
		v.fail("name at least one tube")
	}
	for _, name := range names {
		v.check(beanstalk.CheckTube(name))
	}
	return names
}

func (v *value) zone() *time.Location {
	zone, err := v.loadZone(v.required())
	v.check(err)
	return zone
}

func (v *value) command(text string) *Command {
	command, err := shellwords.Parse(text)
	v.check(err)
	return &Command{Command: command}
}

func (v *value) logger() *Entry {
	if v.isNone() {
		return nil
	}
	logger := newEntry("logger", defaultStopTimeout)
	logger.Command, logger.LogFormat, logger.Restart = *v.command(v.source), Inherit, Always
	return logger
}

// explain returns err, with the variable that is its likely cause.
func (v *value) explain(err error) error {
	if v.literal && shellwords.IsQuoted(v.source) {
		return shellwords.Literal(v.source).Blame(err, v.lookup)
	}
	return v.expanded.Blame(err, v.lookup)
}
