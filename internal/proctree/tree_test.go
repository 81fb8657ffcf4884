package proctree

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"tend/internal/linux"
	"tend/internal/procfile"
)

// Each step is an action, and after a colon the signals that it sends.
func TestWhoGetsASignal(t *testing.T) {
	const auto, group, masters = procfile.Auto, procfile.Group, procfile.Leader
	for _, c := range []struct {
		name             string
		target           procfile.SignalTarget
		processes, steps string
	}{
		{"a pool waits for its master", auto, "tend>celery; celery>pool; pool>job",
			"stop TERM: TERM celery; poll; end celery: TERM pool; end pool: TERM job; end job; over"},
		{"through shells and scripts", auto, "tend>sh; sh>entry script; entry>celery; celery>pool",
			"stop TERM: TERM sh, TERM entry, TERM celery; end sh; end entry; end pool; end celery; over"},
		{"a shell on a terminal is last", auto, "tend>sh terminal; sh>app",
			"stop TERM: TERM app; poll; start sh>next; end app: TERM sh; end sh: TERM next"},
		{"a pipeline", auto, "tend>sh; sh>source; sh>app", "stop TERM: TERM sh, TERM source, TERM app"},
		{"a filter is last", auto, "tend>sh; sh>app; app>pool; sh>tee",
			"stop TERM: TERM sh, TERM app; end sh; end app: TERM pool; end pool: TERM tee"},
		{"a filter empties its buffer", auto, "tend>sh; sh>app; sh>sed busy; sh>tee",
			"stop TERM: TERM sh, TERM app; end sh; end app; poll; end sed: TERM tee"},
		{"a loop that reads is a filter", auto, "tend>sh; sh>app; sh>loop script forked; sh>background script forked; background>sleep old",
			"stop TERM: TERM sh, TERM app, TERM background, TERM sleep; end sleep; end app: TERM loop"},
		{"also while it runs a quick command", auto, "tend>sh; sh>app; sh>loop script forked; loop>date", "stop TERM: TERM sh, TERM app, TERM date; end date; end app: TERM loop"},
		{"but not with a trap", auto, "tend>sh; sh>loop script forked catches=TERM; sh>app", "stop TERM: TERM sh, TERM loop, TERM app"},
		{"nor for ever", auto, "tend>sh; sh>loop script forked; sh>app; sh>tee", "stop TERM: TERM sh, TERM app; escalate: TERM loop"},
		{"a filter alone", auto, "tend>sh; sh>grep busy", "stop TERM: TERM sh, TERM grep"},
		{"a wrapper that dies", auto, "tend>npm; npm>sh; sh>node; node>job",
			"stop TERM: TERM npm; end npm: TERM sh, TERM node"},
		{"a wrapper that dies under a shell that waits", auto, "tend>sh catches=TERM; sh>flock; flock>app",
			"stop TERM: TERM sh, TERM flock; end flock: TERM app"},
		{"an orphan waits for the master that was above it", auto, "tend>worker; worker>sh; sh>job setsid",
			"stop TERM: TERM worker; end sh; end worker: TERM job"},
		{"an orphan in the group has no master", auto, "tend>app; tend>helper; helper>job; tend>other setsid",
			"stop TERM: TERM app, TERM helper"},
		{"an orphan made while a master drains", auto, "tend>app",
			"stop TERM: TERM app; start tend>helper; end app: TERM helper"},
		{"what a trap starts may finish", auto, "tend>sh catches=TERM; sh>sleep",
			"stop TERM: TERM sh, TERM sleep; end sleep; start sh>cleanup; poll; end sh: TERM cleanup"},
		{"a master that called setsid", auto, "tend>sh; sh>master setsid; master>smtpd",
			"stop TERM: TERM sh, TERM master; end sh; end master: TERM smtpd; end smtpd; over"},
		{"what was seen on its way into the background", auto, "tend>sh; sh>pg_ctl; pg_ctl>postgres setsid",
			"poll; start sh>app; end pg_ctl; stop TERM: TERM sh, TERM app; end sh; end app; over"},
		{"a signal between fork and exec", auto, "tend>sh; sh>sleep forked script",
			"stop TERM: TERM sh, TERM sleep; poll; exec sleep: TERM sleep; poll"},
		{"a stopped process is continued", auto, "tend>app; app>pool stopped", "stop TERM: TERM app, CONT pool"},
		{"each stop is sent", auto, "tend>sh; sh>app; app>pool", "stop INT: INT sh, INT app; end sh; stop INT: INT app"},
		{"the rest gets no second signal", auto, "tend>sh; sh>app; app>pool",
			"stop INT: INT sh, INT app; end sh; rest TERM; end app: TERM pool"},
		{"a leader that outlived a signal gets the next", auto, "tend>java", "stop QUIT: QUIT java; rest TERM: TERM java"},
		{"so does a master, in the end", auto, "tend>sh; sh>java", "stop QUIT: QUIT sh, QUIT java; end sh; rest TERM; escalate: TERM java"},
		{"a background job ignores the first", auto, "tend>sh; sh>job ignores=INT", "stop INT: INT sh, INT job; end sh; rest TERM: TERM job"},
		{"a leader that died by itself", auto, "tend>sh; sh>app; app>pool", "end sh; rest TERM: TERM app"},
		{"a reused pid", auto, "tend>app; app>job setsid", "stop TERM: TERM app; reuse job; end app; over; kill"},
		{"a reused group", auto, "tend>app", "stop TERM: TERM app; end app; over; start tend>new; kill; forward HUP; stop TERM"},
		{"kill takes all", auto, "tend>app; app>job setsid",
			"kill: KILL app, KILL job; end app: KILL job; start job>late: KILL job, KILL late"},

		{"known daemons", auto, "tend>sh; sh>nginx catches=QUIT; sh>php-fpm8.2 catches=QUIT; sh>apache2 catches=WINCH; sh>haproxy catches=USR1; sh>postgres catches=INT; sh>app",
			"choose QUIT: TERM sh, QUIT nginx, QUIT php-fpm8.2, WINCH apache2, USR1 haproxy, INT postgres, TERM app; end nginx; end haproxy; escalate: TERM php-fpm8.2, TERM apache2, TERM postgres; escalate"},
		{"php-fpm's workers are first, and not those that replace them", auto, "tend>php-fpm catches=QUIT; php-fpm>a forked; php-fpm>b forked; php-fpm>helper",
			"choose QUIT: QUIT a, QUIT b; end a; start php-fpm>c forked; end b: QUIT php-fpm"},
		{"a worker of php-fpm's that takes too long", auto, "tend>php-fpm catches=QUIT; php-fpm>a forked", "choose QUIT: QUIT a; escalate: TERM a, TERM php-fpm"},
		{"php-fpm with a QUIT that is set", auto, "tend>php-fpm; php-fpm>a forked", "stop QUIT: QUIT a; escalate: QUIT php-fpm"},
		{"a namesake", auto, "tend>httpd", "choose TERM: TERM httpd; escalate"},
		{"a stop signal that is set", auto, "tend>nginx catches=QUIT", "stop TERM: TERM nginx"},

		{"HUP spares what would die", auto, "tend>sh; sh>gunicorn catches=HUP; gunicorn>worker; sh>quiet ignores=HUP",
			"forward HUP: HUP gunicorn, HUP quiet"},
		{"HUP that nobody handles", auto, "tend>sh; sh>app ignores=HUP; app>job", "forward HUP: HUP sh, HUP app, HUP job"},
		{"HUP to sigwait", auto, "tend>sh; sh>app awaits=HUP", "forward HUP: HUP app"},
		{"HUP to a master outside the group", auto, "tend>sh; sh>master setsid catches=HUP; master>smtpd catches=HUP", "forward HUP: HUP master"},
		{"a kernel that hides handlers", auto, "tend>sh hides=HUP; sh>nginx hides=HUP hides=QUIT; nginx>worker hides=HUP",
			"forward HUP: HUP nginx; choose QUIT: TERM sh, QUIT nginx"},
		{"WINCH harms nobody", auto, "tend>sh; sh>vi catches=WINCH", "forward WINCH: WINCH sh, WINCH vi"},

		{"group", group, "tend>nginx catches=QUIT catches=HUP; nginx>worker; worker>job setsid",
			"forward HUP: HUP nginx, HUP worker; choose TERM: TERM nginx, TERM worker; end nginx; end worker: TERM job"},
		{"leader, behind a shell", masters, "tend>sh catches=INT; sh>app; app>pool catches=HUP",
			"forward HUP: HUP app; stop INT: INT sh, INT app; end app: INT pool"},
		{"leader, with a trap", masters, "tend>sh catches=TERM; sh>app", "stop TERM: TERM sh; end sh: TERM app"},
		{"leader, with only a shell", masters, "tend>sh", "forward HUP: HUP sh"},

		{"no /proc", auto, "tend>app catches=HUP; app>pool",
			"unmount; forward HUP: HUP app, HUP pool; stop TERM: TERM app, TERM pool, CONT app, CONT pool; end app; kill: KILL pool; end pool; over"},
		{"no /proc, leader", masters, "tend>app; app>pool",
			"unmount; forward HUP: HUP app; stop TERM: TERM app, CONT app; poll; end app: TERM pool, CONT pool; poll"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFake(t, strings.Split(c.processes, "; ")...)
			tree := New(f, leader, c.target)
			for step := range strings.SplitSeq(c.steps, "; ") {
				t.Log(step)
				action, want, _ := strings.Cut(step, ": ")
				if err := act(f, tree, action); err != nil {
					t.Fatal(err)
				}
				f.expect(want)
			}
		})
	}
}

func act(f *fake, tree *Tree, action string) (err error) {
	verb, arg, _ := strings.Cut(action, " ")
	sig, _ := linux.ParseSignal(arg)
	switch verb {
	case "stop":
		_, err = tree.Stop(sig, false)
	case "rest":
		_, err = tree.StopRest(sig, false)
	case "choose":
		if sent, _ := tree.Stop(unix.SIGTERM, true); sent != sig {
			f.Errorf("reported %v, want %v", sent, sig)
		}
	case "escalate":
		_, err = tree.Escalate()
	case "forward":
		return tree.Forward(sig)
	case "kill":
		return tree.Kill()
	case "start":
		f.start(arg)
	case "exec":
		f.named(arg).Forked = false
	case "reuse":
		f.named(arg).Started++
		f.named(arg).Parent = 0
	case "unmount":
		f.noProc = true
	case "end":
		if f.end(arg) == leader {
			tree.LeaderEnded()
		}
	}
	if alive := tree.Poll(); verb == "over" && alive || verb == "poll" && !alive {
		f.Errorf("alive is %v", alive)
	}
	return err
}

func TestARefusalIsReported(t *testing.T) {
	f := newFake(t, "tend>sh", "sh>app protected")
	tree := New(f, leader, procfile.Auto)
	_, stopErr := tree.Stop(unix.SIGTERM, false)
	if killErr := tree.Kill(); stopErr != unix.EPERM || killErr != unix.EPERM {
		t.Errorf("Stop gave %v and Kill %v, want EPERM", stopErr, killErr)
	}
}

func TestHolding(t *testing.T) {
	f := newFake(t, "tend>sh", "sh>app", "app>pool")
	tree := New(f, leader, procfile.Auto)
	tree.Stop(unix.SIGTERM, false)
	if master, ok := tree.Holding(); !ok || master.Name != "app" {
		t.Errorf("got %v, %v, want app", master, ok)
	}
	f.end("app")
	tree.Poll()
	if master, ok := tree.Holding(); ok {
		t.Errorf("got %v, want none", master)
	}
}

func TestAStopReadsNoOtherRun(t *testing.T) {
	f := newFake(t, "tend>app")
	for range 1000 {
		f.start("tend>other setsid")
	}
	New(f, leader, procfile.Auto).Stop(unix.SIGTERM, true)
	if f.reads > 5 {
		t.Errorf("read %d processes, want 5 at most", f.reads)
	}
}

func TestSuspended(t *testing.T) {
	f := newFake(t, "tend>sh", "sh>app", "app>pool stopped")
	tree := New(f, leader, procfile.Auto)
	if p, ok := tree.Suspended(); ok {
		t.Errorf("got %v, want none", p)
	}
	f.named("app").Stopped = true
	if p, _ := tree.Suspended(); p.Name != "app" {
		t.Errorf("got %v, want app", p)
	}
}
