package prepare

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"tend/internal/guard"
	"tend/internal/linux"
	"tend/internal/procfile"
)

// chownNotices returns a launch's warnings about chown. There may be another, for a uid that is not in this machine's /etc/passwd.
func chownNotices(l *Launch) []string {
	return slices.DeleteFunc(l.Warnings, func(notice string) bool { return !strings.HasPrefix(notice, "chown") })
}

// realPath resolves the links in a path.
func realPath(path string) string {
	w, _, _ := guard.WalkTo(path, true)
	defer w.Release()
	return w.Target()
}

func TestChown(t *testing.T) {
	needRoot(t)
	inFolder(t, `mkdir -p outside data/a/b data/pg/base data/cache data/2; touch outside/x data/a/b/x data/pg/base/x data/right data/cache/x
ln -s ../outside data/link; ln -s data/pg alias; mkfifo data/fifo; chown 1000:1000 data/right data/a; ln outside/x data/a/hard`)
	plan, e := load(t, `web: /bin/true
 user = 1000
 chown = data missing
 mkdir = data/cache
db[x2]: /bin/true
 user = 999
 mkdir = alias data/$TEND_INSTANCE
tool: /bin/true
 mkdir = data/cache`)
	if _, err := OneOff(plan, procfile.OneOffRequest{Argv: []string{"web"}}, WasWritten); err != nil {
		t.Fatal(err)
	}
	expectFile(t, "data/a/b/x", "-rw-r--r-- 0:0")
	l, err := Start(plan, e, 1, Options{})
	want := "chown data: changed the owner of 6 files and folders to 1000:1000, and left 1 as they are; the first is " + realPath("data/a/hard") + ": " + errHardLink.Error()
	if err != nil || !slices.Equal(chownNotices(l), []string{want}) {
		t.Fatalf("got %v and %v, want %s", l, err, want)
	}
	for path, want := range map[string]string{
		"data": "drwxr-xr-x 1000:1000", "data/a/b/x": "-rw-r--r-- 1000:1000", "data/link": "Lrwxrwxrwx 1000:1000", "data/cache/x": "-rw-r--r-- 1000:1000",
		"outside": "drwxr-xr-x 0:0", "outside/x": "-rw-r--r-- 0:0", "data/pg": "drwxr-xr-x 0:0", "data/pg/base/x": "-rw-r--r-- 0:0", "data/2": "drwxr-xr-x 0:0",
		"missing": "missing",
	} {
		expectFile(t, path, want)
	}

	sh(t, "touch data/later")
	Start(plan, e, 1, Options{})
	expectFile(t, "data/later", "-rw-r--r-- 0:0")

	// An entry that has become free to start since then has a chown of its own.
	Start(plan, e, 1, Options{ChownsBefore: ChownsBegun()})
	expectFile(t, "data/later", "-rw-r--r-- 1000:1000")
}

func TestWhichFoldersAChangeMayGiveAway(t *testing.T) {
	needRoot(t)
	inFolder(t, "mkdir -p top/data/db top/data/sub top/data/backups other; chown 1000 top/data/backups; ln -s top/data link")
	const others = "\ndb: x\n user = 2000\n chown = top/data/db\nbackup[@daily]: x\n user = 3000\n chown = top/data/backups"
	old, _ := load(t, "web: x\n user = 1000\n chown = top/data"+others)
	for _, e := range old.Entries[:2] {
		Start(old, e, 1, Options{})
	}
	if err := CheckOwners(old, old.Entries[2], 1, old, old.Entries[2]); err != nil {
		t.Errorf("got error %v for a job that is unchanged, and has yet to run", err)
	}
	for text, want := range map[string]error{
		"web: x\n user = 1000\n chown = top/data":                                            nil,
		"web: x\n user = 2000\n chown = top/data/db":                                         nil,
		"web: x\n user = 3000\n chown = other new":                                           nil,
		"web: x\n user = 3000\n chown = top/data":                                            errSecondOwner,
		"web: x\n user = 1000:33\n chown = top/data":                                         errSecondOwner,
		"web: x\n user = 2000\n chown = top/data/sub":                                        errSecondOwner,
		"web: x\n user = 3000\n mkdir = top/data/sub":                                        errSecondOwner,
		"web: x\n user = 3000\n chown = link":                                                errSecondOwner,
		"web: x\n user = root\n mkdir = link top/data":                                       nil,
		"web: x\n user = 3000\n mkdir = top/data":                                            errSecondOwner,
		"web: x\n user = 1000:33\n mkdir = top/data top/data/new other":                      nil,
		"web: x\n user = 3000\n chown = top":                                                 errSecondOwner,
		"web: x\n user = 3000\n chown = top\na: x\n user = 1000\n chown = top/data" + others: nil,
	} {
		plan, e := load(t, text)
		if err := CheckOwners(plan, e, 1, nil, nil); !errors.Is(err, want) {
			t.Errorf("%q: got error %v, want %v", text, err, want)
		}
	}
}

func TestChownStopsNoStart(t *testing.T) {
	needRoot(t)
	inFolder(t, `mkdir outside home; chown 1000 home; ln -s ../outside home/link; touch file; mkdir -p deep/$(seq -s / 300); touch deep/last`)
	for path, cause := range map[string]string{"home/link": guard.ErrPlanted.Error(), "file": "it exists, and is not a folder", "deep": errTooDeep.Error()} {
		if got := chownNotices(mustStart(t, "user = 2000\n chown = "+path)); len(got) != 1 || !strings.Contains(got[0], "left 1 as they are") || !strings.HasSuffix(got[0], cause) {
			t.Errorf("%s: got %q, want one notice with %q", path, got, cause)
		}
	}
	expectFile(t, "outside", "drwxr-xr-x 0:0")
	expectFile(t, "deep", "drwxr-xr-x 2000:2000")
	expectFile(t, "deep/last", "-rw-r--r-- 2000:2000")
}

func TestChownSparesAFolderThatIsNamedLate(t *testing.T) {
	needRoot(t)
	inFolder(t, "mkdir -p early data/db; touch data/db/row")
	plan, _ := load(t, "web: x\n user = 1000\n chown = data\nfirst: x\n user = 1000\n chown = early\ndb: x\n user = 2000\n env-file = vars\n chown = $DB")
	Start(plan, plan.Entries[1], 1, Options{})
	sh(t, "echo DB=data/db > vars")
	Start(plan, plan.Entries[0], 1, Options{})
	expectFile(t, "data", "drwxr-xr-x 1000:1000")
	expectFile(t, "data/db/row", "-rw-r--r-- 0:0")
}

func TestChownTakesAFolderThatRootHasMade(t *testing.T) {
	needRoot(t)
	inFolder(t, "")
	mustStart(t, "user = 0\n mkdir = data data/sub")
	mustStart(t, "user = 1000\n chown = data")
	expectFile(t, "data/sub", "drwxr-xr-x 1000:1000")
}

func TestAFileThatVanishesIsNotCounted(t *testing.T) {
	needRoot(t)
	inFolder(t, "")
	pass := chownPass{to: guard.Owner{UID: 1000, GID: 1000}}
	pass.leave("gone", pass.giveName(unix.AT_FDCWD, "gone", subfolder{}, false))
	pass.leave("gone", pass.change(unix.AT_FDCWD, "gone", new(unix.Stat_t), subfolder{}))
	if pass.changed+pass.left != 0 {
		t.Errorf("got %s, want nothing", &pass)
	}
}

func TestChownsTakeTurns(t *testing.T) {
	log := chownLog{ended: make(chan struct{}), finished: map[string][]*chownTurn{}}
	first, _ := log.begin("web", "/a", guard.Owner{}, 0)
	_, samePath := log.begin("web", "/a", guard.Owner{}, 0)
	second, _ := log.begin("web", "/b", guard.Owner{}, 0)
	_, third := log.begin("web", "/c", guard.Owner{}, 0)
	if first == nil || second == nil || samePath == nil || third == nil {
		t.Fatalf("got the turns %v and %v, and the waits %v and %v", first, second, samePath, third)
	}
	log.end(first, true)
	<-samePath
	if turn, busy := log.begin("web", "/a", guard.Owner{}, 0); turn != nil || busy != nil {
		t.Errorf("got %v and %v, want the chown to be shared", turn, busy)
	}
}

// lockAsOther takes the lock that another tend would hold.
func lockAsOther(t *testing.T, path string, uid int64) {
	f, err := os.Open(path)
	if err == nil {
		t.Cleanup(func() { f.Close() })
		err = unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: lockStart(linux.HostPath(realPath(path))), Len: uid + 1})
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestNoFolderIsTakenFromAnotherTend(t *testing.T) {
	for settings, want := range map[string]error{
		"user = 2000\n mkdir = top/db:0700":  errTaken,
		"user = 2000\n mkdir = top/db/base":  errTaken,
		"user = 2000\n chown = top/db":       errTaken,
		"user = 2000\n chown = top/db/base":  errTaken,
		"user = 2000\n chown = top":          errTaken,
		"user = 0\n mkdir = top/db":          errTaken,
		"user = 2000\n mkdir = top/db/new":   nil,
		"user = 2000\n chown = top/db/empty": nil,
		"user = 2000\n mkdir = top":          nil,
		"user = 1000\n chown = top":          nil,
		"mkdir = top/db":                     nil,
	} {
		t.Run(settings, func(t *testing.T) {
			needRoot(t)
			inFolder(t, "mkdir -p top/db/base; touch top/db/base/row $(seq -f top/%g 20); chown -R 1000:1000 top/db; touch top/db/roots; mkdir top/db/empty")
			lockAsOther(t, "top/db", 1000)
			if _, err := start(t, settings); !errors.Is(err, want) {
				t.Errorf("got error %v, want %v", err, want)
			}
			for n := 1; n <= 20 && want != nil; n++ {
				expectFile(t, fmt.Sprint("top/", n), "-rw-r--r-- 0:0")
			}
			expectFile(t, "top/db", "drwxr-xr-x 1000:1000")
			expectFile(t, "top/db/base", "drwxr-xr-x 1000:1000")
			expectFile(t, "top/db/base/row", "-rw-r--r-- 1000:1000")
		})
	}
}

func TestTwoTendsWithOneUserStartTogether(t *testing.T) {
	needRoot(t)
	inFolder(t, "mkdir data; touch data/file")
	lockAsOther(t, "data", 1000)
	mustStart(t, "user = 1000\n chown = data\n mkdir = data")
	expectFile(t, "data/file", "-rw-r--r-- 1000:1000")
}

func TestAFolderThatIsMadeAgainKeepsOneLock(t *testing.T) {
	needRoot(t)
	inFolder(t, "")
	count := func() int {
		mustStart(t, "user = 1000\n mkdir = scratch")
		sh(t, "rmdir scratch")
		return len(locks.byID)
	}
	first := count()
	second := count()
	if first != second {
		t.Errorf("%d locks are held, want %d", second, first)
	}
}
