package prepare

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"tend/internal/guard"
)

// layout is a script that makes each kind of link to vault. Root must refuse those that another user could have planted.
const layout = `mkdir -m 755 vault vault/sub var; echo private > vault/key; chmod 600 vault/key
ln -s ../vault var/run; ln -s "$PWD/var/run" var/absolute; ln -s loop var/loop
mkdir -m 755 home home/roots; echo own > home/own; chown 1000 home home/own
ln -s ../vault home/link; ln -s ../vault/key home/key; ln -s own home/alias; chown -h 1000 home/link home/key home/alias
ln -s ../vault home/moved; ln -s ../../vault home/roots/link; ln vault/key home/hard; ln -s ../home/link var/chain
mkdir -m 1777 tmp; ln -s ../vault tmp/moved; mkdir -m 755 tmp/roots; ln -s ../../vault tmp/roots/link
mkdir -m 775 staff wheel; chgrp 50 staff; ln -s ../vault staff/link; ln -s ../vault wheel/link
`

func TestRootWorksOnlyThroughItsOwnLinks(t *testing.T) {
	for path, want := range map[string]error{
		"vault":           nil,
		"var/run":         nil,
		"var/absolute":    nil,
		"var/run/sub/..":  nil,
		"home/../var/run": nil,
		"tmp/roots/link":  nil,
		"wheel/link":      nil,
		"home/link":       guard.ErrPlanted,
		"home/moved":      guard.ErrPlanted,
		"home/roots/link": guard.ErrPlanted,
		"var/chain":       guard.ErrPlanted,
		"tmp/moved":       guard.ErrPlanted,
		"staff/link":      guard.ErrPlanted,
	} {
		t.Run(path, func(t *testing.T) {
			needRoot(t)
			inFolder(t, layout+"echo text > in")
			for _, c := range []struct{ setting, changes, to string }{
				{"template = " + path + "/key out", "out", "-rw------- 2000:2000"},
				{"secret = KEY=" + path + "/key\n template = in out2", "out2", "-rw-r--r-- 2000:2000"},
				{"template = in " + path + "/out", "vault/out", "-rw-r--r-- 2000:2000"},
				{"mkdir = " + path + "/new/deep", "vault/new", "drwxr-xr-x 0:0"},
				{"mkdir = " + path + "/sub", "vault/sub", "drwxr-xr-x 2000:2000"},
				{"mkdir = " + path, "vault", "drwxr-xr-x 2000:2000"},
			} {
				if want != nil {
					c.to = describe(c.changes)
				}
				if _, err := start(t, "user = 2000\n "+c.setting); !errors.Is(err, want) {
					t.Errorf("%s: got error %v, want %v", c.setting, err, want)
				}
				expectFile(t, c.changes, c.to)
			}
		})
	}
}

func TestEnvFileIsGuarded(t *testing.T) {
	needRoot(t)
	inFolder(t, layout+"echo KEY=private > vault/key")
	if _, err := start(t, "user = 1000\n env-file = home/key"); !errors.Is(err, guard.ErrPlanted) {
		t.Errorf("got error %v, want %v", err, guard.ErrPlanted)
	}
	if _, err := start(t, "env-file = home/key"); !errors.Is(err, guard.ErrPlanted) {
		t.Errorf("for an entry of root's, got error %v, want %v", err, guard.ErrPlanted)
	}
	if got := mustStart(t, "user = 1000\n env-file = var/run/key").Env.Get("KEY"); got != "private" {
		t.Errorf("$KEY is %q, want private", got)
	}
}

func TestDestThatIsALink(t *testing.T) {
	for dest, wantKey := range map[string]string{"home/key": "private\n", "home/hard": "private\n", "var/key": "text\n"} {
		t.Run(dest, func(t *testing.T) {
			needRoot(t)
			inFolder(t, layout+"echo text > in; ln -s run/key var/key")
			mustStart(t, "template = in "+dest)
			expectContent(t, dest, "text\n")
			expectContent(t, "vault/key", wantKey)
		})
	}
}

func TestFolderGivenAwayIsNoLongerTrusted(t *testing.T) {
	needRoot(t)
	inFolder(t, layout)
	mustStart(t, "user = 2000\n mkdir = var")
	if _, err := start(t, "user = 2000\n mkdir = var var/run"); !errors.Is(err, guard.ErrPlanted) {
		t.Errorf("got error %v, want %v", err, guard.ErrPlanted)
	}
	expectFile(t, "vault", "drwxr-xr-x 0:0")
}

func TestFolderBehindAPlantedLinkIsAcceptedAsItIs(t *testing.T) {
	needRoot(t)
	inFolder(t, layout+"chown 1000:50 vault")
	mustStart(t, "user = 1000\n mkdir = home/link")
	expectFile(t, "vault", "drwxr-xr-x 1000:50")
}

func TestWalksLeaveNoDescriptorOpen(t *testing.T) {
	needRoot(t)
	inFolder(t, layout+"echo text > in")
	all := func() int {
		for _, path := range []string{"var/absolute/x", "home/link/x", "home/key", "var/loop", "in/x", "none/../y"} {
			for _, setting := range []string{"mkdir = " + path, "template = in " + path + ".out", "template = " + path + " out"} {
				start(t, setting)
			}
		}
		open, _ := os.ReadDir("/proc/self/fd")
		return len(open)
	}
	before := all()
	after := all()
	if after != before {
		t.Errorf("%d descriptors are open, want %d", after, before)
	}
}

func TestWhatAUserHasMovedIsNotTheirs(t *testing.T) {
	const moved = `mkdir home; mkdir -m 700 home/keys; echo A=1 | tee home/keys/key home/key home/db > home/public
chmod 600 home/key home/db; chown 999 home/db; chown 1000 home; mkdir home/open; mkdir -m 700 home/empty; touch home/open/x`
	for setting, want := range map[string]error{
		"mkdir = home/keys": guard.ErrMoved, "mkdir = home/keys:0777": guard.ErrMoved, "chown = home/keys": nil,
		"template = home/key out": guard.ErrMoved, "env-file = home/key": guard.ErrMoved, "secret = A=home/key": guard.ErrMoved,
		"secret = A=home/db": guard.ErrMoved, "secret = A=home/keys/key": guard.ErrMoved,
		"secret = A=home/public": nil, "mkdir = home/open home/empty home/new:0700 home/new/deep:0700": nil,
	} {
		t.Run(setting, func(t *testing.T) {
			needRoot(t)
			inFolder(t, moved)
			if _, err := start(t, "user = 1000\n "+setting); !errors.Is(err, want) {
				t.Errorf("got error %v, want %v", err, want)
			}
			expectFile(t, "home/keys", "drwx------ 0:0")
			expectFile(t, "out", "missing")
		})
	}
}

func TestFreshVolumeOfRootsIsHandedOver(t *testing.T) {
	needRoot(t)
	inFolder(t, "mkdir data; mkdir -m 700 data/cache; touch data/cache/seed")
	for _, user := range []string{"1000", "1000", "2000"} {
		reboot()
		mustStart(t, "user = $PUID\n mkdir = data data/cache data/new", "PUID="+user)
		expectFile(t, "data/cache", "drwx------ "+user+":"+user)
		expectFile(t, "data/new", "drwxr-xr-x "+user+":"+user)
	}
}

func TestUntrustedFileDecidesNoUserOrPath(t *testing.T) {
	for how, refused := range map[string]bool{
		"chown 1000 conf/vars": true, "chmod 666 conf/vars": true, "chown 1000 conf": true, "chgrp 7 conf/vars; chmod 664 conf/vars": true, "chmod 664 conf/vars": false,
	} {
		for _, setting := range []string{
			"user = ${V:-1000}", "mkdir = $V", "user = 5\n chown = $V", "env = D=./$V\n mkdir = $D", "template = $V.in out", "template = 0.in $V", "env-file = $V.in",
			"secret = X", "env = Y_FILE=$V.in\n secret = Y", "secret = Y=$V.in", "once = true\n creates = $V", "dir = $V", "secret = S=conf/vars\n mkdir = $S",
		} {
			t.Run(how+" "+setting, func(t *testing.T) {
				needRoot(t)
				inFolder(t, "mkdir conf; printf 'V=0\nX_FILE=0.in' > conf/vars; echo A=1 > 0.in; "+how)
				_, err := start(t, "env-file = conf/vars\n "+setting)
				named := strings.Contains(fmt.Sprint(err), "comes from conf/vars, which a user other than root can write")
				if named != refused || !refused && err != nil {
					t.Errorf("got error %v, want it refused: %v", err, refused)
				}
			})
		}
	}
	inFolder(t, "echo V=1 > vars; chown 1000 vars; echo '${V}' > in")
	mustStart(t, "env-file = vars\n user = 1000\n template = in out\n dir = $V\n env = W=$V\n env = V=2\n mkdir = $V")
}
