// Package procfile turns Procfiles, .env files and flags into a checked plan.
package procfile

import (
	"slices"
	"syscall"
	"time"

	"tend/internal/cronexpr"
	"tend/internal/shellwords"
)

const (
	MaxFileSize  = 1 << 20
	MaxInstances = 4096

	// Forever is the duration of "none": never reached, yet safe to add to a time.
	Forever = 100 * 365 * 24 * time.Hour
	// NoLimit is the count of "none".
	NoLimit = 1<<31 - 1
)

// A Plan is all that a tend is to run. It does not change once loaded.
type Plan struct {
	Entries []*Entry // in file order
	Files   []string // the Procfiles, as absolute paths
	Notes   []string // what was read in a way that its author may not expect
	Env     Env      // the .env files under tend's own environment

	Name          string
	Socket        string // a path, "none", or empty for the abstract socket alone
	Logger        *Entry
	OnSignal      map[syscall.Signal]SignalAction
	SpawnInterval time.Duration
	StopTimeout   StopTimeout // for what belongs to no entry
	LogFormat     LogFormat   // of notices
	LogTime       string      // clock, rfc3339 or none
	Color         string      // auto, always or never
	Notices       bool

	exitCodes map[string]int
}

// An Entry is one line of a Procfile, with its settings.
type Entry struct {
	Name    string
	Where   string // file:line
	Kind    Kind
	Count   int
	Command Command
	After   []string

	Dir, User *shellwords.Value // nil when not set
	Port      int               // of the first instance; 0 if tend has no say in it
	Listen    *Address
	LogFormat LogFormat

	Restart         Restart
	RestartDelay    *time.Duration // nil for the growing default
	RestartDelayMax time.Duration
	MaxRestarts     int
	Critical        bool

	Ready, Health  *Probe
	ReadyTimeout   time.Duration
	HealthInterval time.Duration
	HealthRetries  int

	StopSignal   syscall.Signal
	StopTimeout  StopTimeout
	SignalLeader bool // signal-target = leader
	Timeout      time.Duration

	ScheduleText string
	Schedule     cronexpr.Schedule
	Zone         *time.Location
	Overlap      Overlap

	Tubes        []string
	Beanstalkd   Address
	OnExit       map[string]JobAction // by exit code, "timeout", "signal" or "default"
	ReleaseDelay time.Duration
	MaxTries     int

	env       []variable
	envFiles  []shellwords.Value
	shell     string
	needsPort bool // asked for a port; a lone web did not, and keeps its own default
}

func newEntry(name string) *Entry {
	return &Entry{
		Name: name, Kind: Daemon, Count: 1, LogFormat: Text, shell: "/bin/sh",
		RestartDelayMax: 30 * time.Second, MaxRestarts: NoLimit,
		ReadyTimeout: Forever, HealthInterval: 10 * time.Second, HealthRetries: 3,
		StopSignal: syscall.SIGTERM, StopTimeout: DefaultStopTimeout, Timeout: Forever, Overlap: Skip,
		Beanstalkd: DefaultBeanstalkd, OnExit: map[string]JobAction{}, ReleaseDelay: time.Minute, MaxTries: NoLimit,
	}
}

// A Command is a command line, and the shell that runs it if it needs one.
type Command struct {
	shellwords.Command
	Shell string
}

// A StopTimeout holds the two lengths that time a stop. They are the same
// where stop-timeout is set.
type StopTimeout struct {
	Grace time.Duration // T: jobs are signalled at half of it, and all else by three quarters
	Kill  time.Duration
}

// DefaultStopTimeout signals everything within the 10 s that Docker gives, yet
// takes nothing from the 30 s of Kubernetes, ECS and Heroku.
var DefaultStopTimeout = StopTimeout{Grace: 10 * time.Second, Kill: 28 * time.Second}

// A Kind says what starts an entry's runs and what follows their end.
type Kind string

const (
	Daemon Kind = "daemon"
	Once   Kind = "once"
	Cron   Kind = "cron"
	Tube   Kind = "tube"
)

// Restart says when a daemon is started again.
type Restart string

const (
	Always    Restart = "always"
	OnFailure Restart = "on-failure"
	Never     Restart = "never"
)

// Overlap says what becomes of a cron tick that finds the last run going.
type Overlap string

const (
	Skip  Overlap = "skip"
	Wait  Overlap = "wait"
	Allow Overlap = "allow"
)

// A LogFormat says how an entry's output is passed on.
type LogFormat string

const (
	Text    LogFormat = "text"
	JSON    LogFormat = "json"
	Raw     LogFormat = "raw"
	Inherit LogFormat = "inherit"
)

// A JobAction is what the server is told to do with a job that has run.
type JobAction string

const (
	Delete  JobAction = "delete"
	Release JobAction = "release"
	Bury    JobAction = "bury"
)

// InOrder returns the entries so that each follows all that it is after, and
// otherwise in file order.
func (p *Plan) InOrder() []*Entry {
	return closure(p.Entries, p.Entries, nil)
}

// closure returns roots and all that they are after, prerequisites first. It
// passes each cycle that it meets to onCycle, which may be nil.
func closure(entries, roots []*Entry, onCycle func(path []*Entry)) (order []*Entry) {
	unseen := make(map[string]*Entry, len(entries))
	for _, e := range entries {
		unseen[e.Name] = e
	}
	var path []*Entry
	onPath := map[string]int{} // place in path, from 1
	var visit func(name string)
	visit = func(name string) {
		if at := onPath[name]; at > 0 && onCycle != nil {
			onCycle(slices.Clone(path[at-1:]))
		}
		e := unseen[name]
		if e == nil {
			return
		}
		delete(unseen, name)
		path = append(path, e)
		onPath[name] = len(path)
		for _, prerequisite := range e.After {
			visit(prerequisite)
		}
		delete(onPath, name)
		path, order = path[:len(path)-1], append(order, e)
	}
	for _, e := range roots {
		visit(e.Name)
	}
	return order
}
