package procfile

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"tend/internal/beanstalk"
	"tend/internal/environ"
	"tend/internal/linux"
	"tend/internal/phrase"
)

// pairs reads a list of key:value. each returns what the key stands for, which
// must not repeat.
func (v *value) pairs(example string, each func(key, value string) string) {
	items, seen := splitList(v.text()), map[string]bool{}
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

func (v *value) addSignalActions() {
	v.pairs("WINCH:stop", func(name, action string) string {
		sig := v.signal(name)
		if !linux.Receivable(sig) {
			v.fail("tend cannot act on %s; choose another signal", linux.SignalName(sig))
		}
		v.plan.OnSignal[sig] = oneOf(v, action, Stop, Kill, Reload, Forward, Ignore)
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

func (v *value) addExitCodes() {
	v.pairs("database_error:1", func(name, code string) string {
		name = strings.ToLower(name)
		if !environ.IsName(name) || unicode.IsDigit(rune(name[0])) || slices.Contains(otherEnds, name) {
			v.fail("%s cannot name an exit code; write a name of your own first, as in database_error:1", v.shown(name))
		}
		v.plan.exitCodes[name] = v.exitCode(code)
		return name
	})
}

// addJobActions puts pairs on top of a copy of the entry's, which others may share.
func (v *value) addJobActions() {
	if v.isNone() {
		v.entry.OnExit = map[string]beanstalk.Action{}
		return
	}
	v.entry.OnExit = maps.Clone(v.entry.OnExit)
	v.pairs("2:release", func(word, action string) string {
		end := strings.ToLower(word)
		if code, ok := v.plan.exitCodes[end]; ok {
			end = strconv.Itoa(code)
		} else if end == "0" && !strings.EqualFold(action, "delete") {
			v.fail("exit 0 always deletes the job; write 0:delete to have it do so after a stop signal too")
		} else if end != "0" && unicode.IsDigit(rune(end[0])) {
			end = strconv.Itoa(v.exitCode(word))
		} else if end != "0" && !slices.Contains(otherEnds, end) {
			known := slices.AppendSeq(slices.Clone(otherEnds), maps.Keys(v.plan.exitCodes))
			v.fail("%s is not named in exit-codes%s", v.shown(word), phrase.Hint(end, known))
		}
		v.entry.OnExit[end] = oneOf(v, action, beanstalk.Delete, beanstalk.Release, beanstalk.Bury)
		return end
	})
}
