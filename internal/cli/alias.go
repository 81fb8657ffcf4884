package cli

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"tend/internal/procfile"
	"tend/internal/wrap"
)

// An Alias is the name of another init, under which tend stands in for it.
type Alias string

const dumbInit Alias = "dumb-init"

// AliasOf returns the init that argv[0] names, if any.
func AliasOf(argv0 string) (alias Alias, ok bool) {
	alias = Alias(path.Base(argv0))
	return alias, alias == "tini" || alias == "tini-static" || alias == "docker-init" || alias == dumbInit
}

// Run is wrap mode with the other init's flags, defaults and variables.
func (a Alias) Run(k wrap.Kernel, args []string, version string) error {
	if len(args) > 0 && (args[0] == "--version" || args[0] == "-V") {
		_, err := fmt.Printf("%s (tend %s)\n", a, version)
		return err
	}
	o, f := a.options()
	if err := o.parse(f, args); err == ErrHelp {
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintf(table, "Usage: %s [flags] [--] PROGRAM [ARG…]\n\nThis is tend %s, standing in for %[1]s.\n\n%[3]s", a, version, f.Help())
		return table.Flush()
	} else if err != nil {
		return err
	}
	if flags := args[:len(args)-len(o.Program)]; a != dumbInit && !slices.Contains(flags, "--") {
		o.Program = dropSeparator(o.Program)
	}
	return wrap.Run(k, &o.Options)
}

// dropSeparator makes node --flag of node -- --flag. Built with glibc, tini takes
// the program's flags for its own unless a -- comes first, so entrypoints have one.
func dropSeparator(words []string) []string {
	i := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "-") })
	if i < 0 || words[i] != "--" {
		return words
	}
	return slices.Delete(words, i, i+1)
}

func (a Alias) options() (*options, *Flags) {
	if a == dumbInit {
		o, f := newOptions(targetUnlessSingle(procfile.Group))
		o.addDumbInitFlags(f)
		o.Verbose = os.Getenv("DUMB_INIT_DEBUG") == "1"
		return o, f
	}
	o, f := newOptions(procfile.Leader)
	o.addTiniFlags(f)
	if _, set := os.LookupEnv("TINI_KILL_PROCESS_GROUP"); set {
		o.Target = procfile.Group
	}
	verbosity, _ := strconv.Atoi(os.Getenv("TINI_VERBOSITY"))
	o.Verbose = verbosity > 1
	return o, f
}
