package linux

import (
	"syscall"
	"testing"
)

func TestSignalNames(t *testing.T) {
	for text, want := range map[string]syscall.Signal{"term": 15, "SIGHUP": 1, "9": 9, "RTMIN+3": 37, "rtmax-1": 63, "RTMIN": 34} {
		t.Run(text, func(t *testing.T) {
			if got, err := ParseSignal(text); got != want {
				t.Errorf("got %d (%v), want %d", got, err, want)
			}
		})
	}
}
