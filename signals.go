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
type signalCatcher struct{ caught chan syscall.Signal }

var commonSignals = []syscall.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGQUIT, unix.SIGHUP, unix.SIGCHLD, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH}

// catchCommonSignals gives each a queue of its own. Package signal drops what
// does not fit, and this way a storm of others cannot push out a TERM.
func catchCommonSignals() *signalCatcher {
	c := &signalCatcher{make(chan syscall.Signal)}
	for _, sig := range commonSignals {
		c.queue(1, sig)
	}
	return c
}

func (c *signalCatcher) catchTheRest() {
	var rest []os.Signal
	for sig := syscall.Signal(1); sig <= procfile.RTMax; sig++ {
		if procfile.Receivable(sig) && !slices.Contains(commonSignals, sig) {
			rest = append(rest, sig)
		}
	}
	c.queue(2*len(rest), rest...)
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
