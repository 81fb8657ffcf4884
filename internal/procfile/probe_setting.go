package procfile

import (
	"errors"
	"slices"
	"strings"

	"tend/internal/environ"
	"tend/internal/shellwords"
)

// probe reads the value of ready or health, and returns nil for none. Unlike most settings, a probe may hold variables even if
// it comes from a flag or a TEND_ variable, as it is expanded for each instance.
func (v *value) probe() *Probe {
	v.literal = false
	if words := strings.Fields(v.source); len(words) > 0 && strings.EqualFold(words[0], "exec") {
		return v.execProbe(strings.TrimSpace(v.source))
	}
	if v.isNone() {
		return nil
	}
	target := v.parse(v.source)
	probe := newProbe(target)
	scheme, _, hasScheme := strings.Cut(strings.ToLower(target.String()), ":")
	if !hasScheme {
		word, _ := target.Expand(v.lookup) // checkProbe reports the error.
		probe.Notify = strings.EqualFold(word, "notify")
	} else if scheme != "file" && scheme != "unix" && !strings.Contains(scheme, " ") {
		// Words after the address are headers. A file: or unix: probe is not split into words, as its path may hold blanks.
		words := v.words("")
		if len(words) > 1 {
			probe.target = words[0]
			words = words[1:]
			for len(words) > 0 {
				words = v.addHeader(probe, words)
			}
		}
	}
	return probe
}

// execProbe reads exec COMMAND.
func (v *value) execProbe(text string) *Probe {
	command := v.command(text[len("exec"):])
	return &Probe{Shown: "exec " + command.Source, Exec: command}
}

// addHeader reads one HTTP header from the start of words, adds it to p, and returns the words that are left.
func (v *value) addHeader(p *Probe, words []shellwords.Value) (rest []shellwords.Value) {
	name, text, ok := words[0].Cut(":")
	rest = words[1:]
	if ok && text.String() == "" && len(rest) > 0 { // A blank follows the colon, so the value is the next word.
		text, rest = rest[0], rest[1:]
	}
	if !ok || !environ.IsName(name.String()) {
		v.fail(`write each header as Name:value, or as "Name: a value with blanks"`)
	}
	p.headers = extend(v, p.headers, probeHeader{name.String(), text})
	return rest
}

// isHeader reports whether a word that follows an http:// probe in after is a
// header of that probe, and not an entry or another probe.
func isHeader(word shellwords.Value) bool {
	name, rest, ok := strings.Cut(strings.ToLower(word.String()), ":")
	return ok && !strings.HasPrefix(rest, "//") && name != "tcp" && name != "unix" && name != "file"
}

// setAfter replaces what the entry waits for.
func (v *value) setAfter() {
	v.entry.After, v.entry.AfterProbes = nil, nil
	if !v.isNone() {
		v.entry.After, v.entry.AfterProbes = v.prerequisites()
	}
}

// prerequisites reads an after setting, and returns the names of entries and the probes in it. A word with a colon is a
// probe, and one without is a name, or a variable that may hold either. The word exec starts a probe that takes the rest
// of the line, unless an entry is named exec.
func (v *value) prerequisites() (names []string, probes []*Probe) {
	// last has the exec probe, and the probes whose address is a variable. They go to the end of the list, as they need the entry's
	// env files and secrets, and an earlier probe may be waiting for those files.
	var last []*Probe
	at := strings.Index(strings.ReplaceAll(" "+v.source, ",exec ", " exec "), " exec ")
	if at >= 0 && !strings.Contains(v.source[:at], "#") && !slices.Contains(namesOf(v.plan.Declared), "exec") {
		last = append(last, v.execProbe(v.source[at:]))
		v.source = v.source[:at]
	}
	words := v.words(",")
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		p := newProbe(word)
		p.inAfter = true
		if scheme, _, isProbe := word.Cut(":"); isProbe {
			for strings.EqualFold(scheme.String(), "http") && len(words) > 0 && isHeader(words[0]) {
				words = v.addHeader(p, words)
			}
			probes = extend(v, probes, p)
			continue
		}
		text, err := word.Expand(v.lookup)
		v.check(err)
		items := splitList(text)
		isOneProbe := len(items) == 1 && strings.Contains(text, ":")
		// A word is kept as one unexpanded probe if it is empty now, or if its variables give a single address or anything that
		// isList refuses. It is expanded when the entry waits, as an env file or a secret may give its URL by then.
		if text == "" || word.HasVariables() && (isOneProbe || !isList(text, v.plan.Declared)) {
			last = extend(v, []*Probe{p}, last...)
			continue
		}
		for _, item := range items {
			if strings.Contains(item, ":") {
				probes = extend(v, probes, &Probe{Shown: p.Shown, target: shellwords.Literal(item), inAfter: true})
			} else {
				names = append(names, item)
			}
		}
	}
	return unique(names), append(probes, last...)
}

// isList reports whether a variable's text is a list of entries and probes that was written for after, and not an
// address that was written for a program. A text that names an entry is a list unless it may be one URL, so that a bad
// item is refused, and does not drop the wait for that entry. A text of only http:// URLs with no path, with commas between
// them, is not a list: it names the hosts of one service, of which any may be down.
func isList(text string, entries []*Entry) bool {
	items := splitList(text)
	isEntry := func(item string) bool { return slices.Contains(namesOf(entries), item) }
	mayBeOneURL := len(items) > 0 && strings.Contains(items[0], "://") && len(strings.Fields(text)) == 1
	if !mayBeOneURL && slices.ContainsFunc(items, isEntry) {
		return true
	}
	hasOnlyHosts := strings.Contains(text, ",")
	for i, item := range items {
		scheme, rest, _ := strings.Cut(strings.ToLower(item), ":")
		// In a text with a "?", a word that names no entry may be a piece of a URL's query, which was split at a comma.
		mayBeOfAQuery := strings.Contains(text, "?") && !isEntry(item)
		isNameOrProbe := environ.IsName(item) && !mayBeOfAQuery || slices.Contains(probeSchemes, scheme)
		if !isNameOrProbe && (i == 0 || !isServiceURL(item)) {
			return false
		}
		hasOnlyHosts = hasOnlyHosts && scheme == "http" && !strings.Contains(strings.Trim(rest, "/"), "/")
	}
	return !hasOnlyHosts
}

// checkProbe records a problem if the address of a probe is bad, or is the entry's own listen socket, where a mere connection
// always succeeds. It skips a probe with variables if the entry has env files or secrets, as those files may not exist yet.
func (b *builder) checkProbe(d *draft, key string, p *Probe, lookup shellwords.Lookup) {
	hasTarget := p != nil && !p.Notify && p.Exec == nil
	if !hasTarget || len(d.EnvFiles)+len(d.Secrets) > 0 && p.HasVariables() {
		return
	}
	target, err := p.expand(lookup, nil)
	if err == nil && d.Listen != nil && target.HTTPPath == "" && sameSocket(target.Address, *d.Listen) {
		err = errors.New("tend itself holds this socket, so the probe would always pass; use notify, http or exec")
	}
	if err != nil {
		b.problem(d.placeOf(key), "%s: %v", key, err)
	}
}
