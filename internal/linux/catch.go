package linux

import (
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// CatchSignals turns every signal that can be caught into a value on one channel.
// Unwanted ones are caught too, never ignored: children would inherit that.
func CatchSignals() <-chan syscall.Signal {
	caught, catchIgnored := CatchUnignored()
	catchIgnored()
	return caught
}

// CatchUnignored is CatchSignals, but a HUP or INT that tend was started ignoring stays
// so, for a child to inherit, until catchIgnored is called.
//
// Package signal drops what does not fit, so the common signals have a queue
// each, and a storm of others cannot push out a TERM.
func CatchUnignored() (_ <-chan syscall.Signal, catchIgnored func()) {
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
		if !signal.Ignored(sig) {
			addQueue(1, sig)
		}
	}
	var rest []os.Signal
	for sig := syscall.Signal(1); sig <= RTMax; sig++ {
		if Receivable(sig) && !slices.Contains(common, sig) {
			rest = append(rest, sig)
		}
	}
	addQueue(2*len(rest), rest...)
	return caught, func() {
		for _, sig := range common {
			if signal.Ignored(sig) {
				addQueue(1, sig)
			}
		}
	}
}
