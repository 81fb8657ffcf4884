// Package procfile turns Procfiles, .env files and flags into a checked plan,
// and holds the one table of settings. It starts nothing and writes no file.
package procfile

import (
	"slices"
	"syscall"
	"time"

	"tend/internal/beanstalk"
	"tend/internal/cronexpr"
	"tend/internal/environ"
	"tend/internal/shellwords"
)

const (
	MaxInstances = 4096

	// Forever is the duration of "none": never reached, yet safe to add to a time.
	Forever = 100 * 365 * 24 * time.Hour
	// NoLimit is the count of "none".
	NoLimit = 1<<31 - 1
)

// A Plan is all that a tend is to run. It does not change once loaded.
type Plan struct {
	Entries    []*Entry // in file order
	Files      []string // the Procfiles, as absolute paths
	EnvFiles   []string // the .env or -e files that were read
	Notes      []string // what was read in a way that its author may not expect
	Amendments []string // Each of these sentences says which file amends an entry.

	environ.Base

	Declared []*Entry // all in the files, also those that are not to run
	MadeFrom *Plan    // The plan of tend run was made from this one. Any other has nil.

	Name          string
	Socket        string // a path, "none", or empty for the abstract socket alone
	Logger        *Entry
	OnSignal      map[syscall.Signal]SignalAction
	SpawnInterval time.Duration
	StopTimeout   StopTimeout    // for what belongs to no entry
	LogFormat     LogFormat      // of notices
	LogTime       string         // clock, rfc3339 or none
	Zone          *time.Location // of the times in the log
	Color         string         // auto, always or never
	Notices       bool
	Syslog        bool // serve /dev/log

	exitCodes map[string]int
	defaults  *defaults // of a one-off command; nil if the files disagree
}

// IsOneOff reports whether the plan is that of tend run.
func (p *Plan) IsOneOff() bool { return p.MadeFrom != nil }

// An Entry is one line of a Procfile, with its settings.
type Entry struct {
	Name       string
	Where      string   // This is the file and line of the entry's command.
	Files      []string // The first file declares the entry, and the others amend it.
	Kind       Kind
	Count      int
	Command    Command
	Foreground bool // the command of tend run, which has tend's terminal

	Surroundings

	Creates *shellwords.Value // while this path exists, a once entry counts as done
	Listen  *Address
	// Expanded has the settings whose variables the load has filled in, as they are written, by key.
	Expanded  map[string]shellwords.Value
	LogFormat LogFormat
	TTY       bool     // never together with Inherit
	Rivals    []*Entry // earlier entries that write one of its templates' destinations

	Restart         Restart
	RestartDelay    *time.Duration // nil for the growing default
	RestartDelayMax time.Duration
	MaxRestarts     int
	Critical        bool

	Ready, Health  *Probe
	HealthInterval time.Duration
	HealthRetries  int

	StopSignal    syscall.Signal
	StopSignalSet bool // by a setting, so that no daemon's known signal replaces it
	StopTimeout   StopTimeout
	SignalTarget  SignalTarget
	Timeout       time.Duration

	ScheduleText   string
	Schedule       cronexpr.Schedule
	Zone           *time.Location
	Overlap        Overlap
	UnhealthyAfter int // failed or skipped runs in a row; 0 for never

	Tubes        []string
	Beanstalkd   Address
	OnExit       map[string]beanstalk.Action // by exit code, "timeout", "signal" or "default"
	ReleaseDelay time.Duration
	MaxTries     int

	setup
}

// Surroundings are the late settings that an entry also lends to a command of tend run.
type Surroundings struct {
	After        []string // entries; may be shared with other entries, as may every slice and map of one
	AfterProbes  []*Probe // what is outside the container
	ReadyTimeout time.Duration
	afterRelease bool // release is last in After, though it was not named there

	Dir       *shellwords.Value // nil when not set
	Umask     *int              // nil for tend's own
	Port      int               // of the first instance; 0 if tend has no say in it
	Folders   []Folder
	Templates []Template
}

// ReadsFiles reports whether each start reads an env file, a secret or a template.
func (e *Entry) ReadsFiles() bool { return len(e.EnvFiles)+len(e.Secrets)+len(e.Templates) > 0 }

// Differences names the settings in which two entries differ, of those that need a restart and show in no launch.
func (e *Entry) Differences(other *Entry) (keys []string) {
	add := func(key string, isSame bool) {
		if !isSame {
			keys = append(keys, key)
		}
	}
	add("listen", e.Listen == other.Listen || e.Listen != nil && other.Listen != nil && e.Listen.Addr == other.Listen.Addr)
	add("ready", e.Ready.Equal(other.Ready))
	add("health", e.Health.Equal(other.Health))
	add("tube", slices.Equal(e.Tubes, other.Tubes))
	add("beanstalkd", e.Beanstalkd.Addr == other.Beanstalkd.Addr)
	add("log-format", e.LogFormat == other.LogFormat)
	add("tty", e.TTY == other.TTY)
	return keys
}

// setup is the part of an entry that its early settings decide.
type setup struct {
	environ.Settings
	shell     string // empty if not set
	needsPort bool   // asked for a port; a lone web did not, and keeps its own default
}

func newEntry(name string, stopTimeout StopTimeout) *Entry {
	return &Entry{
		Name: name, Kind: Daemon, Count: 1, LogFormat: Text,
		RestartDelayMax: 30 * time.Second, MaxRestarts: NoLimit,
		Surroundings: Surroundings{ReadyTimeout: Forever}, HealthInterval: 10 * time.Second, HealthRetries: 3,
		StopSignal: syscall.SIGTERM, StopTimeout: stopTimeout, SignalTarget: Auto, Timeout: Forever, Overlap: Skip,
		Beanstalkd: DefaultBeanstalkd, OnExit: map[string]beanstalk.Action{}, ReleaseDelay: time.Minute, MaxTries: NoLimit,
	}
}

// A Command is a command line, and the shell that runs it if it needs one.
type Command struct {
	shellwords.Command
	Shell string
}

// Arguments returns the command's argv, and the NAME=value pairs that it adds to its environment.
func (c *Command) Arguments(lookup shellwords.Lookup) (argv, assigned []string, err error) {
	if c.Shell != "" {
		return []string{c.Shell, "-c", c.Source}, nil, nil
	}
	return c.Expand(lookup)
}

// A Folder is one path of a mkdir or chown setting.
type Folder struct {
	Action FolderAction
	Path   shellwords.Value
	Mode   Mode
	// Borrowed says that the entry is root's, and leaves the folder to another's user.
	Borrowed bool
}

// A FolderAction is the key of the setting that names a folder.
type FolderAction string

const (
	Mkdir FolderAction = "mkdir"
	Chown FolderAction = "chown"
)

// A Mode is what may follow a path and a colon.
type Mode struct {
	Bits    uint32 // as chmod takes them
	Written bool
}

// A Template is a file to fill in at each start, and where the result goes.
type Template struct {
	Source, Dest shellwords.Value
	Mode         Mode
}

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
