package main

import (
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"

	"tend/internal/suggest"
)

// flags adds to package flag what people expect of a Unix command: short
// forms, -n5 and -sg, flags after arguments, and a hint for a mistyped one.
type flags struct {
	*flag.FlagSet
	help []string // a row for each flag

	// program is what follows --, or with stopAtProgram the first argument on.
	// It is nil if there is no such thing.
	program       []string
	takesProgram  bool
	stopAtProgram bool
}

func newFlags(command string) *flags {
	f := &flags{FlagSet: flag.NewFlagSet(command, flag.ContinueOnError)}
	f.SetOutput(io.Discard)
	return f
}

// add declares a flag by its names, such as "-f, --procfile". With no arg it
// is a switch, and with no help it is left out of the help.
func (f *flags) add(names, arg, help string, set func(string) error) {
	for name := range strings.SplitSeq(names, ", ") {
		if name = strings.TrimLeft(name, "-"); arg == "" {
			f.BoolFunc(name, help, set)
		} else {
			f.Func(name, help, set)
		}
	}
	if help != "" {
		f.help = append(f.help, fmt.Sprintf("  %s %s\t%s\n", names, arg, help))
	}
}

func (f *flags) text(into *string, names, arg, help string) {
	f.add(names, arg, help, func(text string) error { *into = text; return nil })
}

// list takes values that repeat, or have commas between them.
func (f *flags) list(into *[]string, names, arg, help string) {
	f.add(names, arg, help, func(text string) error { *into = append(*into, strings.Split(text, ",")...); return nil })
}

func (f *flags) toggle(into *bool, names, help string) {
	f.add(names, "", help, func(text string) error { *into = text != "false"; return nil })
}

// parse reads the flags in args, and returns the other arguments.
func (f *flags) parse(args []string) (others []string, err error) {
	for len(args) > 0 {
		switch arg := args[0]; {
		case arg == "--" && f.takesProgram:
			f.program = args[1:]
			return others, nil
		case arg == "--":
			return append(others, args[1:]...), nil
		case len(arg) > 1 && arg[0] == '-':
			if args, err = f.parseOne(args); err != nil {
				return nil, err
			}
		case f.stopAtProgram:
			f.program = args
			return nil, nil
		default:
			others, args = append(others, arg), args[1:]
		}
	}
	return others, nil
}

func (f *flags) parseOne(args []string) (rest []string, err error) {
	written, value, hasValue := strings.Cut(args[0], "=")
	name, rest := strings.TrimLeft(written, "-"), args[1:]
	if name == "h" || name == "help" {
		return nil, flag.ErrHelp
	}
	glued := ""
	if f.Lookup(name) == nil && len(written) > 2 && f.Lookup(written[1:2]) != nil {
		written, name, glued = written[:2], written[1:2], args[0][2:]
		value, hasValue = glued, true
	}
	known := f.Lookup(name)
	if known == nil {
		var names []string
		f.VisitAll(func(known *flag.Flag) { names = append(names, "--"[:min(len(known.Name), 2)]+known.Name) })
		if nearest := suggest.Nearest("--"+name, names); nearest != "" && len(name) > 1 {
			return nil, usageError("unknown flag %s; did you mean %s?", written, nearest)
		}
		return nil, usageError("unknown flag %s; see %s", written, strings.TrimSpace("tend help "+f.Name()))
	}
	_, isSwitch := known.Value.(interface{ IsBoolFlag() bool })
	switch {
	case isSwitch && glued != "":
		value, rest = "true", slices.Concat([]string{"-" + glued}, rest)
	case hasValue:
	case isSwitch && (f.stopAtProgram || len(rest) == 0 || rest[0] != "true" && rest[0] != "false"):
		value = "true"
	case len(rest) == 0:
		return nil, usageError("%s needs a value", written)
	default:
		value, rest = rest[0], rest[1:]
	}
	if err := f.Set(name, value); err != nil {
		return nil, usageError("%s %s: %v", written, value, err)
	}
	return rest, nil
}
