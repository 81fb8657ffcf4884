package guard

import (
	"errors"

	"golang.org/x/sys/unix"
)

// CheckHandover returns an error if the folder that the walk has reached must not be given to a user.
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

// CheckFolder takes the results of Advance. It returns an error unless the path is a folder, or a folder may be made there.
func (w *Walk) CheckFolder(found *unix.Stat_t, err error) error {
	switch {
	case found != nil:
		return errors.New("it exists, and is not a folder")
	case err == nil && len(w.Rest) > 0 && w.HasPlantedLink():
		return ErrPlanted
	}
	return err
}
