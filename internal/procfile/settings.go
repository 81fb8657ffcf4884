package procfile

import (
	"slices"
	"strings"
	"time"
)

// A Setting describes one key, which can be given in a Procfile, as the flag --key, or as the variable TEND_KEY.
type Setting struct {
	Key  string
	Arg  string // Arg shows the form of the value in the help. It is empty for a boolean.
	Help string

	// kinds lists the kinds of entry that have the setting. Under an entry of another kind the setting is an error, and such an
	// entry ignores it as a default. If kinds is empty, the setting is for the whole file.
	kinds []Kind
	// repeats allows several lines with this key, where a second line is otherwise an error. set is called for each line, the
	// defaults first, and must add to what the earlier lines have stored.
	repeats bool
	// early has the setting applied before the entry's environment is worked out, as it shapes that environment or the entry's
	// commands. So if set expands the value, it sees only tend's own variables and those of .env, and not the entry's.
	early bool
	// forRun says that a default for this setting affects a command of tend run. If several Procfiles with entries have different
	// defaults for it, tend run refuses a command that names no entry, and asks for --as.
	forRun   bool
	onReload reloadEffect
	set      func(*value) // set reads the value, and stores it in the entry or the plan.
}

var (
	anyKind   = []Kind{Daemon, Once, Cron, Tube}
	wholeFile []Kind // A setting with no kinds belongs to the plan, and to no entry.
)

// A reloadEffect says what a reload does when a setting has changed. It only describes, for the help and for a test: the code
// that uses the setting has to behave that way.
type reloadEffect string

const (
	live     reloadEffect = "live"    // The change applies with no new start.
	restarts reloadEffect = "restart" // The entry is restarted. The change must show in a prepare.Fingerprint, or in Entry.Differences.
	fixed    reloadEffect = "fixed"   // The old value stays until tend itself is restarted.
)

// Settings declares every setting, once. The defaults are in newEntry and Load.
var Settings = []Setting{
	{
		Key:      "env",
		Arg:      "NAME=value",
		Help:     "set a variable; repeats",
		kinds:    anyKind,
		repeats:  true,
		early:    true,
		forRun:   true,
		onReload: restarts,
		set:      (*value).addVariable,
	},
	{
		Key:      "env-file",
		Arg:      "PATH",
		Help:     "read variables at each start; repeats",
		kinds:    anyKind,
		repeats:  true,
		early:    true,
		forRun:   true,
		onReload: restarts,
		set:      (*value).addEnvFile,
	},
	{
		Key:      "secret",
		Arg:      "NAME[=PATH]",
		Help:     "read a variable from PATH or $NAME_FILE, and mask it; repeats",
		kinds:    anyKind,
		repeats:  true,
		early:    true,
		forRun:   true,
		onReload: restarts,
		set:      (*value).addSecrets,
	},
	{
		Key:      "port",
		Arg:      "N",
		Help:     "PORT of the first instance",
		kinds:    anyKind,
		early:    true,
		onReload: restarts,
		set: func(v *value) {
			v.entry.Port = v.number(1, 65535)
			v.entry.needsPort = true
		},
	},
	{
		Key:      "shell",
		Arg:      "PATH",
		Help:     "runs commands that are not simple (/bin/sh)",
		kinds:    anyKind,
		early:    true,
		onReload: restarts,
		set:      func(v *value) { v.entry.shell = v.required() },
	},
	{
		Key:      "dir",
		Arg:      "PATH",
		Help:     "working directory",
		kinds:    anyKind,
		forRun:   true,
		onReload: restarts,
		set:      func(v *value) { v.entry.Dir = v.deferred() },
	},
	{
		Key:      "user",
		Arg:      "USER[:GROUP]",
		Help:     "run as this user, by name or number",
		kinds:    anyKind,
		early:    true,
		forRun:   true,
		onReload: restarts,
		set:      func(v *value) { v.entry.User = v.deferred() },
	},
	{
		Key:      "umask",
		Arg:      "MASK",
		Help:     "permissions that its new files do not get, such as 027",
		kinds:    anyKind,
		forRun:   true,
		onReload: restarts,
		set:      func(v *value) { v.entry.Umask = v.umask() },
	},
	{
		Key:      "mkdir",
		Arg:      "PATH[:MODE]…",
		Help:     "make folders for its user at each start; repeats",
		kinds:    anyKind,
		repeats:  true,
		forRun:   true,
		onReload: restarts,
		set:      func(v *value) { v.addFolders(Mkdir) },
	},
	{
		Key:      "chown",
		Arg:      "PATH…",
		Help:     "give folders and all in them to its user, before its first start; repeats",
		kinds:    anyKind,
		repeats:  true,
		onReload: restarts,
		set:      func(v *value) { v.addFolders(Chown) },
	},
	{
		Key:      "template",
		Arg:      "SOURCE DEST[:MODE]",
		Help:     "fill in a file's ${VARIABLES} at each start; repeats",
		kinds:    anyKind,
		repeats:  true,
		forRun:   true,
		onReload: restarts,
		set:      (*value).addTemplate,
	},
	{
		Key:      "once",
		Help:     "run to the end; a failure stops everything",
		kinds:    []Kind{Daemon, Once},
		onReload: restarts,
		set:      func(v *value) { v.boolean() }, // set only checks the value, as kindOf has already made the entry's kind from it.
	},
	{
		Key:      "creates",
		Arg:      "PATH",
		Help:     "skip it while PATH exists, which it does after a success",
		kinds:    []Kind{Once},
		onReload: live,
		set:      func(v *value) { v.entry.Creates = v.marker() },
	},
	{
		Key:      "after",
		Arg:      "NAME|PROBE…",
		Help:     "entries and outside services that must be ready first",
		kinds:    anyKind,
		forRun:   true,
		onReload: live,
		set:      (*value).setAfter,
	},
	{
		Key:      "critical",
		Help:     "when it ends for good, stop everything",
		kinds:    []Kind{Daemon, Once},
		onReload: live,
		set:      func(v *value) { v.entry.Critical = v.boolean() },
	},
	{
		Key:      "restart",
		Arg:      "always|on-failure|never",
		Help:     "when to start it again (always)",
		kinds:    []Kind{Daemon},
		onReload: live,
		set:      func(v *value) { v.entry.Restart = oneOf(v, v.text(), Always, OnFailure, Never) },
	},
	{
		Key:      "restart-delay",
		Arg:      "DURATION",
		Help:     "fixed wait after a failure",
		kinds:    []Kind{Daemon},
		onReload: live,
		set:      func(v *value) { v.entry.RestartDelay = new(v.duration(0)) },
	},
	{
		Key:      "restart-delay-max",
		Arg:      "DURATION",
		Help:     "most that the spacing of restarts grows to (30s)",
		kinds:    []Kind{Daemon},
		onReload: live,
		set:      func(v *value) { v.entry.RestartDelayMax = v.duration(0) },
	},
	{
		Key:      "max-restarts",
		Arg:      "N",
		Help:     "give up after N restarts in a row, so N+1 runs",
		kinds:    []Kind{Daemon},
		onReload: live,
		set:      func(v *value) { v.entry.MaxRestarts = v.limit(0) },
	},
	{
		Key:      "listen",
		Arg:      "ADDRESS",
		Help:     "hold a socket and pass it to every instance",
		kinds:    []Kind{Daemon},
		onReload: restarts,
		set:      func(v *value) { v.entry.Listen = v.listenAddress() },
	},
	{
		Key:      "ready",
		Arg:      "PROBE",
		Help:     "when it counts as started",
		kinds:    []Kind{Daemon},
		onReload: restarts,
		set:      func(v *value) { v.entry.Ready = v.probe() },
	},
	{
		Key:      "ready-timeout",
		Arg:      "DURATION",
		Help:     "longest wait to be ready, or for a probe in after",
		kinds:    anyKind,
		onReload: live,
		set:      func(v *value) { v.entry.ReadyTimeout = v.timeout() },
	},
	{
		Key:      "health",
		Arg:      "PROBE",
		Help:     "checked from when it is ready",
		kinds:    []Kind{Daemon},
		onReload: restarts,
		set:      func(v *value) { v.entry.Health = v.probe() },
	},
	{
		Key:      "health-interval",
		Arg:      "DURATION",
		Help:     "time between checks (10s)",
		kinds:    []Kind{Daemon},
		onReload: live,
		set:      func(v *value) { v.entry.HealthInterval = v.duration(10 * time.Millisecond) },
	},
	{
		Key:      "health-retries",
		Arg:      "N",
		Help:     "restart after N misses in a row; 0 only reports (3)",
		kinds:    []Kind{Daemon},
		onReload: live,
		set:      func(v *value) { v.entry.HealthRetries = v.number(0, NoLimit) },
	},
	{
		Key:      "stop-signal",
		Arg:      "SIGNAL",
		Help:     "asks it to stop (TERM)",
		kinds:    anyKind,
		onReload: live,
		set: func(v *value) {
			v.entry.StopSignal = v.signal(v.text())
			v.entry.StopSignalSet = true
		},
	},
	{
		Key:      "stop-timeout",
		Arg:      "DURATION|none",
		Help:     "time from a stop to KILL (28s)",
		kinds:    anyKind,
		onReload: live,
		set:      func(v *value) { v.entry.StopTimeout = v.stopTimeout() },
	},
	{
		Key:      "signal-target",
		Arg:      "auto|group|leader",
		Help:     "who gets its signals (auto)",
		kinds:    anyKind,
		onReload: live,
		set:      func(v *value) { v.entry.SignalTarget = oneOf(v, v.text(), Auto, Group, Leader) },
	},
	{
		Key:      "timeout",
		Arg:      "DURATION",
		Help:     "longest that one run may last",
		kinds:    []Kind{Once, Cron, Tube},
		onReload: live,
		set:      func(v *value) { v.entry.Timeout = v.timeout() },
	},
	{
		Key:      "overlap",
		Arg:      "skip|wait|allow",
		Help:     "when the last job is still running (skip)",
		kinds:    []Kind{Cron},
		onReload: live,
		set:      func(v *value) { v.entry.Overlap = oneOf(v, v.text(), Skip, Wait, Allow) },
	},
	{
		Key:      "timezone",
		Arg:      "ZONE",
		Help:     "zone of the schedule ($TZ)",
		kinds:    []Kind{Cron},
		onReload: live,
		set:      func(v *value) { v.entry.Zone = v.zone() },
	},
	{
		Key:      "unhealthy-after",
		Arg:      "N",
		Help:     "tend health fails after N failed or skipped jobs in a row",
		kinds:    []Kind{Cron, Tube},
		onReload: live,
		set:      func(v *value) { v.entry.UnhealthyAfter = v.limitOrZero() },
	},
	{
		Key:      "tube",
		Arg:      "NAME…",
		Help:     "run once for each beanstalkd job in these tubes",
		kinds:    []Kind{Tube},
		onReload: restarts,
		set:      func(v *value) { v.entry.Tubes = v.tubes() },
	},
	{
		Key:      "beanstalkd",
		Arg:      "ADDRESS",
		Help:     "the server (127.0.0.1:11300)",
		kinds:    []Kind{Tube},
		onReload: restarts,
		set:      func(v *value) { v.entry.Beanstalkd = v.address("11300") },
	},
	{
		Key:      "on-exit",
		Arg:      "CODE:ACTION…",
		Help:     "delete, release or bury a beanstalkd job that failed (bury)",
		kinds:    []Kind{Tube},
		repeats:  true,
		onReload: live,
		set:      (*value).addJobActions,
	},
	{
		Key:      "release-delay",
		Arg:      "DURATION",
		Help:     "wait before a released beanstalkd job is ready (60s)",
		kinds:    []Kind{Tube},
		onReload: live,
		set:      func(v *value) { v.entry.ReleaseDelay = v.duration(0) },
	},
	{
		Key:      "max-tries",
		Arg:      "N",
		Help:     "from the Nth try on, bury rather than release",
		kinds:    []Kind{Tube},
		onReload: live,
		set:      func(v *value) { v.entry.MaxTries = v.limit(1) },
	},
	{
		Key:      "log-format",
		Arg:      "text|json|raw|inherit",
		Help:     "how output is passed on (text)",
		kinds:    anyKind,
		onReload: restarts,
		set:      func(v *value) { v.entry.LogFormat = oneOf(v, v.text(), Text, JSON, Raw, Inherit) },
	},
	{
		Key:      "tty",
		Help:     "give it a terminal of its own",
		kinds:    anyKind,
		onReload: restarts,
		set:      func(v *value) { v.entry.TTY = v.boolean() },
	},

	{
		Key:      "log-time",
		Arg:      "clock|rfc3339|none",
		Help:     "time in the prefix (clock)",
		kinds:    wholeFile,
		onReload: live,
		set:      func(v *value) { v.plan.LogTime = oneOf(v, v.text(), "clock", "rfc3339", "none") },
	},
	{
		Key:      "color",
		Arg:      "auto|always|never",
		Help:     "colour the prefix (auto)",
		kinds:    wholeFile,
		onReload: live,
		set:      func(v *value) { v.plan.Color = oneOf(v, v.text(), "auto", "always", "never") },
	},
	{
		Key:      "notices",
		Help:     "log starts and clean exits (true)",
		kinds:    wholeFile,
		onReload: live,
		set:      func(v *value) { v.plan.Notices = v.boolean() },
	},
	{
		Key:      "logger",
		Arg:      "COMMAND",
		Help:     "gets all output on its stdin",
		kinds:    wholeFile,
		onReload: fixed,
		set:      func(v *value) { v.plan.Logger = v.logger() },
	},
	{
		Key:      "syslog",
		Help:     "serve /dev/log, and pass its messages on as output",
		kinds:    wholeFile,
		onReload: live,
		set:      func(v *value) { v.plan.Syslog = v.boolean() },
	},
	{
		Key:      "spawn-interval",
		Arg:      "DURATION",
		Help:     "pause between first starts",
		kinds:    wholeFile,
		onReload: live,
		set:      func(v *value) { v.plan.SpawnInterval = v.duration(0) },
	},
	{
		Key:      "on-signal",
		Arg:      "SIGNAL:ACTION…",
		Help:     "stop, kill, reload, forward or ignore",
		kinds:    wholeFile,
		repeats:  true,
		onReload: live,
		set:      (*value).addSignalActions,
	},
	{
		Key:      "exit-codes",
		Arg:      "NAME:CODE…",
		Help:     "names for on-exit to use",
		kinds:    wholeFile,
		repeats:  true,
		onReload: live,
		set:      (*value).addExitCodes,
	},
	{
		Key:      "name",
		Arg:      "NAME",
		Help:     "what control commands call this tend (the Procfile's folder)",
		kinds:    wholeFile,
		onReload: fixed,
		set:      func(v *value) { v.plan.Name = v.name() },
	},
	{
		Key:      "socket",
		Arg:      "PATH|none",
		Help:     "a file for the control socket; none turns control off",
		kinds:    wholeFile,
		onReload: fixed,
		set:      func(v *value) { v.plan.Socket = v.socket() },
	},
}

// fits reports whether the setting applies to entries of a kind.
func (s *Setting) fits(kind Kind) bool { return slices.Contains(s.kinds, kind) }

// OnReload returns "live", "restart" or "fixed", which says what a reload does when the setting has changed.
func (s *Setting) OnReload() string { return string(s.onReload) }

// ForEntries reports whether the setting may stand under an entry.
func (s *Setting) ForEntries() bool { return len(s.kinds) > 0 }

// Variable returns the name of the environment variable from which tend reads the setting, such as TEND_STOP_TIMEOUT.
func (s *Setting) Variable() string {
	return "TEND_" + strings.ToUpper(strings.ReplaceAll(s.Key, "-", "_"))
}

// SettingKeys returns the key of every setting.
func SettingKeys() (keys []string) {
	for _, s := range Settings {
		keys = append(keys, s.Key)
	}
	return keys
}

func findSetting(key string) *Setting {
	for i := range Settings {
		if strings.EqualFold(Settings[i].Key, key) {
			return &Settings[i]
		}
	}
	return nil
}
