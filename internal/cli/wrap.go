package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"tend/internal/exit"
	"tend/internal/linux"
	"tend/internal/phrase"
	"tend/internal/procfile"
	"tend/internal/wrap"
)

// options are wrap mode's, while its flags are being read.
type options struct{ wrap.Options }

// newOptions returns the defaults, and the flags that change them.
func newOptions(target procfile.SignalTarget) (*options, *Flags) {
	o := &options{wrap.Options{Target: target, Rewrites: map[syscall.Signal]syscall.Signal{}, Successes: map[int]bool{}}}
	f := &Flags{TakesProgram: true, StopAtProgram: true}
	f.Toggle(&o.Verbose, "-v, --verbose", "log the start, each signal and the end")
	return o, f
}

// targetUnlessSingle honours dumb-init's variable for -c.
func targetUnlessSingle(target procfile.SignalTarget) procfile.SignalTarget {
	if os.Getenv("DUMB_INIT_SETSID") == "0" {
		return procfile.Leader
	}
	return target
}

func (o *options) setTarget(target procfile.SignalTarget) func(string) error {
	return func(string) error { o.Target = target; return nil }
}

func (o *options) addDumbInitFlags(f *Flags) {
	f.Add("-c, --single-child", "", "signal the program alone", o.setTarget(procfile.Leader))
	f.Add("-r, --rewrite", "FROM:TO", "pass one signal on as another; 0 drops it", func(text string) error {
		fromText, toText, _ := strings.Cut(text, ":")
		from, err := linux.ParseSignal(fromText)
		o.Rewrites[from] = 0
		if err == nil && toText != "0" {
			o.Rewrites[from], err = linux.ParseSignal(toText)
		}
		return err
	})
}

func (o *options) addTiniFlags(f *Flags) {
	f.Add("-g", "", "signal the whole process group at once", o.setTarget(procfile.Group))
	f.Add("-e", "CODE", "exit 0 in place of this status; repeats", func(text string) error {
		code, err := strconv.ParseUint(text, 10, 8)
		if err != nil {
			return errors.New("not a status from 0 to 255; for the -e of a Procfile, write tend start -e")
		}
		o.Successes[int(code)] = true
		return nil
	})
	f.Add("-p", "SIGNAL", "get this signal when tend's parent dies", func(text string) (err error) {
		if o.ParentDeath, err = linux.ParseSignal(text); err != nil {
			return fmt.Errorf("%w; for a port, write tend start -p", err)
		}
		return nil
	})
	f.Toggle(&o.LogOrphans, "-w", "log each orphan that is reaped")
	f.Toggle(new(bool), "-s", "be a subreaper (tend always is)")
}

func tendOptions() (*options, *Flags) {
	o, f := newOptions(targetUnlessSingle(procfile.Auto))
	o.addDumbInitFlags(f)
	o.addTiniFlags(f)
	return o, f
}

// parse reads flags up to the program.
func (o *options) parse(f *Flags, args []string) error {
	_, err := f.Parse(args)
	o.Program = f.Program
	return err
}

// Wrap runs the program in args to its end, and hints at a command that was mistyped.
func (c *CLI) Wrap(args []string) error {
	o, f := tendOptions()
	if err := o.parse(f, args); err != nil {
		return err
	}
	err := wrap.Run(c.Kernel, &o.Options)
	if end, ok := err.(*exit.Error); !ok || end.Cause == nil || end.Status == exit.Usage {
		return err
	}
	program := o.Program[0]
	if nearest := phrase.Nearest(program, c.Names()); nearest != "" && args[0] == program {
		return fmt.Errorf("%w; did you mean tend %s?", err, nearest)
	} else if args[0] == "-c" && strings.Contains(program, "=") {
		return fmt.Errorf("%w; did you mean tend start -c %s?", err, program)
	}
	return err
}
