package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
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
			return c.explainWrap()
		case c.Has(args[0]):
			return c.Run(args[0], []string{"-h"})
		}
		return exit.Usagef("no command is called %q%s", args[0], phrase.Hint(args[0], append(c.Names(), "wrap")))
	}
}

// explainAll prints the overview, which fits 24 lines of 80 columns.
func (c *CLI) explainAll() error {
	table := newTable(os.Stdout)
	fmt.Fprint(table, `tend is a container's PID 1.
  tend [-f PROCFILE]	Run a Procfile, of lines like web: ./server
  tend [--] PROGRAM…	Wrap one program, as tini does; see tend help wrap

Commands:
`)
	for _, cmd := range c.commands() {
		fmt.Fprintf(table, "  %s\t%s\n", cmd.name, cmd.summary)
	}
	fmt.Fprint(table, "\nExample: echo 'clock[@every 1s]: date' | tend -f -\n")
	return table.Flush()
}

func (c *CLI) explainWrap() error {
	_, f := tendOptions()
	table := newTable(os.Stdout)
	fmt.Fprintf(table, `Usage: tend [flags] [--] PROGRAM…

Be the init of one program: forward signals to it, reap zombies, and exit with
its status. The flags of tini and dumb-init work.

Flags:
%s
Example:
  tend -- node server.js
`, f.Help())
	return table.Flush()
}

func (c *command) explain(f *Flags) error {
	table := newTable(os.Stdout)
	fmt.Fprintf(table, "%s\n\n%s.\n", strings.TrimSpace("Usage: tend "+c.name+" [flags] "+c.args), c.summary)
	if f.Help() != "" {
		fmt.Fprintf(table, "\nFlags:\n%s", f.Help())
	}
	if c.name == "start" || c.name == "check" {
		explainSettings(table, true, "Settings of an entry. As --key or TEND_KEY, each is the default for all:")
		explainSettings(table, false, "Settings of the whole file, also as --key or TEND_KEY:")
	}
	fmt.Fprintf(table, "\nExample:\n  %s\n", strings.TrimSpace("tend "+c.name+" "+c.example))
	return table.Flush()
}

func explainSettings(table io.Writer, forEntries bool, heading string) {
	fmt.Fprintf(table, "\n%s\n", heading)
	for _, s := range procfile.Settings {
		if s.ForEntries() == forEntries {
			fmt.Fprintf(table, "  %s = %s\t%s\n", s.Key, cmp.Or(s.Arg, "true|false"), s.Help)
		}
	}
}
