package account

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/guard"
	"tend/internal/linux"
	"tend/internal/phrase"
)

const (
	passwdFile  = "/etc/passwd"
	groupFile   = "/etc/group"
	addedByTend = "added by tend" // tend marks its rows in /etc/passwd with this comment field.
)

var (
	checkedMu sync.Mutex
	checked   = map[guard.Owner]bool{} // checked has the owners that AddRows has dealt with, so that it does so once for each.

	ownIDs = guard.Owner{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
)

// A NoRowError says why tend, though it is root, has added no row to /etc/passwd. The start can go on without the row.
type NoRowError struct {
	UID   uint32
	Cause error
}

func (e *NoRowError) Error() string {
	return fmt.Sprintf("uid %d gets no row in %s, which initdb and ssh need: %v", e.UID, passwdFile, phrase.WithoutPath(e.Cause))
}

func (e *NoRowError) Unwrap() error { return e.Cause }

// AddRows adds the account's uid to /etc/passwd and its gid to /etc/group if they are missing, as Podman does, because
// initdb, whoami and ssh need them. In a new row, the number is also the name. After a *NoRowError the start can go on.
// Any other error means that descriptors have run out.
func (a Account) AddRows(home string) error {
	ids := *cmp.Or(a.Owner, &ownIDs)
	checkedMu.Lock()
	defer checkedMu.Unlock()
	if ids.UID == 0 || checked[ids] {
		return nil
	}
	if home == "" || strings.ContainsAny(home, ":\n") { // A colon or a newline would break the row.
		home = "/"
	}
	groupErr := addRow(groupFile, ids.GID, "")
	err := addRow(passwdFile, ids.UID, fmt.Sprintf("%d:%s:%s:/bin/sh", ids.GID, addedByTend, home))
	if both := errors.Join(groupErr, err); guard.LacksDescriptor(both) {
		return fmt.Errorf("%s: %w", passwdFile, both)
	}
	checked[ids] = true
	if err != nil && ownIDs.UID == 0 {
		return &NoRowError{UID: ids.UID, Cause: err}
	}
	return nil
}

// addRow appends a row for id to /etc/passwd or /etc/group, with rest as the fields after the id. It does nothing if the id has
// a row, or if the file is missing or tend cannot write it. It fails if the file may belong to the host.
func addRow(path string, id uint32, rest string) error {
	hasRow := func(rows [][]string) bool {
		_, row, _ := findID(rows, fmt.Sprint(id))
		return row != nil
	}
	rows, err := readTable(path, 3)
	if err != nil || hasRow(rows) || unix.Access(path, unix.W_OK) != nil {
		return err
	}
	if err := checkBelongsToContainer(path); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|unix.O_NOFOLLOW, 0)
	if errors.Is(err, unix.ELOOP) {
		return errors.New("the file is a link")
	} else if err != nil {
		return err
	}
	defer file.Close()
	if err := lockTable(file); err != nil {
		return err
	}
	text, err := io.ReadAll(file)
	if err != nil || hasRow(parseTable(string(text), 3)) {
		return err
	}
	row := fmt.Sprintf("%d:*:%[1]d:%s\n", id, rest)
	if len(text) > 0 && text[len(text)-1] != '\n' {
		row = "\n" + row
	}
	_, err = file.WriteString(row)
	if err != nil {
		file.Truncate(int64(len(text))) // The file is cut back to its old length, as a full disk may have taken only a part of the row.
	}
	return err
}

// checkBelongsToContainer returns an error unless tend is in a container, and the file in /etc is not mounted from outside.
//
// A container is recognised by a mount at /etc/hosts, which runtimes make and hosts do not. Fly.io makes no such mount, and so
// is recognised by FLY_MACHINE_ID. /.dockerenv would prove nothing, as it can be left in a machine that was made from an image.
func checkBelongsToContainer(path string) error {
	mounts := linux.MountPoints()
	switch {
	case slices.Contains(mounts, path), slices.Contains(mounts, "/etc"):
		return errors.New("the file is mounted from outside")
	case !slices.Contains(mounts, "/etc/hosts") && os.Getenv("FLY_MACHINE_ID") == "":
		return errors.New("this may be no container, as /etc/hosts is no mount")
	}
	return nil
}

// lockTable takes an exclusive flock on the open /etc/passwd or /etc/group, so that another tend does not add the same row at
// the same time. It fails after a second, as any user can take that lock and keep it.
func lockTable(file *os.File) error {
	for range 100 {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err != unix.EWOULDBLOCK { // Other errors are ignored, as a file system may have no locks.
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return errors.New("another process has locked the file")
}
