package prepare

import (
	"slices"
	"sync"
	"sync/atomic"

	"tend/internal/guard"
	"tend/internal/procfile"
)

// A claim is a folder that entries of a plan name in mkdir or chown, with the users of those entries. A
// chown for any other user skips that folder.
type claim struct {
	uids []uint32 // The entries run as these users.
	// realPath returns the folder's path with its links resolved. It is a function so that the folder, which may be on a
	// dead mount, is touched only when needed.
	realPath func() string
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

// othersFolders returns the real paths of the folders that other users' entries name in mkdir or chown, and that no
// entry of this user names. A chown skips them.
func (s *setup) othersFolders() (theirs []string) {
	for _, c := range claimsOf(s.plan) {
		if !slices.Contains(c.uids, s.Account.UID()) {
			theirs = append(theirs, c.realPath())
		}
	}
	return theirs
}
