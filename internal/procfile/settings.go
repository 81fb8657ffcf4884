package procfile

import (
	"slices"
	"strings"
	"time"
)

// A Setting is one key, whether in a file, as --key or as TEND_KEY.
type Setting struct {
	Key  string
	Arg  string // the form of its value; empty for a boolean
	Help string

	traits traits
	set    func(*value)
}

// traits are the kinds of entry that a setting is for, and how it is applied.
type traits uint

const (
	forDaemon traits = 1 << iota
	forOnce
	forCron
	forTube
	wholeFile // it is for no entry
	repeats   // several lines add up
	early     // others may depend on it

	// Each setting has one of these, which say what a reload does when it has changed.
	live     // It applies with no new start.
	restarts // Only a new start applies it. It shows in a prepare.Fingerprint, or in Entry.Differences.
	fixed    // It stays until tend itself is restarted.

	forAnyKind = forDaemon | forOnce | forCron | forTube
)

// kinds are in the order of their traits.
var kinds = []Kind{Daemon, Once, Cron, Tube}

// Settings declares every setting, once. The defaults are in newEntry and Load.
var Settings = []Setting{
	{"env", "NAME=value", "set a variable; repeats", forAnyKind | repeats | early | restarts,
		(*value).addVariable},
	{"env-file", "PATH", "read variables at each start; repeats", forAnyKind | repeats | early | restarts,
		func(v *value) { v.entry.EnvFiles = extend(v, v.entry.EnvFiles, v.deferred()) }},
	{"secret", "NAME[=PATH]", "read a variable from PATH or $NAME_FILE, and mask it; repeats", forAnyKind | repeats | early | restarts,
		(*value).addSecrets},
	{"port", "N", "PORT of the first instance", forAnyKind | early | restarts,
		func(v *value) { v.entry.Port, v.entry.needsPort = v.number(1, 65535), true }},
	{"shell", "PATH", "runs commands that are not simple (/bin/sh)", forAnyKind | early | restarts,
		func(v *value) { v.entry.shell = v.required() }},
	{"dir", "PATH", "working directory", forAnyKind | restarts,
		func(v *value) { v.entry.Dir = v.deferred() }},
	{"user", "USER[:GROUP]", "run as this user, by name or number", forAnyKind | early | restarts,
		func(v *value) { v.entry.User = v.deferred() }},
	{"umask", "MASK", "permissions that its new files do not get, such as 027", forAnyKind | restarts,
		func(v *value) { v.entry.Umask = v.umask() }},
	{"mkdir", "PATH[:MODE]…", "make folders for its user at each start; repeats", forAnyKind | repeats | restarts,
		func(v *value) { v.addFolders(Mkdir) }},
	{"chown", "PATH…", "give folders and all in them to its user, before its first start; repeats", forAnyKind | repeats | restarts,
		func(v *value) { v.addFolders(Chown) }},
	{"template", "SOURCE DEST[:MODE]", "fill in a file's ${VARIABLES} at each start; repeats", forAnyKind | repeats | restarts,
		func(v *value) { v.entry.Templates = extend(v, v.entry.Templates, v.template()) }},
	{"once", "", "run to the end; a failure stops everything", forDaemon | forOnce | restarts,
		func(v *value) { v.boolean() }}, // see kindOf
	{"creates", "PATH", "skip it while PATH exists, which it does after a success", forOnce | live,
		func(v *value) { v.entry.Creates = v.deferred() }},
	{"after", "NAME|PROBE…", "entries and outside services that must be ready first", forAnyKind | live,
		func(v *value) {
			v.entry.After, v.entry.AfterProbes = nil, nil
			if !v.isNone() {
				v.entry.After, v.entry.AfterProbes = v.prerequisites()
			}
		}},
	{"critical", "", "when it ends for good, stop everything", forDaemon | forOnce | live,
		func(v *value) { v.entry.Critical = v.boolean() }},
	{"restart", "always|on-failure|never", "when to start it again (always)", forDaemon | live,
		func(v *value) { v.entry.Restart = oneOf(v, v.text(), Always, OnFailure, Never) }},
	{"restart-delay", "DURATION", "fixed wait after a failure", forDaemon | live,
		func(v *value) { v.entry.RestartDelay = new(v.duration(0)) }},
	{"restart-delay-max", "DURATION", "most that the spacing of restarts grows to (30s)", forDaemon | live,
		func(v *value) { v.entry.RestartDelayMax = v.duration(0) }},
	{"max-restarts", "N", "give up after N restarts in a row, so N+1 runs", forDaemon | live,
		func(v *value) { v.entry.MaxRestarts = v.limit(0) }},
	{"listen", "ADDRESS", "hold a socket and pass it to every instance", forDaemon | restarts,
		func(v *value) { v.entry.Listen = v.listenAddress() }},
	{"ready", "PROBE", "when it counts as started", forDaemon | restarts,
		func(v *value) { v.entry.Ready = v.probe() }},
	{"ready-timeout", "DURATION", "longest wait to be ready, or for a probe in after", forAnyKind | live,
		func(v *value) { v.entry.ReadyTimeout = v.timeout() }},
	{"health", "PROBE", "checked from when it is ready", forDaemon | restarts,
		func(v *value) { v.entry.Health = v.probe() }},
	{"health-interval", "DURATION", "time between checks (10s)", forDaemon | live,
		func(v *value) { v.entry.HealthInterval = v.duration(10 * time.Millisecond) }},
	{"health-retries", "N", "restart after N misses in a row; 0 only reports (3)", forDaemon | live,
		func(v *value) { v.entry.HealthRetries = v.number(0, NoLimit) }},
	{"stop-signal", "SIGNAL", "asks it to stop (TERM)", forAnyKind | live,
		func(v *value) { v.entry.StopSignal, v.entry.StopSignalSet = v.signal(v.text()), true }},
	{"stop-timeout", "DURATION|none", "time from a stop to KILL (28s)", forAnyKind | live,
		func(v *value) { v.entry.StopTimeout = v.stopTimeout() }},
	{"signal-target", "auto|group|leader", "who gets its signals (auto)", forAnyKind | live,
		func(v *value) { v.entry.SignalTarget = oneOf(v, v.text(), Auto, Group, Leader) }},
	{"timeout", "DURATION", "longest run of a job", forOnce | forCron | forTube | live,
		func(v *value) { v.entry.Timeout = v.timeout() }},
	{"overlap", "skip|wait|allow", "when the last run is still going (skip)", forCron | live,
		func(v *value) { v.entry.Overlap = oneOf(v, v.text(), Skip, Wait, Allow) }},
	{"timezone", "ZONE", "zone of the schedule ($TZ)", forCron | live,
		func(v *value) { v.entry.Zone = v.zone() }},
	{"unhealthy-after", "N", "tend health fails after N failed or skipped runs in a row", forCron | forTube | live,
		func(v *value) { v.entry.UnhealthyAfter = v.limit(0) % NoLimit }},
	{"tube", "NAME…", "run once for each beanstalkd job in these tubes", forTube | restarts,
		func(v *value) { v.entry.Tubes = v.tubes() }},
	{"beanstalkd", "ADDRESS", "the server (127.0.0.1:11300)", forTube | restarts,
		func(v *value) { v.entry.Beanstalkd = v.address("11300") }},
	{"on-exit", "CODE:ACTION…", "delete, release or bury a job that failed (bury)", forTube | repeats | live,
		(*value).addJobActions},
	{"release-delay", "DURATION", "wait before a released job is ready (60s)", forTube | live,
		func(v *value) { v.entry.ReleaseDelay = v.duration(0) }},
	{"max-tries", "N", "from the Nth try on, bury rather than release", forTube | live,
		func(v *value) { v.entry.MaxTries = v.limit(1) }},
	{"log-format", "text|json|raw|inherit", "how output is passed on (text)", forAnyKind | restarts,
		func(v *value) { v.entry.LogFormat = oneOf(v, v.text(), Text, JSON, Raw, Inherit) }},
	{"tty", "", "give it a terminal of its own", forAnyKind | restarts,
		func(v *value) { v.entry.TTY = v.boolean() }},

	{"log-time", "clock|rfc3339|none", "time in the prefix (clock)", wholeFile | live,
		func(v *value) { v.plan.LogTime = oneOf(v, v.text(), "clock", "rfc3339", "none") }},
	{"color", "auto|always|never", "colour the prefix (auto)", wholeFile | live,
		func(v *value) { v.plan.Color = oneOf(v, v.text(), "auto", "always", "never") }},
	{"notices", "", "log starts and clean exits (true)", wholeFile | live,
		func(v *value) { v.plan.Notices = v.boolean() }},
	{"logger", "COMMAND", "gets all output on its stdin", wholeFile | fixed,
		func(v *value) { v.plan.Logger = v.logger() }},
	{"syslog", "", "serve /dev/log, and pass its messages on as output", wholeFile | live,
		func(v *value) { v.plan.Syslog = v.boolean() }},
	{"spawn-interval", "DURATION", "pause between first starts", wholeFile | live,
		func(v *value) { v.plan.SpawnInterval = v.duration(0) }},
	{"on-signal", "SIGNAL:ACTION…", "stop, kill, reload, forward or ignore", wholeFile | repeats | live,
		(*value).addSignalActions},
	{"exit-codes", "NAME:CODE…", "names for on-exit to use", wholeFile | repeats | live,
		(*value).addExitCodes},
	{"name", "NAME", "what control commands call this tend (the Procfile's folder)", wholeFile | fixed,
		func(v *value) { v.plan.Name = v.name() }},
	{"socket", "PATH|none", "a file for the control socket; none turns control off", wholeFile | fixed,
		func(v *value) { v.plan.Socket = v.socket() }},
}

func (s *Setting) has(t traits) bool { return s.traits&t != 0 }

func (s *Setting) fits(kind Kind) bool { return s.has(1 << slices.Index(kinds, kind)) }

// OnReload says in a word what a reload does when the setting has changed.
func (s *Setting) OnReload() string {
	return map[traits]string{live: "live", restarts: "restart", fixed: "fixed"}[s.traits&(live|restarts|fixed)]
}

// ForEntries reports whether the setting may stand under an entry.
func (s *Setting) ForEntries() bool { return s.has(forAnyKind) }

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
