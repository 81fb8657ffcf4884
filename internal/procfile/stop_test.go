package procfile

import (
	"testing"
	"time"

	"tend/internal/environ"
)

func TestAPlatformMovesOnlyTheEarlierSteps(t *testing.T) {
	for pair, grace := range map[string]time.Duration{
		"OTHER=1": 10, "FLY_MACHINE_ID=1": 5, "NOMAD_ALLOC_ID=1": 5, "RENDER_INSTANCE_ID=1": 28, "DYNO=web.1": 28,
	} {
		var env environ.Env
		env.Set(pair)
		if got, want := DefaultStopTimeoutFor(env.Get), (StopTimeout{grace * time.Second, 28 * time.Second}); got != want {
			t.Errorf("with %s: got %v, want %v", pair, got, want)
		}
	}
}
