package prepare

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
	"tend/internal/procfile"
)

// Check returns the first error that a start of instance n, or of its exec
// probes, would meet, as far as that shows with nothing changed on disk. What
// the entry's own mkdir and template will supply is not missed. find looks for
// a launch's dir and program.
func Check(plan *procfile.Plan, e *procfile.Entry, n int, find func(l *Launch) error) error {
	_, err := foresee(setup{plan: plan, entry: e, n: n}, find)
	return err
}

// Review returns all that can be foreseen of an entry, for tend check. problems
// would fail a start. notes are what is to be expected at an image's build: a
// secret that is not there, or a variable that is unset.
func Review(plan *procfile.Plan, e *procfile.Entry, find func(l *Launch) error) (problems, notes []string) {
	s := setup{plan: plan, entry: e}
	for s.n = 1; s.n <= min(e.Count, 2); s.n++ { // two, as they may clash over a template
		warnings, err := foresee(s, find)
		if s.n == 1 {
			notes = warnings
		}
		if err == nil {
			continue
		}
		withSecrets := s
		withSecrets.standIn = "<stand-in>" // in no message, where it would be masked
		_, lasting := foresee(withSecrets, find)
		if (lasting == nil || lasting.Error() != err.Error()) && !slices.Contains(notes, err.Error()) {
			notes = append(notes, err.Error())
		}
		if lasting != nil {
			return append(problems, lasting.Error()), notes
		}
	}
	return problems, notes
}

func foresee(s setup, find func(l *Launch) error) (warnings []string, err error) {
	f := &forecast{setup: s, find: find}
	err = f.run(f.readEnvironment, f.listFolders, f.checkFolders, f.renderFiles, f.refuseClashes, f.checkFiles, f.checkCommands, f.checkAfter)
	return f.warnings, err
}

// A forecast is a setup that notes what it would make, by real paths.
type forecast struct {
	setup
	find       func(l *Launch) error
	newFolders []string
	newFiles   map[string]file
}

func (f *forecast) checkFolders() error {
	for _, folder := range f.folders {
		if err := f.touch("mkdir "+folder.shown, func() error { return f.checkFolder(folder) }); err != nil {
			return err
		}
	}
	return nil
}

func (f *forecast) checkFolder(folder folder) error {
	to := folder.owner
	w, err := folder.locate()
	if err != nil {
		return err
	}
	defer w.close()
	switch {
	case len(w.rest) > 0:
		f.newFolders = append(f.newFolders, w.realPath())
		return w.access()
	case to != nil && w.stat.Uid != to.uid && w.readOnly():
		return to.refused(unix.EROFS)
	}
	return nil
}

func (f *forecast) checkFiles() error {
	f.newFiles = map[string]file{}
	for _, file := range f.files {
		if err := f.touch("template "+file.shown, func() error { return f.checkFile(file) }); err != nil {
			return err
		}
	}
	return nil
}

func (f *forecast) checkFile(file file) error {
	w, err := startWalk(file.path)
	if err != nil {
		return err
	}
	defer w.close()
	current, err := file.locate(w, f.account.owner)
	f.newFiles[w.realPath()] = file
	switch {
	case err == errNoFolder && f.makesFolder(filepath.Dir(w.realPath())):
		return nil
	case err != nil, current:
		return err
	}
	if err := w.access(); err != nil {
		return fmt.Errorf("cannot write in its folder: %w", err)
	}
	return nil
}

func (f *forecast) checkCommands() error {
	commands := []*procfile.Command{&f.entry.Command}
	for _, probe := range []*procfile.Probe{f.entry.Ready, f.entry.Health} {
		if probe != nil && probe.Exec != nil {
			commands = append(commands, probe.Exec)
		}
	}
	for _, command := range commands {
		l, err := f.launch(command)
		if err == nil {
			err = f.checkLaunch(l)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkAfter expands the probes of after, which a load leaves unchecked if they
// may depend on an env file or a secret.
func (f *forecast) checkAfter() error {
	for _, probe := range f.entry.AfterProbes {
		if _, err := probe.Target(f.env); err != nil && probe.Exec == nil {
			return cannotStart(fmt.Errorf("after %s: %w", probe.Shown, err))
		}
	}
	return nil
}

func (f *forecast) checkLaunch(l *Launch) error {
	if program, ok := f.writesProgram(l); ok {
		if program.mode&0o111 == 0 {
			return exit.Errorf(exit.CannotExecute, "%s will not be executable; chmod +x its template", l.Program())
		}
		return nil
	}
	if l.Dir != "" && len(f.newFolders) > 0 && f.makesFolder(f.realPath(l.Dir)) {
		if strings.Contains(l.Argv[0], "/") {
			l.Argv[0] = filepath.Clean(l.Resolve(l.Argv[0]))
		}
		l.Dir = ""
	}
	return f.find(l)
}

// writesProgram returns the template that is a launch's program, if one is.
func (f *forecast) writesProgram(l *Launch) (file, bool) {
	if len(f.newFiles) == 0 {
		return file{}, false
	}
	folders := ""
	if !strings.Contains(l.Argv[0], "/") {
		folders = l.SearchPath()
	}
	for folder := range strings.SplitSeq(folders, ":") {
		path := l.Resolve(filepath.Join(folder, l.Argv[0]))
		if program, ok := f.newFiles[f.realPath(path)]; ok {
			return program, true
		}
	}
	return file{}, false
}

// makesFolder reports whether a real path is a new folder, or the parent of one.
func (f *forecast) makesFolder(path string) bool {
	return path != "" && slices.ContainsFunc(f.newFolders, func(made string) bool { return strings.HasPrefix(made+"/", path+"/") })
}

// realPath returns where a path will lead, or "" if nowhere.
func (f *forecast) realPath(path string) string {
	w, err := startWalk(path)
	if err != nil {
		return ""
	}
	defer w.close()
	if _, err := w.advance(false); err != nil {
		return ""
	}
	return w.realPath()
}
