package linux

import (
	"os"
	"path/filepath"
	"strings"
)

// A mount shows the folder root of a file system at point.
type mount struct{ device, root, point string }

// mounts returns this process's mounts. With no /proc it returns none.
func mounts() (all []mount) {
	text, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(text)) {
		if fields := strings.SplitN(line, " ", 6); len(fields) == 6 {
			all = append(all, mount{device: fields[2], root: unescape(fields[3]), point: unescape(fields[4])})
		}
	}
	return all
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
		below, isWithin := strings.CutPrefix(path+"/", strings.TrimSuffix(m.point, "/")+"/")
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
