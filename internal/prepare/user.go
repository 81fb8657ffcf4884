package prepare

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"tend/internal/exit"
)

// An account is what a user setting stands for. The zero value is tend's own.
type account struct {
	credential *syscall.Credential // nil if tend runs as that user already
	owner      *owner
	variables  []string // of a login
}

func (a account) uid() uint32 {
	if a.owner == nil {
		return uint32(os.Geteuid())
	}
	return a.owner.uid
}

// lookupUser resolves name or uid, then :group or :gid.
//
// It reads the files itself. Without cgo, os/user takes $USER for the name of
// the current uid when that has no row, so that "user = app" could mean root.
func lookupUser(spec string) (account, error) {
	users, err1 := readTable("/etc/passwd", 6)
	groups, err2 := readTable("/etc/group", 4)
	inherited, err3 := os.Getgroups()
	if err := cmp.Or(err1, err2, err3); err != nil {
		return account{}, err
	}
	a, err := findAccount(spec, users, groups, inherited)
	if err == nil && int(a.owner.uid) == os.Geteuid() && int(a.owner.gid) == os.Getegid() {
		a.credential = nil // nothing to change, and so no capability is needed
	}
	return a, err
}

// findAccount resolves spec by the rows of /etc/passwd and /etc/group.
// inherited are tend's supplementary groups.
func findAccount(spec string, users, groups [][]string, inherited []int) (account, error) {
	user, group, _ := strings.Cut(spec, ":")
	if user == "" {
		return account{}, exit.Errorf(exit.CannotExecute, "the name is empty")
	}
	uid, row, ok := findID(users, user)
	if !ok {
		return account{}, exit.Errorf(exit.CannotExecute, "not in /etc/passwd; add it, or write a number such as 1000:1000")
	}
	name, home, gid := user, "/", uid
	if row != nil {
		name, home = row[0], cmp.Or(row[5], home)
		if primary, ok := parseID(row[3]); ok && (primary != 0 || user == name) { // a uid alone never gets root's group
			gid = primary
		}
	}
	var others []uint32
	if group == "" {
		others = append(groupsOf(name, groups), grantedGroups(inherited, groups)...)
	} else if gid, _, ok = findID(groups, group); !ok { // as with docker run --user, a group that is named is the only one
		return account{}, exit.Errorf(exit.CannotExecute, "its group is not in /etc/group; add it, or write a number")
	}
	credential := &syscall.Credential{Uid: uid, Gid: gid, Groups: []uint32{gid}}
	for _, other := range others {
		if !slices.Contains(credential.Groups, other) {
			credential.Groups = append(credential.Groups, other)
		}
	}
	return account{credential, &owner{uid, gid}, []string{"HOME=" + home, "USER=" + name, "LOGNAME=" + name}}, nil
}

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
func readTable(path string, columns int) (rows [][]string, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for line := range strings.Lines(string(data)) {
		if row := strings.Split(strings.TrimSpace(line), ":"); len(row) >= columns {
			rows = append(rows, row)
		}
	}
	return rows, err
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

func (s *setup) login(user string) (variables []string, err error) {
	if os.Geteuid() == 0 {
		s.account, err = lookupUser(user)
	}
	return s.account.variables, err
}
