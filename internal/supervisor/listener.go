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

// listenerKey returns an entry's listen address without its Shown text, so that two spellings of it are equal.
func listenerKey(e *procfile.Entry) procfile.Address {
	return procfile.Address{Network: e.Listen.Network, Addr: e.Listen.Addr}
}

// openListeners opens and returns the sockets of plan that are not open already. tend never accepts on
// them, so connections queue until an instance accepts them. It may block.
func openListeners(plan *procfile.Plan, open map[procfile.Address]int) (map[procfile.Address]int, error) {
	opened := map[procfile.Address]int{}
	for _, e := range plan.Entries {
		if e.Listen == nil {
			continue
		}
		key := listenerKey(e)
		if open[key] != 0 || opened[key] != 0 {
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

// openFirstListeners opens the sockets of the first plan, and reports whether a stop signal has interrupted it. It
// waits for each socket until that is open or its file system is stuck. A stuck socket is left to its entry's file
// queue, so that it delays only the entries that listen on it.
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
				default: // The boot has gone on without this socket.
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
	if fd == opening { // Another entry with the same address is stuck opening it.
		return 0, errListenerStuck
	}
	return uintptr(fd), nil
}

// closeUnusedListeners closes the sockets that no definition in use names.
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
