package cli

import (
	"strings"
	"testing"

	"tend/internal/procfile"
)

func TestToggles(t *testing.T) {
	for line, want := range map[string]string{
		"--strict": "on", "-s": "on", "-ss": "on", "--strict=1": "on", "--strict=YES": "on", "--strict true": "on",
		"--strict=0": "off", "--strict=no": "off", "--strict=Off": "off", "--strict=False": "off", "-s=0": "off", "--strict false": "off", "-s --strict=0": "off",
		"--strict=": "refused", "--strict=2": "refused", "--strict=flase": "refused",
	} {
		t.Run(line, func(t *testing.T) {
			var f Flags
			var on bool
			f.Toggle(&on, "--strict", "")
			f.Shorten("--strict", "-s")
			got := "off"
			if others, err := f.Parse(strings.Fields(line)); err != nil || len(others) > 0 {
				got = "refused"
			} else if on {
				got = "on"
			}
			if got != want {
				t.Errorf("want %s, got %s", want, got)
			}
		})
	}
}

func TestASwitchThatIsOffChoosesNoTarget(t *testing.T) {
	o := tendOptions()
	if _, err := o.Parse([]string{"--single-child=false", "app"}); o.Target != procfile.Auto || err != nil {
		t.Errorf("got the target %s (%v), want auto", o.Target, err)
	}
}
