package prepare

import (
	"errors"
	"fmt"
	"slices"

	"tend/internal/guard"
	"tend/internal/procfile"
)

// This file keeps tend from giving a folder to a second owner. Processes that still run
// as the first owner would lose their files, and undoing a failed reload could not give the files back.

var errSecondOwner = errors.New("tend has given it to another user or group, and gives no folder away twice; name it for one user only, and restart the container")

// isGivenToOther reports whether this tend has given the folder that a walk has reached to a user other than uid.
// A read-only mount does not count, as no owner can be changed there.
func isGivenToOther(w *guard.Walk, uid uint32) bool {
	return w.Stat.Uid != uid && isLockedForOther(guard.IDOf(&w.Stat), uid) && !guard.IsReadOnly(w.Dir)
}

// secondOwnerError returns the error for a start whose user, uid, wants a folder that this tend has given to another user. It
// returns nil if uid is root, as root can use the folder without owning it.
func secondOwnerError(uid uint32) error {
	if uid == 0 {
		return nil
	}
	return errSecondOwner
}

// CheckOwners returns an error if a start of instance n would take files from a user to whom this tend has given them,
// so that a change can be refused before it stops anything. old is the entry as it was in oldPlan, and may be nil.
func CheckOwners(plan *procfile.Plan, e *procfile.Entry, n int, oldPlan *procfile.Plan, old *procfile.Entry) error {
	earlier := foldersGivenBy(oldPlan, old, n)
	for _, f := range foldersGivenBy(plan, e, n) {
		if err := f.checkOwner(plan, e.Name, !slices.ContainsFunc(earlier, f.equals)); err != nil {
			return fmt.Errorf("%s %s: %w", f.Action, f.Path, err)
		}
	}
	return nil
}

// foldersGivenBy returns the folders that instance n gives to a user. e may be nil.
func foldersGivenBy(plan *procfile.Plan, e *procfile.Entry, n int) []folder {
	if e == nil || len(e.Folders) == 0 {
		return nil
	}
	s := newSetup(plan, e, n)
	s.listFolders() // Errors are left for Check to report.
	return slices.DeleteFunc(s.folders, func(f folder) bool { return f.to == nil })
}

func (f folder) equals(other folder) bool {
	return f.Action == other.Action && guard.Absolute(f.path) == guard.Absolute(other.path) && *f.to == *other.to
}

// checkOwner returns errSecondOwner if this mkdir or chown would take files from a user or group to whom this tend has given
// them. isNew says that the entry did not have this folder, with this action and owner, before the change.
func (f folder) checkOwner(plan *procfile.Plan, entry string, isNew bool) error {
	w, _, err := guard.WalkTo(f.path, true)
	defer w.Release()
	var turns []*chownTurn
	if f.Action == procfile.Chown {
		turns = chowns.turnsOf(guard.Absolute(f.path))
	}
	hasSameOwner := func(t *chownTurn) bool { return t.to == *f.to }
	// An earlier chown of the path to another owner is a conflict, with one exception: another entry made it, for the same user
	// with another group, and this folder's setting has not changed. Two entries of one plan may do that.
	conflicts := func(t *chownTurn) bool { return isNew || t.entry == entry || t.to.UID != f.to.UID }
	switch {
	case err != nil, len(w.Rest) > 0, guard.IsReadOnly(w.Dir), slices.ContainsFunc(turns, hasSameOwner):
		// There is no conflict if the folder is unreachable, missing or read-only, or if this tend has chowned it to this owner before.
	case isGivenToOther(w, f.to.UID):
		return secondOwnerError(f.to.UID)
	case slices.ContainsFunc(turns, conflicts), isNew && f.overlapsLocks(plan, w.Stat.Uid):
		return errSecondOwner
	}
	return nil
}

// overlapsLocks reports whether giving the folder f to its new owner would take files from another user for whom this
// tend holds a lock. uid is the folder's present owner. The answer is true if f is inside a folder that is locked for
// uid, or if f is a chown and a locked folder is inside it. A locked folder inside it that the plan names only for
// other users does not count, as the chown skips it.
func (f folder) overlapsLocks(plan *procfile.Plan, uid uint32) bool {
	for locked, holder := range lockedForOthers(f.to.UID) {
		if guard.IsWithin(f.path, locked) && uid == holder {
			return true
		}
		if f.Action == procfile.Chown && guard.IsWithin(locked, f.path) {
			uids := claimsOf(plan)[locked]
			if uids == nil || slices.Contains(uids, f.to.UID) {
				return true
			}
		}
	}
	return false
}
