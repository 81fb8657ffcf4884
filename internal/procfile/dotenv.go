package procfile

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"tend/internal/environ"
	"tend/internal/guard"
	"tend/internal/shellwords"
)

// A defaultEnvFile is the .env beside the Procfile.
type defaultEnvFile struct {
	*environ.File
	env environ.Env // env is the plan's environment just after the .env was added to it.
}

// readEnvFiles reads the files that -e or TEND_ENV_FILE names. If neither names any, it reads the default .env at the path
// dotenv, unless dotenv is empty. No file overrides tend's own environment.
func (b *builder) readEnvFiles(dotenv string) {
	own := b.plan.Env
	paths := b.EnvFiles
	if list := own.Get("TEND_ENV_FILE"); len(paths) == 0 && list != "" {
		if isLinkVariable("TEND_NAME", own.Get("TEND_NAME")) {
			b.note("$TEND_ENV_FILE is ignored, as it may be $FILE of the container that is linked as tend; use -e")
		} else {
			paths = strings.Split(list, ",")
		}
	}
	for _, path := range paths {
		if !shellwords.IsNone(path) {
			b.readEnvFile(path, false)
		}
	}
	if len(paths) == 0 && dotenv != "" {
		file := b.readEnvFile(dotenv, true)
		b.dotenv = &defaultEnvFile{file, slices.Clone(b.plan.Env)}
	}
}

// readEnvFile adds a file's variables to the plan's, except for those that tend's own environment has. If optional is
// true, a missing file or a folder is no error.
func (b *builder) readEnvFile(path string, optional bool) *environ.File {
	text, writers, err := b.readFile(path, b.plan.Distrusts)
	switch {
	case err == nil:
		b.plan.EnvFiles = append(b.plan.EnvFiles, path)
	case optional && (errors.Is(err, fs.ErrNotExist) || isDir(path)): // A Python virtualenv is often a folder called .env.
	default:
		b.problem(b.newPlace(path), "%v", err)
	}
	file := environ.ParseFile(path, text)
	for _, err := range file.Errors {
		b.problem(b.newPlace(err.Where), "%v", err.Cause)
	}
	warnings, errs := b.plan.AddFile(file, writers)
	for _, warning := range warnings {
		b.note(warning)
	}
	for _, err := range errs {
		b.problem(b.newPlace(""), "%v", err)
	}
	return file
}

// checkDotenvOverrides refuses a .env that a file such as .env.local contradicts. Dotenv libraries
// let .env.local override .env, but let the environment override both. So if tend exported .env,
// the application would get the value from .env, and not the one from .env.local.
func (b *builder) checkDotenvOverrides() {
	if b.dotenv == nil || b.dotenv.IsEmpty() {
		return
	}
	for _, suffix := range b.overrideSuffixes() {
		path := b.dotenv.Name + suffix
		// The read is not guarded, as no value is used or shown. A file that cannot be read overrides nothing.
		text, _ := guard.AsText(guard.ReadPath(path, guard.MaxTextSize+1))
		where, name := environ.ParseFile(path, text).Contradiction(b.dotenv.File, b.dotenv.env, b.plan.IsOwn)
		if name != "" {
			b.problem(b.newPlace(where), "%s differs from %s, which tend would export and so make win; give tend start -e none to leave these files to the application, or -e %[2]s to export that one (TEND_ENV_FILE does the same)", name, b.dotenv.Name)
			return
		}
	}
}

// overrideSuffixes returns the suffixes, such as .local and .production, of the files that dotenv libraries let override .env.
// It includes the application mode (see appModesOf) of each entry that runs.
func (b *builder) overrideSuffixes() []string {
	suffixes := []string{".local"}
	for _, e := range b.plan.Entries {
		if e.Count == 0 {
			continue
		}
		for _, mode := range appModesOf(e, b.lookupInLines(e)) {
			suffixes = append(suffixes, "."+mode, "."+mode+".local")
		}
	}
	return unique(suffixes)
}

// appModeVariables tell an application's framework its mode, such as production or test.
var appModeVariables = []string{"RAILS_ENV", "RACK_ENV", "NODE_ENV", "APP_ENV"}

// appModesOf returns the modes, such as production or test, in which an entry's application runs. They are the values of
// appModeVariables in its environment, or in assignments at the start of its command. If none is set, the mode is production.
func appModesOf(e *Entry, lookup shellwords.Lookup) (modes []string) {
	var inline environ.Env
	if strings.Contains(e.Command.Source, "_ENV=") {
		_, assigned, _ := e.Command.Expand(lookup) // An error is ignored here, as the entry's start reports it.
		inline.Set(assigned...)
	}
	for _, name := range appModeVariables {
		mode, _ := lookup(name)
		mode = cmp.Or(inline.Get(name), mode)
		if environ.IsName(mode) {
			modes = append(modes, mode)
		}
	}
	if modes == nil {
		return []string{"production"}
	}
	return modes
}
