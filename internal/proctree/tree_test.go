package proctree

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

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
			"stop TERM: TERM sh; end sh: TERM entry; end entry: TERM celery; end pool; end celery; over"},
		{"siblings", auto, "tend>sh; sh>one; sh>two", "stop TERM: TERM sh; end sh: TERM one, TERM two"},
		{"a shell's INT is no trap", auto, "tend>sh catches=INT; sh>app &", "stop INT: INT sh, STOP sh, INT app; end app: CONT sh; start sh>next; poll"},
		{"nor is bash's QUIT", auto, "tend>bash ignores=QUIT catches=TERM; bash>app &", "stop QUIT: QUIT bash, STOP bash, QUIT app"},
		{"a shell outlives WINCH", auto, "tend>sh; sh>app", "stop WINCH: WINCH sh, STOP sh, WINCH app"},
		{"such a shell does not go on after a command that fails", auto, "tend>bash ignores=QUIT; bash>dump", "stop QUIT: QUIT bash, STOP bash, QUIT dump; fail dump: KILL bash"},
		{"nor does the shell above it", auto, "tend>bash ignores=QUIT; bash>backup script ignores=QUIT; backup>dump",
			"stop QUIT: QUIT bash, QUIT backup, STOP backup, QUIT dump; fail dump: KILL bash, KILL backup"},
		{"nor a script that reads a cut pipe", auto, "tend>sh; sh>dump out=a; sh>up script ignores=QUIT in=a; up>cat in=a out=b; up>put in=b",
			"stop QUIT: QUIT sh, STOP sh, QUIT dump; fail sh; fail dump; pass 100ms: QUIT up; pass 100ms: STOP up; poll: QUIT cat; end cat: CONT up; pass 100ms: STOP up; poll: QUIT put; fail put: KILL up"},
		{"nor after any of the jobs that it may wait for", auto, "tend>bash ignores=QUIT; bash>dump &; bash>ticker & ignores=QUIT",
			"stop QUIT: QUIT bash, STOP bash, QUIT ticker, QUIT dump; fail dump: KILL bash"},
		{"nor after one that ignored the signal until its exec", auto, "tend>bash ignores=QUIT; bash>dump new ignores=QUIT",
			"stop QUIT: QUIT bash; exec dump: STOP bash; poll: QUIT dump; fail dump: KILL bash"},
		{"but it does after a job beside its foreground", auto, "tend>bash ignores=QUIT; bash>node &; bash>nginx",
			"stop QUIT: QUIT bash, QUIT node, STOP bash, QUIT nginx; fail node; end nginx: CONT bash"},
		{"and after a sleep, as it may have a trap on INT alone", auto, "tend>sh catches=INT; sh>sleep arg=1d", "stop INT: INT sh, INT sleep; yield sleep"},
		{"and it is free for its trap at the next stop", auto, "tend>bash ignores=QUIT catches=TERM; bash>java & catches=QUIT catches=TERM",
			"stop QUIT: QUIT bash, STOP bash, QUIT java; stop TERM: TERM bash, CONT bash; yield java"},
		{"a CONT that is passed on leaves it suspended", auto, "tend>bash ignores=QUIT; bash>dump", "stop QUIT: QUIT bash, STOP bash, QUIT dump; forward CONT: CONT dump"},
		{"and any other is undone", auto, "tend>bash ignores=QUIT; bash>dump", "stop QUIT: QUIT bash, STOP bash, QUIT dump; resume bash: STOP bash; poll"},

		{"a trap's jobs are its own", auto, "tend>sh catches=TERM; sh>db & catches=TERM; sh>app & catches=TERM; app>pool",
			"stop TERM: TERM sh; end app; pass 5s; escalate; end sh: TERM db, TERM pool"},
		{"and so is its work", auto, "tend>sh catches=TERM; sh>renew", "stop TERM: TERM sh; pass 5s; escalate; end sh: TERM renew"},
		{"also if it ignores the signal", auto, "tend>sh ignores=TERM; sh>dump catches=TERM", "stop TERM: TERM sh; pass 4s; end dump; end sh; over"},
		{"a worker in its foreground is signalled at the Jobs step", auto, "tend>sh catches=TERM; sh>db & catches=TERM; sh>app catches=TERM; app>pool",
			"stop TERM: TERM sh; pass 4s; pass 1s: STOP sh; poll: TERM app; poll; end app: TERM pool, CONT sh"},
		{"its script does not go on if it ends with the signal's status", auto, "tend>sh catches=TERM; sh>java catches=TERM",
			"stop TERM: TERM sh; pass 5s: STOP sh; poll: TERM java; yield java: KILL sh"},
		{"nor if it fails", auto, "tend>sh catches=TERM; sh>db & catches=TERM; sh>bash; bash>dump catches=TERM",
			"stop TERM: TERM sh; pass 5s: STOP bash; poll: TERM dump; fail dump: KILL sh, KILL bash; fail bash; fail sh: TERM db"},
		{"an older job is not taken for the foreground meanwhile", auto, "tend>bash catches=TERM; bash>db catches=TERM; bash>app catches=TERM",
			"stop TERM: TERM bash; pass 5s: STOP bash; poll: TERM app; end app: CONT bash; move bash; poll"},
		{"a command that ends by itself before its signal is no failure", auto, "tend>sh catches=TERM; sh>work catches=TERM",
			"stop TERM: TERM sh; pass 5s: STOP sh; fail work: CONT sh"},
		{"what only keeps a command's input open waits for that command", auto, "tend>sh catches=TERM; sh>tail arg=-f arg=/dev/null out=a; sh>dump in=a",
			"stop TERM: TERM sh; pass 5s; end dump: TERM tail"},
		{"in any order of its arguments", auto, "tend>sh catches=TERM; sh>tail arg=/dev/null arg=-n arg=0 arg=-f out=a; sh>dump in=a",
			"stop TERM: TERM sh; pass 5s; end dump: TERM tail"},
		{"until the Late step", auto, "tend>sh catches=TERM; sh>sleep arg=1h out=a; sh>cat in=a", "stop TERM: TERM sh; pass 5s; escalate: TERM sleep"},
		{"a tail of more files writes", auto, "tend>sh catches=TERM; sh>tail arg=-f arg=/dev/null arg=log out=a; sh>sed in=a", "stop TERM: TERM sh, TERM tail"},
		{"a writer waits for a reader that has only just been forked", auto, "tend>sh; sh>dump out=a; sh>upload script new in=a",
			"stop TERM: TERM sh; end sh; pass 1s: TERM dump; fail dump; poll"},
		{"and a reader for such a writer", auto, "tend>sh; sh>cat script new; sh>upload in=a", "stop TERM: TERM sh; end sh; pass 1s: TERM cat, TERM upload"},
		{"and that command is watched as any other", auto, "tend>sh catches=TERM; sh>sleep arg=1h out=a; sh>dump in=a catches=TERM",
			"stop TERM: TERM sh; pass 5s: STOP sh; poll: TERM dump; fail dump: KILL sh; fail sh: TERM sleep"},
		{"also with no trap", auto, "tend>sh; sh>sleep arg=1h out=a; sh>app in=a", "stop TERM: TERM sh; end sh: TERM app; end app: TERM sleep"},
		{"su stays suspended with its script", auto, "tend>su; su>sh catches=TERM; sh>app catches=TERM",
			"stop TERM: TERM sh; pass 5s: STOP sh; suspend su: TERM app; poll; end app: CONT su, CONT sh"},
		{"a script that does not stay suspended holds up no signal past the Late step", auto, "tend>sh catches=TERM; sh>app catches=TERM",
			"stop TERM: TERM sh; pass 5s: STOP sh; resume sh: STOP sh; escalate: TERM app"},
		{"a script is continued if its worker outlives the stop", auto, "tend>sh catches=TERM; sh>app catches=TERM",
			"stop TERM: TERM sh; pass 5s: STOP sh; poll: TERM app; outlive: CONT sh; outlive"},
		{"but not if another stop begins", auto, "tend>sh catches=TERM catches=QUIT; sh>app catches=QUIT",
			"stop QUIT: QUIT sh; pass 5s: STOP sh; poll: QUIT app; stop TERM: TERM sh, TERM app; fail app: KILL sh"},
		{"also behind su and a shell", auto, "tend>sh catches=TERM; sh>su catches=TERM; su>bash setsid; bash>app catches=TERM", "stop TERM: TERM sh; pass 5s: STOP bash; poll: TERM app"},
		{"but not one that such a shell starts later", auto, "tend>sh catches=TERM; sh>bash", "stop TERM: TERM sh; start bash>app catches=TERM; pass 5s"},
		{"a script in its foreground gets the signal as a worker does", auto, "tend>sh catches=TERM; sh>bash catches=TERM",
			"stop TERM: TERM sh; start bash>sleep arg=60; pass 5s: STOP sh; poll: TERM bash; poll: TERM sleep"},
		{"no worker is signalled in a job", inJob, "tend>sh catches=TERM; sh>dump catches=TERM", "stop TERM: TERM sh; pass 5s; escalate"},
		{"nor with a stdin of its own", auto, "tend>sh catches=TERM; sh>app in=a catches=TERM", "stop TERM: TERM sh; pass 5s; escalate"},
		{"nor under set -m", auto, "tend>sh catches=TERM; sh>app setpgid catches=TERM", "stop TERM: TERM sh; pass 5s"},
		{"nor with hidden streams", auto, "tend>sh catches=TERM; sh>app hidden catches=TERM", "stop TERM: TERM sh; pass 5s"},
		{"nor an older job with the script's stdin", auto, "tend>sh catches=TERM; sh>app catches=TERM; sh>renew", "stop TERM: TERM sh; pass 5s"},
		{"nor if the trap has run and waits", auto, "tend>bash catches=TERM; bash>app catches=TERM", "stop TERM: TERM bash; move bash; pass 5s"},
		{"or has started a command", auto, "tend>bash catches=TERM; bash>app catches=TERM", "stop TERM: TERM bash; start bash>save; pass 5s"},
		{"nor under the wait command", auto, "tend>sh catches=TERM dash-wait; sh>app catches=TERM", "stop TERM: TERM sh; pass 5s"},
		{"a long sleep ends at once", inJob, "tend>sh catches=TERM; sh>sleep arg=1m", "stop TERM: TERM sh, TERM sleep"},
		{"so does tail -f", auto, "tend>sh catches=TERM; sh>tail arg=-n0 arg=-F arg=log", "stop TERM: TERM sh, TERM tail"},
		{"but not a tail that ends", auto, "tend>sh catches=TERM; sh>tail arg=-n arg=1 arg=file", "stop TERM: TERM sh; pass 5s"},
		{"nor a sleep that ends by the Jobs step", auto, "tend>sh catches=TERM; sh>sleep arg=5.5", "stop TERM: TERM sh; poll; pass 4s"},
		{"nor one in the background", auto, "tend>sh catches=TERM; sh>sleep & arg=infinity", "stop TERM: TERM sh; pass 5s"},
		{"nor one that the trap starts", auto, "tend>sh catches=TERM", "stop TERM: TERM sh; start sh>sleep arg=60; pass 5s; repeat TERM: TERM sh; poll"},
		{"a trap in an & job", auto, "tend>sh; sh>loop script & catches=TERM; loop>sleep & arg=600", "stop TERM: TERM sh; end sh: TERM loop; poll: TERM sleep"},
		{"mariadbd-safe is passed over", auto, "tend>mariadbd-safe script ignores=TERM; mariadbd-safe>mariadbd", "stop TERM: TERM mariadbd"},
		{"mysqld_safe is passed over", auto, "tend>mysqld_safe script ignores=TERM; mysqld_safe>check", "stop TERM: TERM check; end check; start mysqld_safe>mysqld &: TERM mysqld"},

		{"a reader ends with its input if the writer exits 0", auto, "tend>sh; sh>app out=a; app>pool out=a; sh>tee in=a out=b; sh>sed in=b",
			"stop TERM: TERM sh; end sh: TERM app; end app: EOF tee, TERM pool; fail pool; end tee; end sed; over"},
		{"and so do its commands, until time is short", auto, "tend>sh; sh>app out=a; sh>loop script forked in=a; loop>sleep in=a",
			"stop TERM: TERM sh; end sh: TERM app; end app: EOF loop; end sleep; start loop>date in=a; pass 5s; escalate; pass 100ms: TERM loop"},
		{"but not while the master writes", auto, "tend>sh; sh>app out=a; sh>tee in=a", "stop TERM: TERM sh; end sh: TERM app; escalate; end app: EOF tee; pass 100ms: TERM tee"},
		{"a reader below its writer", auto, "tend>app out=a; app>tee in=a", "stop TERM: TERM app; end app: EOF tee"},
		{"a launcher that dies is no failure", auto, "tend>sh; sh>flock out=a; flock>app out=a; sh>tee in=a",
			"stop TERM: TERM sh; end sh: TERM flock; yield flock: TERM app; pass 1s; end app: EOF tee"},
		{"but a launcher that fails is one, as its command may be only a part of its work", auto, "tend>sh; sh>python out=a catches=TERM; python>part out=a; sh>upload in=a",
			"stop TERM: TERM sh; end sh: TERM python; fail python: TERM part; end part; pass 100ms: TERM upload"},
		{"and so is a writer that fails beside one that exits 0", auto, "tend>sh; sh>helper out=a; sh>dump out=a; sh>upload in=a",
			"stop TERM: TERM sh; end sh: TERM helper, TERM dump; end helper; fail dump; pass 100ms: TERM upload"},
		{"sudo stands for its command", auto, "tend>sh; sh>sudo hidden; sudo>app out=a; sh>gzip in=a",
			"stop TERM: TERM sh; end sh: TERM sudo; end app; end sudo: EOF gzip"},
		{"a reader that reads on after its signal is killed at the Late step", auto, "tend>java out=a; java>logger in=a catches=TERM",
			"stop TERM: TERM java; yield java; pass 100ms: TERM logger; pass 5s; escalate: KILL logger"},
		{"a script does not go on after a worker that fails past the Late step", auto, "tend>sh catches=TERM; sh>app catches=TERM",
			"stop TERM: TERM sh; pass 5s: STOP sh; poll: TERM app; escalate; fail app: KILL sh"},
		{"a writer with hidden streams", auto, "tend>sh; sh>app hidden; sh>tee in=a", "stop TERM: TERM sh; end sh: TERM app; end app: EOF tee"},
		{"if the writer fails, the reader is signalled when it has read all", auto, "tend>sh; sh>dump out=a; sh>gzip in=a unread",
			"stop TERM: TERM sh; end sh: TERM dump; fail dump; pass 1s; read gzip; pass 100ms: TERM gzip; end gzip; over"},
		{"or does not read", auto, "tend>sh; sh>yes out=a; sh>app in=a unread", "stop TERM: TERM sh; end sh: TERM yes; fail yes; pass 1s; pass 1s: TERM app"},
		{"and the next reader too, whatever the first exits with", auto, "tend>sh; sh>dump out=a; sh>sed in=a out=b; sh>sub script in=b; sub>gzip in=b",
			"stop TERM: TERM sh; end sh: TERM dump; fail dump; pass 100ms: TERM sed; end sed; pass 100ms: TERM sub; end sub; pass 100ms: TERM gzip; end gzip; over"},
		{"also behind a shell that outlives the signal", auto, "tend>sh catches=INT; sh>dump out=a; sh>sub script catches=INT in=a; sub>gzip in=a",
			"stop INT: INT sh, STOP sh, INT dump; fail dump: KILL sh; fail sh; pass 100ms: INT sub; pass 100ms: STOP sub; poll: INT gzip; fail gzip: KILL sub"},
		{"also in a trap's foreground", auto, "tend>sh catches=TERM; sh>dump out=a catches=TERM; sh>gzip in=a catches=TERM",
			"stop TERM: TERM sh; pass 5s: STOP sh; poll: TERM dump; fail dump: KILL sh; fail sh; pass 100ms: TERM gzip"},
		{"where one that exits 0 keeps its log", auto, "tend>sh catches=TERM; sh>app out=a catches=TERM; sh>gzip in=a catches=TERM",
			"stop TERM: TERM sh; pass 5s: STOP sh; poll: TERM app; end app: EOF gzip, CONT sh"},
		{"also if the signal comes while the pipeline is being started", auto, "tend>sh catches=TERM; sh>dump out=a catches=TERM",
			"stop TERM: TERM sh; start sh>gzip in=a; pass 5s: STOP sh; poll: TERM dump; yield dump: KILL sh; fail sh; pass 100ms: TERM gzip"},
		{"a reader that ignores the signal is killed 2 s after its last read", auto, "tend>sh; sh>dump out=a; sh>upload in=a ignores=TERM unread",
			"stop TERM: TERM sh; end sh: TERM dump; fail dump; pass 1s; read upload; pass 100ms: TERM upload; pass 1s; pass 1s: KILL upload"},
		{"also in a job, where it had the signal first", inJob, "tend>sh; sh>dump out=a; sh>upload in=a ignores=TERM",
			"stop TERM: TERM sh; end sh: TERM upload, TERM dump; pass 1s; fail dump; pass 2s: KILL upload"},
		{"and under a script that ignores it too", auto, "tend>sh ignores=TERM; sh>dump out=a catches=TERM; sh>gzip in=a ignores=TERM",
			"stop TERM: TERM sh; pass 5s: STOP sh; poll: TERM dump; fail dump: KILL sh; fail sh; pass 100ms: TERM gzip; pass 2s: KILL gzip"},
		{"a repeated signal makes no cut pipe whole", auto, "tend>sh; sh>dump out=a; sh>sed in=a out=b; sh>upload in=b",
			"stop TERM: TERM sh; end sh: TERM dump; fail dump; pass 100ms: TERM sed; repeat TERM: TERM sed; end sed; pass 100ms: TERM upload"},
		{"nor does a hidden process beside the writer", auto, "tend>sh; sh>other hidden; sh>dump out=a; sh>upload in=a",
			"stop TERM: TERM sh; end sh: TERM other, TERM dump; end other; fail dump; pass 100ms: TERM upload"},
		{"a writer that outlives the signal gets its pipe back", auto, "tend>java out=a; java>gzip in=a", "stop QUIT: QUIT java; outlive: EOF gzip; fail java; pass 1s"},
		{"a later stop holds the pipe anew", auto, "tend>sh out=a catches=QUIT; sh>upload in=a",
			"stop QUIT: QUIT sh; stop TERM: TERM sh; fail sh; pass 100ms: TERM upload"},
		{"a kill lets go of it", auto, "tend>app out=a; app>tee in=a", "stop TERM: TERM app; kill: KILL app, KILL tee; fail app: KILL tee; end tee; over"},
		{"a writer that closes the pipe waits for its reader", auto, "tend>perl out=a; perl>gzip in=a", "stop TERM: TERM perl; poll; close perl: EOF gzip"},
		{"in a job the reader is first", inJob, "tend>sh; sh>dump out=a; sh>sed in=a out=b; sh>gzip in=b",
			"stop TERM: TERM sh; end sh: TERM gzip, TERM sed, TERM dump; fail dump; end sed; end gzip; over"},
		{"and so it is where the pipe cannot be held", auto, "tend>sh; sh>dump out=a; sh>gzip in=a unholdable", "stop TERM: TERM sh; end sh: TERM gzip, TERM dump"},
		{"a trap keeps its own logger", inJob, "tend>sh out=a catches=TERM; sh>tee in=a; sh>sleep arg=60 out=a",
			"stop TERM: TERM sh, TERM sleep; fail sleep; fail sh; pass 3s; end tee; over"},
		{"a master that reads from its child", auto, "tend>app in=a; app>source out=a catches=TERM", "stop TERM: TERM app"},
		{"a program whose writer had ended", auto, "tend>sh; sh>app in=a", "stop TERM: TERM sh; end sh: TERM app"},
		{"a ring of pipes", auto, "tend>sh; sh>nc in=a out=b; sh>app in=b out=a", "stop TERM: TERM sh; end sh; escalate; pass 100ms: TERM nc, TERM app"},
		{"the log of a run that ends by itself", auto, "tend>sh out=a; sh>tee in=a unread; sh>helper",
			"poll; fail sh; rest TERM: TERM helper; pass 1s; read tee; pass 1s; pass 1s: TERM tee"},
		{"its reader may have yet to open it", auto, "tend>sh out=a; sh>tee script new", "fail sh; rest TERM; poll; pass 1s: TERM tee"},

		{"what a master leaves, and ignores the signal, is killed at the Late step", auto, "tend>app catches=TERM; app>helper ignores=TERM; app>worker catches=TERM; tend>orphan ignores=TERM",
			"stop TERM: TERM app; end app: TERM helper, TERM worker; pass 5s; escalate: KILL helper; end helper; end worker: TERM orphan, KILL orphan"},
		{"but not behind a wrapper that just dies", auto, "tend>sh; sh>work script ignores=TERM", "stop TERM: TERM sh; end sh: TERM work; escalate; poll"},

		{"su is passed over", auto, "tend>su catches=TERM awaits=HUP; su>app setsid catches=HUP", "forward HUP: HUP app; stop TERM: TERM app; escalate; end app"},
		{"unless it has no command yet", auto, "tend>runuser", "stop TERM: TERM runuser"},
		{"a wrapper that dies", auto, "tend>npm; npm>sh; sh>node; node>job",
			"stop TERM: TERM npm; end npm: TERM sh; end sh: TERM node"},
		{"a wrapper that dies under a shell that waits", auto, "tend>sh catches=TERM; sh>npm catches=TERM; npm>app",
			"stop TERM: TERM sh; pass 5s: STOP sh; poll: TERM npm; yield npm: TERM app, KILL sh"},
		{"an orphan waits for the master that was above it", auto, "tend>worker; worker>sh; sh>job setsid",
			"stop TERM: TERM worker; end sh; end worker: TERM job"},
		{"an orphan in the group waits for all masters", auto, "tend>sh; sh>a; sh>b; tend>helper; helper>job; tend>other setsid",
			"stop TERM: TERM sh; end sh: TERM a, TERM b; end a; end b: TERM helper"},
		{"one that has left the group gets TERM", auto, "tend>app; tend>helper setsid ps=d.1", "stop INT: INT app; end app; adopt: TERM helper; escalate"},
		{"an orphan made while a master drains", auto, "tend>app",
			"stop TERM: TERM app; start tend>helper; end app: TERM helper"},
		{"what a trap starts may finish", auto, "tend>sh catches=TERM; sh>sleep arg=1h",
			"stop TERM: TERM sh, TERM sleep; end sleep; start sh>cleanup; poll; end sh: TERM cleanup"},
		{"a master that called setsid", auto, "tend>sh; sh>master setsid; master>smtpd",
			"stop TERM: TERM sh; end sh: TERM master; end master: TERM smtpd; end smtpd; over"},
		{"what was seen on its way into the background", auto, "tend>sh; sh>pg_ctl; pg_ctl>postgres setsid",
			"poll; start sh>app; end pg_ctl; stop TERM: TERM sh; end sh: TERM app; end app; over"},
		{"a signal between fork and exec", auto, "tend>sh; sh>sleep forked script",
			"stop TERM: TERM sh; end sh: TERM sleep; poll; exec sleep: TERM sleep; poll"},
		{"a stopped process is continued", auto, "tend>app; app>pool stopped", "stop TERM: TERM app, CONT pool"},
		{"each stop is sent", auto, "tend>sh; sh>app; app>pool", "stop INT: INT sh, STOP sh, INT app; end sh; stop INT: INT app"},
		{"and repeated", auto, "tend>app; app>pool", "stop TERM: TERM app; repeat TERM: TERM app"},
		{"the rest gets no second signal", auto, "tend>sh; sh>app; app>pool",
			"stop INT: INT sh, STOP sh, INT app; end sh; rest TERM; end app: TERM pool"},
		{"a leader that outlived a signal gets the next", auto, "tend>java", "stop QUIT: QUIT java; rest TERM: TERM java"},
		{"so does a master, in the end", auto, "tend>sh; sh>java", "stop QUIT: QUIT sh, STOP sh, QUIT java; end sh; rest TERM; escalate: TERM java"},
		{"a background job ignores the first", auto, "tend>sh; sh>job ignores=INT", "stop INT: INT sh, INT job; end sh; rest TERM: TERM job"},
		{"a leader that died by itself", auto, "tend>sh; sh>app; app>pool", "end sh; rest TERM: TERM app"},
		{"a reused pid", auto, "tend>app; app>job setsid", "stop TERM: TERM app; reuse job; end app; over; kill"},
		{"a reused group", auto, "tend>app", "stop TERM: TERM app; end app; over; start tend>new; kill; forward HUP; stop TERM"},
		{"kill takes all", auto, "tend>app; app>job setsid",
			"kill: KILL app, KILL job; end app: KILL job; start job>late: KILL job, KILL late"},

		{"known daemons", auto, "tend>sh; sh>nginx catches=QUIT; sh>php-fpm8.2 catches=QUIT; sh>apache2 catches=WINCH; sh>haproxy catches=USR1; sh>postgres catches=INT; sh>app",
			"choose TERM: TERM sh; end sh: QUIT nginx, QUIT php-fpm8.2, WINCH apache2, USR1 haproxy, INT postgres, TERM app; end nginx; end haproxy; escalate: TERM php-fpm8.2, TERM apache2, TERM postgres; escalate"},
		{"php-fpm's workers are first, and not those that replace them", auto, "tend>php-fpm catches=QUIT; php-fpm>a forked catches=QUIT; php-fpm>b forked catches=QUIT; php-fpm>helper",
			"choose QUIT: QUIT a, QUIT b; end a; start php-fpm>c forked; end b: QUIT php-fpm"},
		{"a worker of php-fpm's that takes too long", auto, "tend>php-fpm catches=QUIT; php-fpm>a forked catches=QUIT", "choose QUIT: QUIT a; escalate: TERM a, QUIT php-fpm"},
		{"uWSGI's workers have a signal of their own, and its router none", auto, "tend>uwsgi catches=INT catches=QUIT; uwsgi>a forked catches=HUP; uwsgi>router forked ignores=HUP",
			"choose INT: HUP a; end a: INT uwsgi"},
		{"uWSGI never gets the TERM that would reload it", auto, "tend>uwsgi catches=INT catches=QUIT; uwsgi>a forked catches=HUP", "choose INT: HUP a; escalate: TERM a, INT uwsgi"},
		{"uWSGI with no master", auto, "tend>uwsgi catches=INT catches=HUP", "choose HUP: HUP uwsgi; escalate: TERM uwsgi"},
		{"OpenResty", auto, "tend>openresty title=nginx: catches=QUIT", "choose QUIT: QUIT openresty"},
		{"Angie", auto, "tend>angie-nodebug title=angie: catches=QUIT", "choose QUIT: QUIT angie-nodebug"},
		{"Resque", auto, "tend>rake title=resque-2.6.0: catches=QUIT", "choose QUIT: QUIT rake"},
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
			"forward HUP: HUP nginx; choose TERM: TERM sh; end sh: QUIT nginx"},
		{"and so traps", auto, "tend>sh hides=TERM; sh>app &", "stop TERM: TERM sh; end sh: TERM app"},
		{"WINCH harms nobody", auto, "tend>sh; sh>vi catches=WINCH", "forward WINCH: WINCH sh, WINCH vi"},

		{"group", group, "tend>nginx catches=QUIT catches=HUP; nginx>worker; worker>job setsid",
			"forward HUP: HUP nginx, HUP worker; choose TERM: TERM nginx, TERM worker; end nginx; end worker: TERM job"},
		{"leader, behind a shell", masters, "tend>sh catches=INT; sh>app; app>pool catches=HUP",
			"forward HUP: HUP app; stop INT: INT sh, STOP sh, INT app; end app: INT pool, CONT sh"},
		{"leader, with a trap", masters, "tend>sh catches=TERM; sh>app catches=TERM", "stop TERM: TERM sh; pass 5s; end sh: TERM app"},
		{"leader, with only a shell", masters, "tend>sh", "forward HUP: HUP sh"},

		{"no /proc", auto, "tend>app catches=HUP; app>pool",
			"unmount; forward HUP: HUP app, HUP pool; stop TERM: TERM app, TERM pool, CONT app, CONT pool; end app; kill: KILL pool; end pool; over"},
		{"no /proc, leader", masters, "tend>app; app>pool",
			"unmount; forward HUP: HUP app; stop TERM: TERM app, CONT app; poll; end app: TERM pool, CONT pool; poll"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFake(t, strings.Split(c.processes, "; ")...)
			tree := f.newTree(c.rules)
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
		tree.Finish(unix.SIGTERM, true)
		if sent := cmp.Or(tree.Graceful, unix.SIGTERM); sent != sig {
			f.Errorf("reported %v, want %v", sent, sig)
		}
	case "outlive":
		tree.Outlived()
	case "repeat":
		err = tree.Repeat(sig)
	case "escalate":
		f.timing.Late = true
		tree.Escalate()
	case "adopt":
		tree.AdoptOrphans(Origin{Tag: "d.1"})
	case "forward":
		return tree.Forward(sig)
	case "kill":
		return tree.Kill()
	case "start":
		f.start(arg)
	case "pass":
		d, _ := time.ParseDuration(arg)
		f.pass(d)
	case "move":
		f.named(arg).call.Stack = "in the trap"
	case "suspend", "resume":
		f.named(arg).Stopped = verb == "suspend"
	case "read":
		f.named(arg).unread = 0
	case "close":
		f.named(arg).Out = [2]string{"", "log"}
	case "exec":
		f.named(arg).Forked = false
		clear(f.named(arg).handling)
	case "reuse":
		f.named(arg).Started++
		f.named(arg).Parent = 0
	case "unmount":
		f.noProc = true
	case "end", "fail", "yield":
		codes := map[string]int{"end": 0, "fail": 1, "yield": 143}
		if f.exit(arg, codes[verb]) == leader {
			tree.LeaderEnded()
		}
	}
	if alive := tree.Poll(); verb == "over" && alive || verb == "poll" && !alive {
		f.Errorf("alive is %v", alive)
	}
	if verb == "over" && f.holds != 0 {
		f.Errorf("%d pipes are still held, want none", f.holds)
	}
	return err
}

func TestACommandKeepsItsSignalIfItsShellDiesBeforeItIsSuspended(t *testing.T) {
	f := newFake(t, "tend>sh", "sh>entry script", "entry>nginx")
	tree := f.newTree(Rules{})
	tree.Stop(unix.SIGQUIT)
	f.expect("QUIT sh, STOP sh, QUIT entry, STOP entry")
	f.exit("sh", 131)
	tree.LeaderEnded()
	tree.Finish(unix.SIGTERM, false)
	f.expect("QUIT nginx")
}

func TestAScriptThatIsKilledHasTheStatusOfItsCommand(t *testing.T) {
	f := newFake(t, "tend>sh", "sh>bash", "bash>dump")
	tree := f.newTree(Rules{})
	tree.Stop(unix.SIGINT)
	tree.Poll()
	tree.Poll()
	f.exit("dump", 3)
	tree.Poll()
	f.exit("bash", 137)
	tree.Poll()
	if got := tree.Status(unix.WaitStatus(unix.SIGKILL)); got.ExitStatus() != 3 {
		t.Errorf("the status is %#x, want an exit with 3", got)
	}
}

func TestARefusalIsReported(t *testing.T) {
	f := newFake(t, "tend>su", "su>app protected")
	tree := f.newTree(Rules{})
	stopErr := tree.Stop(unix.SIGTERM)
	if killErr := tree.Kill(); stopErr != unix.EPERM || killErr != unix.EPERM {
		t.Errorf("Stop gave %v and Kill %v, want EPERM", stopErr, killErr)
	}
}

func TestHint(t *testing.T) {
	for processes, want := range map[string]string{
		"tend>app; app>pool":                       "waiting for pid 2 (app), whose children have had no signal; if it does not pass that on, use -g",
		"tend>sh catches=TERM; sh>db &; sh>renew":  "waiting for pid 2 (sh), a script that is held up by pid 4 (renew); to have that signalled at once, start it with exec, or use -g",
		"tend>sh catches=TERM; sh>timeout setpgid": "waiting for pid 2 (sh), a script that is held up by pid 3 (timeout); to have that signalled at once, start it with exec, or use -g",
		"tend>app": "",
	} {
		tree := newFake(t, strings.Split(processes, "; ")...).newTree(Rules{})
		tree.Stop(unix.SIGTERM)
		if got := tree.Hint("use -g"); got != want {
			t.Errorf("%s: got %q, want %q", processes, got, want)
		}
	}
}

func TestOnlyACutWorkerIsNoted(t *testing.T) {
	for command, want := range map[string][]string{
		"sh>dump catches=TERM": {"pid 3 (dump) keeps the trap of pid 2 (sh) waiting; signalling it"},
		"sh>sleep arg=1h":      nil,
	} {
		f := newFake(t, "tend>sh catches=TERM", command)
		tree := f.newTree(Rules{})
		tree.Stop(unix.SIGTERM)
		f.pass(5 * time.Second)
		tree.Poll()
		if got := f.warnings; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSleepSeconds(t *testing.T) {
	for args, want := range map[string]float64{
		"sleep 0.5": 0.5, "/bin/sleep 12h": 43200, "sleep 1d 1m 1s": 86461, "busybox sleep -- 3": 3,
		"sleep infinity": math.Inf(1), "sleep inf": math.Inf(1), "sleep soon": 0,
	} {
		if got := sleepSeconds(strings.Fields(args)); got != want {
			t.Errorf("%s: got %v, want %v", args, got, want)
		}
	}
}

func TestLookingChangesNothing(t *testing.T) {
	f := newFake(t, "tend>sh")
	tree := f.newTree(Rules{})
	tree.Survey()
	f.start("sh>late setsid ignores=WINCH")
	tree.Suspended()
	tree.Forward(unix.SIGWINCH)
	f.expect("WINCH sh, WINCH late")
	f.end("sh")
	tree.LeaderEnded()
	tree.Kill()
	f.expect("")
}

func TestAStopReadsNoOtherRun(t *testing.T) {
	f := newFake(t, "tend>app")
	for range 1000 {
		f.start("tend>other setsid")
	}
	f.newTree(Rules{}).Finish(unix.SIGTERM, true)
	if f.reads > 5 {
		t.Errorf("read %d processes, want 5 at most", f.reads)
	}
}

func TestSuspended(t *testing.T) {
	f := newFake(t, "tend>sh", "sh>app", "app>pool stopped")
	tree := f.newTree(Rules{})
	if tree.Suspended() {
		t.Error("a worker that is stopped has made the run count as suspended")
	}
	f.named("app").Stopped = true
	if !tree.Suspended() {
		t.Error("the master is stopped, and the run does not count as suspended")
	}
}
