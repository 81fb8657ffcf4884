package main

import (
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
)

// catchSignals turns every signal that can be caught into a value on one channel.
// Unwanted ones are caught too, never ignored: children would inherit that.
//
// Package signal drops what does not fit, so the common signals have a queue
// each, and a storm of others cannot push out a TERM.
func catchSignals() <-chan syscall.Signal {
	caught := make(chan syscall.Signal)
	addQueue := func(size int, sigs ...os.Signal) {
		queue := make(chan os.Signal, size)
		signal.Notify(queue, sigs...)
		go func() {
			for sig := range queue {
				caught <- sig.(syscall.Signal)
			}
		}()
	}
	common := []syscall.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGQUIT, unix.SIGHUP, unix.SIGCHLD, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH}
	for _, sig := range common {
		addQueue(1, sig)
	}
	var rest []os.Signal
	for sig := syscall.Signal(1); sig <= procfile.RTMax; sig++ {
		if procfile.Receivable(sig) && !slices.Contains(common, sig) {
			rest = append(rest, sig)
		}
	}
	addQueue(2*len(rest), rest...)
	return caught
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
