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

// A value is the text on the right of a setting's =, with methods that read it as one type or another. The methods return no
// error: the first is kept in err, and never holds what a variable expanded to, which may be secret.
type value struct {
	source   string
	literal  bool // The source comes from a flag or a variable, and so is not expanded.
	lookup   shellwords.Lookup
	loadZone func(name string) (*time.Location, error)
	unset    string           // This names the first variable that the text method found unset and with no default.
	expanded shellwords.Value // expanded is the value that the text method last expanded, as written, with its variables still in place.
	err      error

	// A setting's set function stores what it has read in plan or in entry.
	plan  *Plan
	entry *Entry
}

// value returns a value for the assignment's text, whose variables will be looked up with lookup.
func (a assignment) value(lookup shellwords.Lookup) *value {
	return &value{source: a.text, literal: a.literal, lookup: lookup}
}

// check records err as the value's error, unless it has one already. err may be nil.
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

// deferred returns the value with its variables unexpanded, for each start to expand with its instance's
// variables. It fails if the value is empty.
func (v *value) deferred() *shellwords.Value {
	parsed := v.parse(v.source)
	if parsed.String() == "" {
		v.fail("the value is missing")
	}
	return &parsed
}

// text expands the value's variables now, at the load, and returns the result with no blanks around it. All instances of the
// entry then share that result. For a value that each start is to expand, use deferred.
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
	// A value that does not parse as one, or that mixes text with variables, is a list or a path. It counts as not none, so
	// that its variables need not be looked up.
	if !ok || parsed.HasVariables() && !parsed.HasOnlyVariables() {
		return false
	}
	text, _ := parsed.Expand(v.lookup)
	return shellwords.IsNone(text)
}

// isWrittenAsNone reports whether the value is the word none itself, and not a variable that gives none. It is for settings
// that each start expands, and then checks for none.
func (v *value) isWrittenAsNone() bool { return !v.hasVariables() && v.isNone() }

func (v *value) hasVariables() bool {
	parsed, _ := v.asOneValue()
	return parsed.HasVariables()
}

// asOneValue parses the source as a single value, and reports whether it could. It records no
// error in v, as the source may be a valid list.
func (v *value) asOneValue() (parsed shellwords.Value, ok bool) {
	scratch := value{literal: v.literal}
	parsed = scratch.parse(v.source)
	return parsed, scratch.err == nil
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

// words splits the value at blanks and at the characters in separators. It does so before any expansion, so that a
// variable stays one word whatever it holds.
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

// maxItems is the most items that one list of an entry may have, such as its folders or its probes. The limit keeps a load
// fast, as extend copies the list for each addition. Package environ limits the env lines.
const maxItems = 256

// extend returns a copy of list with more added, as other entries may share list.
func extend[T any](v *value, list []T, more ...T) []T {
	if len(list)+len(more) > maxItems {
		v.fail("over the limit of %d for one entry", maxItems)
		return list
	}
	return slices.Concat(list, more)
}

// oneOf returns the choice that equals word, ignoring case. If none does, it records an
// error in v, and returns the first choice.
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

// ParseBool reads true, yes, on or 1, and false, no, off or 0, in upper or lower case. ok is false for any other text.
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

// limitOrZero reads a number from 0 up, or none as 0. It is for a field in which 0 means no limit.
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
		// env = none drops all earlier env lines. applyEarly has made a new layer of lines for this use alone,
		// so overwriting it changes no other entry.
		*v.entry.EnvLines = environ.Lines{}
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

// explain adds a likely cause to an error about the value: a variable in it that is unset, or a value with quotes around it.
func (v *value) explain(err error) error {
	if v.literal && shellwords.IsQuoted(v.source) {
		return shellwords.Literal(v.source).Blame(err, v.lookup)
	}
	return v.expanded.Blame(err, v.lookup)
}
