package guard

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// CheckHandover returns an error unless the guard lets dir be given to a user.
func (w *Walk) CheckHandover() error {
	switch {
	case w.Path == "/":
		return errors.New("it is the root folder, which is given to no user")
	case len(w.planters) > 0:
		return ErrPlanted
	case w.belowMoved && w.Stat.Uid == 0 && HasFiles(w.Dir):
		return ErrMoved
	}
	return nil
}

// HasFiles reports whether a folder may hold anything.
func HasFiles(dir int) bool {
	f, _, _ := OpenFile(dir, ".", unix.O_RDONLY|unix.O_DIRECTORY)
	defer f.Close()
	_, err := f.Readdirnames(1) // on a nil file, both fail
	return err != io.EOF
}

// CheckFolder takes what advance has returned, and passes a folder, or a place where one may be made.
func (w *Walk) CheckFolder(found *unix.Stat_t, err error) error {
	switch {
	case found != nil:
		return errors.New("it exists, and is not a folder")
	case err == nil && len(w.Rest) > 0 && len(w.planters) > 0:
		return ErrPlanted
	}
	return err
}

// HasPlantedLink reports whether the walk has followed a link that another user could have planted.
func (w *Walk) HasPlantedLink() bool { return len(w.planters) > 0 }

// IsOnRootDevice reports whether the walk's folder is on the same device as the root folder.
func (w *Walk) IsOnRootDevice() bool { return uint64(w.Stat.Dev) == w.rootDevice }
