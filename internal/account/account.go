// Package account resolves a user by /etc/passwd and /etc/group, and adds the rows that a uid lacks.
package account

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"tend/internal/exit"
	"tend/internal/guard"
	"tend/internal/raw"
)

// An Account is what a user setting stands for. The zero value is tend's own.
type Account struct {
	Credential *syscall.Credential // It is nil if tend runs as that user already.
	Owner      *guard.Owner        // It is nil for tend's own.
	Variables  []string            // These are the NAME=value pairs of a login.
}

// UID returns the user's number.
func (a Account) UID() uint32 {
	if a.Owner == nil {
		return uint32(os.Geteuid())
	}
	return a.Owner.UID
}

// IsLoginVariable reports whether an account gives a variable.
func IsLoginVariable(name string) bool { return name == "HOME" || name == "USER" || name == "LOGNAME" }

// Find resolves a user, which is name or uid, then :group or :gid. home is the container's HOME.
// Only root can change user, so anyone else gets their own account.
//
// It reads the files itself. Without cgo, os/user takes $USER for the name of
// the current uid when that has no row, so that "user = app" could mean root.
func Find(user, home string) (Account, error) {
	if os.Geteuid() != 0 {
		return Account{}, nil
	}
	users, err := readTable(passwdFile, 6)
	if err != nil {
		return Account{}, err
	}
	groups, err := readTable(groupFile, 4)
	if err != nil {
		return Account{}, err
	}
	inherited, err := os.Getgroups()
	if err != nil {
		return Account{}, err
	}
	if _, group, _ := strings.Cut(user, ":"); isGroupName(group) {
		inherited = nil
	}
	// A row of tend's own making decides nothing, so that every boot is as the first.
	users = slices.DeleteFunc(users, func(row []string) bool { return row[4] == addedByTend })
	a, err := findAccount(user, homeWithoutRow(home, users), users, groups, inherited)
	if err != nil {
		return Account{}, err
	}
	if int(a.Owner.UID) == os.Geteuid() && int(a.Owner.GID) == os.Getegid() {
		a.Credential = nil // There is nothing to change, so no capability is needed.
	} else if err := fitNamespace(a.Credential, inherited); err != nil {
		return Account{}, err
	}
	return a, nil
}

// homeWithoutRow returns the HOME of a uid that has no row: the container's,
// unless that is root's own, which Docker sets when it is given none.
func homeWithoutRow(home string, users [][]string) string {
	_, root, _ := findID(users, "0")
	isRoots := home == "/root" || root != nil && home == root[5]
	if home == "" || isRoots {
		return "/"
	}
	return home
}

// findAccount resolves spec by the rows of /etc/passwd and /etc/group. home is
// for a uid that has no row, and inherited are tend's supplementary groups.
func findAccount(spec, home string, users, groups [][]string, inherited []int) (Account, error) {
	user, group, _ := strings.Cut(spec, ":")
	user, group = strings.TrimSpace(user), strings.TrimSpace(group)
	if user == "" {
		return Account{}, exit.Errorf(exit.CannotExecute, "the name is empty")
	}
	uid, row, ok := findID(users, user)
	if !ok {
		return Account{}, exit.Errorf(exit.CannotExecute, "not in /etc/passwd; add it, or write a number such as 1000:1000")
	}
	name, gid := user, uid
	if row != nil {
		name, home = row[0], cmp.Or(row[5], "/")
		if primary, ok := parseID(row[3]); ok && (primary != 0 || user == name) { // a uid alone never gets root's group
			gid = primary
		}
	}
	var others []uint32
	if group == "" {
		others = groupsOf(name, groups)
	} else if gid, _, ok = findID(groups, group); !ok {
		return Account{}, exit.Errorf(exit.CannotExecute, "its group is not in /etc/group; add it, or write a number")
	}
	if !isGroupName(group) {
		others = append(others, grantedGroups(inherited, groups)...)
	}
	credential := &syscall.Credential{Uid: uid, Gid: gid, Groups: []uint32{gid}}
	for _, other := range others {
		if !slices.Contains(credential.Groups, other) {
			credential.Groups = append(credential.Groups, other)
		}
	}
	return Account{Credential: credential, Owner: &guard.Owner{UID: uid, GID: gid}, Variables: []string{"HOME=" + home, "USER=" + name, "LOGNAME=" + name}}, nil
}

// isGroupName reports whether a group is written by name. It is then the user's only one.
func isGroupName(group string) bool { return strings.Trim(group, " 0123456789") != "" }

// groupsOf returns the groups that list a user as a member.
func groupsOf(name string, groups [][]string) (gids []uint32) {
	for _, row := range groups {
		if gid, ok := parseID(row[2]); ok && slices.Contains(strings.Split(row[3], ","), name) {
			gids = append(gids, gid)
		}
	}
	return gids
}

// grantedGroups returns those of tend's groups that the container was given, by
// --group-add or fsGroup, and not those that tend has for being root.
func grantedGroups(inherited []int, groups [][]string) (gids []uint32) {
	roots := append(groupsOf("root", groups), 0)
	for _, gid := range inherited {
		if !slices.Contains(roots, uint32(gid)) {
			gids = append(gids, uint32(gid))
		}
	}
	return gids
}

// readTable returns the rows of a file like /etc/passwd, which may be missing.
func readTable(path string, columns int) ([][]string, error) {
	text, err := guard.ReadPath(path, math.MaxInt32)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && err != guard.ErrNotRegular {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return parseTable(text, columns), nil
}

func parseTable(text string, columns int) (rows [][]string) {
	for line := range strings.Lines(text) {
		if row := strings.Split(strings.TrimSpace(line), ":"); len(row) >= columns {
			rows = append(rows, row)
		}
	}
	return rows
}

// findID returns the id that a name or number stands for, and its row if any.
func findID(rows [][]string, key string) (id uint32, row []string, ok bool) {
	id, isNumber := parseID(key)
	for _, row := range rows {
		if rowID, ok := parseID(row[2]); ok && (isNumber && rowID == id || !isNumber && row[0] == key) {
			return rowID, row, true
		}
	}
	return id, nil, isNumber
}

// parseID refuses 4294967295, which to the kernel means "leave it as it is".
func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil && id != 1<<32-1
}

// fitNamespace checks that a user namespace, as of a rootless container, has the
// user's ids. A group of tend's that it lacks shows as nogroup, and could never
// be set again. So a user who is to keep such a group keeps just those of tend.
func fitNamespace(c *syscall.Credential, keeps []int) error {
	const nogroup, lastID = 65534, 1<<32 - 2 // only the machine's own namespace has the last
	if slices.Contains(keeps, nogroup) && !isMapped("gid", lastID) {
		c.NoSetGroups, c.Groups = true, c.Groups[:1]
	}
	const unmapped = "%s %d is not mapped in this user namespace; use one that /proc/self/%[1]s_map has"
	if !isMapped("uid", c.Uid) {
		return exit.Errorf(exit.CannotExecute, unmapped, "uid", c.Uid)
	}
	for _, gid := range c.Groups {
		if !isMapped("gid", gid) {
			return exit.Errorf(exit.CannotExecute, unmapped, "gid", gid)
		}
	}
	return nil
}

// isMapped reports whether a uid or a gid exists in this user namespace.
func isMapped(kind string, id uint32) bool {
	ranges, err := raw.ReadFile("/proc/self/"+kind+"_map", nil)
	for fields := range slices.Chunk(strings.Fields(string(ranges)), 3) {
		first, _ := parseID(fields[0])
		if count, _ := parseID(fields[2]); id >= first && id-first < count {
			return true
		}
	}
	return err != nil // with no /proc, the kernel has the last word
}
