package prepare

import (
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"tend/internal/guard"
	"tend/internal/procfile"
)

// claims maps the absolute path of each folder that a plan names in mkdir or chown to the users of the entries that name it.
// A chown for any other user skips that folder.
type claims map[string][]uint32

// A planClaims holds all the claims of a plan.
type planClaims struct {
	plan *procfile.Plan
	claims
}

// lastClaims caches the result of claimsOf, so that each chown does not evaluate every entry again.
var lastClaims atomic.Pointer[planClaims]

func claimsOf(plan *procfile.Plan) claims {
	if last := lastClaims.Load(); last != nil && last.plan == plan {
		return last.claims
	}
	all := claims{}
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
				if path := guard.Absolute(f.path); !slices.Contains(all[path], s.Account.UID()) {
					all[path] = append(all[path], s.Account.UID())
				}
			}
		}
	}
	if areAllKnown {
		lastClaims.Store(&planClaims{plan, all})
	}
	return all
}

// onlyOfOthers returns a function that reports whether a folder is claimed, and not by the user uid. It goes by a folder's
// id, as a link or a bind mount gives a folder a second path. The paths are looked up only when needed, since they may be
// many, or on a dead mount.
func (all claims) onlyOfOthers(uid uint32) func(guard.FileID) bool {
	own := sync.OnceValue(func() map[guard.FileID]bool { return all.idsWhere(uid, true) })
	others := sync.OnceValue(func() map[guard.FileID]bool { return all.idsWhere(uid, false) })
	return func(id guard.FileID) bool { return others()[id] && !own()[id] }
}

// idsWhere returns the ids of the existing folders whose path the user uid claims, or does not claim.
func (all claims) idsWhere(uid uint32, isClaimant bool) map[guard.FileID]bool {
	ids := map[guard.FileID]bool{}
	for path, uids := range all {
		var stat unix.Stat_t
		if slices.Contains(uids, uid) == isClaimant && unix.Stat(path, &stat) == nil {
			ids[guard.IDOf(&stat)] = true
		}
	}
	return ids
}
