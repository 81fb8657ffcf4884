package main

import (
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
)

// A signalCatcher turns signals into values on one channel. Unwanted signals
// are caught too, never ignored: children would inherit that.
type signalCatcher struct {
	caught  chan syscall.Signal
	watched []syscall.Signal
}

func newSignalCatcher() *signalCatcher { return &signalCatcher{caught: make(chan syscall.Signal)} }

// catch gives each signal a queue of its own. Package signal drops what does
// not fit, and this way a storm of one signal cannot push out another.
func (c *signalCatcher) catch(sigs ...syscall.Signal) {
	for _, sig := range sigs {
		if !slices.Contains(c.watched, sig) {
			c.watched = append(c.watched, sig)
			c.queue(1, sig)
		}
	}
}

func (c *signalCatcher) queue(size int, sigs ...os.Signal) {
	queue := make(chan os.Signal, size)
	signal.Notify(queue, sigs...)
	go func() {
		for sig := range queue {
			c.caught <- sig.(syscall.Signal)
		}
	}()
}

// catchTheRest catches all that can be. The real-time signals share a queue.
func (c *signalCatcher) catchTheRest() {
	c.catch(unix.SIGCHLD)
	var realTime []os.Signal
	for sig := syscall.Signal(1); sig <= procfile.RTMax; sig++ {
		if sig > procfile.RTMin {
			realTime = append(realTime, sig)
		} else if procfile.Receivable(sig) {
			c.catch(sig)
		}
	}
	c.queue(2*len(realTime), realTime...)
}

// A terminal is one of tend's own descriptors that is a terminal.
type terminal int

const noTerminal terminal = -1

func findTerminal() terminal {
	for fd := range terminal(3) {
		if fd.works() {
			return fd
		}
	}
	return noTerminal
}

// works is false for a descriptor that is no terminal, or has been hung up.
func (t terminal) works() bool {
	_, err := unix.IoctlGetTermios(int(t), unix.TCGETS)
	return err == nil
}

// signalled is the event of a signal sent to tend.
type signalled syscall.Signal

func (e signalled) apply(s *supervisor) {
	sig := syscall.Signal(e)
	action, name := s.plan.OnSignal[sig], procfile.SignalName(sig)
	switch {
	case sig == unix.SIGCHLD:
		s.reap()
	case sig == unix.SIGHUP && s.terminal != noTerminal && !s.terminal.works():
		s.requestStop("the terminal is gone")
	case action == procfile.Kill, action == procfile.Stop && sig == unix.SIGINT && s.interrupted:
		s.killEverything("got " + name)
	case action == procfile.Stop:
		s.interrupted = s.interrupted || sig == unix.SIGINT
		s.requestStop("got " + name)
	case action == procfile.Reload:
		s.reloadAndRestart(name)
	case action == procfile.Forward:
		for _, in := range s.daemons() {
			if in.run != nil {
				s.signal(in.run, sig)
			}
		}
	case action == "" && sig == unix.SIGWINCH && s.terminal == noTerminal && !s.toldOfWinch:
		s.toldOfWinch = true
		s.warn("got WINCH, which is not forwarded; if it is this image's STOPSIGNAL, set on-signal = WINCH:stop")
	}
}
