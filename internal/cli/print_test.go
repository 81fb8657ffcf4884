package cli

import "testing"

func TestOutputCannotDriveTheTerminal(t *testing.T) {
	got := quoteOutput([]string{"\x1b[2Jé\tb\r", "c\ntend: d\u009b\x9b"})
	if want := "\n  | \\x1b[2Jé\tb\\x0d\n  | c\\x0atend: d\\x9b\ufffd"; got != want {
		t.Errorf("want %q, got %q", want, got)
	}
}
