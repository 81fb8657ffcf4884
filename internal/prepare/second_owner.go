package prepare

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
)

// This file keeps a change from giving a folder to a second owner. What still
// runs as the first would lose its files, and a halt could not give them back.

var errSecondOwner = errors.New("tend has given it to another user or group, and could not undo a change of owner; restart the container")

// CheckOwners returns an error if a start of instance n would take files from a user to whom
// this tend has given them. old is the entry as it was in oldPlan, and may be nil.
func CheckOwners(plan *procfile.Plan, e *procfile.Entry, n int, oldPlan *procfile.Plan, old *procfile.Entry) error {
	earlier := foldersGivenBy(oldPlan, old, n)
	for _, f := range foldersGivenBy(plan, e, n) {
		isNew := !slices.ContainsFunc(earlier, f.isAlike)
		if f.Action == procfile.Mkdir && f.isGivenToOther() || f.Action == procfile.Chown && f.undoesChown(plan, e.Name, isNew) {
			return fmt.Errorf("%s %s: %w", f.Action, f.Path, errSecondOwner)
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
	return f.Action == other.Action && absolute(f.path) == absolute(other.path) && *f.to == *other.to
}

// isGivenToOther reports whether this tend has given the folder itself to another user, who still has it.
func (f folder) isGivenToOther() bool {
	var stat unix.Stat_t
	return unix.Stat(f.path, &stat) == nil && stat.Uid != f.to.UID && isLockedForOther(idOf(&stat), f.to.UID)
}

// undoesChown reports whether an entry's chown would take back what this tend has given away.
// isNew says that the entry did not have that chown before.
func (f folder) undoesChown(plan *procfile.Plan, entry string, isNew bool) bool {
	path, to := absolute(f.path), *f.to
	turns := chowns.turnsOf(path)
	isDone := slices.ContainsFunc(turns, func(t *chownTurn) bool { return t.to == to })
	// Two entries of one plan may want two groups for a folder.
	takesBack := slices.ContainsFunc(turns, func(t *chownTurn) bool { return isNew || t.entry == entry || t.to.UID != to.UID })
	return !isDone && (takesBack || isNew && overlapsLocks(plan, path, to.UID))
}

// overlapsLocks reports whether a path has the files of another user for whom this tend has locked a folder.
// A locked folder inside it does not count while the plan leaves that to other users, as a chown passes it over.
func overlapsLocks(plan *procfile.Plan, path string, uid uint32) bool {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return false
	}
	for locked, holder := range lockedForOthers(uid) {
		c := claimsOf(plan)[locked]
		isPassedOver := c != nil && !slices.Contains(c.uids, uid)
		if isWithin(path, locked) && stat.Uid == holder || isWithin(locked, path) && !isPassedOver {
			return true
		}
	}
	return false
}
