package prepare

import (
	"slices"
	"sync"
	"sync/atomic"

	"tend/internal/guard"
	"tend/internal/procfile"
)

// A claim is a folder that some entries of a plan name.
type claim struct {
	uids     []uint32      // These are the entries' users.
	realPath func() string // This resolves the links when it is first asked to, as the folder may be on a dead mount.
}

// planClaims are those of a plan, by absolute path.
type planClaims struct {
	plan   *procfile.Plan
	byPath map[string]*claim
}

// lastClaims keeps the cost of a plan's chowns linear in its entries.
var lastClaims atomic.Pointer[planClaims]

func claimsOf(plan *procfile.Plan) map[string]*claim {
	if last := lastClaims.Load(); last != nil && last.plan == plan {
		return last.byPath
	}
	claims, areAllKnown := map[string]*claim{}, true
	for _, e := range plan.Declared {
		for n := 1; len(e.Folders) > 0 && n <= max(e.Count, 1); n++ {
			s := newSetup(plan, e, n)
			s.listFolders()
			areAllKnown = areAllKnown && s.Errors == nil // An env file may yet be written.
			for _, f := range s.folders {
				path := guard.Absolute(f.path)
				if claims[path] == nil {
					claims[path] = &claim{realPath: sync.OnceValue(func() string { return realPath(path) })}
				}
				if c := claims[path]; !slices.Contains(c.uids, s.Account.UID()) {
					c.uids = append(c.uids, s.Account.UID())
				}
			}
		}
	}
	if areAllKnown {
		lastClaims.Store(&planClaims{plan, claims})
	}
	return claims
}

// realPath returns a path with no link in it, also if its end is yet to be made.
func realPath(path string) string {
	w, _, _ := guard.WalkTo(path, true) // After an error the rest stays as it is written.
	defer w.Close()
	return w.Target()
}

// othersFolders returns the real paths of the folders that only entries of other users name.
func (s *setup) othersFolders() (theirs []string) {
	for _, c := range claimsOf(s.plan) {
		if !slices.Contains(c.uids, s.Account.UID()) {
			theirs = append(theirs, c.realPath())
		}
	}
	return theirs
}
