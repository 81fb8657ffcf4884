package procfile

import (
	"syscall"

	"golang.org/x/sys/unix"

	"tend/internal/environ"
	"tend/internal/linux"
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

// defaultSignalActions returns what tend does with each signal that on-signal does not name. Some base
// images set a STOPSIGNAL of their own, so if env shows such an image, that signal stops tend too.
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
	// The httpd and php:*-apache images set STOPSIGNAL to WINCH, so WINCH stops tend there. It does not if tend is on a terminal,
	// where WINCH means that the window has changed size.
	isApache := env.Get("HTTPD_VERSION") != "" || env.Get("APACHE_CONFDIR") != ""
	if isApache && !terminal {
		actions[unix.SIGWINCH] = Stop
	}
	return actions
}
