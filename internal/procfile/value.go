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
	literal  bool // The source comes from a flag or a variable, and so is not expanded.
	lookup   shellwords.Lookup
	loadZone func(name string) (*time.Location, error)
	unset    string           // This names the first variable that the text method found unset and with no default.
	expanded shellwords.Value // This is what the text method last expanded, with its variables still in place.
	err      error

	// A setting stores its value in one of these.
	plan  *Plan
	entry *Entry
}

// value returns the assignment's text as a value, to be read in an environment.
func (a assignment) value(lookup shellwords.Lookup) *value {
	return &value{source: a.text, literal: a.literal, lookup: lookup}
}

// check keeps err, unless there is an earlier error.
func (v *value) check(err error) {
	if v.err == nil {
		v.err = err
	}
}

func (v *value) fail(format string, args ...any) { v.check(fmt.Errorf(format, args...)) }

// shown quotes a word of the expanded value for a message. It hides a word that came from a variable, which may be secret.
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

// deferred returns the value unexpanded, for each start to expand.
func (v *value) deferred() *shellwords.Value {
	parsed := v.parse(v.source)
	if parsed.String() == "" {
		v.fail("the value is missing")
	}
	return &parsed
}

// text returns the value with its variables expanded now.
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

// isNone reports whether the value is the word none, as it is written or as its variables give it at the load.
func (v *value) isNone() bool {
	parsed, ok := v.asOneValue()
	if !ok || parsed.HasVariables() && !parsed.HasOnlyVariables() { // Such a value is a list or a path, and its variables are not looked up.
		return false
	}
	text, _ := parsed.Expand(v.lookup)
	return shellwords.IsNone(text)
}

// isWrittenAsNone is like isNone, but a variable never counts. It is for settings that each start expands and checks for none.
func (v *value) isWrittenAsNone() bool { return !v.hasVariables() && v.isNone() }

func (v *value) hasVariables() bool {
	parsed, _ := v.asOneValue()
	return parsed.HasVariables()
}

// asOneValue parses the source, and records no error, as a list may not parse as one value.
func (v *value) asOneValue() (parsed shellwords.Value, ok bool) {
	scratch := value{literal: v.literal}
	parsed = scratch.parse(v.source)
	return parsed, scratch.err == nil
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

// words splits the value before it is expanded, so that a variable stays one word.
func (v *value) words(separators string) (words []shellwords.Value) {
	if v.literal {
		isSeparator := func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(separators, c) }
		for word := range strings.FieldsFuncSeq(v.source, isSeparator) {
			words = append(words, shellwords.Literal(word))
		}
		return words
	}
	words, err := shellwords.ReadList(v.source, separators)
	v.check(err)
	return words
}

// maxItems bounds each list of an entry, as extend copies it for every entry. Package environ bounds the env lines.
const maxItems = 256

// extend returns a copy of list with more added, as other entries may share list.
func extend[T any](v *value, list []T, more ...T) []T {
	if len(list)+len(more) > maxItems {
		v.fail("over the limit of %d for one entry", maxItems)
		return list
	}
	return slices.Concat(list, more)
}

// oneOf returns the choice that word names, in any case.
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
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

func (v *value) boolean() bool {
	on, ok := ParseBool(v.text())
	if !ok {
		v.fail("write true or false")
	}
	return on
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func (v *value) number(least, most int) int {
	n, err := strconv.Atoi(v.text())
	if err == nil && least <= n && n <= most {
		return n
	}
	if most == NoLimit {
		v.fail("write a whole number from %d up", least)
	} else {
		v.fail("write a whole number from %d to %d", least, most)
	}
	return least
}

// limit reads a number, or none as NoLimit.
func (v *value) limit(least int) int {
	if v.isNone() {
		return NoLimit
	}
	return v.number(least, NoLimit)
}

// limitOrZero is like limit, for a field in which 0 means no limit.
func (v *value) limitOrZero() int {
	n := v.limit(0)
	if n == NoLimit {
		return 0
	}
	return n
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
		return StopTimeout{Grace: Forever, Kill: Forever}
	}
	d := v.duration(0)
	return StopTimeout{Grace: d, Kill: d}
}

// ParseStopTimeout reads a stop-timeout from a flag or a variable, for use without a Procfile.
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
		return NoSocket
	}
	v.check(v.plan.CheckTrustOf(v.parse(v.source).Names(v.lookup)...))
	address, err := ParseAddress("unix:"+strings.TrimPrefix(v.text(), "unix:"), "")
	v.check(err)
	return address.Addr
}

// addVariable reads an env setting.
func (v *value) addVariable() {
	if v.isNone() {
		*v.entry.EnvLines = environ.Lines{} // applyEarly has made this layer, so clearing it changes no other entry.
		return
	}
	name, text, ok := strings.Cut(v.source, "=")
	name = strings.TrimSpace(name)
	if !ok || !environ.IsName(name) {
		v.fail("write NAME=value, with any quotes around the value alone")
	}
	parsed := v.parse(text)
	words := strings.Fields(parsed.String())
	startsQuoted := strings.IndexAny(strings.TrimSpace(text), `"'`) == 0
	if !v.literal && len(words) > 1 && !startsQuoted {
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
	if v.isNone() && v.hasVariables() {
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
	logger.Command = *v.command(v.source)
	logger.LogFormat = Inherit
	logger.Restart = Always
	return logger
}

// explain returns err, with the variable that is its likely cause.
func (v *value) explain(err error) error {
	if v.literal && shellwords.IsQuoted(v.source) {
		return shellwords.Literal(v.source).Blame(err, v.lookup)
	}
	return v.expanded.Blame(err, v.lookup)
}
