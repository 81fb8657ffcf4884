package supervisor

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
)

// A settingCase is a Procfile with a %s for one setting's value, and two values.
type settingCase struct {
	procfile, old, new string
	// show does something whose outcome depends on a live setting. It may return more than the log has.
	show func(*world) any
}

func lasting(d time.Duration) func(*world) any { return func(w *world) any { w.run(d); return nil } }

func asking(requests ...string) func(*world) any {
	return func(w *world) any {
		for _, request := range requests {
			w.ask(request)
			w.run(10 * sec)
		}
		return nil
	}
}

func failingJobs(w *world) any { return []any{w.work("e.1"), w.ask("health").Status} }

func configured(w *world) any {
	return []any{w.configured.LogTime, w.configured.Color, w.configured.Syslog}
}

var settingCases = map[string]settingCase{
	"env":        {procfile: "e: x\n env = A=%s", old: "1", new: "2"},
	"env-file":   {procfile: "e: x\n env-file = %s", old: "one", new: "two"},
	"secret":     {procfile: "e: x\n secret = A=%s", old: "one", new: "two"},
	"port":       {procfile: "e: x\n port = %s", old: "1", new: "2"},
	"shell":      {procfile: "e: x | y\n shell = %s", old: "/bin/sh", new: "/bin/../bin/sh"},
	"dir":        {procfile: "e: x\n dir = %s", old: "/", new: "/tmp"},
	"user":       {procfile: "e: x\n user = %s", old: "1001", new: "1002"},
	"umask":      {procfile: "e: x\n umask = %s", old: "022", new: "027"},
	"mkdir":      {procfile: "e: x\n mkdir = %s", old: "a", new: "b"},
	"chown":      {procfile: "e: x\n user = 0\n mkdir = a b\n chown = %s", old: "a", new: "b"},
	"template":   {procfile: "e: x\n template = %s out", old: "one", new: "two"},
	"once":       {procfile: "e: x life=20s\n once = %s", old: "false", new: "true"},
	"listen":     {procfile: "e: x\n listen = unix:%s", old: "a.sock", new: "b.sock"},
	"ready":      {procfile: "e: x\n ready = tcp://:%s", old: "1", new: "2"},
	"health":     {procfile: "e: x\n health = tcp://:%s", old: "1", new: "2"},
	"tube":       {procfile: "e: x\n tube = %s", old: "a", new: "b"},
	"beanstalkd": {procfile: "e: x\n tube = t\n beanstalkd = %s", old: "a", new: "b"},
	"log-format": {procfile: "e: x\n log-format = %s", old: "text", new: "raw"},
	"tty":        {procfile: "e: x\n tty = %s", old: "false", new: "true"},

	"creates":           {procfile: "e: x life=0s\n once = true\n creates = %s", old: "one", new: "two", show: func(w *world) any { os.Remove("two"); return asking("restart e")(w) }},
	"after":             {procfile: "a: x\ne: x drain=1s\n after = %s", old: "none", new: "a", show: asking("stop")},
	"critical":          {procfile: "e: x life=20s\n restart = never\n critical = %s", old: "false", new: "true", show: lasting(time.Minute)},
	"restart":           {procfile: "e: x life=20s\n restart = %s", old: "always", new: "never", show: lasting(time.Minute)},
	"restart-delay":     {procfile: "e: x life=20s exit=1\n restart-delay = %s", old: "1", new: "2", show: lasting(time.Minute)},
	"restart-delay-max": {procfile: "e: x life=20s exit=1\n restart-delay-max = %s", old: "1", new: "30", show: func(w *world) any { w.crashAtOnce(); w.run(time.Minute); return nil }},
	"max-restarts":      {procfile: "e: x life=20s exit=1\n max-restarts = %s", old: "0", new: "1", show: lasting(time.Minute)},
	"ready-timeout":     {procfile: "e: x\n ready = tcp://:1\n ready-timeout = %s", old: "30", new: "40", show: asking("restart e", "status", "status", "status", "status")},
	"health-interval":   {procfile: "e: x\n health = tcp://:1\n health-interval = %s", old: "1h", new: "30", show: lasting(5 * time.Minute)},
	"health-retries":    {procfile: "e: x\n health = tcp://:1\n health-retries = %s", old: "4", new: "9", show: lasting(5 * time.Minute)},
	"stop-signal":       {procfile: "e: x\n stop-signal = %s", old: "TERM", new: "INT", show: asking("stop e")},
	"stop-timeout":      {procfile: "e: x drain=1h\n stop-timeout = %s", old: "2", new: "3", show: asking("stop e")},
	"signal-target":     {procfile: "e: x drain=2s child=0s\n signal-target = %s", old: "auto", new: "group", show: asking("stop e")},
	"timeout":           {procfile: "e[@daily]: x\n timeout = %s", old: "2", new: "3", show: asking("trigger e")},
	"overlap":           {procfile: "e[@daily]: x\n overlap = %s", old: "skip", new: "allow", show: asking("trigger e", "trigger e")},
	"timezone":          {procfile: "e[@0 3 * * *]: x life=0s\n timezone = %s", old: "UTC", new: "Asia/Tokyo", show: lasting(24 * time.Hour)},
	"unhealthy-after":   {procfile: "e: x life=0s exit=1\n tube = t\n unhealthy-after = %s", old: "2", new: "1", show: failingJobs},
	"on-exit":           {procfile: "e: x life=0s exit=1\n tube = t\n on-exit = 1:%s", old: "bury", new: "delete", show: failingJobs},
	"release-delay":     {procfile: "e: x life=0s exit=1\n tube = t\n on-exit = 1:release\n release-delay = %s", old: "1", new: "2", show: failingJobs},
	"max-tries":         {procfile: "e: x life=0s exit=1\n tube = t\n on-exit = 1:release\n max-tries = %s", old: "1", new: "2", show: failingJobs},
	"exit-codes":        {procfile: "exit-codes = gone:%s\ne: x life=0s exit=1\n tube = t\n on-exit = gone:delete", old: "1", new: "2", show: failingJobs},
	"log-time":          {procfile: "log-time = %s\ne: x", old: "clock", new: "none", show: configured},
	"color":             {procfile: "color = %s\ne: x", old: "auto", new: "never", show: configured},
	"syslog":            {procfile: "syslog = %s\ne: x", old: "false", new: "true", show: configured},
	"notices":           {procfile: "notices = %s\ne: x", old: "true", new: "false", show: asking("stop e")},
	"on-signal":         {procfile: "on-signal = HUP:%s\ne: x", old: "forward", new: "ignore", show: func(w *world) any { w.signal(unix.SIGHUP); return nil }},
	"spawn-interval":    {procfile: "spawn-interval = %s\na: x life=20s\n once = true\ne[x2]: x\n after = a", old: "1", new: "2", show: lasting(time.Minute)},

	"logger": {procfile: "logger = %s\ne: x", old: "x", new: "y"},
	"name":   {procfile: "name = %s\ne: x", old: "a", new: "b"},
	"socket": {procfile: "socket = /%s\ne: x", old: "a", new: "b"},
}

// A reload does with each setting what its row in the table says.
func TestEachSettingIsAppliedAsItIsMarked(t *testing.T) {
	for _, setting := range procfile.Settings {
		t.Run(setting.Key, func(t *testing.T) {
			c, found := settingCases[setting.Key]
			if !found {
				t.Fatal("it has no case")
			}
			if setting.Key == "user" && os.Geteuid() != 0 {
				t.Skip("needs root")
			}
			w := c.reloaded(t, c.old, c.new)
			isRestarted := slices.ContainsFunc(w.log, func(line string) bool { return strings.HasSuffix(line, "TERM e.1") }) || w.hasCancelledLink
			isLeft := slices.ContainsFunc(w.log, func(line string) bool { return strings.Contains(line, "stay as they were") })
			if mark := setting.OnReload(); mark == "" || isRestarted != (mark == "restart") || isLeft != (mark == "fixed") {
				t.Fatalf("it is marked %q; restarted: %t, left: %t", mark, isRestarted, isLeft)
			}
			if setting.OnReload() != "live" {
				return
			}
			got, fresh, unchanged := c.outcome(w), c.outcome(c.reloaded(t, c.new, c.new)), c.outcome(c.reloaded(t, c.old, c.old))
			if got != fresh || got == unchanged {
				t.Errorf("after the reload:\n%s\nwant that of the new value:\n%s\nand not that of the old:\n%s", got, fresh, unchanged)
			}
		})
	}
}

// A new shell restarts an entry whose exec probe runs in it, even if the entry's command needs no shell.
func TestNewShellRestartsOnlyAnEntryThatUsesIt(t *testing.T) {
	for probe, want := range map[string]bool{
		"ready = exec a | b":  true,
		"health = exec a | b": true,
		"health = exec a":     false,
	} {
		t.Run(probe, func(t *testing.T) {
			w := newWorld(t, "e: x\n shell = /bin/sh\n "+probe)
			w.run(0)
			w.write("e: x\n shell = /bin/../bin/sh\n " + probe)
			w.ask("reload")
			w.run(2 * sec)
			isRestarted := slices.ContainsFunc(w.log, func(line string) bool { return strings.HasSuffix(line, "TERM e.1") })
			if isRestarted != want {
				t.Errorf("restarted: %t, want %t; the log is %q", isRestarted, want, w.log)
			}
		})
	}
}

// reloaded boots with one value, and reloads with another.
func (c settingCase) reloaded(t *testing.T, from, to string) *world {
	t.Chdir(t.TempDir())
	os.WriteFile("one", []byte("B=1"), 0o600)
	os.WriteFile("two", []byte("B=2"), 0o600)
	w := newWorld(t, fmt.Sprintf(c.procfile, from)+"\nother: x")
	w.run(0)
	w.connectWorkers()
	if w.instance("e.1").live != nil && w.instance("e.1").live.Health != nil {
		w.probe("e.1", nil)
	}
	w.write(fmt.Sprintf(c.procfile, to) + "\nother: x")
	w.ask("reload")
	w.run(2 * sec)
	return w
}

func (c settingCase) outcome(w *world) string {
	w.log = nil
	shown := c.show(w)
	return fmt.Sprint(shown, w.log)
}
