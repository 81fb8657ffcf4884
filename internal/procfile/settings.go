package procfile

import (
	"strings"
	"time"
)

// A Setting is one key, whether in a file, as --key or as TEND_KEY.
type Setting struct {
	Key  string
	Arg  string // the form of its value; empty for a boolean
	Help string

	fits    []Kind // nil for a setting of the whole file
	repeats bool   // several lines add up
	early   bool   // others may depend on it
	set     func(*value)
}

var (
	anyKind = []Kind{Daemon, Once, Cron, Tube}
	daemons = []Kind{Daemon}
	crons   = []Kind{Cron}
	tubes   = []Kind{Tube}
)

// Settings declares every setting, once. The defaults are in newEntry and Load.
var Settings = []Setting{
	{Key: "env", Arg: "NAME=value", Help: "set a variable; repeats", fits: anyKind, repeats: true, early: true,
		set: func(v *value) { v.addVariable() }},
	{Key: "env-file", Arg: "PATH", Help: "read variables at each start; repeats", fits: anyKind, repeats: true, early: true,
		set: func(v *value) { v.entry.envFiles = extend(v, v.entry.envFiles, v.deferred()) }},
	{Key: "secret", Arg: "NAME[=PATH]", Help: "read a variable from PATH or $NAME_FILE, and mask it; repeats", fits: anyKind, repeats: true, early: true,
		set: func(v *value) { v.entry.secrets = v.secrets(v.entry.secrets) }},
	{Key: "port", Arg: "N", Help: "PORT of the first instance", fits: anyKind, early: true,
		set: func(v *value) { v.entry.Port, v.entry.needsPort = v.number(1, 65535), true }},
	{Key: "shell", Arg: "PATH", Help: "runs commands that are not simple (/bin/sh)", fits: anyKind, early: true,
		set: func(v *value) { v.entry.shell = v.required() }},
	{Key: "dir", Arg: "PATH", Help: "working directory", fits: anyKind,
		set: func(v *value) { v.entry.Dir = v.deferred() }},
	{Key: "user", Arg: "USER[:GROUP]", Help: "run as this user, by name or number", fits: anyKind,
		set: func(v *value) { v.entry.User = v.deferred() }},
	{Key: "umask", Arg: "MASK", Help: "permissions that its new files do not get, such as 027", fits: anyKind,
		set: func(v *value) { v.entry.Umask = v.umask() }},
	{Key: "mkdir", Arg: "PATH[:MODE]…", Help: "make folders for its user at each start; repeats", fits: anyKind, repeats: true,
		set: func(v *value) { v.addFolders(Mkdir) }},
	{Key: "chown", Arg: "PATH…", Help: "give folders and all in them to its user, before its first start; repeats", fits: anyKind, repeats: true,
		set: func(v *value) { v.addFolders(Chown) }},
	{Key: "template", Arg: "SOURCE DEST[:MODE]", Help: "fill in a file's ${VARIABLES} at each start; repeats", fits: anyKind, repeats: true,
		set: func(v *value) { v.entry.Templates = extend(v, v.entry.Templates, v.template()) }},
	{Key: "once", Help: "run to the end; a failure stops everything", fits: []Kind{Daemon, Once},
		set: func(v *value) { v.boolean() }}, // see kindOf
	{Key: "creates", Arg: "PATH", Help: "skip it while PATH exists, which it does after a success", fits: []Kind{Once},
		set: func(v *value) { v.entry.Creates = v.deferred() }},
	{Key: "after", Arg: "NAME|PROBE…", Help: "entries and outside services that must be ready first", fits: anyKind,
		set: func(v *value) {
			if v.entry.After, v.entry.AfterProbes = v.prerequisites(); saysNone(v.source) {
				v.entry.After = nil
			}
		}},
	{Key: "critical", Help: "when it ends for good, stop everything", fits: []Kind{Daemon, Once},
		set: func(v *value) { v.entry.Critical = v.boolean() }},
	{Key: "restart", Arg: "always|on-failure|never", Help: "when to start it again (always)", fits: daemons,
		set: func(v *value) { v.entry.Restart = oneOf(v, v.text(), Always, OnFailure, Never) }},
	{Key: "restart-delay", Arg: "DURATION", Help: "fixed wait after a failure", fits: daemons,
		set: func(v *value) { v.entry.RestartDelay = new(v.duration(0)) }},
	{Key: "restart-delay-max", Arg: "DURATION", Help: "most that the spacing of restarts grows to (30s)", fits: daemons,
		set: func(v *value) { v.entry.RestartDelayMax = v.duration(0) }},
	{Key: "max-restarts", Arg: "N", Help: "give up after N restarts in a row, so N+1 runs", fits: daemons,
		set: func(v *value) { v.entry.MaxRestarts = v.limit(0) }},
	{Key: "listen", Arg: "ADDRESS", Help: "hold a socket and pass it to every instance", fits: daemons,
		set: func(v *value) { v.entry.Listen, v.entry.ListenAs = v.listenAddress(), v.parse(v.source) }},
	{Key: "ready", Arg: "PROBE", Help: "when it counts as started", fits: daemons,
		set: func(v *value) { v.entry.Ready = v.probe() }},
	{Key: "ready-timeout", Arg: "DURATION", Help: "longest wait to be ready, or for a probe in after", fits: anyKind,
		set: func(v *value) { v.entry.ReadyTimeout = v.timeout() }},
	{Key: "health", Arg: "PROBE", Help: "checked from when it is ready", fits: daemons,
		set: func(v *value) { v.entry.Health = v.probe() }},
	{Key: "health-interval", Arg: "DURATION", Help: "time between checks (10s)", fits: daemons,
		set: func(v *value) { v.entry.HealthInterval = v.duration(10 * time.Millisecond) }},
	{Key: "health-retries", Arg: "N", Help: "restart after N misses in a row; 0 only reports (3)", fits: daemons,
		set: func(v *value) { v.entry.HealthRetries = v.number(0, NoLimit) }},
	{Key: "stop-signal", Arg: "SIGNAL", Help: "asks it to stop (TERM)", fits: anyKind,
		set: func(v *value) { v.entry.StopSignal, v.entry.StopSignalSet = v.signal(v.text()), true }},
	{Key: "stop-timeout", Arg: "DURATION|none", Help: "time from a stop to KILL (28s)", fits: anyKind,
		set: func(v *value) { v.entry.StopTimeout = v.stopTimeout() }},
	{Key: "signal-target", Arg: "auto|group|leader", Help: "who gets its signals (auto)", fits: anyKind,
		set: func(v *value) { v.entry.SignalTarget = oneOf(v, v.text(), Auto, Group, Leader) }},
	{Key: "timeout", Arg: "DURATION", Help: "longest run of a job", fits: []Kind{Once, Cron, Tube},
		set: func(v *value) { v.entry.Timeout = v.timeout() }},
	{Key: "overlap", Arg: "skip|wait|allow", Help: "when the last run is still going (skip)", fits: crons,
		set: func(v *value) { v.entry.Overlap = oneOf(v, v.text(), Skip, Wait, Allow) }},
	{Key: "timezone", Arg: "ZONE", Help: "zone of the schedule ($TZ)", fits: crons,
		set: func(v *value) { v.entry.Zone = v.zone() }},
	{Key: "unhealthy-after", Arg: "N", Help: "tend health fails after N failed or skipped runs in a row", fits: crons,
		set: func(v *value) { v.entry.UnhealthyAfter = v.limit(0) % NoLimit }},
	{Key: "tube", Arg: "NAME…", Help: "run once for each beanstalkd job in these tubes", fits: tubes,
		set: func(v *value) { v.entry.Tubes = v.tubes() }},
	{Key: "beanstalkd", Arg: "ADDRESS", Help: "the server (127.0.0.1:11300)", fits: tubes,
		set: func(v *value) { v.entry.Beanstalkd = v.address("11300") }},
	{Key: "on-exit", Arg: "CODE:ACTION…", Help: "delete, release or bury a job that failed (bury)", fits: tubes, repeats: true,
		set: func(v *value) { v.entry.OnExit = v.jobActions(v.entry.OnExit, v.plan.exitCodes) }},
	{Key: "release-delay", Arg: "DURATION", Help: "wait before a released job is ready (60s)", fits: tubes,
		set: func(v *value) { v.entry.ReleaseDelay = v.duration(0) }},
	{Key: "max-tries", Arg: "N", Help: "from the Nth try on, bury rather than release", fits: tubes,
		set: func(v *value) { v.entry.MaxTries = v.limit(1) }},
	{Key: "log-format", Arg: "text|json|raw|inherit", Help: "how output is passed on (text)", fits: anyKind,
		set: func(v *value) { v.entry.LogFormat = oneOf(v, v.text(), Text, JSON, Raw, Inherit) }},
	{Key: "tty", Help: "give it a terminal of its own", fits: anyKind,
		set: func(v *value) { v.entry.TTY = v.boolean() }},

	{Key: "log-time", Arg: "clock|rfc3339|none", Help: "time in the prefix (clock)",
		set: func(v *value) { v.plan.LogTime = oneOf(v, v.text(), "clock", "rfc3339", "none") }},
	{Key: "color", Arg: "auto|always|never", Help: "colour the prefix (auto)",
		set: func(v *value) { v.plan.Color = oneOf(v, v.text(), "auto", "always", "never") }},
	{Key: "notices", Help: "log starts and clean exits (true)",
		set: func(v *value) { v.plan.Notices = v.boolean() }},
	{Key: "logger", Arg: "COMMAND", Help: "gets all output on its stdin",
		set: func(v *value) { v.plan.Logger = v.logger() }},
	{Key: "syslog", Help: "serve /dev/log, and pass its messages on as output",
		set: func(v *value) { v.plan.Syslog = v.boolean() }},
	{Key: "spawn-interval", Arg: "DURATION", Help: "pause between first starts",
		set: func(v *value) { v.plan.SpawnInterval = v.duration(0) }},
	{Key: "on-signal", Arg: "SIGNAL:ACTION…", Help: "stop, kill, reload, forward or ignore", repeats: true,
		set: func(v *value) { v.signalActions(v.plan.OnSignal) }},
	{Key: "exit-codes", Arg: "NAME:CODE…", Help: "names for on-exit to use", repeats: true,
		set: func(v *value) { v.exitCodes(v.plan.exitCodes) }},
	{Key: "name", Arg: "NAME", Help: "what control commands call this tend (the Procfile's folder)",
		set: func(v *value) { v.plan.Name = v.name() }},
	{Key: "socket", Arg: "PATH|none", Help: "a file for the control socket; none turns control off",
		set: func(v *value) { v.plan.Socket = v.socket() }},
}

// ForEntries reports whether the setting may stand under an entry.
func (s *Setting) ForEntries() bool { return s.fits != nil }

// Variable returns the name of the variable that gives the setting.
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
