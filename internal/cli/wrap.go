package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"tend/internal/linux"
	"tend/internal/phrase"
	"tend/internal/procfile"
	"tend/internal/program"
	"tend/internal/wrap"
)

// wrapOptions are the options of wrap mode, with the flags that change them.
type wrapOptions struct {
	wrap.Options
	Flags
}

// newWrapOptions returns wrap mode's default options, with target as the processes that get signals. It declares only -v and
// --verbose, which tend takes under every name.
func newWrapOptions(target procfile.SignalTarget) *wrapOptions {
	o := &wrapOptions{
		Options: wrap.Options{Target: target, Rewrites: map[syscall.Signal]syscall.Signal{}, Successes: map[int]bool{}},
		Flags:   Flags{StopAtProgram: true},
	}
	o.Toggle(&o.Verbose, "--verbose", "log the start, each signal and the end")
	o.Shorten("--verbose", "-v")
	return o
}

// setTarget returns the set function for a switch, such as -g, that makes target the processes that get signals.
func (o *wrapOptions) setTarget(target procfile.SignalTarget) func(string) error {
	return func(isOn string) error {
		if isOn == "true" {
			o.Target = target
		}
		return nil
	}
}

// addDumbInitFlags declares dumb-init's flags. As in dumb-init, DUMB_INIT_SETSID=0 means -c.
func (o *wrapOptions) addDumbInitFlags() {
	if os.Getenv("DUMB_INIT_SETSID") == "0" {
		o.Target = procfile.Leader
	}
	o.Add("--single-child", "", "signal the program alone", o.setTarget(procfile.Leader))
	o.Shorten("--single-child", "-c")
	o.Add("--rewrite", "FROM:TO", "pass one signal on as another; 0 drops it", func(text string) error {
		fromText, toText, _ := strings.Cut(text, ":")
		from, err := linux.ParseSignal(fromText)
		o.Rewrites[from] = 0
		if err == nil && toText != "0" {
			o.Rewrites[from], err = linux.ParseSignal(toText)
		}
		return err
	})
	o.Shorten("--rewrite", "-r")
}

func (o *wrapOptions) addTiniFlags() {
	o.Add("-g", "", "signal the whole process group at once", o.setTarget(procfile.Group))
	o.Add("-e", "CODE", "exit 0 in place of this status; repeats", func(text string) error {
		code, err := strconv.ParseUint(text, 10, 8)
		if err != nil {
			return errors.New("not a status from 0 to 255; for the -e of a Procfile, write tend start -e")
		}
		o.Successes[int(code)] = true
		return nil
	})
	o.Add("-p", "SIGNAL", "get this signal when tend's parent dies", func(text string) (err error) {
		if o.ParentDeath, err = linux.ParseSignal(text); err != nil {
			return fmt.Errorf("%w; for a port, write tend start -p", err)
		}
		return nil
	})
	o.Toggle(&o.LogOrphans, "-w", "log each orphan that is reaped")
	o.Toggle(new(bool), "-s", "be a subreaper (tend always is)")
}

func tendOptions() *wrapOptions {
	o := newWrapOptions(procfile.Auto)
	o.addDumbInitFlags()
	o.addTiniFlags()
	return o
}

// Wrap runs wrap mode: it parses the flags in args, and runs the program that follows them to its end. If the program cannot be
// started, the error hints at an entry or a command of tend's that may have been meant.
func (c *CLI) Wrap(args []string) (err error) {
	o := tendOptions()
	o.Program, err = o.Parse(args)
	if err == errHelp {
		return c.explainAll()
	} else if err != nil {
		return err
	}
	ownArgs := args[:len(args)-len(o.Program)]
	if !slices.Contains(ownArgs, "--") && procfile.HasDefault() {
		o.Notice = "the Procfile is not used, so none of its entries or settings apply; to run this with its user and variables, put run before the command; to mean it so, put -- there"
	}
	err = wrap.Run(c.Kernel, &o.Options)
	if _, isOfStart := err.(wrap.StartError); !isOfStart {
		return err
	}
	name := o.Program[0]
	switch nearest := phrase.Nearest(name, c.names()); {
	case errors.Is(err, program.ErrNotFound) && isEntry(args[0]):
		return fmt.Errorf("%w; for the Procfile's entry, write start %s, or run %[2]s to run it once", err, args[0])
	case nearest != "" && args[0] == name:
		return fmt.Errorf("%w; did you mean tend %s?", err, nearest)
	case args[0] == "-c" && strings.Contains(name, "="):
		return fmt.Errorf("%w; did you mean tend start -c %s?", err, name)
	case args[0] == name && !strings.Contains(name, "/") && !isProgram(name):
		return fmt.Errorf("%w; it is no command of tend's either, which tend help lists", err)
	}
	return err
}

// isProgram reports whether a search of PATH finds a file of this name, even one that cannot be run.
func isProgram(name string) bool {
	call := program.Call{Argv: []string{name}, Env: os.Environ()}
	return !errors.Is(call.Find(), program.ErrNotFound)
}

// isEntry reports whether the Procfile that start would read has an entry of that name.
func isEntry(name string) bool {
	plan, err := (&procfile.Loader{Environ: os.Environ(), SparesStreams: true}).Load()
	return err == nil && slices.ContainsFunc(plan.Entries, func(e *procfile.Entry) bool { return e.Name == name })
}
