package prepare

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"tend/internal/exit"
	"tend/internal/raw"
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

// login resolves the entry's user, which is name or uid, then :group or :gid.
// Only root can change user, so for anyone else it does nothing.
//
// It reads the files itself. Without cgo, os/user takes $USER for the name of
// the current uid when that has no row, so that "user = app" could mean root.
func (s *setup) login(user string) (variables []string, err error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	users, err1 := readTable(passwdFile, 6)
	groups, err2 := readTable(groupFile, 4)
	inherited, err3 := os.Getgroups()
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	if strings.Contains(user, ":") { // as with docker run --user, a group that is named is the only one
		inherited = nil
	}
	// A row of tend's own making decides nothing, so that every boot is as the first.
	users = slices.DeleteFunc(users, func(row []string) bool { return row[4] == addedByTend })
	a, err := findAccount(user, s.homeWithoutRow(users), users, groups, inherited)
	if err != nil {
		return nil, err
	}
	if int(a.owner.uid) == os.Geteuid() && int(a.owner.gid) == os.Getegid() {
		a.credential = nil // nothing to change, and so no capability is needed
	} else if err := fitNamespace(a.credential, inherited); err != nil {
		return nil, err
	}
	s.account = a
	return a.variables, nil
}

// homeWithoutRow returns the HOME of a uid that has no row: the container's,
// unless that is root's own, which Docker sets when it is given none.
func (s *setup) homeWithoutRow(users [][]string) string {
	home := s.plan.Env.Get("HOME")
	_, root, _ := findID(users, "0")
	isRoots := home == "/root" || root != nil && home == root[5]
	if home == "" || isRoots {
		return "/"
	}
	return home
}

// findAccount resolves spec by the rows of /etc/passwd and /etc/group. home is
// for a uid that has no row, and inherited are tend's supplementary groups.
func findAccount(spec, home string, users, groups [][]string, inherited []int) (account, error) {
	user, group, _ := strings.Cut(spec, ":")
	user, group = strings.TrimSpace(user), strings.TrimSpace(group)
	if user == "" {
		return account{}, exit.Errorf(exit.CannotExecute, "the name is empty")
	}
	uid, row, ok := findID(users, user)
	if !ok {
		return account{}, exit.Errorf(exit.CannotExecute, "not in /etc/passwd; add it, or write a number such as 1000:1000")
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
		others = append(groupsOf(name, groups), grantedGroups(inherited, groups)...)
	} else if gid, _, ok = findID(groups, group); !ok {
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
func readTable(path string, columns int) ([][]string, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return parseTable(text, columns), err
}

func parseTable(text []byte, columns int) (rows [][]string) {
	for line := range strings.Lines(string(text)) {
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

const (
	passwdFile, groupFile = "/etc/passwd", "/etc/group"
	addedByTend           = "added by tend" // in a row's comment field
)

var (
	listing sync.Mutex
	listed  = map[owner]bool{} // those that addRows has seen to
)

// addRows gives the run's uid and gid the rows that they lack, as Podman does:
// initdb, whoami and ssh refuse to run without. The number is the name. Where
// the files cannot be written, the run goes without.
func (s *setup) addRows() {
	ids := *cmp.Or(s.account.owner, &ownIDs)
	listing.Lock()
	defer listing.Unlock()
	if ids.uid == 0 || listed[ids] {
		return
	}
	listed[ids] = true
	users, _ := readTable(passwdFile, 6) // an error comes again in addRow
	home := s.homeWithoutRow(users)
	if strings.ContainsAny(home, ":\n") { // which a row cannot hold
		home = "/"
	}
	addRow(groupFile, ids.gid, "")
	addRow(passwdFile, ids.uid, fmt.Sprintf("%d:%s:%s:/bin/sh", ids.gid, addedByTend, home))
}

var ownIDs = owner{uint32(os.Geteuid()), uint32(os.Getegid())}

// addRow appends a row for id, unless there is one or the file may be a host's.
//
// Every container runtime mounts an /etc/hosts, and no host does; /.dockerenv
// can be left in a machine that was made from an image. A file that is itself a
// mount or a link, or is in a mounted /etc, comes from elsewhere.
func addRow(path string, id uint32, rest string) {
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	isMount := func(path string) bool { return strings.Contains(string(mounts), " "+path+" r") } // ro or rw follows a mount point
	if !isMount("/etc/hosts") || isMount("/etc") || isMount(path) {
		return
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	if _, row, _ := findID(parseTable(text, 3), fmt.Sprint(id)); err != nil || row != nil {
		return
	}
	row := fmt.Sprintf("%d:*:%[1]d:%s\n", id, rest)
	if len(text) > 0 && text[len(text)-1] != '\n' {
		row = "\n" + row
	}
	file.WriteString(row)
}
