package prepare

import (
	"errors"
	"fmt"
	"slices"

	"tend/internal/guard"
	"tend/internal/procfile"
)

// This file keeps tend from giving a folder to a second owner. What still
// runs as the first would lose its files, and a halt could not give them back.

var errSecondOwner = errors.New("tend has given it to another user or group, and gives no folder away twice; name it for one user only, and restart the container")

// isGivenToOther reports whether this tend has given the folder that a walk has reached to another user than uid, who could lose it.
func isGivenToOther(w *guard.Walk, uid uint32) bool {
	return w.Stat.Uid != uid && isLockedForOther(guard.IDOf(&w.Stat), uid) && !guard.IsReadOnly(w.Dir)
}

// takingError returns the error of a start that wants such a folder for uid. Root has none, as it can leave the folder to that user.
func takingError(uid uint32) error {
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
		if err := f.checkOwner(plan, e.Name, !slices.ContainsFunc(earlier, f.isAlike)); err != nil {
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
	s.listFolders() // Check reports an error.
	return slices.DeleteFunc(s.folders, func(f folder) bool { return f.to == nil })
}

func (f folder) isAlike(other folder) bool {
	return f.Action == other.Action && guard.Absolute(f.path) == guard.Absolute(other.path) && *f.to == *other.to
}

// checkOwner is CheckOwners for one folder of an entry. isNew says that the entry did not have it before.
func (f folder) checkOwner(plan *procfile.Plan, entry string, isNew bool) error {
	w, _, err := guard.WalkTo(f.path, true)
	defer w.Close()
	var turns []*chownTurn
	if f.Action == procfile.Chown {
		turns = chowns.turnsOf(guard.Absolute(f.path))
	}
	isAlike := func(t *chownTurn) bool { return t.to == *f.to }
	// Two entries of one plan may want two groups for a folder.
	isTakenBack := func(t *chownTurn) bool { return isNew || t.entry == entry || t.to.UID != f.to.UID }
	switch {
	case err != nil, len(w.Rest) > 0, guard.IsReadOnly(w.Dir), slices.ContainsFunc(turns, isAlike): // There is nothing to take.
	case isGivenToOther(w, f.to.UID):
		return takingError(f.to.UID)
	case slices.ContainsFunc(turns, isTakenBack), isNew && f.overlapsLocks(plan, w.Stat.Uid):
		return errSecondOwner
	}
	return nil
}

// overlapsLocks reports whether the folder, which belongs to uid, has files of another user for whom this tend has locked a folder
// above it or, for a chown, below it. One below does not count while the plan leaves that to other users, as a chown passes it over.
func (f folder) overlapsLocks(plan *procfile.Plan, uid uint32) bool {
	for locked, holder := range lockedForOthers(f.to.UID) {
		isPassedOver := func() bool {
			c := claimsOf(plan)[locked]
			return c != nil && !slices.Contains(c.uids, f.to.UID)
		}
		if guard.IsWithin(f.path, locked) && uid == holder || f.Action == procfile.Chown && guard.IsWithin(locked, f.path) && !isPassedOver() {
			return true
		}
	}
	return false
}
