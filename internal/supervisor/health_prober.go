package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
	"tend/internal/phrase"
	"tend/internal/prepare"
	"tend/internal/probe"
	"tend/internal/procfile"
)

const (
	minReadyTimeout = 5 * time.Second  // for one try
	longWait        = 10 * time.Second // between notices of a wait
)

var (
	errNoAnswer = errors.New("no answer in time")
	errNotTried = errors.New("not tried, as other entries are stuck on a file system")
)

// A prober tries one probe of one instance, again and again.
type prober struct {
	instance *instance
	probe    *procfile.Probe
	target   procfile.Target
	since    time.Time // a file must have changed after this

	timeout  time.Duration // of a try
	nextAt   time.Time
	try      *try
	result   func(error) // is told of each try, and sets nextAt
	lastSeen string

	logAt   time.Time
	logWait func()
}

// A try is one go of a probe.
type try struct {
	cancel   func()
	deadline time.Time
}

// newProber returns nil for no probe.
func newProber(in *instance, spec *procfile.Probe, env procfile.Env) (p *prober, err error) {
	if spec == nil {
		return nil, nil
	}
	p = &prober{instance: in, probe: spec}
	if spec.Exec == nil && !spec.Notify {
		if p.target, err = spec.Target(env); err != nil {
			return nil, fmt.Errorf("%s: %w", spec.Shown, err)
		}
	}
	return p, nil
}

// String says what the probe last saw.
func (p *prober) String() string { return p.probe.Shown + ": " + cmp.Or(p.lastSeen, "no answer yet") }

// probeUntilPass tries p until it passes, often at first and then once a second.
// A miss that comes quiet or more after the beginning is logged, and so is each longWait after that.
func (s *supervisor) probeUntilPass(p *prober, quiet time.Duration, log func(waited time.Duration), passed func()) {
	began := s.now
	p.timeout = max(p.instance.live.HealthInterval, minReadyTimeout)
	p.logAt = s.after(cmp.Or(quiet, longWait))
	p.logWait = func() { log(s.now.Sub(began).Round(time.Second)) }
	if !p.probe.Notify {
		p.nextAt = s.now
	}
	p.result = func(err error) {
		if err == nil {
			p.stop()
			passed()
			return
		}
		if p.lastSeen == "" && quiet == 0 {
			p.logAt = s.now
		}
		p.lastSeen = err.Error()
		p.nextAt = s.after(min(max(s.now.Sub(began)/8, 20*time.Millisecond), time.Second))
	}
}

// stop ends all probing. p may be nil.
func (p *prober) stop() {
	if p == nil {
		return
	}
	if p.try != nil {
		p.try.cancel()
	}
	p.try, p.nextAt, p.logAt = nil, never, never
}

func (p *prober) deadline() time.Time {
	switch {
	case p == nil:
		return never
	case p.try != nil:
		return earliest(p.try.deadline, p.logAt)
	}
	return earliest(p.nextAt, p.logAt)
}

func (s *supervisor) advanceProber(p *prober) {
	if p == nil {
		return
	}
	if s.reached(p.logAt) {
		p.logWait()
		p.logAt = s.after(longWait)
	}
	if p.try != nil && s.reached(p.try.deadline) {
		s.probed(p, p.try, s.timeoutCause(p))
	}
	if p.try == nil && s.reached(p.nextAt) {
		s.beginTry(p)
	}
}

// timeoutCause says why a try has had no answer, and notes a path that hangs.
func (s *supervisor) timeoutCause(p *prober) error {
	files, onPath := p.instance.entry.files, p.target.File != "" || p.target.Address.Network == "unix"
	files.watch(s)
	if own, all := s.leasedFor(files.owner, 0); !own && all && (onPath || p.probe.Exec != nil) {
		return errNotTried
	}
	return errNoAnswer
}

// dialError keeps a socket's full queue from passing for the limit on processes.
func dialError(err error) error {
	if errors.Is(err, unix.EAGAIN) {
		return errors.New("its queue of connections is full")
	}
	return err
}

func (s *supervisor) beginTry(p *prober) {
	ctx, cancel := context.WithCancel(context.Background())
	t, in := &try{cancel, s.after(p.timeout)}, p.instance
	p.try, p.nextAt = t, never
	if p.probe.Exec == nil {
		owner := in.entry.Name
		s.background(func() event {
			err := probe.Try(ctx, owner, p.target, p.since)
			return func() { s.probed(p, t, dialError(err)) }
		})
		return
	}
	def, pinned := in.live, in.pinned
	in.entry.files.push(s, fileCall{ctx: ctx, work: func() event {
		var l *prepare.Launch
		var err error
		if pinned != nil {
			l, err = pinned.Command(p.probe.Exec)
		} else {
			l, err = prepare.Command(def.plan, def.Entry, in.number, p.probe.Exec)
		}
		if err == nil {
			err = s.Kernel.Find(l)
		}
		return func() {
			if err == nil && p.try == t {
				s.secrets.Add(l.Secrets...)
				err = s.spawnProbe(p, t, l)
			}
			if err != nil {
				s.probed(p, t, err)
			}
		}
	}})
}

// spawnProbe runs the command of an exec probe. What it leaves in its group is killed.
func (s *supervisor) spawnProbe(p *prober, t *try, l *prepare.Launch) error {
	output, err := probe.NewOutput()
	if err != nil {
		return err
	}
	if c := l.Credential; c != nil {
		output.Own(int(c.Uid), int(c.Gid)) // or else only /dev/stdout by name is lost to it
	}
	l.Files = []uintptr{s.Output.Null(), output.Fd(), output.Fd()}
	var pid int
	var end unix.WaitStatus
	exited, cancel := make(chan struct{}), t.cancel
	kill := func() { s.Kernel.Kill(-pid, unix.SIGKILL) } // the group may be empty already
	pid, err = s.spawn(l, func(status unix.WaitStatus) {
		if hasEnded(status) {
			kill()
			t.cancel, end = cancel, status
			close(exited)
		}
	})
	if err != nil {
		close(exited)
		go output.Collect(exited)
		return err
	}
	t.cancel = func() { cancel(); kill() }
	s.background(func() event {
		printed := output.Collect(exited)
		return func() {
			var err error
			if end != 0 {
				err = errors.New(strings.TrimSuffix(exit.Describe(end)+": "+s.excerpt(printed), ": "))
			}
			s.probed(p, t, err)
		}
	})
	return nil
}

// excerpt returns the start of what a program said, for a notice.
func (s *supervisor) excerpt(text string) string {
	text = s.secrets.MaskOutput(text)
	return phrase.OneLine(text[:min(len(text), 200)])
}

// probed takes the result of a try.
func (s *supervisor) probed(p *prober, t *try, err error) {
	if p.try == t {
		t.cancel()
		p.try = nil
		p.result(err)
		s.wake(p.instance)
	}
}
