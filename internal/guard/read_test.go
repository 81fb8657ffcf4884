package guard

import (
	"os"
	"os/exec"
	"testing"
)

// layout is a script that makes a vault of root's, and a home of uid 1000 with links into the vault.
const layout = `umask 022; chmod 755 . ..; mkdir vault var home; mkdir -m 700 closed; mkfifo fifo; ln -s loop var/loop
echo private > vault/key; echo own > home/own; chmod 600 vault/key home/own; chown 1000 home home/own
echo public | tee vault/public > closed/public
ln -s ../vault/key home/key; ln -s own home/alias; chown -h 1000 home/key home/alias; ln vault/key home/hard
ln -s ../vault/public home/public; ln -s ../closed/public home/closed; ln -s own home/given`

func TestReadFile(t *testing.T) {
	if os.Geteuid() != 0 {
		if os.Getenv("CI") != "" {
			t.Fatal("needs root")
		}
		t.Skip("needs root")
	}
	t.Chdir(t.TempDir())
	if out, err := exec.Command("sh", "-ec", layout).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for path, want := range map[string]string{
		"home/own":    "own\n",
		"home/alias":  "own\n",
		"home/key":    ErrPlanted.Error(),
		"home/given":  "own\n",
		"home/public": "public\n",
		"home/closed": ErrPlanted.Error(),
		"home/hard":   ErrMoved.Error(),
		"var/loop":    "too many levels of symbolic links",
		"fifo":        "not a regular file",
		"/dev/zero":   "not a regular file",
		"/dev/null":   "",
		"vault":       "is a directory",
		"vault/key/x": "not a directory",
		"none/x":      "no such file or directory; if it comes later, wait for it with after = file:none/x",
	} {
		t.Run(path, func(t *testing.T) {
			got, _, err := ReadFile(path, path, 100)
			if err != nil {
				got = err.Error()
			}
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
