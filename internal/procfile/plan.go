// Package procfile turns Procfiles, .env files and flags into a checked plan, and holds the one table
// of settings. It starts nothing and writes no file. Package environ evaluates an entry's variables.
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

	// Forever is the duration that "none" stands for. It is never reached, yet is safe to add to a time.
	Forever = 100 * 365 * 24 * time.Hour
	// NoLimit is the count that "none" stands for.
	NoLimit = 1<<31 - 1
	// NoSocket is the value of Plan.Socket that turns the control socket off.
	NoSocket = "none"
)

// A Plan is all that a tend is to run. It does not change once loaded.
type Plan struct {
	Entries    []*Entry // These entries are to run. They are in file order.
	Files      []string // These are the absolute paths of the Procfiles.
	EnvFiles   []string // These .env or -e files were read.
	Notes      []string // Notes are warnings about input that is valid, but may not mean what its author expects.
	Amendments []string // Amendments has a sentence for the log about each amendment, with its place and its entry.

	environ.Base

	Declared []*Entry // These are all the entries of the files, even those that are not to run.
	MadeFrom *Plan    // In the plan of tend run, this is the loaded plan that OneOff copied. Otherwise it is nil.

	Name string
	// Socket is the path of a file for the control socket. If it is empty, tend listens only on its abstract socket, and
	// with NoSocket it does not listen at all.
	Socket        string
	Logger        *Entry
	OnSignal      map[syscall.Signal]SignalAction
	SpawnInterval time.Duration
	// StopTimeout is the default stop-timeout. When tend stops, the processes that belong to no entry get this long, or as
	// long as any running entry if that is longer.
	StopTimeout StopTimeout
	LogFormat   LogFormat      // This is the format of tend's own notices.
	LogTime     string         // LogTime is "clock", "rfc3339" or "none".
	Zone        *time.Location // The log shows its times in this zone.
	Color       string         // Color is "auto", "always" or "never".
	Notices     bool
	Syslog      bool // tend serves /dev/log.

	exitCodes map[string]int
	defaults  *defaults // A command of tend run that names no entry gets these defaults. They are nil if the files' defaults disagree.
}

// IsOneOff reports whether the plan is that of tend run.
func (p *Plan) IsOneOff() bool { return p.MadeFrom != nil }

// An Entry is one line of a Procfile, with its settings. Entries may share their slices and maps,
// so copy one before changing it.
type Entry struct {
	Name       string
	Where      string   // This is the file and line of the entry's command.
	Files      []string // Files names the Procfile that declares the entry, and then those that amend it.
	Kind       Kind
	Count      int
	Command    Command
	Foreground bool // The entry is the command of tend run, and gets tend's terminal.

	earlySettings
	oneOffSettings

	Creates *shellwords.Value // While this path exists, a once entry counts as done.
	Listen  *Address
	// Expanded maps the key of each setting whose variables the load has filled in to its value as written,
	// with the variables still in place. A start uses it to check that no secret in the value is empty, and
	// that a socket's path comes from trusted variables.
	Expanded  map[string]shellwords.Value
	LogFormat LogFormat
	TTY       bool // If TTY is set, LogFormat is never Inherit.
	// SharesResultsWith lists earlier entries that write a template to the same destination as this entry does. A start
	// checks that they would write the same content.
	SharesResultsWith []*Entry

	Restart         Restart
	RestartDelay    *time.Duration // If RestartDelay is nil, the delay grows up to RestartDelayMax.
	RestartDelayMax time.Duration
	MaxRestarts     int
	Critical        bool

	Ready, Health  *Probe
	HealthInterval time.Duration
	HealthRetries  int

	StopSignal    syscall.Signal
	StopSignalSet bool // StopSignalSet says that a stop-signal setting gave StopSignal. Otherwise tend may send the signal that a known program prefers.
	StopTimeout   StopTimeout
	SignalTarget  SignalTarget
	Timeout       time.Duration

	ScheduleText   string
	Schedule       cronexpr.Schedule
	Zone           *time.Location
	Overlap        Overlap
	UnhealthyAfter int // The entry is unhealthy after this many failed or skipped runs in a row, or never if it is 0.

	Tubes      []string
	Beanstalkd Address
	// OnExit maps the way in which a tube job's command has ended to what becomes of the job. A key is an
	// exit code, "timeout", "signal" or "default".
	OnExit       map[string]beanstalk.Action
	ReleaseDelay time.Duration
	MaxTries     int
}

// earlySettings holds the values of the settings marked early (see Setting.early), except for port, whose value is in
// oneOffSettings. A command of tend run copies this struct from the entry that it runs as.
type earlySettings struct {
	environ.Settings
	shell string // This is the value of the shell setting, or empty.
	// needsPort says that the entry sets port or mentions $PORT, and so gets a PORT. Of the entries that do neither, only web gets
	// one, and only if it has several instances.
	needsPort bool
}

// oneOffSettings holds the settings, apart from earlySettings, that a command of tend
// run copies from the entry that it runs as.
type oneOffSettings struct {
	After        []string // The entry waits for the entries with these names.
	AfterProbes  []*Probe // The entry also waits for these probes, which usually check services outside the container.
	ReadyTimeout time.Duration
	afterRelease bool // afterRelease says that the last name in After is a release that putReleaseFirst has added.

	Dir       *shellwords.Value // Dir is the working directory, or nil if it is not set.
	Umask     *int              // If Umask is nil, the entry inherits tend's.
	Port      int               // Port is the PORT of the first instance, or 0 if tend assigns none. See PortOf.
	Folders   []Folder
	Templates []Template
}

// ReadsFiles reports whether each start reads an env file, a secret or a template.
func (e *Entry) ReadsFiles() bool { return len(e.EnvFiles)+len(e.Secrets)+len(e.Templates) > 0 }

// Differences returns the keys of the settings in which two entries differ, so that a reload can tell whether to restart the
// entry. It compares only the settings whose change needs a restart and does not show in a prepare.Fingerprint.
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

// newEntry returns an entry with the built-in default of every setting.
func newEntry(name string, stopTimeout StopTimeout) *Entry {
	return &Entry{
		Name:            name,
		Kind:            Daemon,
		Count:           1,
		oneOffSettings:  oneOffSettings{ReadyTimeout: Forever},
		LogFormat:       Text,
		RestartDelayMax: 30 * time.Second,
		MaxRestarts:     NoLimit,
		HealthInterval:  10 * time.Second,
		HealthRetries:   3,
		StopSignal:      syscall.SIGTERM,
		StopTimeout:     stopTimeout,
		SignalTarget:    Auto,
		Timeout:         Forever,
		Overlap:         Skip,
		Beanstalkd:      DefaultBeanstalkd,
		OnExit:          map[string]beanstalk.Action{},
		ReleaseDelay:    time.Minute,
		MaxTries:        NoLimit,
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
	// IsWholeLine says that Path is the only word of its line, and has no mode. If such a path expands to "none" at a start, it
	// clears the earlier paths of the same setting, as a written none does.
	IsWholeLine bool
	// KeepsOwner says that a start does not change the folder's owner. It is set if this entry's user is root, and an
	// entry of another user names the same folder.
	KeepsOwner bool
}

// A FolderAction is the key of the setting that names a folder.
type FolderAction string

const (
	Mkdir FolderAction = "mkdir"
	Chown FolderAction = "chown"
)

// A Mode is the optional permissions after a path, as in /data:0700.
type Mode struct {
	Bits    uint32 // Bits is in the form that chmod takes.
	Written bool   // Written is false if the path has no mode after it.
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

// Overlap says what becomes of a cron tick that comes while the previous job is still running.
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
