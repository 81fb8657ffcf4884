package procfile

import (
	"time"
)

// A StopTimeout holds the two durations that time a stop. They are equal
// if stop-timeout is set.
type StopTimeout struct {
	Grace time.Duration // Grace places the Jobs step of a stop, at half of it, and the Late step, at three quarters.
	Kill  time.Duration // Whatever still runs this long after the start of a stop gets KILL.
}

// Jobs returns how long into a stop tend signals running jobs.
func (t StopTimeout) Jobs() time.Duration { return t.Grace / 2 }

// Traps returns how long into a stop tend signals a command that keeps a script's trap waiting. That is at the Jobs step. A
// stop with no timeout has no such step, and takes the default one, as a server would otherwise never be told to stop.
func (t StopTimeout) Traps() time.Duration {
	if t.Kill == Forever {
		return defaultStopTimeout.Jobs()
	}
	return t.Jobs()
}

// Late returns how long into a stop tend signals every entry that has had no signal yet, as time is then short.
func (t StopTimeout) Late() time.Duration { return t.Grace / 4 * 3 }

// Hint returns how long into a stop tend waits before it logs a hint that a process is not
// passing the stop signal on to its children.
func (t StopTimeout) Hint() time.Duration { return min(t.Jobs(), 5*time.Second) }

// defaultKill is when a stop sends KILL if stop-timeout is not set. It is just within the 30 s that
// platforms such as Kubernetes allow. It also applies on platforms that allow less, so that tend does not
// kill early if a user has raised the platform's limit.
const defaultKill = 28 * time.Second

// defaultStopTimeout applies if stop-timeout is not set and no platform is recognised. It signals
// everything within the 10 s that Docker gives.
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

// DefaultStopTimeoutFor returns the default stop timeout of the platform that tend runs on, which it recognises by a variable.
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
