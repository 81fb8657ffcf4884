package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/shellwords"
)

// defineRemote declares the flags --name and --socket, which choose among running tends. It returns a function that finds the
// chosen tend, to be called once the flags are parsed.
func defineRemote(f *Flags) func() (*control.Remote, error) {
	var name, socket string
	f.Text(&name, "--name", "NAME", "which tend (PID 1, or else the only one)")
	f.Text(&socket, "--socket", "PATH", "or its socket")
	return func() (*control.Remote, error) {
		if socket != "" {
			return &control.Remote{Address: socket}, nil
		}
		t, err := control.Choose(name)
		fallback := os.Getenv("TEND_SOCKET")
		if err == control.ErrNotRunning && name == "" && fallback != "" && !shellwords.IsNone(fallback) {
			return &control.Remote{Address: fallback}, nil
		}
		return t, err
	}
}

// defineRequest defines a command that only passes its arguments to the running tend.
func defineRequest(f *Flags) action {
	find := defineRemote(f)
	return func(args []string) error {
		t, err := find()
		if err != nil {
			return err
		}
		answer, err := t.Ask(control.Request{Command: f.Command, Args: args})
		for _, line := range answer.Lines {
			fmt.Println(printable(line))
		}
		if err != nil {
			lines := strings.Split(err.Error(), "\n")
			for i := range lines {
				lines[i] = printable(lines[i])
			}
			cause := strings.Join(lines, "\n") + quoteOutput(answer.Output)
			return exit.Errorf(exit.StatusOf(err, 1), "%s", strings.TrimSuffix(cause+"\n"+noteOf(answer), "\n"))
		}
		fmt.Fprint(os.Stderr, noteOf(answer))
		if f.Command == "health" {
			fmt.Println("healthy")
		}
		return nil
	}
}

// noteOf returns an answer's Note for printing on stderr, with "tend: " before each line and control characters escaped.
func noteOf(answer control.Response) (text string) {
	for line := range strings.Lines(answer.Note) {
		text += "tend: " + printable(strings.TrimSuffix(line, "\n")) + "\n"
	}
	return text
}

func defineList(*Flags) action {
	return func([]string) error {
		var rows string
		for _, t := range control.Find() {
			if r, err := t.Report(nil); err == nil {
				rows += fmt.Sprintf("%s\t%d\t%s\t%s\n", r.Name, r.PID, t.Address, cmp.Or(strings.Join(r.Procfiles, " "), "-"))
			}
		}
		return show("NAME\tPID\tSOCKET\tPROCFILE\n%s", rows)
	}
}
