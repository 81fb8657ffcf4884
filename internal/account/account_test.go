package account

import (
	"reflect"
	"syscall"
	"testing"
)

func TestGroups(t *testing.T) {
	users := [][]string{{"app", "x", "100", "101", "", "/home/app"}}
	groups := [][]string{{"disk", "x", "6", "root"}, {"wheel", "x", "10", "root,app"}, {"web", "x", "33", "app"}}
	inherited := []int{0, 6, 10, 33, 992}
	for spec, want := range map[string]syscall.Credential{
		"app":       {Uid: 100, Gid: 101, Groups: []uint32{101, 10, 33, 992}},
		"1000":      {Uid: 1000, Gid: 1000, Groups: []uint32{1000, 33, 992}},
		"app:web":   {Uid: 100, Gid: 33, Groups: []uint32{33}},
		"1000:1001": {Uid: 1000, Gid: 1001, Groups: []uint32{1001, 33, 992}},
		"app:33":    {Uid: 100, Gid: 33, Groups: []uint32{33, 992}},
	} {
		t.Run(spec, func(t *testing.T) {
			a, err := findAccount(spec, "/", users, groups, inherited)
			if err != nil {
				t.Fatal(err)
			}
			if got := *a.Credential; !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}
