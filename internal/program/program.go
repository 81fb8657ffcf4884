// Package program finds the file that a command names, as a shell would, or says why it cannot be run.
package program

import (
	"cmp"
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"tend/internal/environ"
	"tend/internal/exit"
	"tend/internal/guard"
)

// ErrNotFound says that no file has the program's name.
var ErrNotFound = errors.New("not found")

// A Call is a program with its arguments, and with the environment and working directory in which it is looked for.
type Call struct {
	Argv []string
	Env  environ.Env // Env is not sorted in wrap mode, so this package must not use Env.Lookup, which needs it sorted.
	Dir  string

	// ShownProgram and ShownDir are for messages, and have their variables unexpanded.
	ShownProgram, ShownDir string

	// Find sets Path and IsRemote.
	Path     string
	IsRemote bool // The program, its interpreter or Dir is on a mount that can hang.
}

// Find looks for the program by the call's own PATH and Dir, and sets Path and IsRemote. It may block. It also visits every
// other path that the spawn will use, which are Dir and the program's interpreters, so that a dead mount hangs only this
// thread. A child that hung on one before its exec would hang all of tend.
func (c *Call) Find() (err error) {
	if c.Dir != "" {
		if err := unix.Access(c.Dir+"/.", unix.X_OK); err != nil {
			return exit.Errorf(exit.CannotExecute, "dir %s: %w", c.ShownDir, err)
		}
	}
	c.Path, err = c.search()
	if err != nil {
		return err
	}
	c.IsRemote = c.Dir != "" && guard.IsRemote(c.Dir)
	return c.checkInterpreter(c.Path)
}

// search returns the path of Argv[0], or an error that says why it cannot be run.
func (c *Call) search() (string, error) {
	name := c.Argv[0]
	isPath := strings.Contains(name, "/")
	folders := []string{""}
	var where string
	if !isPath {
		folders = strings.Split(c.searchPath(), ":")
		where = " in PATH"
	}
	var refusal error
	var file unix.Stat_t
	for _, folder := range folders {
		path := name
		if folder != "" {
			path = folder + "/" + name
		}
		err := unix.Stat(c.Resolve(path), &file)
		regular := err == nil && guard.HasType(&file, unix.S_IFREG)
		switch {
		case regular && file.Mode&0o111 != 0:
			return path, nil
		case regular:
			refusal = exit.Errorf(exit.CannotExecute, "%s is not executable; chmod +x it", c.Program())
		case err == nil && isPath:
			refusal = exit.Errorf(exit.CannotExecute, "%s is not a regular file", c.Program())
		case err == unix.EACCES && isPath:
			refusal = exit.Errorf(exit.CannotExecute, "%s: %w", c.Program(), err)
		}
	}
	err := unix.Stat(c.Resolve(name), &file)
	if err == nil && guard.HasType(&file, unix.S_IFREG) {
		where += "; for the file in this directory, write ./" + c.Program()
	}
	return "", cmp.Or(refusal, exit.Errorf(exit.NotFound, "%s: %w%s", c.Program(), ErrNotFound, where))
}

// searchPath returns the PATH in which to look for a program with no slash.
func (c *Call) searchPath() string {
	folders := "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	for _, pair := range c.Env { // Env is searched pair by pair, as Env.Lookup needs it sorted, which in wrap mode it is not.
		if value, ok := strings.CutPrefix(pair, "PATH="); ok {
			folders = value
		}
	}
	return folders
}

// Resolve turns a path that is relative to the child's Dir into one that tend can use.
func (c *Call) Resolve(path string) string {
	if c.Dir == "" || filepath.IsAbs(path) {
		return path
	}
	return c.Dir + "/" + path
}

// Program returns the program's name for a message. It is quoted if
// it has a character that would not show, such as a no-break space.
func (c *Call) Program() string {
	name := cmp.Or(c.ShownProgram, c.Argv[0])
	if quoted := strconv.Quote(name); len(quoted) != len(name)+2 {
		return quoted
	}
	return name
}
