package guard

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// A Writer is a user or a group, other than root, that can decide what a file holds.
type Writer struct {
	Kind WriterKind
	ID   uint32
}

// A WriterKind says what a Writer's ID is.
type WriterKind int

const (
	ByUser WriterKind = iota
	ByGroup
	ByAnyone
)

// Writers are all who can decide what one file holds. The list is empty unless tend is root.
type Writers []Writer

// Include reports whether a user with these groups is among the writers.
func (ws Writers) Include(uid uint32, gids []uint32) bool {
	return slices.ContainsFunc(ws, func(w Writer) bool {
		return w.Kind == ByAnyone || w.Kind == ByUser && w.ID == uid || w.Kind == ByGroup && slices.Contains(gids, w.ID)
	})
}

// AreAmong reports whether each of the writers is one of the others too.
func (ws Writers) AreAmong(others Writers) bool {
	isMissing := func(w Writer) bool {
		return !slices.ContainsFunc(others, func(other Writer) bool { return other.Kind == ByAnyone || other == w })
	}
	return !slices.ContainsFunc(ws, isMissing)
}

// writersOf returns who, other than root, can write a file or folder by its owner and mode. Group 0 does not count, as a
// Dockerfile's COPY often leaves /etc with mode 0775.
func writersOf(stat *unix.Stat_t) (writers Writers) {
	if stat.Uid != 0 {
		writers = append(writers, Writer{Kind: ByUser, ID: stat.Uid})
	}
	if stat.Mode&unix.S_IWGRP != 0 && stat.Gid != 0 {
		writers = append(writers, Writer{Kind: ByGroup, ID: stat.Gid})
	}
	if stat.Mode&unix.S_IWOTH != 0 {
		writers = append(writers, Writer{Kind: ByAnyone})
	}
	return writers
}

// IsShared reports whether a file or folder can be written by a user other than root.
func IsShared(stat *unix.Stat_t) bool { return writersOf(stat) != nil }

// WritersOfDeleted returns who, other than root, could write the deleted file that a descriptor's path, such as /dev/stdin, leads
// to. Such a file is in no folder, so only its own owner and mode count. The result is empty for a pipe, or unless tend is root.
func WritersOfDeleted(path string) Writers {
	var stat unix.Stat_t
	if os.Geteuid() != 0 || unix.Stat(path, &stat) != nil || !HasType(&stat, unix.S_IFREG) {
		return nil
	}
	return writersOf(&stat)
}
