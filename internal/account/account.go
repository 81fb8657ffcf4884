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
	Owner      *guard.Owner        // Owner is the uid and gid that the entry's files are given. It is nil in the zero value.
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

// Find returns the account for USER or USER:GROUP, each of which is a name or a number. home is the container's HOME. If tend
// is not root, it cannot change user, so Find ignores user and returns the zero Account.
//
// Find parses /etc/passwd and /etc/group itself, and does not use os/user. Without cgo, that package takes $USER for the name
// of the current uid when the uid has no row, so that "user = app" could mean root.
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
	// A group that is not mapped can be kept only with all of tend's others: see fitNamespace. USER:GID does without it rather
	// than get one of root's.
	hasRootsGroup := len(grantedGroups(inherited, groups)) < len(inherited)
	if isGroupName(group) || group != "" && hasRootsGroup && hasUnmappedGroup(inherited) {
		inherited = nil
	}
	// The rows that tend has added are ignored, so that a later boot finds the same account as the first.
	users = slices.DeleteFunc(users, func(row []string) bool { return row[4] == addedByTend })
	a, err := findAccount(user, homeWithoutRow(home, users), users, groups, inherited)
	if err != nil {
		return Account{}, err
	}
	if int(a.Owner.UID) == os.Geteuid() && int(a.Owner.GID) == os.Getegid() {
		a.Credential = nil // tend has this uid and gid already, so the child skips the change of user, which would need capabilities.
	} else if err := fitNamespace(a.Credential, inherited); err != nil {
		return Account{}, err
	}
	return a, nil
}

// homeWithoutRow returns the HOME for a uid that has no row in /etc/passwd. That is home, the container's HOME. If home is
// empty or is root's home, which Docker sets by default, the result is / instead.
func homeWithoutRow(home string, users [][]string) string {
	_, root, _ := findID(users, "0")
	isRoots := home == "/root" || root != nil && home == root[5]
	if home == "" || isRoots {
		return "/"
	}
	return home
}

// findAccount resolves spec, which is USER or USER:GROUP, by the rows of /etc/passwd and /etc/group. home is the HOME to use if
// the uid has no row, and inherited are tend's own supplementary groups.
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
		// The row gives the primary group. But if that is 0 and the user is given as a number, the gid stays equal to the uid,
		// so that the row does not give it root's group.
		if primary, ok := parseID(row[3]); ok && (primary != 0 || user == name) {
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

// isGroupName reports whether the GROUP of USER:GROUP is a name, and not a number or empty. With a name, the user gets that
// group alone, and no supplementary groups.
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

// grantedGroups returns those of tend's supplementary groups that the container was given, as by --group-add or fsGroup. It
// leaves out group 0 and the groups that list root as a member, which tend has only for being root.
func grantedGroups(inherited []int, groups [][]string) (gids []uint32) {
	roots := append(groupsOf("root", groups), 0)
	for _, gid := range inherited {
		if !slices.Contains(roots, uint32(gid)) {
			gids = append(gids, uint32(gid))
		}
	}
	return gids
}

// readTable returns the rows of a file like /etc/passwd that have at least this many columns. A file that is
// missing, or is not a regular file, has no rows.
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

// fitNamespace returns an error if the credential's uid or one of its groups is not mapped in the user
// namespace, as may happen in a rootless container.
//
// It also changes c if tend has inherited a group that is not mapped. setgroups would drop that group
// and could never set it again. So c gets NoSetGroups, and the child keeps exactly tend's supplementary groups.
func fitNamespace(c *syscall.Credential, inherited []int) error {
	if hasUnmappedGroup(inherited) {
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

// hasUnmappedGroup reports whether one of tend's groups is not mapped in this user namespace. Such a group shows as nogroup.
func hasUnmappedGroup(inherited []int) bool {
	const nogroup = 65534
	// lastID tells the host's user namespace from others, as only the host's maps it. On the host, nogroup is a real group.
	const lastID = math.MaxUint32 - 1
	return slices.Contains(inherited, nogroup) && !isMapped("gid", lastID)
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
