package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tend/internal/exit"
	"tend/internal/phrase"
	"tend/internal/procfile"
)

// errHelp is what Parse returns for -h and --help.
var errHelp = errors.New("help was asked for")

// Flags reads a command line as getopt_long does. Package flag would not take
// the -sg and -r15:3 of tini and dumb-init, nor a flag after an argument.
type Flags struct {
	Command string // Command is the command's name, for errors that say "see tend help COMMAND".
	options []*option

	StopAtProgram bool      // The first argument that is not a flag ends the flags.
	AfterDashes   *[]string // If AfterDashes is not nil, it gets the arguments after --.
}

type option struct {
	name  string // The name has its dashes, as in --procfile or -g.
	short string // short is a second name of one letter, such as -f, or is empty.
	arg   string // arg is the help's word for the value, such as PATH, and is empty for a switch.
	help  string // A flag with no help is not listed.
	set   func(string) error
}

// Add declares a flag, and has set called with its value each time that it is given. arg is the help's word for the value. If
// arg is empty, the flag is a switch, and set gets "true" or "false".
func (f *Flags) Add(name, arg, help string, set func(string) error) {
	f.options = append(f.options, &option{name: name, arg: arg, help: help, set: set})
}

// Shorten gives a flag that has been declared a second name, of one letter.
func (f *Flags) Shorten(name, short string) { f.find(name).short = short }

// Text declares a flag with one value. If the flag is repeated, the last value wins.
func (f *Flags) Text(into *string, name, arg, help string) {
	f.Add(name, arg, help, func(text string) error { *into = text; return nil })
}

// List declares a flag that may be repeated, or take several values with commas between them.
func (f *Flags) List(into *[]string, name, arg, help string) {
	f.Add(name, arg, help, func(text string) error { *into = append(*into, strings.Split(text, ",")...); return nil })
}

// Toggle declares a switch. A value such as --flag=0 turns it off.
func (f *Flags) Toggle(into *bool, name, help string) {
	f.Add(name, "", help, func(text string) error { *into = text == "true"; return nil })
}

func (f *Flags) find(name string) *option {
	for _, o := range f.options {
		if name == o.name || name == o.short {
			return o
		}
	}
	return nil
}

// Help returns a line for each flag that has a help text, with a tab between the columns, for show to align.
func (f *Flags) Help() (rows string) {
	for _, o := range f.options {
		names := o.name
		if o.short != "" {
			names = o.short + ", " + o.name
		}
		if o.help != "" {
			rows += fmt.Sprintf("  %s %s\t%s\n", names, o.arg, o.help)
		}
	}
	return rows
}

// Parse reads the flags in args, and returns the other arguments.
func (f *Flags) Parse(args []string) (others []string, err error) {
	for len(args) > 0 {
		switch arg := args[0]; {
		case arg == "--" && f.AfterDashes != nil:
			*f.AfterDashes = args[1:]
			return others, nil
		case arg == "--":
			return append(others, args[1:]...), nil
		case len(arg) > 1 && arg[0] == '-':
			if args, err = f.parseOne(arg, args[1:]); err != nil {
				return nil, err
			}
		case f.StopAtProgram:
			return args, nil
		default:
			others = append(others, arg)
			args = args[1:]
		}
	}
	return others, nil
}

// parseOne reads the flag arg, whose value may be the first of rest. It returns the arguments that are left.
func (f *Flags) parseOne(arg string, rest []string) (left []string, err error) {
	name, value, hasValue := strings.Cut(arg, "=")
	glued := arg[1] != '-' && len(name) > 2 // A short flag has a value or more flags attached, as in -r15:3 or -sg.
	if glued {
		name, value = arg[:2], arg[2:]
		hasValue = true
	}
	o := f.find(name)
	switch {
	case name == "-h" || name == "--help":
		return nil, errHelp
	case o == nil:
		return nil, f.unknown(name)
	case o.arg == "" && glued:
		rest = slices.Concat([]string{"-" + value}, rest)
		value = "true"
	case o.arg == "" && hasValue:
		on, ok := procfile.ParseBool(value)
		if !ok {
			return nil, exit.Usagef("%s %s: write true or false", name, value)
		}
		value = strconv.FormatBool(on)
	case hasValue:
	case o.arg == "" && (f.StopAtProgram || len(rest) == 0 || rest[0] != "true" && rest[0] != "false"):
		value = "true"
	case len(rest) == 0:
		return nil, exit.Usagef("%s needs a value", name)
	default:
		value, rest = rest[0], rest[1:]
	}
	if err := o.set(value); err != nil {
		return nil, exit.Usagef("%s %s: %v", name, value, err)
	}
	return rest, nil
}

func (f *Flags) unknown(name string) error {
	var known []string
	for _, o := range f.options {
		known = append(known, o.name)
	}
	if nearest := phrase.Nearest(name, known); nearest != "" && len(name) > 2 {
		return exit.Usagef("unknown flag %s; did you mean %s?", name, nearest)
	}
	return exit.Usagef("unknown flag %s; see %s", name, strings.TrimSpace("tend help "+f.Command))
}
