package procfile

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"tend/internal/environ"
	"tend/internal/linux"
)

const maxNameLength = 64

// A header is what stands before an entry's colon, with variables unexpanded.
type header struct {
	name           string
	count          string // count is the 2 of [x2].
	schedule       string // schedule is the @daily of [@daily].
	countWasInName bool   // The count was cut from the end of the name, as in jobx2.
}

// parseHeader splits a header such as name[x2][@daily] into its name, count and schedule. Brackets may be left out, as in
// name@daily. A count that is joined to the name, as in jobx2, stays in the name, for cutCountFromName to cut.
func parseHeader(text string) (h header, err error) {
	if strings.Count(text, "[") != strings.Count(text, "]") {
		return h, errors.New("a bracket is never closed; write name[x2][@0 3 * * *]: command")
	}
	end := strings.IndexFunc(text+" ", func(c rune) bool { return c == '[' || c == '@' || unicode.IsSpace(c) })
	h.name = text[:end]
	if !environ.IsName(h.name) || len(h.name) > maxNameLength {
		return header{}, fmt.Errorf(`%.70q is not a name; use up to %d ASCII letters, digits, "_", "-" and "."`, h.name, maxNameLength)
	}
	for piece := range strings.FieldsFuncSeq(text[end:], func(c rune) bool { return c == '[' || c == ']' }) {
		at := strings.IndexByte(piece+"@", '@')
		count := strings.TrimSpace(piece[:at])
		schedule := strings.TrimSpace(piece[at:])
		switch {
		case count != "" && (len(count) < 2 || count[0] != 'x' && count[0] != 'X'):
			return h, fmt.Errorf(`%.40q is neither a count nor a schedule; write %s[x2] or %[2]s[@0 3 * * *], or end the line above with \ if this one goes on from it`, count, h.name)
		case count != "" && h.count != "", schedule != "" && h.schedule != "":
			return h, errors.New("an entry takes one count and one schedule; write a second entry for the other")
		case count != "":
			h.count = strings.TrimSpace(count[1:])
		}
		h.schedule += schedule
	}
	return h, nil
}

// cutCountFromName cuts a count from the end of the name, as in jobx2. It fails if the ending may well be part of the name, as in nginx2.
func (h header) cutCountFromName(command string) (header, error) {
	stem := strings.TrimRight(h.name, "0123456789")
	if h.count != "" || stem == h.name || len(stem) < 2 || stem[len(stem)-1] != 'x' {
		return h, nil
	}
	name, count := stem[:len(stem)-1], h.name[len(stem):]
	n, _ := strconv.Atoi(count)
	isUnlikely := n <= 1 || len(count) >= 3
	isOwnWord := strings.ContainsAny(name[len(name)-1:], "-_.") // In build-x86, x86 is a word of its own.
	isInCommand := strings.Contains(strings.ToLower(command), strings.ToLower(stem))
	if isUnlikely || isOwnWord || isInCommand {
		return h, fmt.Errorf("x%s may be a count or part of the name; write %s[x%[1]s] or %[3]s[x1]", count, name, h.name)
	}
	h.name, h.count = name, count
	h.countWasInName = true
	return h, nil
}

// scheduleExpression turns a header's schedule into a cron expression. The header's @
// may also be the @ of a macro, so job@daily is the same as job@@daily.
func scheduleExpression(text string) string {
	expr := strings.TrimSpace(strings.TrimPrefix(text, "@"))
	if expr != "" && unicode.IsLetter(rune(expr[0])) && !strings.Contains(expr, "=") {
		return "@" + expr
	}
	return expr
}

// ParseCount reads a number of instances: digits, cpu or a boolean.
func ParseCount(text string) (int, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "cpu") {
		return min(linux.CPUs(), MaxInstances), nil
	}
	on, isBool := ParseBool(text)
	if on {
		return 1, nil
	}
	if isBool || text == "" {
		return 0, nil
	}
	n, err := strconv.ParseUint(text, 10, 64)
	switch {
	case n > MaxInstances:
		return 0, fmt.Errorf("over the limit of %d instances", MaxInstances)
	case err != nil:
		return 0, errors.New("not a count; write a whole number, cpu, true or false")
	}
	return int(n), nil
}
