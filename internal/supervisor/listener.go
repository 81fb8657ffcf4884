package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tend/internal/prepare"
	"tend/internal/procfile"
	"tend/internal/raw"
)

// opening stands for the descriptor of a listener that the boot has asked for, and not yet got.
const opening = -1

var errListenerStuck = errors.New("the file system of its listen socket does not answer")

// listenerKey is an entry's listen address, however it was written.
func listenerKey(e *procfile.Entry) procfile.Address {
	return procfile.Address{Network: e.Listen.Network, Addr: e.Listen.Addr}
}

// openListeners returns the sockets of plan that are not held already. tend
// never accepts on them: while no instance does either, connections wait. It may block.
func openListeners(plan *procfile.Plan, held map[procfile.Address]int) (map[procfile.Address]int, error) {
	opened := map[procfile.Address]int{}
	for _, e := range plan.Entries {
		if e.Listen == nil {
			continue
		}
		key := listenerKey(e)
		if held[key] != 0 || opened[key] != 0 {
			continue
		}
		fd, err := openListener(plan, e)
		if err != nil {
			closeListeners(opened)
			return nil, err
		}
		opened[key] = fd
	}
	return opened, nil
}

func openListener(plan *procfile.Plan, e *procfile.Entry) (fd int, err error) {
	if fd, err = prepare.Listen(plan, e); err != nil {
		return 0, fmt.Errorf("%s: %s cannot listen on %s: %w", e.Where, e.Name, e.Listen.Shown, err)
	}
	return fd, nil
}

func closeListeners(listeners map[procfile.Address]int) {
	for _, fd := range listeners {
		raw.Close(fd)
	}
}

// openFirstListeners opens those of the boot, unless a stop comes first. Each is
// a call of its entry's, so one that is stuck holds up only that entry's starts.
func (s *supervisor) openFirstListeners() (stopped bool, err error) {
	plan := s.Plan
	check := time.NewTicker(fileCheckInterval)
	defer check.Stop()
	for _, e := range plan.Entries {
		if e.Listen == nil || s.listeners[listenerKey(e)] != 0 {
			continue
		}
		files := s.filesOf(e.Name)
		s.listeners[listenerKey(e)] = opening
		files.push(s, fileCall{ctx: context.Background(), work: func() event {
			fd, failure := openListener(plan, e)
			return func() {
				switch {
				case failure == nil:
					s.listeners[listenerKey(e)] = fd
				case len(s.entries) == 0:
					err = failure
				default: // the boot has gone on without it
					s.beginShutdown(1, failure.Error())
				}
			}
		}})
		for len(files.calls) > 0 && !files.stalled() {
			select {
			case answer := <-s.events:
				answer()
			case <-check.C:
				s.readClock()
				files.advance(s)
			case sig := <-s.Signals:
				if action := s.Plan.OnSignal[sig]; action == procfile.Stop || action == procfile.Kill {
					return true, nil
				}
			}
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}

// listenerOf returns the socket of an entry that has a listen address.
func (s *supervisor) listenerOf(e *procfile.Entry) (uintptr, error) {
	fd := s.listeners[listenerKey(e)]
	if fd == opening { // on another entry's lease
		return 0, errListenerStuck
	}
	return uintptr(fd), nil
}

// closeUnusedListeners closes those that no definition has any more.
func (s *supervisor) closeUnusedListeners() {
	used := map[procfile.Address]bool{}
	use := func(def *definition) {
		if def.Listen != nil {
			used[listenerKey(def.Entry)] = true
		}
	}
	for _, e := range s.entries {
		use(e.definition)
		for _, in := range e.instances {
			if in.busy() {
				use(in.live)
			}
		}
	}
	for key, fd := range s.listeners {
		if !used[key] && fd != opening {
			raw.Close(fd)
			delete(s.listeners, key)
		}
	}
}
