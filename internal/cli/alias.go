package cli

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"tend/internal/procfile"
	"tend/internal/wrap"
)

const dumbInit = "dumb-init"

// StandIn runs wrap mode when tend is called by the name of another init, such as tini or dumb-init. It takes that init's
// flags, defaults and environment variables.
func (c *CLI) StandIn(name string, args []string) (err error) {
	if len(args) > 0 && (args[0] == "--version" || args[0] == "-V") {
		return show("%s (tend %s)\n", name, c.Version)
	}
	o := optionsOf(name)
	o.Program, err = o.Parse(args)
	if err == errHelp {
		return show("Usage: %s [flags] [--] PROGRAM [ARG…]\n\nThis is tend %s, standing in for %[1]s.\n\n%[3]s", name, c.Version, o.Help())
	} else if err != nil {
		return err
	}
	if flags := args[:len(args)-len(o.Program)]; name != dumbInit && !slices.Contains(flags, "--") {
		o.Program = dropSeparator(o.Program)
	}
	return wrap.Run(c.Kernel, &o.Options)
}

// dropSeparator removes a -- from a program's words if no other word that starts with a dash comes before it, so
// "node -- --flag" becomes "node --flag". Entrypoints have such a -- because otherwise tini, when built with
// glibc, takes the program's flags for its own.
func dropSeparator(words []string) []string {
	i := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "-") })
	if i < 0 || words[i] != "--" {
		return words
	}
	return slices.Delete(words, i, i+1)
}

// optionsOf returns the flags and defaults of the init with this name, with its environment variables applied.
// Any name but dumb-init gets those of tini.
func optionsOf(name string) *wrapOptions {
	if name == dumbInit {
		o := newWrapOptions(procfile.Group)
		o.addDumbInitFlags()
		o.Verbose = os.Getenv("DUMB_INIT_DEBUG") == "1"
		return o
	}
	o := newWrapOptions(procfile.Leader)
	o.addTiniFlags()
	if _, set := os.LookupEnv("TINI_KILL_PROCESS_GROUP"); set {
		o.Target = procfile.Group
	}
	verbosity, _ := strconv.Atoi(os.Getenv("TINI_VERBOSITY"))
	o.Verbose = verbosity > 1
	return o
}
