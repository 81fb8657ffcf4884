package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/linux"
	"tend/internal/phrase"
	"tend/internal/prepare"
	"tend/internal/procfile"
	"tend/internal/proctree"
)

// requested answers a control request, or queues the task that will.
func (s *supervisor) requested(call control.Call) {
	var report *control.Report
	var tube *control.Tube
	var err error
	switch args := call.Args; {
	case call.Command == "status":
		report, err = s.report(args)
	case call.Command == "health":
		err = s.health()
	case call.Command == "server" && len(args) == 1:
		tube = s.describeTube(args[0])
	case call.Command == "signal":
		err = s.signalByName(args)
	case call.Command == "stop" && len(args) == 0:
		s.requestShutdown("asked by tend stop")
	case s.shutdown != nil:
		err = control.ErrStopping
	case s.foreground != nil && call.Command != "run":
		err = exit.Usagef("this tend runs one command, and takes no %.40s", call.Command)
	case len(s.tasks.tasks) >= maxTasks && call.Command != "stop":
		err = errors.New("too many requests are waiting")
	default:
		err = s.queueTask(call)
		if err == nil {
			return
		}
	}
	response := s.responseTo(err)
	response.Report, response.Tube = report, tube
	call.Answer(response)
}

func (s *supervisor) describeTube(name string) *control.Tube {
	server, err := cmp.Or(s.Plan.MadeFrom, s.Plan).ServerOf(name)
	if err != nil {
		return &control.Tube{Conflict: err.Error()}
	}
	return &control.Tube{Server: server}
}

func (s *supervisor) responseTo(err error) control.Response {
	response := control.ResponseTo(err)
	response.Error = s.secrets.Mask(response.Error)
	return response
}

// queueTask queues the task for a request, or returns why it refuses the request. A change is planned
// at its turn, but its arguments are checked now too, so that a mistake does not wait in the queue for
// its answer.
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
			s.addChange(t, restartNamed{args})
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

// stopByName stops instances at once, ahead of any change. A change that was asked for earlier is
// cancelled when it comes to these instances.
func (s *supervisor) stopByName(t *task, names []string) error {
	instances, err := s.findInstances(names)
	if err != nil {
		return err
	}
	for _, in := range instances {
		if err := in.checkSignallable(s.Kernel); err != nil {
			return err
		}
	}
	for _, in := range instances {
		in.stoppedBy = t.number
		if in.state() != done {
			s.dismissFor(t, in, down)
		}
	}
	s.addTask(t, func() stepResult { return awaitEnded(&instances) })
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
		if strings.EqualFold(strings.TrimSpace(text), "cpu") {
			// The count of CPUs is taken from Config, because ParseCount would read files for it, which the loop
			// must not do.
			counts[e] = s.CPUs
		} else if counts[e], err = procfile.ParseCount(text); err != nil {
			return nil, exit.Usagef("%.70s: %v", pair, err)
		}
		all[name] = counts[e]
		if e.PortOf(counts[e]) > 65535 {
			return nil, exit.Usagef("%s: its ports would pass 65535", pair)
		}
	}
	return counts, s.checkLimits(s.Plan, all)
}

// trigger fires a cron entry now, and answers when the runs have ended, with the status of the first failure. It
// does not queue with the changes, so a long job delays nothing else.
func (s *supervisor) trigger(t *task, names []string) error {
	if len(names) != 1 {
		return exit.Usagef("name one cron entry")
	}
	instances, err := s.startable(names)
	if err != nil {
		return err
	}
	if e := instances[0].entry; e.scheduler != nil && !e.dependenciesReady {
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
				err = exit.Errorf(cmp.Or(end.status, 1), "%s %s", in.tag, end.text)
				t.failedRun = end
			}
		})
		err = cmp.Or(err, refused)
		if refused == nil {
			unfinished++
		}
	}
	s.addTask(t, func() stepResult {
		if unfinished > 0 {
			return stepResult{}
		}
		return stepResult{done: err == nil, err: err}
	})
	return nil
}

// runOwner owns the file calls that prepare a command for tend run. No entry can have this name.
const runOwner = "tend run"

// prepareOneOff answers tend run with a launch, which the client executes
// itself, so that the command has its terminal. args are the entry, if any, the
// command and the client's variables.
func (s *supervisor) prepareOneOff(t *task, args []string) error {
	if len(args) != 3 {
		return exit.Usagef("name a command")
	}
	plan := cmp.Or(s.Plan.MadeFrom, s.Plan)
	run := procfile.OneOffRequest{As: args[0], Argv: control.Unpack(args[1])}
	run.Changes.Set(control.Unpack(args[2])...)
	run.Changes = run.Changes.Without(os.Environ())
	files := s.filesOf(runOwner)
	if e := s.entryNamed(cmp.Or(run.As, run.Argv[0])); e != nil {
		// The command uses the entry's paths. It shares the entry's queue, so that a dead mount blocks only one thread.
		files = e.files
	}
	// The task is marked as begun so that the task queue does not log its name, which has the command's arguments
	// and so may hold a password.
	t.begun = true
	var wait fileWait
	var l *prepare.Launch
	var err error
	work := func() { l, err = prepare.OneOff(plan, run, prepare.WasWritten) }
	s.addTask(t, func() stepResult {
		if p := wait.await(s, files, work); !p.done {
			return p
		}
		if l != nil {
			s.secrets.Add(l.Secrets...)
		}
		if err != nil {
			return stepResult{err: err}
		}
		t.notes = l.Warnings
		t.launch = &control.Launch{
			Path: []byte(l.Path), Dir: []byte(l.Dir), Argv: control.Pack(l.Argv), Env: control.Pack(l.Env),
			Credential: l.Credential, Umask: l.Umask,
		}
		return finished()
	})
	return nil
}

// signalled acts on a signal sent to tend.
func (s *supervisor) signalled(sig syscall.Signal) {
	action := s.Plan.OnSignal[sig]
	name := linux.SignalName(sig)
	again := s.received[sig]
	s.received[sig] = true
	switch {
	case sig == unix.SIGCHLD:
		s.reap()
	case sig == unix.SIGHUP && s.Terminal != linux.NoTerminal && !s.Terminal.Works():
		s.requestShutdown("the terminal is gone")
	case action == procfile.Kill, action == procfile.Stop && sig == unix.SIGINT && again:
		s.requestShutdown("got " + name)
		s.shutdown.killEverything(s, "got "+name)
	case action == procfile.Stop:
		s.requestShutdown("got " + name)
	case action == procfile.Reload && s.foreground == nil:
		s.reloadAndRestart(name)
	case action == procfile.Reload, action == procfile.Forward:
		s.forward(sig)
	case action == "" && sig == unix.SIGWINCH && !again:
		if s.Terminal == linux.NoTerminal { // With no terminal, WINCH cannot mean a change of size.
			s.warn("got WINCH, which is not forwarded; if it is this image's STOPSIGNAL, set on-signal = WINCH:stop")
		}
	}
}

// forward passes a signal on to the command of tend run, or else to the daemons.
func (s *supervisor) forward(sig syscall.Signal) {
	instances := []*instance{s.foreground}
	if s.foreground == nil {
		instances = s.daemons()
	}
	for _, in := range instances {
		if in.run == nil {
			continue
		}
		if err := in.run.tree.Forward(sig); err != nil {
			s.warn("%v", refusal(in, err))
		}
	}
}

// signalByName carries out tend signal. A signal that asks a run to end is delivered as a stop signal would be.
func (s *supervisor) signalByName(args []string) error {
	if len(args) == 0 {
		return exit.Usagef("name a signal")
	}
	sig, err := linux.ParseSignal(args[0])
	if err != nil {
		return exit.Usagef("%.40q is %v", args[0], err)
	}
	instances, err := s.namedOrDaemons(args[1:])
	var others []string
	for _, in := range instances {
		var refused error
		switch r := in.run; {
		case r == nil:
			others = append(others, in.String())
		case proctree.IsStop(sig) || sig == in.live.StopSignal:
			refused = r.interrupt(s, sig)
		default:
			refused = r.tree.Forward(sig)
		}
		if refused != nil {
			err = cmp.Or(err, refusal(in, refused))
		}
	}
	if err == nil && len(others) == len(instances) {
		err = fmt.Errorf("no process to signal: %s", phrase.List(others))
	}
	return err
}

// report describes the named instances, with their last failures. With no names it describes all instances.
func (s *supervisor) report(names []string) (*control.Report, error) {
	instances, err := s.findInstances(names)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		instances = s.instancesAndLogger()
	}
	rows := make([]control.InstanceReport, 0, len(instances))
	for _, in := range instances {
		isIdleExtra := in.original != nil && !in.busy()
		if in.isListed() && !isIdleExtra {
			rows = append(rows, in.describe(s, len(names) > 0))
		}
	}
	for _, e := range s.entries {
		asked := len(names) == 0 || slices.Contains(names, e.Name)
		if asked && !e.removed && e.count() == 0 {
			rows = append(rows, control.InstanceReport{Proc: e.Name, Entry: e.Name, Kind: e.Kind, State: "off", Detail: "its count is 0"})
		}
	}
	report := &control.Report{Name: s.Plan.Name, PID: s.Kernel.Self(), Procfiles: append([]string{}, s.Plan.Files...), Instances: rows}
	if i := slices.IndexFunc(s.tasks.tasks, func(t *task) bool { return t.change != nil }); i >= 0 {
		report.Change = s.tasks.tasks[i].change.String()
	}
	return report, nil
}

// health returns the reasons for which the container is not healthy.
func (s *supervisor) health() error {
	if s.shutdown != nil {
		return control.ErrStopping
	}
	var reasons []error
	for reason := range s.unhealthy {
		reasons = append(reasons, errors.New(reason))
	}
	return errors.Join(reasons...)
}

// unhealthy yields each reason for which tend health fails. Instances that a change is adding do not count yet.
func (s *supervisor) unhealthy(yield func(reason string) bool) {
	for _, t := range s.tasks.tasks {
		if t.change == nil {
			continue
		}
		if outage := t.change.outage(); outage != "" && !yield(outage) {
			return
		}
	}
	for in := range s.instances {
		reason := ""
		switch {
		case in.want == gone || in.isExcused():
		case in.isBlocked():
			reason = in.explain(s)
		default:
			reason = in.role.unhealthy(s)
		}
		if reason != "" && !yield(reason) {
			return
		}
	}
}

// announceHealth calls Config.Healthy the first time that tend is healthy.
func (s *supervisor) announceHealth() {
	announce := s.Healthy
	if announce == nil || s.shutdown != nil || !s.boot.idle() {
		return
	}
	for range s.unhealthy {
		return
	}
	s.Healthy = nil
	s.background(func() event {
		err := announce()
		return func() {
			if err != nil {
				s.warn("cannot send READY=1 to $NOTIFY_SOCKET: %v", err)
			}
		}
	})
}

// findEntry returns the named entry, or an error with a hint.
func (s *supervisor) findEntry(name string) (*entry, error) {
	if e := s.entryNamed(name); e != nil {
		return e, nil
	}
	var names []string
	for _, e := range s.entries {
		names = append(names, e.Name)
	}
	return nil, exit.Usagef("no entry is named %.70q%s", name, phrase.Hint(name, names))
}

// entryNamed returns the named entry, or nil. It finds one that a reload is removing too, unless
// another has taken its name.
func (s *supervisor) entryNamed(name string) (found *entry) {
	for _, e := range s.entries {
		if e.Name == name && (found == nil || found.removed) {
			found = e
		}
	}
	return found
}

func beingRemoved(name string) error { return fmt.Errorf("%s is being removed", name) }

// findInstances returns the instances that names select. A name is an entry's, or an instance's such as web.2.
func (s *supervisor) findInstances(names []string) (found []*instance, err error) {
	seen := map[*instance]bool{}
	for _, name := range names {
		e := s.entryNamed(name)
		whole := e != nil
		if !whole {
			e = s.entryNamed(name[:max(strings.LastIndexByte(name, '.'), 0)])
		}
		if e == nil {
			_, err := s.findEntry(name)
			return nil, err
		}
		matched := whole
		for _, in := range e.instances {
			if in.isListed() && (whole || in.tag == name) {
				matched = true
				if !seen[in] {
					seen[in] = true
					found = append(found, in)
				}
			}
		}
		if !matched {
			return nil, exit.Usagef("%s has no instance %.70s", e.Name, name)
		}
	}
	return found, nil
}

// namedOrDaemons returns the named instances, or every daemon's if there are no names. It fails if it finds none.
func (s *supervisor) namedOrDaemons(names []string) ([]*instance, error) {
	found, err := s.findInstances(names)
	switch {
	case len(names) == 0:
		found = s.daemons()
		if len(found) == 0 {
			err = errors.New("there is no daemon; name an entry")
		}
	case err == nil && len(found) == 0:
		err = fmt.Errorf("%s has no instances; use tend scale %[1]s=1", names[0])
	}
	return found, err
}

// startable is like namedOrDaemons, but leaves out the instances that a change has removed. It fails if that
// leaves none.
func (s *supervisor) startable(names []string) ([]*instance, error) {
	found, err := s.namedOrDaemons(names)
	found = slices.DeleteFunc(found, func(in *instance) bool { return in.want == gone })
	if err == nil && len(found) == 0 {
		err = beingRemoved(names[0])
	}
	return found, err
}
