package linux

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// repeatWindow is how long after an INT a second one is dropped. A parent such as timeout passes on
// the Ctrl-C that tend has already had from the terminal, and a second INT would make tend kill its
// children.
const repeatWindow = 500 * time.Millisecond

// CatchSignals delivers CHLD, and every signal for which Receivable is true, on one channel. An INT
// that comes within repeatWindow of another is dropped. Signals that tend has no use for are caught
// and not ignored, because an ignored signal would stay ignored in children.
func CatchSignals() <-chan syscall.Signal {
	caught, catchIgnored := CatchUnignored()
	catchIgnored()
	return caught
}

// CatchUnignored is like CatchSignals, but a HUP or INT that was ignored when tend started
// stays ignored, for a child to inherit, until catchIgnored is called.
//
// Package signal drops a signal whose channel is full. So each common signal has a channel of its
// own, and a storm of others cannot push out a TERM.
func CatchUnignored() (_ <-chan syscall.Signal, catchIgnored func()) {
	caught := make(chan syscall.Signal)
	addQueue := func(size int, sigs ...os.Signal) {
		queue := make(chan os.Signal, size)
		signal.Notify(queue, sigs...)
		go func() {
			var lastInterrupt time.Time
			for sig := range queue {
				if sig == unix.SIGINT {
					if time.Since(lastInterrupt) < repeatWindow {
						continue
					}
					lastInterrupt = time.Now()
				}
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
