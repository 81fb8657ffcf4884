package procfile

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"tend/internal/cronexpr"
	"tend/internal/environ"
	"tend/internal/phrase"
	"tend/internal/shellwords"
)

// A document is one Procfile, cut into its entries and settings, with their values still as text.
type document struct {
	name     string
	settings []assignment // settings are the lines before the first entry: defaults, and settings of the whole file.
	entries  []*declaration

	defaults    *defaults // The file's entries inherit these. They are nil if it has no entries.
	addsEntries bool      // The file declares an entry that no earlier file has.
	amended     int       // This counts the entries that the file has amended so far.
}

// A declaration is an entry as written.
type declaration struct {
	place
	header, command string
	indent          int
	settings        []assignment
}

// An assignment is a setting as written in a file, a variable or a flag.
type assignment struct {
	place
	*Setting
	text    string
	literal bool // The text comes from a flag or a variable, and so is not expanded again.

	// If isDefault or isAmended is true, a setting that does not fit the entry's kind is ignored, and not refused.
	isDefault bool // The setting is a default in a file that amends the entry.
	isAmended bool // The setting was written before a later file amended the entry, and perhaps changed its kind.
}

// readDocument cuts a Procfile into entries and settings. names is the set of the names of the entries in earlier files, and
// readDocument adds the names in this file to it.
func (b *builder) readDocument(name, text string, names map[string]bool) *document {
	doc := &document{name: name}
	var last *declaration
	// disabled is the place of an entry that is commented out, until the next real entry. A setting indented under it is refused,
	// as it would otherwise go to the wrong entry.
	var disabled place
	disabledIndent := 0
	for number, line := range logicalLines(text, names) {
		if len(b.problems) > maxProblems {
			break
		}
		trimmed := strings.TrimSpace(line)
		indent := strings.Index(line, trimmed)
		at := b.newPlace(fmt.Sprint(name, ":", number))
		at.text = trimmed
		i := separator(trimmed)
		words := strings.Fields(trimmed)
		switch {
		case trimmed[0] == '#' || strings.HasPrefix(trimmed, "//"):
			disabled, disabledIndent = at, indent
			continue
		case words[0] == "env" && len(words) > 1 && startsUpper(words[1]):
			// The line is env NAME=value, which lacks the first =. The problem does not quote it, as it may hold a secret.
			b.problem(b.newPlace(at.where), "write a variable as env = NAME=value")
			continue
		case startsWithSchedule(trimmed):
			b.problem(at, crontabAdvice)
			continue
		case i < 0:
			b.problem(at, `neither "name: command" nor "key = value"; if it goes on from the line above, end that one with \`)
			continue
		}
		left, right := strings.TrimSpace(trimmed[:i]), trimmed[i+1:]
		if trimmed[i] == ':' {
			key := strings.ReplaceAll(left, "_", "-")
			underEntry := last != nil && indent > last.indent
			if findSetting(key) != nil && (underEntry || strings.Contains(left, "-")) {
				at.text = left + ":"
				b.problem(at, "a setting takes =, not a colon; write %s = …", key)
				continue
			}
			disabled = place{}
			last = &declaration{place: at, header: left, command: right, indent: indent}
			doc.entries = append(doc.entries, last)
			continue
		}
		a := assignment{place: at, Setting: findSetting(left), text: right}
		if a.Setting == nil || a.Key == "env" || a.Key == "secret" {
			a.place.text = left + " = …"
		}
		if a.Setting != nil && left == strings.ToUpper(left) && len(left) == i {
			b.note(fmt.Sprintf("%s: read %s= as the setting %s; to set a variable, write env = %[2]s=…", at.where, left, a.Key))
		}
		switch {
		case disabled.where != "" && indent > disabledIndent:
			b.problem(a.place, "this setting stands under the entry that is commented out at %s; comment it out too, or indent that comment", disabled.where)
		case a.Setting == nil:
			b.problem(a.place, "%s", unknownKey(left))
		case last == nil:
			doc.settings = b.addSetting(doc.settings, a)
		case !a.ForEntries():
			b.problem(a.place, "%s holds for the whole file; move it above the first entry", a.Key)
		case indent == 0:
			b.problem(a.place, "indent this setting to give it to the entry above, or move it above the first entry to give it to all")
		default:
			last.settings = b.addSetting(last.settings, a)
		}
	}
	user, setsUser := lastOf(doc.settings, "user")
	if setsUser && last == nil && disabled.order > user.order {
		b.problem(user.place, "the entries of this file are commented out, as at %s, so this would hold for those of all files; comment it out too, or remove those", disabled.where)
	}
	for _, decl := range doc.entries {
		h, _ := parseHeader(decl.header) // declare reports the error.
		names[h.name] = true
	}
	return doc
}

func (b *builder) addSetting(to []assignment, a assignment) []assignment {
	if earlier, ok := lastOf(to, a.Key); ok && !a.repeats {
		b.problem(a.place, "%s is set at %s already; keep one line", a.Key, earlier.where)
		return to
	}
	return append(to, a)
}

// unknownKey returns the message for a key that is no setting, with a hint at what may be meant.
func unknownKey(key string) string {
	hint := phrase.Hint(key, SettingKeys())
	switch {
	case strings.HasPrefix(key, "-") || !environ.IsName(key):
		hint = `; an entry is "name: command", and a line goes on to the next when it ends with \`
	case key == "count" || key == "schedule" || key == "cron":
		hint = "; a count and a schedule go before the colon, as in name[x2][@0 3 * * *]: command"
	case key == "nice" || key == "ionice":
		hint = fmt.Sprintf("; put %s at the start of the command", key)
	case key == "ulimit":
		hint = "; write the command as ulimit … && exec PROGRAM"
	case hint == "" && key == strings.ToUpper(key):
		hint = fmt.Sprintf("; to set a variable, write env = %.60s=…", key)
	case hint == "":
		hint = "; tend help start lists the settings"
	}
	return fmt.Sprintf("unknown setting %.60q%s", key, hint)
}

// separator returns the index of the first : or = outside brackets and braces, which ends an entry's header or a setting's key.
// It returns -1 if a comment comes first. If it finds neither, it returns the index of any colon, or else -1.
func separator(line string) int {
	depth := 0
	for i, c := range []byte(line) {
		switch {
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		case depth <= 0 && (c == ':' || c == '='):
			return i
		case shellwords.StartsComment(line, i):
			return -1
		}
	}
	return strings.IndexByte(line, ':') // A colon inside an unclosed bracket still makes the line an entry, so that parseHeader reports the bracket.
}

const crontabAdvice = "a schedule goes before the colon; write name[@0 3 * * *]: command"

// startsWithSchedule reports whether text starts with the five fields of a line of a crontab.
func startsWithSchedule(text string) bool {
	words := strings.Fields(text)
	if len(words) < 6 || strings.Trim(words[0], "0123456789*/,-") != "" {
		return false
	}
	_, err := cronexpr.Parse(strings.Join(words[:5], " "))
	return err == nil
}

// looksLikeEntry reports whether text that need not be an entry, such as a comment, looks like one.
// It is stricter than the grammar: "web[x2]: cmd" passes, and "app:wsgi" does not.
func looksLikeEntry(text string) bool {
	head, _, ok := strings.Cut(text, ": ")
	if !ok || strings.HasPrefix(head, "-") {
		return false
	}
	_, err := parseHeader(head)
	return err == nil
}

func startsUpper(word string) bool { return 'A' <= word[0] && word[0] <= 'Z' }

// proseLabels are the words that start a comment such as "# note: text", which would otherwise look like an entry.
var proseLabels = []string{"note", "todo", "fixme", "see", "why", "warning", "example", "default", "renovate"}

// hidesEntry reports whether a comment is an entry that has been commented out, and not prose. A comment of the form "# name:",
// with no command, counts only if the name is in names, which has the entries of earlier files.
func hidesEntry(comment string, names map[string]bool) bool {
	text := strings.TrimLeft(comment, "#/ \t")
	label, _, _ := strings.Cut(text, ":")
	if h, err := parseHeader(label); err == nil && text == label+":" {
		return names[h.name]
	}
	return looksLikeEntry(text) && !startsUpper(text) && !slices.Contains(proseLabels, label)
}

// logicalLines yields each line that is not blank, joined with the lines that continue it after a backslash, and with the
// number of its first line. It drops comments, except for those that are an entry commented out: see hidesEntry.
func logicalLines(text string, names map[string]bool) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var joined strings.Builder
		var quote byte
		var first int
		var continues, afterComment bool
		for i, line := range strings.Split(text+"\n\n", "\n") {
			trimmed := strings.TrimSpace(line)
			comment := quote == 0 && strings.HasPrefix(trimmed, "#") ||
				!continues && strings.HasPrefix(trimmed, "//")
			if comment && continues {
				afterComment = !strings.HasSuffix(trimmed, `\`)
				continue
			}
			// A line that looks like a setting or an entry starts a new logical line even after a backslash, unless a quote is open.
			// Otherwise a backslash that an edit has left behind would swallow it.
			words := strings.Fields(trimmed)
			isSetting := len(words) > 1 && words[1][0] == '=' && findSetting(words[0]) != nil
			isEntry := strings.HasPrefix(line, trimmed) && (afterComment || looksLikeEntry(line))
			if !continues || quote == 0 && (isSetting || isEntry) {
				if strings.TrimSpace(joined.String()) != "" {
					if !yield(first, joined.String()) {
						return
					}
				}
				joined.Reset()
				first, quote = i+1, 0
			}
			continues, afterComment = false, false
			if !comment {
				continues, quote = endsInBackslash(trimmed, quote)
				if continues {
					line = line[:strings.LastIndexByte(line, '\\')]
				} else {
					quote = 0
				}
				joined.WriteString(line)
			} else if hidesEntry(trimmed, names) {
				joined.WriteString(line)
			}
		}
	}
}

// endsInBackslash reports whether line ends in a backslash that is neither
// escaped nor in a comment. It takes the quote that is open before the line, and returns the one that is open after it.
func endsInBackslash(line string, quote byte) (bool, byte) {
	for i := 0; i < len(line); i++ {
		c := line[i]
		switch {
		case c == '\\' && i == len(line)-1:
			return true, quote
		case c == '\\' && quote != '\'':
			i++
		case c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote == 0 && shellwords.StartsComment(line, i):
			return false, 0
		}
	}
	return false, quote
}
