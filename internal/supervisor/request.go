package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/phrase"
	"tend/internal/procfile"
)

// requested answers a control request, or queues the task that will.
func (s *supervisor) requested(call control.Call) {
	var report *control.Report
	var server string
	var err error
	switch args := call.Args; {
	case call.Command == "status":
		report, err = s.report(args)
	case call.Command == "health":
		err = s.health()
	case call.Command == "server" && len(args) == 1:
		server, err = cmp.Or(s.Plan.MadeFrom, s.Plan).ServerOf(args[0])
	case call.Command == "signal":
		err = s.signalByName(args)
	case call.Command == "stop" && len(args) == 0:
		s.requestStop("asked by tend stop")
	case s.shutdown != nil:
		err = control.ErrStopping
	case s.foreground != nil && call.Command != "run":
		err = exit.Usagef("this tend runs one command, and takes no %.40s", call.Command)
	case len(s.tasks.tasks) >= maxTasks && call.Command != "stop":
		err = errors.New("too many requests are waiting")
	default:
		if err = s.queueTask(call); err == nil {
			return
		}
	}
	response := s.responseTo(err)
	response.Report, response.Server = report, server
	call.Answer(response)
}

func (s *supervisor) responseTo(err error) control.Response {
	response := control.ResponseTo(err)
	response.Error = s.secrets.Mask(response.Error)
	return response
}

// queueTask returns an error for a request that it does not take. A change is
// planned at its turn. It is checked now as well, so that a mistake is answered
// without waiting in the queue.
func (s *supervisor) queueTask(call control.Call) (err error) {
	args := call.Args
	t := s.newTask(fmt.Sprintf("%.80s", phrase.OneLine(call.Command+" "+strings.Join(args, " "))), call.Answer)
	t.dropped = call.Dropped
	switch call.Command {
	case "stop":
		return s.stopByName(t, args)
	case "trigger":
		return s.trigger(t, args)
	case "run":
		return s.prepareOneOff(t, args)
	case "restart":
		if _, err = s.startable(args); err == nil {
			s.addChange(t, restart{args})
		}
	case "scale":
		if _, err = s.parseCounts(args); err == nil {
			s.addChange(t, scale{args})
		}
	case "reload":
		s.addChange(t, new(load))
	default:
		err = exit.Usagef("unknown request %.40q", call.Command)
	}
	return err
}

// stopByName takes effect at once, ahead of any change. One that was asked for
// earlier is cancelled when it comes to these instances.
func (s *supervisor) stopByName(t *task, names []string) error {
	instances, err := s.findInstances(names)
	for _, in := range instances {
		err = cmp.Or(err, in.checkSignallable(s.Kernel))
	}
	if err != nil {
		return err
	}
	for _, in := range instances {
		in.stoppedBy = t.number
		if in.state() != done {
			s.dismissFor(t, in, down)
		}
	}
	s.addTask(t, func() progress { return awaitEnded(&instances) })
	return nil
}

// parseCounts reads the NAME=N of tend scale.
func (s *supervisor) parseCounts(pairs []string) (map[*entry]int, error) {
	counts, all := map[*entry]int{}, map[string]int{}
	for _, e := range s.entries {
		all[e.Name] = e.count()
	}
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		e, err := s.findEntry(name)
		switch {
		case text == "":
			return nil, exit.Usagef("%.70q is not NAME=N", pair)
		case err != nil:
			return nil, err
		case e.removed:
			return nil, beingRemoved(name)
		}
		if strings.EqualFold(strings.TrimSpace(text), "cpu") { // ParseCount would read files
			counts[e] = s.CPUs
		} else if counts[e], err = procfile.ParseCount(text); err != nil {
			return nil, exit.Usagef("%.70s: %v", pair, err)
		}
		if all[name] = counts[e]; e.PortOf(counts[e]) > 65535 {
			return nil, exit.Usagef("%s: its ports would pass 65535", pair)
		}
	}
	return counts, s.checkRoom(s.Plan, all)
}

// trigger fires a cron entry now, and answers with its status. It does not
// queue with the changes, so a long job holds up nothing else.
func (s *supervisor) trigger(t *task, names []string) error {
	if len(names) != 1 {
		return exit.Usagef("name one cron entry")
	}
	instances, err := s.startable(names)
	if err != nil {
		return err
	} else if e := instances[0].entry; e.schedule != nil && !e.cleared {
		return fmt.Errorf("%s is still waiting for %s", e.Name, e.awaited())
	}
	unfinished := 0
	for _, in := range instances {
		if in.original != nil {
			continue
		}
		refused := in.role.fire(s, func(end *outcome) {
			unfinished--
			s.wake(&s.tasks)
			if end == nil {
				err = cmp.Or(err, fmt.Errorf("%s was stopped before it ran", in.tag))
			} else if end.failed && err == nil {
				err, t.culprit = exit.Errorf(cmp.Or(end.status, 1), "%s %s", in.tag, end.text), end
			}
		})
		if err = cmp.Or(err, refused); refused == nil {
			unfinished++
		}
	}
	s.addTask(t, func() progress {
		if unfinished > 0 {
			return progress{}
		}
		return progress{done: err == nil, err: err}
	})
	return nil
}
