package cli

import (
	"cmp"
	"fmt"
	"strings"

	"tend/internal/exit"
	"tend/internal/phrase"
	"tend/internal/procfile"
)

func (c *CLI) defineHelp(*Flags) action {
	return func(args []string) error {
		switch {
		case len(args) == 0:
			return c.explainAll()
		case args[0] == "wrap":
			return explainWrap()
		case c.Has(args[0]):
			return c.Run(args[0], []string{"-h"})
		}
		return exit.Usagef("no command is called %q%s", args[0], phrase.Hint(args[0], append(c.names(), "wrap")))
	}
}

// explainAll prints the overview of tend help, which must fit a terminal of 24 lines and 80 columns.
func (c *CLI) explainAll() error {
	var rows string
	for _, cmd := range c.commands() {
		rows += fmt.Sprintf("  %s\t%s\n", cmd.name, cmd.summary)
	}
	return show(`tend is a container's PID 1.
  tend [-f PROCFILE]	Run a Procfile, of lines like web: ./server
  tend [--] PROGRAM…	Wrap one program, as tini does; see tend help wrap
Commands:
%s
Example: echo 'clock[@every 1s]: date' | tend -f -
`, rows)
}

func explainWrap() error {
	return show(`Usage: tend [flags] [--] PROGRAM…

Be the init of one program: forward signals to it, reap zombies, and exit with
its status. The flags of tini and dumb-init work.

Flags:
%s
Example:
  tend -- node server.js
`, tendOptions().Help())
}

func (c *subcommand) explain(f *Flags) error {
	var tables string
	if f.Help() != "" {
		tables = "\nFlags:\n" + f.Help()
	}
	if c.name == "start" || c.name == "check" {
		tables += "\nSettings of an entry. As --key or TEND_KEY, each is the default for all:\n" + settingRows(true)
		tables += "\nSettings of the whole file, also as --key or TEND_KEY:\n" + settingRows(false)
		tables += "\nThe second column says how a reload applies a setting: live, by a restart of its entry, or not at all.\n"
	}
	usage := strings.TrimSpace(c.name + " [flags] " + c.args)
	example := strings.TrimSpace(c.name + " " + c.example)
	return show("Usage: tend %s\n\n%s.\n%s\nExample:\n  tend %s\n", usage, c.summary, tables, example)
}

func settingRows(forEntries bool) (rows string) {
	for _, s := range procfile.Settings {
		if s.ForEntries() == forEntries {
			rows += fmt.Sprintf("  %s = %s\t%s\t%s\n", s.Key, cmp.Or(s.Arg, "true|false"), s.OnReload(), s.Help)
		}
	}
	return rows
}
