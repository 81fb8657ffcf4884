package prepare

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"tend/internal/environ"
	"tend/internal/exit"
	"tend/internal/procfile"
)

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		if os.Getenv("CI") != "" {
			t.Fatal("needs root")
		}
		t.Skip("needs root")
	}
}

// inFolder moves the test to a new folder, and runs a script there.
func inFolder(t *testing.T, script string) {
	t.Chdir(t.TempDir())
	sh(t, script)
}

func sh(t *testing.T, script string) {
	t.Helper()
	if out, err := exec.Command("sh", "-ec", "umask 022; "+script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// load returns a plan of one entry. text is its settings, or the whole of it.
func load(t *testing.T, text string, env ...string) (*procfile.Plan, *procfile.Entry) {
	t.Helper()
	if !strings.HasPrefix(text, "web") {
		text = "web: /bin/true $JOB\n " + text
	}
	if err := os.WriteFile("Procfile", []byte(text+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	loader := procfile.Loader{Procfiles: []string{"Procfile"}, Environ: env}
	plan, err := loader.Load()
	if err != nil {
		t.Fatal(err)
	}
	return plan, plan.Entries[0]
}

func start(t *testing.T, text string, env ...string) (*Launch, error) {
	t.Helper()
	plan, e := load(t, text, env...)
	return Start(plan, e, 1, Options{})
}

func mustStart(t *testing.T, text string, env ...string) *Launch {
	t.Helper()
	l, err := start(t, text, env...)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// reboot releases the folder locks, as tend's exit does.
func reboot() {
	for _, lock := range locks.byID {
		syscall.Close(lock.fd)
	}
	clear(locks.byID)
	clear(locks.byPath)
}

func describe(path string) string {
	info, err := os.Lstat(path)
	if err != nil {
		return "missing"
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%v %d:%d", info.Mode(), stat.Uid, stat.Gid)
}

// expectFile checks a file's mode, and its owner if want has one.
func expectFile(t *testing.T, path, want string) {
	t.Helper()
	if got := describe(path); !strings.HasPrefix(got+" ", want+" ") {
		t.Errorf("%s is %s, want %s", path, got, want)
	}
}

func expectContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestModesAreExactWhateverTheUmask(t *testing.T) {
	inFolder(t, "mkdir -m 711 old kept; mkdir -m 2750 group; echo text > in; chmod 4775 in")
	oldUmask := syscall.Umask(0o077)
	defer syscall.Umask(oldUmask)
	mustStart(t, "mkdir = a/b/c a/b:0710 old:0700 kept group:0705 twice\n mkdir = twice:3770\n template = in a/out")
	for path, want := range map[string]string{
		"a": "drwxr-xr-x", "a/b": "drwx--x---", "a/b/c": "drwxr-xr-x", "old": "drwx------", "kept": "drwx--x--x", "group": "dgrwx------",
		"twice": "dgtrwxrwx---", "a/out": "-rwxrwxr-x",
	} {
		expectFile(t, path, want)
	}
}

func TestOnlyTheFolderItselfIsGiven(t *testing.T) {
	needRoot(t)
	inFolder(t, "mkdir data; touch data/file")
	mustStart(t, "user = ${PUID:-1000}:${PGID:-1000}\n mkdir = data", "PGID=7")
	expectFile(t, "data", "drwxr-xr-x 1000:7")
	expectFile(t, "data/file", "-rw-r--r-- 0:0")
	mustStart(t, "mkdir = data")
	expectFile(t, "data", "drwxr-xr-x 1000:7")
	mustStart(t, "user = 0:0\n mkdir = data")
	expectFile(t, "data", "drwxr-xr-x 1000:7")
	reboot()
	mustStart(t, "user = 0:0\n mkdir = data")
	expectFile(t, "data", "drwxr-xr-x 0:0")
}

func TestRootLeavesAFolderToTheEntryThatNeedsIt(t *testing.T) {
	needRoot(t)
	inFolder(t, "mkdir own; chown 2000 own")
	plan, _ := load(t, "web: /bin/true\n user = 1000\n mkdir = data $PS\nother: /bin/true\n user = 2000\n mkdir = $PS\njob: /bin/true\n user = root\n mkdir = ./data own")
	for _, e := range plan.Entries {
		if _, err := Start(plan, e, 1, Options{}); err != nil {
			t.Fatal(err)
		}
	}
	expectFile(t, "data", "drwxr-xr-x 1000:1000")
	expectFile(t, "other.1", "drwxr-xr-x 2000:2000")
	expectFile(t, "own", "drwxr-xr-x 0:0")
}

func TestFileThatHoldsASecretIsPrivate(t *testing.T) {
	for _, c := range []struct{ name, source, want, mode string }{
		{name: "directly", source: `"${PW}"`, want: `"${X} #1"`, mode: "-rw-------"},
		{name: "through a variable", source: "${URL|raw}", want: "pg://${X} #1@db", mode: "-rw-------"},
		{name: "encoded", source: "${LINK}", want: "pg://u:%24%7BX%7D%20%231@db", mode: "-rw-------"},
		{name: "with no braces", source: `"$PW"`, want: `"${X} #1"`, mode: "-rw-------"},
		{name: "through a filter", source: "${QUOTED}", want: "%24%7BX%7D%20%231", mode: "-rw-------"},
		{name: "through two", source: "${TWICE}", want: "%2524%257BX%257D%2520%25231", mode: "-rw-------"},
		{name: "only whether it is set", source: "${PW:+yes}", want: "yes", mode: "-rw-r--r--"},
		{name: "not used", source: "${$}PW $${PW}", want: "$PW ${PW}", mode: "-rw-r--r--"},
	} {
		t.Run(c.name, func(t *testing.T) {
			inFolder(t, "echo '${X} #1' > pw; printf %s '"+c.source+"' > in")
			mustStart(t, "secret = PW\n env = URL=pg://${PW|raw}@db\n env = LINK=pg://u:$PW@db\n env = QUOTED=${PW|url}\n env = TWICE=${QUOTED|url}\n template = in out.json", "PW_FILE=pw")
			expectContent(t, "out.json", c.want)
			expectFile(t, "out.json", c.mode)
		})
	}
}

func TestQuotesThatDoNotReachAPathAreNoError(t *testing.T) {
	inFolder(t, "")
	mustStart(t, "mkdir = ${FLAG:+on}", `FLAG="1"`)
	expectFile(t, "on", "drwxr-xr-x")
}

func TestASecretIsEncodedOnce(t *testing.T) {
	inFolder(t, `printf %s 'pg://u:${ENCODED}@db' > in`)
	mustStart(t, "secret = PW\n env = ENCODED=${PW|url}\n template = in out", "PW=abc%")
	expectContent(t, "out", "pg://u:abc%25@db")
}

func TestASettingThatIsFilledInAtTheLoadNeedsItsSecret(t *testing.T) {
	inFolder(t, "")
	for _, setting := range []string{"tube = t$PW", "tube = t\n beanstalkd = ${PW}:1", "listen = ${PW}:1"} {
		if _, err := start(t, "secret = PW\n "+setting, "PW="); !errors.Is(err, environ.ErrNoValue) {
			t.Errorf("%s: got error %v, want %v", setting, err, environ.ErrNoValue)
		}
	}
}

func TestASecretThatLooksLikeAnotherEncodedIsEncoded(t *testing.T) {
	inFolder(t, `printf %s 'pg://u:${A}@db' > in`)
	mustStart(t, "secret = A B\n template = in out", "A=p%40x", "B=p@x")
	expectContent(t, "out", "pg://u:p%2540x@db")
}

func TestACheckFindsAHeaderWithNoValue(t *testing.T) {
	inFolder(t, "")
	plan, e := load(t, "health = http://h/up Authorization:$TOKEN")
	if _, err := Check(plan, e, 1, func(*Launch) error { return nil }); !strings.Contains(fmt.Sprint(err), "$TOKEN is not set") {
		t.Errorf("got error %v, want it to name $TOKEN", err)
	}
}

func TestDestIsReplacedOnlyIfItDiffers(t *testing.T) {
	inFolder(t, "echo '${V}' > in")
	mustStart(t, "template = in out", "V=1")
	sh(t, "ln out first")
	mustStart(t, "template = in out", "V=1")
	sh(t, "test out -ef first")
	mustStart(t, "template = in out", "V=2")
	expectContent(t, "out", "2\n")
	expectContent(t, "first", "1\n")
}

func TestFailuresNameTheirCause(t *testing.T) {
	for setting, want := range map[string]string{
		"secret = PW=none":                "secret PW: none: no such file or directory",
		"secret = PW=fifo":                "secret PW: fifo: not a regular file",
		"mkdir = in":                      "mkdir in: it exists, and is not a folder",
		"mkdir = in/$V":                   "mkdir in/$V: not a directory",
		`env = D='"d"'` + "\n mkdir = $D": "mkdir $D: the value of $D has quotes around it",
		`env = D='"d"'` + "\n dir = $D":   "dir $D: the value of $D has quotes around it",
		"mkdir = $DATA/x":                 "mkdir $DATA/x: $DATA is not set",
		"env = DATA=\n mkdir = $DATA/x":   "mkdir $DATA/x: $DATA is empty",
		"template = $V out":               "template $V: no such file or directory",
		"template = fifo out":             "template fifo: not a regular file",
		"template = large out":            "template large: over the limit of 4 MiB",
		"template = unset out":            "template unset:2: $HOST is not set",
		"template = in $V/out":            "template $V/out: its folder does not exist",
		"template = in .":                 "template .: it is a folder",
		"template = in fifo":              "template fifo: not a regular file",
		"template = in ${SAME-in}":        "template $SAME: it is the template itself",

		"secret = V\n template = advice out": "template advice:1: $HOST is not set: not ***",
	} {
		t.Run(setting, func(t *testing.T) {
			inFolder(t, `echo text > in; mkfifo fifo; printf 'a\n${HOST}' > unset; echo '${HOST:?not value}' > advice; truncate -s 5M large`)
			plan, e := load(t, setting, "V=value")
			before, _ := filepath.Glob("*")
			_, checked := Check(plan, e, 1, func(*Launch) error { return nil })
			_, met := Start(plan, e, 1, Options{})
			errs := []error{checked, met}
			if strings.HasPrefix(setting, "mkdir = in") || strings.HasPrefix(setting, "template = in ") && !strings.Contains(setting, "SAME") {
				errs = errs[1:] // Whether a path can be written shows only at the start.
			}
			for _, err := range errs {
				if !strings.HasPrefix(fmt.Sprint(err), want) || exit.StatusOf(err, exit.CannotExecute) != exit.CannotExecute {
					t.Errorf("got %v with status %d, want %s with 126", err, exit.StatusOf(err, 0), want)
				}
			}
			if after, _ := filepath.Glob("*"); !slices.Equal(after, before) {
				t.Errorf("the folder holds %q, want %q", after, before)
			}
		})
	}
}

func TestShortageIsNoFailureOfTheEntry(t *testing.T) {
	inFolder(t, "")
	plan, e := load(t, "mkdir = data")
	var limit syscall.Rlimit
	syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max})
	_, err := Start(plan, e, 1, Options{})
	syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
	if !errors.Is(err, syscall.EMFILE) || exit.StatusOf(err, 0) != 0 {
		t.Errorf("got %v with status %d, want EMFILE with none", err, exit.StatusOf(err, 0))
	}
}

func TestInstancesShareOnlyAFileThatIsTheSame(t *testing.T) {
	for setting, want := range map[string]string{
		"same out":                 "<nil>",
		"port out${TEND_INSTANCE}": "<nil>",
		"port out":                 "template out: web.1 and web.2 would fill it in differently; give each its own, as with ${PS} in the name",
	} {
		t.Run(setting, func(t *testing.T) {
			inFolder(t, "echo '${TEND_ENTRY}' > same; echo '${PORT}' > port")
			plan, e := load(t, "web[x2]: /bin/true\n port = 80\n template = "+setting)
			if _, err := Start(plan, e, 2, Options{}); fmt.Sprint(err) != want {
				t.Errorf("got %v, want %s", err, want)
			}
		})
	}
}

func TestEntriesShareOnlyAFileThatSuitsBoth(t *testing.T) {
	for _, c := range []struct{ name, source, more, want string }{
		{name: "the same", source: "${PW}", want: "<nil>"},
		{name: "different", source: "${PS}", want: "template out: web.1 and other.1 would fill it in differently"},
		{name: "different, in a once entry", source: "${PS}", more: "once = true", want: "<nil>"},
		{name: "another user", source: "text", more: "user = 1000", want: "<nil>"},
		{name: "another user and a secret", source: "${PW}", more: "user = 1000", want: "template out: web.1 and other.1 have different users, and only its owner can read it"},
	} {
		t.Run(c.name, func(t *testing.T) {
			needRoot(t)
			inFolder(t, "echo '"+c.source+"' > in")
			const settings = " secret = PW\n template = in out\n"
			plan, _ := load(t, "web: /bin/true\n"+settings+"other: /bin/true\n"+settings+" "+c.more, "PW=hunter2")
			if _, err := Start(plan, plan.Entries[1], 1, Options{}); !strings.HasPrefix(fmt.Sprint(err), c.want) {
				t.Errorf("got %v, want %s", err, c.want)
			}
		})
	}
}

func TestFingerprint(t *testing.T) {
	const settings = "secret = PW=pw\n mkdir = data\n template = in data/out"
	for _, c := range []struct {
		name, script, more string
		same               bool
	}{
		{name: "nothing", same: true},
		{name: "the template, to the same result", script: "echo '${X:-text}' > in", same: true},
		{name: "the result", script: "echo other > in", same: false},
		{name: "the mode", script: "chmod 600 in", same: false},
		{name: "a secret", script: "echo rotated > pw", same: false},
		{name: "a folder", more: "mkdir = more", same: false},
		{name: "a destination", more: "template = in more", same: false},
		{name: "dir", more: "dir = data", same: false},
		{name: "umask", more: "umask = 0", same: false},
	} {
		t.Run(c.name, func(t *testing.T) {
			inFolder(t, "echo text > in; echo secret > pw")
			plan, e := load(t, settings)
			started, err := Start(plan, e, 1, Options{Variables: []string{"JOB=7"}})
			if err != nil || !slices.Contains(started.Argv, "7") {
				t.Fatalf("got %+v and %v, want the extra variable in the command", started, err)
			}
			sh(t, "rm -r data; "+c.script)
			plan, e = load(t, settings+"\n "+c.more)
			now, _ := Preview(plan, e, 1, nil)
			if now == (Fingerprint{}) {
				t.Fatal("the start could not be prepared")
			}
			if same := now == started.Fingerprint(); same != c.same {
				t.Errorf("the fingerprints are the same: %v, want %v", same, c.same)
			}
			expectFile(t, "data", "missing")
		})
	}
}

func TestMarker(t *testing.T) {
	inFolder(t, "echo own > own")
	const settings = "once = true\n mkdir = data\n creates = $DONE"
	first := mustStart(t, settings, "DONE=data/.done").Marker
	expectFile(t, "data/.done", "missing")
	err := first.Make()
	if err != nil || first.Found {
		t.Errorf("got %+v and %v, want it missing, and then made", first, err)
	}
	expectContent(t, "data/.done", "")
	for _, path := range []string{"data/.done", "own"} {
		m := mustStart(t, settings, "DONE="+path).Marker
		if !m.Found {
			t.Errorf("%s is not found", path)
		}
		if err := m.Make(); err != nil {
			t.Error(err)
		}
	}
	expectContent(t, "own", "own\n")
	if _, err := start(t, settings, "DONE=own/x"); fmt.Sprint(err) != "creates $DONE: not a directory" {
		t.Errorf("got %v, want a path that cannot be seen to be an error", err)
	}
}

func TestAResultThatIsTheMarkerIsWrittenOnce(t *testing.T) {
	inFolder(t, "echo '${FIRST}' > in; echo plain > other")
	const settings = "web: /bin/true $PW\n once = true\n secret = PW\n template = in out\n template = other again\n creates = out"
	first := mustStart(t, settings, "FIRST=1", "PW=2")
	expectContent(t, "out", "1\n")
	sh(t, "echo edited > out; rm again")
	later := mustStart(t, settings)
	expectContent(t, "out", "edited\n")
	expectContent(t, "again", "plain\n")
	if first.Marker.Found || !later.Marker.Found {
		t.Errorf("got the markers %+v and %+v, want only the second to be found", first.Marker, later.Marker)
	}
}

func TestASkippedEntryNeedsASecretOnlyForWhatItStillDoes(t *testing.T) {
	inFolder(t, "echo '${PW:-changeme}' > in; echo hunter2 > out")
	for settings, want := range map[string]error{
		"creates = out":                       nil,
		"creates = out\n template = in out":   nil,
		"creates = out\n template = in other": environ.ErrSecret,
		"creates = out${PW:-}":                environ.ErrSecret,
	} {
		if _, err := start(t, "once = true\n secret = PW=removed\n "+settings); !errors.Is(err, want) {
			t.Errorf("%q: got error %v, want %v", settings, err, want)
		}
	}
	expectContent(t, "out", "hunter2\n")
	expectFile(t, "other", "missing")
}

func TestAnUndoLeavesAFirstBootsResultThatWasEdited(t *testing.T) {
	for edit, want := range map[string]string{":": "missing", "echo more >> out": "-rw-r--r--"} {
		inFolder(t, "echo text > in")
		plan, e := load(t, "once = true\n template = in out\n creates = out")
		var journal Journal
		Start(plan, e, 1, Options{Journal: &journal})
		sh(t, edit)
		journal.PutBack()
		expectFile(t, "out", want)
	}
}

func TestAnInstanceThatIsAddedNeedsAMarkerOfItsOwn(t *testing.T) {
	inFolder(t, "")
	for path, want := range map[string]error{"done": procfile.ErrSharedMarker, "${PS}.done": nil} {
		plan, e := load(t, "once = true\n creates = "+path)
		if _, err := Start(plan, e, 2, Options{}); !errors.Is(err, want) {
			t.Errorf("%s: got error %v, want %v", path, err, want)
		}
	}
}

func TestWritesOfOneResultAtOnceAllSucceed(t *testing.T) {
	inFolder(t, "echo '${TEND_ENTRY}' > in")
	plan, _ := load(t, "web: /bin/true\n once = true\n template = in out\nother: /bin/true\n once = true\n template = in out")
	var writers sync.WaitGroup
	for _, e := range plan.Entries {
		writers.Go(func() {
			for range 200 {
				if _, err := Start(plan, e, 1, Options{}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if drafts, _ := filepath.Glob(".tend-*"); drafts != nil {
		t.Errorf("%q are left", drafts)
	}
}

func TestResultIsNeverMoreOpenThanWhatItReplaces(t *testing.T) {
	for _, c := range []struct{ name, old, settings, want string }{
		{name: "private", old: "chmod 600 out", settings: "template = plain out", want: "-rw------- 0:0"},
		{name: "for a group", old: "chmod 640 out; chown 7:8 out", settings: "template = plain out", want: "-rw-r----- 0:8"},
		{name: "wider", old: "chmod 777 out", settings: "template = plain out", want: "-rw-r--r-- 0:0"},
		{name: "with a user", old: "chmod 600 out", settings: "user = 5:5\n template = plain out", want: "-rw------- 5:5"},
		{name: "with a secret", old: "chown 7:8 out", settings: "template = secret out", want: "-rw------- 0:0"},
		{name: "group access", old: "chmod 600 out", settings: "user = 0:33\n template = secret out:0640", want: "-rw-r----- 0:33"},
		{name: "for the old file's group", old: "chown 0:33 out", settings: "template = secret out:0640", want: "-rw-r----- 0:33"},
		{name: "but not one that another user has chosen", old: "chown 1000:1000 out", settings: "template = secret out:0640", want: "-rw-r----- 0:0"},
		{name: "but no more", settings: "template = secret out:0644", want: "-rw-r----- 0:0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			needRoot(t)
			inFolder(t, "echo new > plain; echo '${PW}' > secret; echo old > out; "+c.old)
			for range 2 {
				mustStart(t, "secret = PW\n "+c.settings, "PW=hunter2")
				expectFile(t, "out", c.want)
			}
		})
	}
}

func TestOneNoticeForEachTemplate(t *testing.T) {
	inFolder(t, `echo '$A $A $B $C ${log-level} $host' > in; echo '${A} $host' > plain`)
	got := mustStart(t, "template = in out\n template = plain out2", "A=1", "B=2").Warnings
	if want := []string{"template in: filled in without braces: $A, $B; left as text: $C, ${log-level}"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMissingFileSuggestsAfter(t *testing.T) {
	inFolder(t, "")
	for _, setting := range []string{"env-file = late", "secret = PW=late", "template = late out"} {
		if _, err := start(t, setting); !strings.HasSuffix(fmt.Sprint(err), "after = file:late") {
			t.Errorf("%s: got %v, want it to suggest after", setting, err)
		}
	}
}

func TestAMissingFileIsExpectedOnlyIfTheEntryWaitsForIt(t *testing.T) {
	inFolder(t, "")
	for settings, want := range map[string]bool{
		"env-file = late\n after = file:late":      true,
		"template = late out\n after = file:late":  true,
		"template = late out":                      false,
		"template = late out\n after = file:other": false,
		"template = $V out\n after = file:$V":      true,
		"env-file = $V\n after = file:$V":          false,
	} {
		plan, e := load(t, settings, "V=late")
		if got := Review(plan, e); len(got) != 1 || got[0].Expected != want {
			t.Errorf("%q: got %+v, want one finding with Expected %v", settings, got, want)
		}
	}
}

func BenchmarkStartOfAJob(b *testing.B) {
	b.Chdir(b.TempDir())
	os.WriteFile("Procfile", []byte("job: /bin/true $TEND_JOB_ID\n tube = t"), 0o600)
	plan, _ := (&procfile.Loader{Procfiles: []string{"Procfile"}, Environ: os.Environ()}).Load()
	b.ReportAllocs()
	for b.Loop() {
		Start(plan, plan.Entries[0], 1, Options{Variables: []string{"TEND_JOB_ID=1", "TEND_JOB_TUBE=t", "TEND_JOB_TRIES=1"}})
	}
}

func BenchmarkStartOfADaemon(b *testing.B) {
	b.Chdir(b.TempDir())
	os.WriteFile("Procfile", []byte("web: sleep 1000"), 0o600)
	plan, _ := (&procfile.Loader{Procfiles: []string{"Procfile"}, Environ: []string{"HOME=/root", "PATH=/bin"}}).Load()
	b.ReportAllocs()
	for b.Loop() {
		l, _ := Start(plan, plan.Entries[0], 1, Options{})
		l.Fingerprint()
	}
}

func TestAFolderThatAVariableMakesNoneIsLeftOut(t *testing.T) {
	inFolder(t, "")
	mustStart(t, "mkdir = cleared\n mkdir = ${D:-none}\n mkdir = kept ${D:-none}")
	expectFile(t, "kept", "drwxr-xr-x")
	expectFile(t, "cleared", "missing")
	expectFile(t, "none", "missing")
}
