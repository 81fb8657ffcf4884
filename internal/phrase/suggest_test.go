package phrase

import "testing"

func TestHint(t *testing.T) {
	commands := []string{"start", "status", "stop", "restart", "once", "monthly"}
	for word, want := range map[string]string{
		"stauts":   `; did you mean "status"?`,
		"STOP":     `; did you mean "stop"?`,
		"restrat":  `; did you mean "restart"?`,
		"sop":      `; did you mean "stop"?`,
		"nginx":    "; choose from start, status, stop, restart, once, monthly",
		"minutely": "; choose from start, status, stop, restart, once, monthly",
		"nice":     "; choose from start, status, stop, restart, once, monthly",
	} {
		t.Run(word, func(t *testing.T) {
			if got := Hint(word, commands); got != want {
				t.Errorf("Hint(%q) = %q, want %q", word, got, want)
			}
		})
	}
}
