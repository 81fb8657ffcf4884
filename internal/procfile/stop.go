package procfile

import "time"

// A StopTimeout holds the two lengths that time a stop. They are the same
// where stop-timeout is set.
type StopTimeout struct {
	Grace time.Duration // T: jobs are signalled at half of it, and all else by three quarters
	Kill  time.Duration
}

// defaultStopTimeout signals everything within the 10 s that Docker gives, yet
// takes nothing from the 30 s of Kubernetes, ECS and Heroku.
var defaultStopTimeout = StopTimeout{Grace: 10 * time.Second, Kill: 28 * time.Second}

// DefaultStopTimeoutFor returns the default for the platform that env shows.
func DefaultStopTimeoutFor(env Env) StopTimeout {
	for _, name := range []string{"KUBERNETES_SERVICE_HOST", "ECS_CONTAINER_METADATA_URI_V4", "ECS_CONTAINER_METADATA_URI", "DYNO"} {
		if env.Get(name) != "" {
			return StopTimeout{Grace: defaultStopTimeout.Kill, Kill: defaultStopTimeout.Kill}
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
