package procfile

import (
	"time"
)

// A StopTimeout holds the two durations that time a stop. They are equal
// if stop-timeout is set.
type StopTimeout struct {
	Grace time.Duration // Running jobs are signalled at half of Grace, and all else by three quarters of it.
	Kill  time.Duration // Whatever still runs after this long is killed.
}

// Jobs returns how long into a stop tend signals running jobs, and any child that keeps a script's trap waiting.
func (t StopTimeout) Jobs() time.Duration { return t.Grace / 2 }

// Late returns how long into a stop tend signals every entry that has had no signal yet, as time is then short.
func (t StopTimeout) Late() time.Duration { return t.Grace / 4 * 3 }

// Hint returns how long a parent may keep the stop signal from its children before tend logs a hint.
func (t StopTimeout) Hint() time.Duration { return min(t.Jobs(), 5*time.Second) }

// defaultKill is just within the 30 s that the most patient platforms allow a stop. It also applies
// on platforms that allow less, so that tend does not kill early if a user has raised their limit.
const defaultKill = 28 * time.Second

// defaultStopTimeout signals everything within the 10 s that Docker gives.
var defaultStopTimeout = StopTimeout{Grace: 10 * time.Second, Kill: defaultKill}

// platforms lists the platforms that allow a stop more or less time than Docker does. Each is known by a variable that it sets.
var platforms = []struct {
	variable string
	grace    time.Duration
}{
	{"KUBERNETES_SERVICE_HOST", defaultKill},
	{"ECS_CONTAINER_METADATA_URI_V4", defaultKill},
	{"ECS_CONTAINER_METADATA_URI", defaultKill},
	{"DYNO", defaultKill}, // Heroku sets DYNO.
	{"RENDER_INSTANCE_ID", defaultKill},
	{"FLY_MACHINE_ID", 5 * time.Second},
	{"NOMAD_ALLOC_ID", 5 * time.Second},
}

// DefaultStopTimeoutFor returns the default for the platform that the variables show.
func DefaultStopTimeoutFor(getenv func(string) string) StopTimeout {
	for _, p := range platforms {
		if getenv(p.variable) != "" {
			return StopTimeout{Grace: p.grace, Kill: defaultKill}
		}
	}
	return defaultStopTimeout
}

// A SignalTarget says which processes of a run get its signals.
type SignalTarget string

const (
	Auto   SignalTarget = "auto"
	Group  SignalTarget = "group"
	Leader SignalTarget = "leader"
)
