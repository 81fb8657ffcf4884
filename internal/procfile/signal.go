package procfile

import (
	"syscall"

	"tend/internal/environ"
	"tend/internal/linux"

	"golang.org/x/sys/unix"
)

// A SignalAction is what tend does with a signal sent to it.
type SignalAction string

const (
	Stop    SignalAction = "stop"
	Kill    SignalAction = "kill"
	Reload  SignalAction = "reload"
	Forward SignalAction = "forward"
	Ignore  SignalAction = "ignore"
)

// defaultSignalActions makes a stop of the STOPSIGNAL that comes with a base
// image, which shows in its variables. A terminal's WINCH is a change of size.
func defaultSignalActions(env environ.Env, terminal bool) map[syscall.Signal]SignalAction {
	actions := map[syscall.Signal]SignalAction{
		unix.SIGTERM: Stop, unix.SIGINT: Stop, unix.SIGQUIT: Stop, unix.SIGUSR2: Reload,
		unix.SIGHUP: Forward, unix.SIGUSR1: Forward, unix.SIGALRM: Forward,
	}
	for sig := linux.RTMin + 1; sig <= linux.RTMax; sig++ {
		actions[sig] = Forward
	}
	if env.Get("HAPROXY_VERSION") != "" {
		actions[unix.SIGUSR1] = Stop
	}
	if env.Get("HTTPD_VERSION")+env.Get("APACHE_CONFDIR") != "" && !terminal { // httpd, and php:*-apache
		actions[unix.SIGWINCH] = Stop
	}
	return actions
}
