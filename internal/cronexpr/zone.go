package cronexpr

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // a scratch image has no zone files
)

// nearestZones spares the search when one mistyped zone is every entry's default.
var nearestZones sync.Map

// LoadZone returns the zone that a value of TZ names: a zone of the IANA
// database or a zone file. The empty name is the system's own zone.
func LoadZone(name string) (*time.Location, error) {
	name = strings.TrimPrefix(name, ":")
	if name == "" {
		return time.Local, nil
	}
	if name[0] == '/' {
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("time zone: %w", err)
		}
		return time.LoadLocationFromTZData(name, data)
	}
	if zone, err := time.LoadLocation(name); err == nil {
		return zone, nil
	}
	nearest, ok := nearestZones.Load(name)
	if !ok {
		nearest = nearestZone(name)
		nearestZones.Store(name, nearest)
	}
	if nearest != "" {
		return nil, fmt.Errorf("unknown time zone %q; did you mean %q?", name, nearest)
	}
	return nil, fmt.Errorf("unknown time zone %q; write a name such as Europe/Berlin, America/New_York or UTC", name)
}

// nearestZone returns a zone that is one slip away from name. The built-in
// data cannot be listed, so the slips are tried instead.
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
