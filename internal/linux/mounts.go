package linux

import (
	"os"
	"path/filepath"
	"strings"
)

// A mount is one line of /proc/self/mountinfo. The folder root, of the file system on device, is
// mounted at the path point.
type mount struct {
	device, root, point string
	kind                string // kind is the type of the file system, such as cgroup2.
	options             string // options are those of the file system, with commas between them.
}

// mounts returns this process's mounts. With no /proc it returns none.
func mounts() (all []mount) {
	text, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(text)) {
		if m, ok := parseMount(line); ok {
			all = append(all, m)
		}
	}
	return all
}

// parseMount reads a line of mountinfo. It splits at single spaces, as a mount's source may be empty.
func parseMount(line string) (m mount, ok bool) {
	left, right, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " - ")
	own, super := strings.Split(left, " "), strings.Split(right, " ")
	if len(own) < 5 || len(super) < 3 {
		return m, false
	}
	return mount{device: own[2], root: unescape(own[3]), point: unescape(own[4]), kind: super[0], options: super[2]}, true
}

// cutFolder returns the part of path that is below folder, and whether path is folder or within it.
func cutFolder(path, folder string) (below string, isWithin bool) {
	return strings.CutPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}

// MountPoints returns where file systems are mounted.
func MountPoints() (points []string) {
	for _, m := range mounts() {
		points = append(points, m.point)
	}
	return points
}

// HostPath returns a name for a file that is the same in every container, whatever part of its file system
// each has mounted: the device, and then the path from that file system's root, as in 8:1/srv/data.
// path must be absolute, with no link in it. HostPath returns "" if it is on no known mount.
func HostPath(path string) (name string) {
	longest := 0
	for _, m := range mounts() {
		below, isWithin := cutFolder(path, m.point)
		if isWithin && len(m.point) >= longest { // Of two mounts at one point, the later covers the earlier.
			longest = len(m.point)
			name = filepath.Join(m.device, m.root, below)
		}
	}
	return name
}

// unescape undoes the four escapes of mountinfo.
func unescape(field string) string {
	if !strings.Contains(field, `\`) {
		return field
	}
	return strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace(field)
}
