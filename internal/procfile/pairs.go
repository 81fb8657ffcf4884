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

// pairs reads a list of key:value, and calls add for each pair. add returns the key's canonical form, so that two spellings of
// one key are refused as a repeat. example is a valid pair, for the error message.
func (v *value) pairs(example string, add func(key, value string) string) {
	items := splitList(v.text())
	seen := map[string]bool{}
	for i := 0; i < len(items); i++ {
		key, value, ok := strings.Cut(items[i], ":")
		if ok && value == "" && i+1 < len(items) { // A blank follows the colon, so the value is the next item.
			i++
			value = items[i]
		}
		if key == "" || value == "" {
			v.fail("%s is not a pair such as %s", v.shown(items[i]), example)
			return
		}
		canonical := add(key, value)
		if seen[canonical] {
			v.fail("%s is given twice; keep one", v.shown(key))
		}
		seen[canonical] = true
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

// outcomeWords are the keys of on-exit that stand for no single exit code.
var outcomeWords = []string{"timeout", "signal", "default"}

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
		if !environ.IsName(name) || unicode.IsDigit(rune(name[0])) || slices.Contains(outcomeWords, name) {
			v.fail("%s cannot name an exit code; write a name of your own first, as in database_error:1", v.shown(name))
		}
		v.plan.exitCodes[name] = v.exitCode(code)
		return name
	})
}

// addJobActions reads on-exit. It adds to a copy of OnExit, as other entries may share the map.
func (v *value) addJobActions() {
	if v.isNone() {
		v.entry.OnExit = map[string]beanstalk.Action{}
		return
	}
	v.entry.OnExit = maps.Clone(v.entry.OnExit)
	v.pairs("2:release", func(word, action string) string {
		outcome := strings.ToLower(word)
		code, isNamed := v.plan.exitCodes[outcome]
		switch {
		case isNamed:
			outcome = strconv.Itoa(code)
		case outcome == "0":
			if !strings.EqualFold(action, "delete") {
				v.fail("exit 0 always deletes the job; write 0:delete to have it do so after a stop signal too")
			}
		case unicode.IsDigit(rune(outcome[0])):
			outcome = strconv.Itoa(v.exitCode(word))
		case !slices.Contains(outcomeWords, outcome):
			known := slices.AppendSeq(slices.Clone(outcomeWords), maps.Keys(v.plan.exitCodes))
			v.fail("%s is not named in exit-codes%s", v.shown(word), phrase.Hint(outcome, known))
		}
		v.entry.OnExit[outcome] = oneOf(v, action, beanstalk.Delete, beanstalk.Release, beanstalk.Bury)
		return outcome
	})
}
