package cronexpr

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // A scratch image has no zone files.

	"tend/internal/guard"
)

// LoadZone returns the zone that a value of TZ names: a zone of the IANA
// database, a zone file, or a POSIX rule such as CST-8. The empty name is the
// system's own zone.
func LoadZone(name string) (*time.Location, error) {
	name = strings.TrimPrefix(name, ":")
	if name == "" {
		return time.Local, nil
	}
	if name[0] == '/' {
		zone, err := loadZoneFile(name)
		if err != nil {
			return nil, fmt.Errorf("time zone %s: %w", name, err)
		}
		return zone, nil
	}
	if zone, err := time.LoadLocation(name); err == nil {
		return zone, nil
	}
	if zone := posixZone(name); zone != nil {
		return zone, nil
	}
	if nearest := nearestZone(name); nearest != "" {
		return nil, fmt.Errorf("unknown time zone %q; did you mean %q?", name, nearest)
	}
	return nil, fmt.Errorf("unknown time zone %.80q; write a name such as Europe/Berlin, America/New_York or UTC", name)
}

// maxZoneFile is the most bytes that loadZoneFile reads, which is far more than any real zone file has.
const maxZoneFile = 1 << 20

// loadZoneFile reads a TZif file. It refuses a pipe or a device, which could
// keep it waiting for ever.
func loadZoneFile(path string) (*time.Location, error) {
	data, err := guard.ReadPath(path, maxZoneFile)
	if err != nil && err != guard.ErrNotRegular {
		return nil, err
	}
	zone, err := time.LoadLocationFromTZData(path, []byte(data))
	if err != nil {
		return nil, errors.New("not a zone file")
	}
	return zone, nil
}

// posixZone returns the zone of a POSIX rule such as CST-8, or nil if rule is not valid. Package time reads such a rule only as
// the footer of a TZif file, so posixZone builds a minimal file with the rule as its footer. The file's only other offset has
// an empty name, so an empty name in the result means that package time could not read the rule.
func posixZone(rule string) *time.Location {
	// A rule with a character such as / before its first comma is refused here. Package time allows any byte in a rule's zone name,
	// and so would read the unknown zone Etc/GMT+15 as a rule.
	names, _, _ := strings.Cut(rule, ",")
	if strings.Trim(strings.ToLower(names), "abcdefghijklmnopqrstuvwxyz0123456789+-:<>") != "" {
		return nil
	}
	const (
		header = "TZif2" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
		none   = "\x00\x00\x00\x00"
		one    = "\x00\x00\x00\x01"
		// The file has no indicators, leap seconds or transitions, one offset and one byte of names.
		counts = none + none + none + none + one + one
		// The offset is 0, is not daylight saving, and has the name at index 0.
		utc       = none + "\x00" + "\x00"
		emptyName = "\x00"
		section   = header + counts + utc + emptyName
	)
	zone, err := time.LoadLocationFromTZData(rule, []byte(section+section+"\n"+rule+"\n"))
	if err != nil {
		return nil
	}
	if name, offset := time.Unix(0, 0).In(zone).Zone(); name == "" || max(offset, -offset) > oneDay {
		return nil
	}
	return zone
}

// nearestZone returns the name of a zone that differs from name only in case or by one typo, or "" if there is none. The
// built-in zone data cannot be listed, so it tries to load each possible correction.
func nearestZone(name string) string {
	if len(name) > 40 {
		return ""
	}
	titled := []byte(strings.ToLower(strings.ReplaceAll(name, " ", "_")))
	for i, c := range titled {
		if 'a' <= c && c <= 'z' && (i == 0 || titled[i-1] == '/' || titled[i-1] == '_') {
			titled[i] -= 'a' - 'A'
		}
	}
	guesses := []string{string(titled), strings.ToUpper(name)}
	for i := range titled {
		head, tail := string(titled[:i]), string(titled[i+1:])
		guesses = append(guesses, head+tail)
		if tail != "" {
			guesses = append(guesses, head+tail[:1]+string(titled[i])+tail[1:])
		}
		for _, c := range "abcdefghijklmnopqrstuvwxyz_/" {
			guesses = append(guesses, head+string(c)+tail, head+string(titled[i])+string(c)+tail)
		}
	}
	for _, guess := range guesses {
		if _, err := time.LoadLocation(guess); err == nil && guess != "" {
			return guess
		}
	}
	return ""
}
