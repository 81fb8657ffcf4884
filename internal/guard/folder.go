package guard

import (
	"errors"

	"golang.org/x/sys/unix"
)

// CheckHandover returns an error if the folder that the walk has reached must not be given to a user. That
// is so for /, for a path through a planted link, and for a folder of root's with files in it that is
// private and that another user could have moved there.
func (w *Walk) CheckHandover() error {
	switch {
	case w.Path == "/":
		return errors.New("it is the root folder, which is given to no user")
	case w.HasPlantedLink():
		return ErrPlanted
	case w.inMovablePrivateDir && w.Stat.Uid == 0 && HasFiles(w.Dir):
		return ErrMoved
	}
	return nil
}

// CheckFolder checks that the walk's path is a folder, or that one may be made there. Its arguments are the
// results of Advance or WalkTo. It fails if another kind of file is there, or if the folder is missing and the
// path has a planted link. Otherwise it returns err.
func (w *Walk) CheckFolder(found *unix.Stat_t, err error) error {
	switch {
	case found != nil:
		return errors.New("it exists, and is not a folder")
	case err == nil && len(w.Rest) > 0 && w.HasPlantedLink():
		return ErrPlanted
	}
	return err
}
