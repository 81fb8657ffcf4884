package procfile

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"tend/internal/beanstalk"
	"tend/internal/linux"
	"tend/internal/phrase"
)

// pairs reads a list of key:value. each returns what the key stands for, which
// must not repeat.
func (v *value) pairs(example string, each func(key, value string) string) {
	items, seen := v.list(), map[string]bool{}
	for i := 0; i < len(items); i++ {
		key, value, ok := strings.Cut(items[i], ":")
		if ok && value == "" && i+1 < len(items) { // a blank after the colon
			i++
			value = items[i]
		}
		if key == "" || value == "" {
			v.fail("%s is not a pair such as %s", v.shown(items[i]), example)
			return
		}
		meaning := each(key, value)
		if seen[meaning] {
			v.fail("%s is given twice; keep one", v.shown(key))
		}
		seen[meaning] = true
	}
}

func (v *value) signalActions(into map[syscall.Signal]SignalAction) {
	v.pairs("WINCH:stop", func(name, action string) string {
		sig := v.signal(name)
		if !linux.Receivable(sig) {
			v.fail("tend cannot act on %s; choose another signal", linux.SignalName(sig))
		}
		into[sig] = oneOf(v, action, Stop, Kill, Reload, Forward, Ignore)
		return linux.SignalName(sig)
	})
}

var otherEnds = []string{"timeout", "signal", "default"}

func (v *value) exitCode(word string) int {
	code, err := strconv.ParseUint(word, 10, 8)
	if err != nil || code == 0 {
		v.fail("%s is not an exit code from 1 to 255", v.shown(word))
	}
	return int(code)
}

func (v *value) exitCodes(into map[string]int) {
	v.pairs("database_error:1", func(name, code string) string {
		name = strings.ToLower(name)
		if !isName(name) || unicode.IsDigit(rune(name[0])) || slices.Contains(otherEnds, name) {
			v.fail("%s cannot name an exit code; write a name of your own first, as in database_error:1", v.shown(name))
		}
		into[name] = v.exitCode(code)
		return name
	})
}

// jobActions returns earlier, which it leaves as it is, with these pairs on top.
func (v *value) jobActions(earlier map[string]beanstalk.Action, names map[string]int) map[string]beanstalk.Action {
	into := map[string]beanstalk.Action{}
	if saysNone(v.source) {
		return into
	}
	maps.Copy(into, earlier)
	v.pairs("2:release", func(word, action string) string {
		end := strings.ToLower(word)
		if code, ok := names[end]; ok {
			end = strconv.Itoa(code)
		} else if unicode.IsDigit(rune(end[0])) {
			end = strconv.Itoa(v.exitCode(word))
		} else if !slices.Contains(otherEnds, end) {
			known := slices.AppendSeq(slices.Clone(otherEnds), maps.Keys(names))
			v.fail("%s is not named in exit-codes%s", v.shown(word), phrase.Hint(end, known))
		}
		into[end] = oneOf(v, action, beanstalk.Delete, beanstalk.Release, beanstalk.Bury)
		return end
	})
	return into
}
