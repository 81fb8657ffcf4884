// Package phrase fits values into one-line messages, and finds what a mistyped
// word was meant to be. It knows nothing of tend.
package phrase

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"
	"unicode"
)

// List joins up to eight names with commas. If there are more, it ends with their count, as in "and 3 more".
func List(names []string) string {
	const few = 8
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}

// OneLine makes another program's text safe to put in a notice: each run of blanks, line breaks and control characters becomes
// one space, and invalid UTF-8 becomes "?".
func OneLine(text string) string {
	words := strings.FieldsFunc(text, func(c rune) bool { return unicode.IsSpace(c) || unicode.IsControl(c) })
	return strings.ToValidUTF8(strings.Join(words, " "), "?")
}

// HidePasswords returns text with *** for the password of each URL in it. A password may
// hold anything, so it is taken to end at the word's last @. A password that is just a variable,
// such as $PASS, is not hidden.
func HidePasswords(text string) string {
	words := strings.SplitAfter(text, " ")
	for i, word := range words {
		scheme, rest, _ := strings.Cut(word, "://")
		userinfo := rest[:max(strings.LastIndexByte(rest, '@'), 0)]
		user, password, _ := strings.Cut(userinfo, ":")
		if password != "" && !isVariable(password) {
			words[i] = scheme + "://" + user + ":***" + rest[len(userinfo):]
		}
	}
	return strings.Join(words, "")
}

func isVariable(text string) bool {
	return strings.HasPrefix(text, "$") && strings.Trim(text, "${}ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == ""
}

// Duration rounds a duration for a message: to 1 ms below a second, to 100 ms below a minute, and otherwise to a second.
func Duration(d time.Duration) time.Duration {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond)
	case d < time.Minute:
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Second)
}

// Zone returns the name of t's time zone, such as Europe/Berlin. For the system's local zone it returns the abbreviation, such
// as CET, as /etc/localtime holds no name.
func Zone(t time.Time) string {
	if t.Location() == time.Local {
		return t.Format("MST")
	}
	return t.Location().String()
}

// WithoutPath returns the cause inside an *fs.PathError, and any other error as it is. The path is dropped because it may hold
// a variable's value, which may be secret.
func WithoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
