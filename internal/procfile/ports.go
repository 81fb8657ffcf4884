package procfile

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"tend/internal/shellwords"
)

var errBadPort = errors.New("$PORT is not a number from 1 to 65535; correct it, or give --port")

// PortOf returns the PORT that tend gives to instance n, or 0 for none.
func (e *Entry) PortOf(n int) int {
	switch {
	case e.Port == 0 || !e.needsPort && max(e.Count, n) == 1:
		return 0
	case e.Listen != nil: // The instances share one socket.
		return e.Port
	}
	return e.Port + n - 1
}

// assignPorts sets Port for the entries that have no port setting. web gets the base port, which is base, or else $PORT, or
// else 5000. Each other entry that mentions $PORT gets the first of base, base+100, base+200 and so on that starts a block of
// 100 ports in which no other entry has one.
func (b *builder) assignPorts(base int) {
	baseIsBad := false
	if text := strings.TrimSpace(b.plan.Env.Get("PORT")); base == 0 && text != "" {
		base, _ = strconv.Atoi(text)
		baseIsBad = base < 1 || base > 65535
	}
	base = cmp.Or(base, 5000)
	var holders []*draft
	hold := func(d *draft, port int) {
		d.Port = port
		holders = append(holders, d)
		if d.PortOf(max(d.Count, 1)) > 65535 {
			b.problem(d.place, "its ports would pass 65535; set a lower port")
		}
	}
	var asking []*draft
	for _, d := range b.drafts {
		switch {
		case d.Port != 0:
			hold(d, d.Port)
		case d.Name != "web" && !d.needsPort:
		case baseIsBad && (d.needsPort || d.Count > 1):
			b.problem(d.place, "%v", shellwords.Variable("PORT").Blame(errBadPort, b.plan.Env.Lookup))
		case baseIsBad:
		case d.Name == "web":
			hold(d, base)
		default:
			asking = append(asking, d)
		}
	}
	isTaken := func(first, count int) bool {
		return slices.ContainsFunc(holders, func(h *draft) bool { return h.Port < first+count && first < h.Port+max(h.Count, 1) })
	}
	port := base
	for _, d := range asking {
		for port <= 65535 && isTaken(port, max(d.Count, 100)) {
			port += 100
		}
		hold(d, port)
	}
}
