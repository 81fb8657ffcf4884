package cli

import (
	"fmt"
	"os"
	"path"
	"strconv"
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
	o, err := a.parse(args)
	if err == ErrHelp {
		_, f := a.options()
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintf(table, "Usage: %s [flags] [--] PROGRAM [ARG…]\n\nThis is tend %s, standing in for %[1]s.\n\n%[3]s", a, version, f.Help())
		return table.Flush()
	} else if err != nil {
		return err
	}
	return wrap.Run(k, &o.Options)
}

// parse reads a command line. Built with glibc, tini takes its flags from among
// the program's words, and refuses others there. With musl those are the program's.
func (a Alias) parse(args []string) (*options, error) {
	if o, f := a.options(); a != dumbInit && o.parseAnywhere(f, args) == nil {
		return o, nil
	}
	o, f := a.options()
	return o, o.parse(f, args)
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
