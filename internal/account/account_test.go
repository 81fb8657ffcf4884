package account

import (
	"fmt"
	"testing"
)

func TestGroups(t *testing.T) {
	users := [][]string{{"app", "x", "100", "101", "", "/home/app"}}
	groups := [][]string{{"disk", "x", "6", "root"}, {"wheel", "x", "10", "root,app"}, {"web", "x", "33", "app"}}
	inherited := []int{0, 6, 10, 33, 992}
	for spec, want := range map[string]string{
		"app":       "100:101 [101 10 33 992]",
		"1000":      "1000:1000 [1000 33 992]",
		"app:web":   "100:33 [33]",
		"1000:1001": "1000:1001 [1001 33 992]",
		"app:33":    "100:33 [33 992]",
	} {
		t.Run(spec, func(t *testing.T) {
			a, err := findAccount(spec, "/", users, groups, inherited)
			if err != nil {
				t.Fatal(err)
			}
			if got := fmt.Sprintf("%d:%d %v", a.Credential.Uid, a.Credential.Gid, a.Credential.Groups); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}
