package prepare

import (
	"slices"
	"sync"
	"sync/atomic"

	"tend/internal/guard"
	"tend/internal/procfile"
)

// A claim is a folder that some entries of a plan name in mkdir or chown. Another user's chown skips it.
type claim struct {
	uids     []uint32      // The entries run as these users.
	realPath func() string // realPath resolves the links only when it is called, as the folder may be on a dead mount.
}

// A planClaims holds all the claims of a plan, by absolute path.
type planClaims struct {
	plan   *procfile.Plan
	byPath map[string]*claim
}

// lastClaims caches the result of claimsOf, so that each chown does not evaluate every entry again.
var lastClaims atomic.Pointer[planClaims]

func claimsOf(plan *procfile.Plan) map[string]*claim {
	if last := lastClaims.Load(); last != nil && last.plan == plan {
		return last.byPath
	}
	claims := map[string]*claim{}
	areAllKnown := true
	for _, e := range plan.Declared {
		if len(e.Folders) == 0 {
			continue
		}
		for n := 1; n <= max(e.Count, 1); n++ {
			s := newSetup(plan, e, n)
			s.listFolders()
			areAllKnown = areAllKnown && s.Errors == nil // After an error the claims are not cached, as a missing env file may yet be written.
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

// realPath resolves the links in a path, even if the end of the path does not exist yet.
func realPath(path string) string {
	w, _, _ := guard.WalkTo(path, true) // After an error, the rest of the path is left unresolved.
	defer w.Release()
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
