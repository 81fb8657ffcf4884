package prepare

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"tend/internal/account"
	"tend/internal/guard"
	"tend/internal/shellwords"
)

// A Journal holds the files that templates have replaced, so that they can be put back. It is not safe for concurrent use.
type Journal struct{ replaced []replacedFile }

type replacedFile struct {
	resultFile
	owner   *guard.Owner // owner is nil if there was no file.
	account account.Account
	// unedited is the content that the start wrote, for a result that only the first boot writes, and is otherwise nil. If the file
	// no longer has that content, someone has edited it, and it is not put back.
	unedited *string
	lost     error // lost says why the old file could not be saved.
}

// note saves the file that a walk has led to, before result replaces it. It does nothing if j is nil, or if the
// journal has that path already. The read needs no check for planted links, as the content only ever goes back to the
// same place, with the same owner and mode.
func (j *Journal) note(w *guard.Walk, result resultFile, by account.Account) {
	if j == nil || slices.ContainsFunc(j.replaced, func(old replacedFile) bool { return old.path == result.path }) {
		return
	}
	old := replacedFile{resultFile: resultFile{path: result.path}, account: by}
	if result.isFirstBootOnly {
		old.unedited = &result.content
	}
	content, stat, err := w.Snapshot(shellwords.MaxFilled + 1)
	if stat != nil {
		old.content = content
		old.owner = &guard.Owner{UID: stat.Uid, GID: stat.Gid}
		old.mode.Bits = stat.Mode & 0o777 // Setuid is dropped, as the restored file belongs to root until its chown.
	}
	switch {
	case len(old.content) > shellwords.MaxFilled:
		old.content = ""
		old.lost = errTooLarge
	case err == unix.ELOOP, err == guard.ErrNotRegular:
		old.lost = errors.New("it was a link")
	case err != unix.ENOENT:
		old.lost = err
	}
	j.replaced = append(j.replaced, old)
}

// PutBack gives each file its old contents, mode and owner, or removes it if it was not there.
// It returns the absolute paths of the files for which that has worked.
func (j *Journal) PutBack() (restored []string, _ error) {
	var errs []error
	for _, old := range j.replaced {
		var s setup
		s.Account = old.account
		s.runStep("template "+old.path+": ", old.putBack)
		errs = append(errs, s.Errors...)
		if s.Errors == nil {
			restored = append(restored, guard.Absolute(old.path))
		}
	}
	return restored, errors.Join(errs...)
}

func (old replacedFile) wasEdited() bool {
	if old.unedited == nil {
		return false
	}
	content, _, err := guard.ReadFile(old.path, old.path, len(*old.unedited))
	return err == nil && content != *old.unedited
}

func (old replacedFile) putBack() error {
	w, _, err := walkToResult(old.path)
	defer w.Release()
	switch {
	case err != nil:
		return err
	case old.lost != nil:
		return old.lost
	case old.wasEdited():
		return errors.New("it has been edited since, and stays")
	case old.owner != nil && os.Geteuid() != 0:
		return old.replace(w, nil)
	case old.owner != nil:
		return old.replace(w, old.owner)
	}
	if err := unix.Unlinkat(w.Dir, w.Rest[0], 0); err != unix.ENOENT {
		return err
	}
	return nil
}
