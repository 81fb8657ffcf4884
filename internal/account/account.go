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

// An Account is what a user setting stands for. The zero value is the account that tend runs as.
type Account struct {
	Credential *syscall.Credential // Credential is nil if tend runs as that user already.
	Owner      *guard.Owner        // Owner is nil in the zero value.
	Variables  []string            // Variables has HOME, USER and LOGNAME, as NAME=value.
}

// UID returns the user's number.
func (a Account) UID() uint32 {
	if a.Owner == nil {
		return uint32(os.Geteuid())
	}
	return a.Owner.UID
}

// IsLoginVariable reports whether a variable is one of those that an account sets.
func IsLoginVariable(name string) bool { return name == "HOME" || name == "USER" || name == "LOGNAME" }

// Find resolves USER or USER:GROUP, each of which is a name or a number. home is the container's HOME.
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
	_, group, _ := strings.Cut(user, ":")
	if isGroupName(group) {
		inherited = nil
	}
	// The rows that tend has added are ignored, so that a later boot finds the same account as the first.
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

// homeWithoutRow returns the HOME of a uid that has no row in /etc/passwd. That is the container's HOME,
// or / if that is empty or is root's home, which Docker sets by default.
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
	user = strings.TrimSpace(user)
	group = strings.TrimSpace(group)
	if user == "" {
		return Account{}, exit.Errorf(exit.CannotExecute, "the name is empty")
	}
	uid, row, ok := findID(users, user)
	if !ok {
		return Account{}, exit.Errorf(exit.CannotExecute, "not in /etc/passwd; add it, or write a number such as 1000:1000")
	}
	name := user
	gid := uid
	if row != nil {
		name = row[0]
		home = cmp.Or(row[5], "/")
		if primary, ok := parseID(row[3]); ok && (primary != 0 || user == name) { // A user given as a number does not get root's group from its row.
			gid = primary
		}
	}
	var others []uint32
	if group == "" {
		others = groupsOf(name, groups)
	} else {
		gid, _, ok = findID(groups, group)
		if !ok {
			return Account{}, exit.Errorf(exit.CannotExecute, "its group is not in /etc/group; add it, or write a number")
		}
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

// isGroupName reports whether a group is written by name. The user then gets no supplementary groups.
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

// parseID parses a uid or a gid. It refuses 4294967295, which to the kernel means "leave it as it is".
func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil && id != math.MaxUint32
}

// fitNamespace checks that the user's ids are mapped in the user namespace, as they may not be in a rootless
// container. An inherited group that is not mapped shows as nogroup, and setgroups could never set it again.
// So if there is one, the child skips setgroups, and keeps exactly tend's supplementary groups.
func fitNamespace(c *syscall.Credential, inherited []int) error {
	const nogroup = 65534
	const lastID = math.MaxUint32 - 1 // Only the host's user namespace maps this id, and there nogroup is a real group.
	if slices.Contains(inherited, nogroup) && !isMapped("gid", lastID) {
		c.NoSetGroups = true
		c.Groups = c.Groups[:1]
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
		count, _ := parseID(fields[2])
		if id >= first && id-first < count {
			return true
		}
	}
	return err != nil // Without /proc the id counts as mapped, and the kernel refuses it later if it is not.
}
