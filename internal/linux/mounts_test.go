package linux

import "testing"

func TestALineOfMountinfo(t *testing.T) {
	for line, want := range map[string]mount{
		`36 35 8:1 /srv /my\040data rw shared:1 - ext4 /dev/sda1 rw,sync`: {device: "8:1", root: "/srv", point: "/my data", kind: "ext4", options: "rw,sync"},
		`37 35 0:40 / /no-source rw - tmpfs  rw`:                          {device: "0:40", root: "/", point: "/no-source", kind: "tmpfs", options: "rw"},
	} {
		if got, _ := parseMount(line + "\n"); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
