package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"time"

	"tend/internal/beanstalk"
	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/phrase"
	"tend/internal/procfile"
	"tend/internal/sock"
)

// defineServer declares the flag that names a beanstalkd. It returns a function that finds the
// server of a tube.
func (c *CLI) defineServer(f *Flags) func(tube string) (procfile.Address, error) {
	var given string
	f.Text(&given, "--beanstalkd", "ADDRESS", "HOST:PORT or unix:PATH (that of the tube's entry, or $TEND_BEANSTALKD)")
	return func(tube string) (address procfile.Address, err error) {
		if err := beanstalk.CheckTube(tube); err != nil {
			return address, exit.Usagef("%v", err)
		}
		if given == "" {
			if given, err = c.serverOfEntry(tube); err != nil {
				return address, err
			}
		}
		address, err = procfile.ParseAddress(cmp.Or(given, os.Getenv("TEND_BEANSTALKD"), procfile.DefaultBeanstalkd.Addr), "11300")
		if err != nil {
			return address, exit.Usagef("--beanstalkd: %v", err)
		}
		return address, nil
	}
}

// serverOfEntry returns the beanstalkd address of the entries that watch a tube, or "" if it finds none. It asks the running
// tend, or loads the Procfile if there is no tend that this user may ask.
func (c *CLI) serverOfEntry(tube string) (string, error) {
	t, err := defineRemote(new(Flags))()
	isRunning := err != control.ErrNotRunning
	if err == nil {
		defer t.Close()
		// After an error answer.Tube is nil, and the Procfile is tried instead.
		answer, _ := t.Ask(control.Request{Command: "server", Args: []string{tube}})
		switch {
		case answer.Tube == nil:
		case answer.Tube.Conflict != "":
			return "", exit.Usagef("%s", answer.Tube.Conflict)
		default:
			return answer.Tube.Server, nil
		}
	}
	loader := defineFiles(new(Flags))
	loader.SparesStreams = true
	plan, err := loader.Load()
	if err == nil && isRunning {
		return likelyServer(plan, tube)
	}
	if err == nil {
		return plan.ServerOf(tube)
	}
	hasProcfile := isRunning || procfile.HasDefault()
	if hasProcfile && os.Getenv("TEND_BEANSTALKD") == "" {
		fmt.Fprintf(os.Stderr, "tend: using %s, as this user can neither ask a tend nor load its Procfile; to name the server, give --beanstalkd\n", procfile.DefaultBeanstalkd.Addr)
	}
	return "", nil
}

// likelyServer returns the server of a tube by a plan that the running tend may not have, as it may have been given another
// Procfile. If the plan names a server of its own, likelyServer says so, or fails if TEND_BEANSTALKD names another.
func likelyServer(plan *procfile.Plan, tube string) (string, error) {
	server, err := plan.ServerOf(tube)
	if server == "" {
		return "", err
	}
	variable := os.Getenv("TEND_BEANSTALKD")
	fallback, _ := procfile.ParseAddress(cmp.Or(variable, procfile.DefaultBeanstalkd.Addr), "11300") // The load has checked it.
	files := phrase.List(plan.Files)
	switch {
	case server == fallback.Absolute():
	case variable != "":
		return "", exit.Usagef("TEND_BEANSTALKD and %s name different servers, and this user cannot ask the running tend; give --beanstalkd", files)
	default:
		fmt.Fprintf(os.Stderr, "tend: using %s, from %s, as this user cannot ask the running tend; to name the server, give --beanstalkd\n", server, files)
	}
	return server, nil
}

// dialQueue connects to beanstalkd. The connection stays open until this process exits.
func dialQueue(server procfile.Address) (*beanstalk.Conn, error) {
	socket, err := sock.Dial(context.Background(), server)
	if err != nil {
		return nil, fmt.Errorf("cannot reach beanstalkd at %s: %w", server.Shown, err)
	}
	return beanstalk.New(socket, 5*time.Second), nil
}

func (c *CLI) defineKick(f *Flags) action {
	serverOf := c.defineServer(f)
	return func(args []string) error {
		most := uint64(math.MaxUint64)
		var err error
		if len(args) > 1 {
			most, err = strconv.ParseUint(args[1], 10, 64)
		}
		if err != nil || len(args) > 2 {
			return exit.Usagef("kick takes one tube, and at most one whole number")
		}
		server, err := serverOf(args[0])
		if err != nil {
			return err
		}
		queue, err := dialQueue(server)
		if err != nil {
			return err
		}
		kicked, err := queue.Kick(args[0], most)
		_, printErr := fmt.Println(kicked)
		return errors.Join(err, printErr)
	}
}
