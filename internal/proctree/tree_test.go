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
	auto, inJob := Rules{Target: procfile.Auto}, Rules{Target: procfile.Auto, Job: true}
	group, masters := Rules{Target: procfile.Group}, Rules{Target: procfile.Leader}
	for _, c := range []struct {
		name             string
		rules            Rules
		processes, steps string
	}{
		{"a pool waits for its master", auto, "tend>celery; celery>pool; pool>job",
			"stop TERM: TERM celery; poll; end celery: TERM pool; end pool: TERM job; end job; over"},
		{"through shells and scripts", auto, "tend>sh; sh>entry script; entry>celery; celery>pool",
			"stop TERM: TERM sh, TERM entry, TERM celery; end sh; end entry; end pool; end celery; over"},
		{"a shell on a terminal is last", auto, "tend>sh terminal; sh>app",
			"stop TERM: TERM app; poll; start sh>next; end app: TERM sh; end sh: TERM next"},
		{"siblings", auto, "tend>sh; sh>one; sh>two", "stop TERM: TERM sh, TERM one, TERM two"},
		{"a reader is left to end with its input", auto, "tend>sh; sh>app out=a catches=TERM; app>pool; sh>tee in=a out=b; sh>sed in=b",
			"stop TERM: TERM sh, TERM app; end sh; end app: TERM pool; end pool; end tee; escalate: TERM sed"},
		{"and so are its commands", auto, "tend>sh; sh>app out=a catches=TERM; sh>loop script forked in=a; loop>sleep in=a",
			"stop TERM: TERM sh, TERM app; end app; end sleep; start loop>date in=a; escalate: TERM loop, TERM date"},
		{"also when time is short, while the master writes", auto, "tend>sh; sh>app out=a catches=TERM; sh>tee in=a",
			"stop TERM: TERM sh, TERM app; escalate; end app: TERM tee"},
		{"also below the writer", auto, "tend>app out=a catches=TERM; app>tee in=a", "stop TERM: TERM app; end app; escalate: TERM tee"},
		{"also behind a launcher", auto, "tend>sh; sh>flock out=a; flock>app out=a catches=TERM; sh>tee in=a",
			"stop TERM: TERM sh, TERM flock; end flock: TERM app"},
		{"also behind hidden streams", auto, "tend>sh; sh>app hidden catches=TERM; sh>tee in=a", "stop TERM: TERM sh, TERM app"},
		{"a reader is before a writer that just dies", auto, "tend>sh; sh>dump out=a; sh>sed in=a out=b; sh>sub script in=b; sub>gzip in=b",
			"stop TERM: TERM sh, TERM sub, TERM gzip, TERM sed, TERM dump"},
		{"and in a job before any", inJob, "tend>sh; sh>dump script out=a catches=TERM; sh>gzip in=a", "stop TERM: TERM sh, TERM gzip, TERM dump"},
		{"but for a trap's own logger", inJob, "tend>sh out=a catches=TERM; sh>sub script in=a; sub>ts in=a out=b; sub>tee in=b; sh>app old out=a",
			"stop TERM: TERM sh, TERM app"},
		{"a master that reads from its child", auto, "tend>app in=a; app>source out=a catches=TERM", "stop TERM: TERM app"},
		{"a ring of pipes", auto, "tend>sh; sh>nc in=a out=b; sh>app in=b out=a catches=TERM", "stop TERM: TERM sh; escalate: TERM nc, TERM app"},
		{"a shell on a terminal waits for readers", auto, "tend>sh terminal; sh>app out=a catches=TERM; sh>tee in=a",
			"stop TERM: TERM app; end app; end tee: TERM sh"},
		{"a trap's jobs are its own", auto, "tend>sh catches=TERM; sh>db &; sh>app ignores=QUIT; app>pool",
			"stop TERM: TERM sh; end app; escalate; end sh: TERM db, TERM pool"},
		{"but not the command that it waits for", auto, "tend>sh catches=TERM; sh>db &; sh>inner script old ignores=QUIT; inner>sleep",
			"stop TERM: TERM sh, TERM inner, TERM sleep; end inner; end sleep; end sh: TERM db"},
		{"a short command may finish", auto, "tend>sh catches=TERM; sh>sleep", "stop TERM: TERM sh; poll; age sleep: TERM sleep"},
		{"one that handles the signal gets it at once", auto, "tend>sh catches=TERM; sh>db &; sh>app catches=TERM", "stop TERM: TERM sh, TERM app"},
		{"unless it may be a job of bash's", auto, "tend>sh script catches=TERM; sh>db &; sh>node old catches=TERM", "stop TERM: TERM sh; poll; escalate: TERM node"},
		{"or a job with a stdin of its own", auto, "tend>sh catches=TERM; sh>node old in=a catches=TERM", "stop TERM: TERM sh; end sh: TERM node"},
		{"a job's reader is first under a trap too", inJob, "tend>sh catches=TERM; sh>dump old out=a; sh>gzip in=a catches=TERM", "stop TERM: TERM sh, TERM gzip, TERM dump"},
		{"what is older than a job is one", auto, "tend>sh catches=TERM; sh>node; sh>loop script ignores=INT", "stop TERM: TERM sh"},
		{"a job under set -m", auto, "tend>sh catches=TERM; sh>app setpgid", "stop TERM: TERM sh"},
		{"a job with hidden streams", auto, "tend>sh catches=TERM; sh>app hidden", "stop TERM: TERM sh"},
		{"a trap in a job", auto, "tend>sh; sh>loop script & catches=TERM; loop>sleep &", "stop TERM: TERM sh, TERM loop, TERM sleep"},
		{"a shell's INT is no trap", auto, "tend>sh catches=INT; sh>app &", "stop INT: INT sh, INT app"},
		{"su is passed over", auto, "tend>su catches=TERM awaits=HUP; su>app setsid catches=HUP", "forward HUP: HUP app; stop TERM: TERM app; escalate; end app"},
		{"unless it has no command yet", auto, "tend>runuser", "stop TERM: TERM runuser"},
		{"a wrapper that dies", auto, "tend>npm; npm>sh; sh>node; node>job",
			"stop TERM: TERM npm; end npm: TERM sh, TERM node"},
		{"a wrapper that dies under a shell that waits", auto, "tend>sh catches=TERM; sh>flock old; flock>app",
			"stop TERM: TERM sh, TERM flock; end flock: TERM app"},
		{"an orphan waits for the master that was above it", auto, "tend>worker; worker>sh; sh>job setsid",
			"stop TERM: TERM worker; end sh; end worker: TERM job"},
		{"an orphan in the group waits for all masters", auto, "tend>sh; sh>a; sh>b; tend>helper; helper>job; tend>other setsid",
			"stop TERM: TERM sh, TERM a, TERM b; end sh; end a; end b: TERM helper"},
		{"one that has left the group gets TERM", auto, "tend>app; tend>helper setsid ps=d.1", "stop INT: INT app; end app; adopt: TERM helper; escalate"},
		{"an orphan made while a master drains", auto, "tend>app",
			"stop TERM: TERM app; start tend>helper; end app: TERM helper"},
		{"what a trap starts may finish", auto, "tend>sh catches=TERM; sh>sleep old",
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
		{"php-fpm's workers are first, and not those that replace them", auto, "tend>php-fpm catches=QUIT; php-fpm>a forked catches=QUIT; php-fpm>b forked catches=QUIT; php-fpm>helper",
			"choose QUIT: QUIT a, QUIT b; end a; start php-fpm>c forked; end b: QUIT php-fpm"},
		{"a worker of php-fpm's that takes too long", auto, "tend>php-fpm catches=QUIT; php-fpm>a forked catches=QUIT", "choose QUIT: QUIT a; escalate: TERM a, QUIT php-fpm"},
		{"uWSGI's workers have a signal of their own, and its router none", auto, "tend>uwsgi catches=INT; uwsgi>a forked catches=HUP; uwsgi>router forked ignores=HUP",
			"choose INT: HUP a; end a: INT uwsgi"},
		{"uWSGI never gets the TERM that would reload it", auto, "tend>uwsgi catches=INT; uwsgi>a forked catches=HUP", "choose INT: HUP a; escalate: TERM a, INT uwsgi"},
		{"a script that has a daemon's name", auto, "tend>postgres script catches=INT catches=TERM", "choose TERM: TERM postgres"},
		{"php-fpm with a QUIT that is set", auto, "tend>php-fpm; php-fpm>a forked catches=QUIT", "stop QUIT: QUIT a; escalate: QUIT php-fpm"},
		{"a namesake", auto, "tend>httpd", "choose TERM: TERM httpd; escalate"},
		{"a stop signal that is set", auto, "tend>nginx catches=QUIT", "stop TERM: TERM nginx"},

		{"HUP spares what would die", auto, "tend>sh; sh>gunicorn catches=HUP; gunicorn>worker; sh>quiet ignores=HUP",
			"forward HUP: HUP gunicorn, HUP quiet"},
		{"HUP that nobody handles", auto, "tend>sh; sh>app ignores=HUP; app>job", "forward HUP: HUP sh, HUP app, HUP job"},
		{"HUP to sigwait", auto, "tend>sh; sh>app awaits=HUP", "forward HUP: HUP app"},
		{"HUP to a master outside the group", auto, "tend>sh; sh>master setsid catches=HUP; master>smtpd catches=HUP", "forward HUP: HUP master"},
		{"a kernel that hides handlers", auto, "tend>sh hides=HUP; sh>nginx hides=HUP hides=QUIT; nginx>worker hides=HUP",
			"forward HUP: HUP nginx; choose QUIT: TERM sh, QUIT nginx"},
		{"and so traps", auto, "tend>sh hides=TERM; sh>app &", "stop TERM: TERM sh; end sh: TERM app"},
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
			tree := New(f, leader, c.rules)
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
		err = tree.Stop(sig)
	case "rest":
		tree.Finish(sig, false)
	case "choose":
		if sent := tree.Finish(unix.SIGTERM, true); sent != sig {
			f.Errorf("reported %v, want %v", sent, sig)
		}
	case "escalate":
		tree.Escalate()
	case "adopt":
		tree.AdoptOrphans(Origin{Tag: "d.1"})
	case "forward":
		return tree.Forward(sig)
	case "kill":
		return tree.Kill()
	case "start":
		f.start(arg)
	case "age":
		f.named(arg).Age = shortCommand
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
	tree := New(f, leader, Rules{})
	stopErr := tree.Stop(unix.SIGTERM)
	if killErr := tree.Kill(); stopErr != unix.EPERM || killErr != unix.EPERM {
		t.Errorf("Stop gave %v and Kill %v, want EPERM", stopErr, killErr)
	}
}

func TestHolding(t *testing.T) {
	f := newFake(t, "tend>sh", "sh>app", "app>pool")
	tree := New(f, leader, Rules{})
	tree.Stop(unix.SIGTERM)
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
	New(f, leader, Rules{}).Finish(unix.SIGTERM, true)
	if f.reads > 5 {
		t.Errorf("read %d processes, want 5 at most", f.reads)
	}
}

func TestSuspended(t *testing.T) {
	f := newFake(t, "tend>sh", "sh>app", "app>pool stopped")
	tree := New(f, leader, Rules{})
	if tree.Suspended() {
		t.Error("a worker that is stopped has made the run count as suspended")
	}
	f.named("app").Stopped = true
	if !tree.Suspended() {
		t.Error("the master is stopped, and the run does not count as suspended")
	}
}
