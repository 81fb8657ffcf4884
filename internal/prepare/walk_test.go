package prepare

import (
	"errors"
	"os"
	"strings"
	"testing"
)

// layout has each kind of link. All that lead to vault are for root to refuse, but for /var.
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
		"home/link":       errPlanted,
		"home/moved":      errPlanted,
		"home/roots/link": errPlanted,
		"var/chain":       errPlanted,
		"tmp/moved":       errPlanted,
		"staff/link":      errPlanted,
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

func TestReadFile(t *testing.T) {
	needRoot(t)
	inFolder(t, layout+`mkfifo fifo; chmod 755 . ..; mkdir -m 700 closed; echo public | tee vault/public > closed/public
ln -s ../vault/public home/public; ln -s ../closed/public home/closed; ln -s own home/given; chmod 600 home/own`)
	for path, want := range map[string]string{
		"home/own":    "own\n",
		"home/alias":  "own\n",
		"home/key":    errPlanted.Error(),
		"home/given":  "own\n",
		"home/public": "public\n",
		"home/closed": errPlanted.Error(),
		"home/hard":   errHardLink.Error(),
		"var/loop":    "too many levels of symbolic links",
		"fifo":        "not a regular file",
		"/dev/zero":   "not a regular file",
		"/dev/null":   "",
		"vault":       "is a directory",
		"vault/key/x": "not a directory",
		"none/x":      "no such file or directory",
	} {
		t.Run(path, func(t *testing.T) {
			got, _, err := readFile(path, 100)
			if err != nil {
				got = []byte(err.Error())
			}
			if string(got) != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestEnvFileIsGuarded(t *testing.T) {
	needRoot(t)
	inFolder(t, layout+"echo KEY=private > vault/key")
	if _, err := start(t, "user = 1000\n env-file = home/key"); !errors.Is(err, errPlanted) {
		t.Errorf("got error %v, want %v", err, errPlanted)
	}
	if _, err := start(t, "env-file = home/key"); !errors.Is(err, errPlanted) {
		t.Errorf("for an entry of root's, got error %v, want %v", err, errPlanted)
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
	if _, err := start(t, "user = 2000\n mkdir = var var/run"); !errors.Is(err, errPlanted) {
		t.Errorf("got error %v, want %v", err, errPlanted)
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
		for path := range strings.FieldsSeq("var/absolute/x home/link/x home/key var/loop in/x none/../y") {
			for _, setting := range []string{"mkdir = " + path, "template = in " + path + ".out", "template = " + path + " out"} {
				start(t, setting)
			}
		}
		open, _ := os.ReadDir("/proc/self/fd")
		return len(open)
	}
	if before, after := all(), all(); after != before {
		t.Errorf("%d descriptors are open, want %d", after, before)
	}
}
