// Package program finds the file that a command names, as a shell would, and says why none will do.
package program

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"tend/internal/environ"
	"tend/internal/exit"
	"tend/internal/guard"
)

// A Call is a program with its arguments, and what decides where it is looked for.
type Call struct {
	Argv []string
	Env  environ.Env // In wrap mode it is unsorted.
	Dir  string

	// Messages use these, which have their variables unexpanded.
	ShownProgram, ShownDir string

	// Find sets these.
	Path     string
	IsRemote bool // The program, its interpreter or Dir is on a mount that can hang.
}

// Find sets the call's Path by its own PATH, and from its own directory. It touches each path
// that the spawn will, as a child that hangs before its exec would take all of tend with it. It may block.
func (c *Call) Find() (err error) {
	if c.Dir != "" {
		if err := unix.Access(c.Dir+"/.", unix.X_OK); err != nil {
			return exit.Errorf(exit.CannotExecute, "dir %s: %w", c.ShownDir, err)
		}
	}
	if c.Path, err = c.search(); err != nil {
		return err
	}
	c.IsRemote = c.Dir != "" && guard.IsRemote(c.Dir)
	return c.checkInterpreter(c.Path)
}

// search returns the path of argv[0], or says why none will do.
func (c *Call) search() (string, error) {
	name, folders, where := c.Argv[0], "", ""
	if !strings.Contains(name, "/") {
		folders, where = c.searchPath(), " in PATH"
	}
	var refusal error
	var file unix.Stat_t
	for folder := range strings.SplitSeq(folders, ":") {
		path := name
		if folder != "" {
			path = folder + "/" + name
		}
		err := unix.Stat(c.Resolve(path), &file)
		switch regular := err == nil && file.Mode&unix.S_IFMT == unix.S_IFREG; {
		case regular && file.Mode&0o111 != 0:
			return path, nil
		case regular:
			refusal = exit.Errorf(exit.CannotExecute, "%s is not executable; chmod +x it", c.Program())
		case err == nil && where == "":
			refusal = exit.Errorf(exit.CannotExecute, "%s is not a regular file", c.Program())
		case err == unix.EACCES && where == "":
			refusal = exit.Errorf(exit.CannotExecute, "%s: %w", c.Program(), err)
		}
	}
	if unix.Stat(c.Resolve(name), &file) == nil && file.Mode&unix.S_IFMT == unix.S_IFREG {
		where += "; for the file in this directory, write ./" + c.Program()
	}
	return "", cmp.Or(refusal, exit.Errorf(exit.NotFound, "%s: not found%s", c.Program(), where))
}

// searchPath returns the PATH in which to look for a program with no slash.
func (c *Call) searchPath() string {
	folders := "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	for _, pair := range c.Env { // which wrap mode leaves unsorted
		if value, ok := strings.CutPrefix(pair, "PATH="); ok {
			folders = value
		}
	}
	return folders
}

// Resolve returns a path of the child's as tend must spell it.
func (c *Call) Resolve(path string) string {
	if c.Dir == "" || filepath.IsAbs(path) {
		return path
	}
	return c.Dir + "/" + path
}

// Program returns the program's name for a message. It is quoted if
// it holds what would not show, as a no-break space.
func (c *Call) Program() string {
	name := cmp.Or(c.ShownProgram, c.Argv[0])
	if quoted := strconv.Quote(name); len(quoted) != len(name)+2 {
		return quoted
	}
	return name
}
