package supervisor

import (
	"os"
	"slices"
	"strings"
	"time"

	"tend/internal/prepare"
	"tend/internal/probe"
	"tend/internal/procfile"
)

// startupGrace is how long a daemon may take to come up, unless it has a ready-timeout.
// With no limit, one bad version would block every later change.
const startupGrace = time.Minute

func (d *definition) timeToStart() time.Duration {
	if d.ReadyTimeout == procfile.Forever {
		return startupGrace
	}
	return d.ReadyTimeout
}

// openProbes readies a run's probes before its spawn, and may add to its
// environment. It may block.
func (r *run) openProbes(s *supervisor, def *definition, l *prepare.Launch) (err error) {
	open := func(spec *procfile.Probe) *prober {
		if spec == nil || err != nil {
			return nil
		}
		p := new(prober)
		if p.Check, err = probe.New(def.Name, spec, l); err == nil {
			p.Baseline()
		}
		return p
	}
	r.readiness, r.health = open(def.Ready), open(def.Health)
	if err != nil || def.Ready == nil || !def.Ready.Notify {
		return err
	}
	uid := uint32(os.Geteuid())
	if l.Credential != nil {
		uid = l.Credential.Uid
	}
	var name string
	name, r.closeNotifySocket, err = probe.ListenForNotify(func(m probe.Message) {
		s.events <- func() {
			// Others can write to the socket too.
			if m.UID == 0 || m.UID == uid || m.Group == r.pid {
				r.notified(s, m.Text)
			}
		}
	})
	l.Env.Set("NOTIFY_SOCKET=" + name)
	return err
}

// closeNotify waits for the run's end, as a daemon sends STOPPING=1 too.
func (r *run) closeNotify() {
	if r.closeNotifySocket != nil {
		r.closeNotifySocket()
	}
}

// notified takes a message from the run's sd_notify socket.
func (r *run) notified(s *supervisor, message string) {
	for line := range strings.SplitSeq(message, "\n") {
		if r.instance.run != r || r.instance.state() != starting {
			return
		}
		if status, ok := strings.CutPrefix(line, "STATUS="); ok {
			r.readiness.see(s, status)
		} else if line == "READY=1" {
			r.readiness.result(nil)
		}
	}
}

// awaitReadiness has a new run become ready, at once if it has no probe.
func (r *run) awaitReadiness(s *supervisor) {
	in, p := r.instance, r.readiness
	if p == nil {
		r.becomeReady(s)
		return
	}
	r.expireAt = s.after(in.live.ReadyTimeout)
	p.remind = func(waited time.Duration) { s.warn("%s is not ready after %s (%s)", in.tag, waited, p) }
	if p.begin(s, in.live, minReadyTimeout); in.live.Ready.Notify {
		p.nextAt = never
	}
	p.result = func(err error) {
		if p.retrySoon(s.now, err); err == nil {
			p.stop()
			s.notice("%s is ready after %s", in.tag, s.since(r.startedAt))
			r.survey()
			r.becomeReady(s)
		}
	}
}

func (r *run) becomeReady(s *supervisor) {
	r.expireAt = s.after(r.instance.live.Timeout)
	if s.setReady(r); r.health == nil {
		s.setUp(r)
	} else {
		r.checkHealth(s)
	}
}

// checkHealth begins the health checks of a run that has become ready. Until
// one has passed they are made as often as a ready probe's, but only one miss in
// each interval counts. With no ready probe, none ends the run's time to start.
func (r *run) checkHealth(s *supervisor) {
	in, p := r.instance, r.health
	r.checkDueAt = s.after(in.live.HealthInterval)
	p.begin(s, in.live, time.Second)
	p.result = func(err error) {
		def, counts := in.live, s.reached(r.checkDueAt)
		p.timeout, p.nextAt = max(def.HealthInterval, time.Second), s.after(def.HealthInterval)
		if counts || err == nil {
			r.checkDueAt = p.nextAt
		}
		if err == nil {
			if in.unwell != "" {
				s.warn("%s is healthy again", in.tag)
			}
			r.misses, in.unwell = 0, ""
			s.setUp(r)
			return
		}
		if !in.isUp() {
			p.retrySoon(s.now, err)
			p.nextAt = earliest(p.nextAt, r.checkDueAt)
		}
		if !counts || isShortage(err) || in.stdio.HeldBack() { // those are not the daemon's doing
			return
		}
		if in.unwell == "" {
			s.warn("%s is unhealthy (%s)", in.tag, p)
		}
		in.unwell = p.String()
		if _, notTried := err.(probe.NotTried); notTried {
			return
		}
		hadTime := in.isUp() || r.readiness != nil || s.now.Sub(r.startedAt) >= def.timeToStart()
		r.misses++
		if r.hasMissedTooMany() && hadTime && r.hasItsTurn(s) {
			r.failHealth(s)
		}
	}
}

// failHealth stops a run for its health checks.
func (r *run) failHealth(s *supervisor) {
	r.instance.entry.healthRestartAt = s.now
	switch {
	case r.misses == 0:
		r.fail(s, "passed no health check within its ready-timeout (%s)", r.health)
	case r.upAt.IsZero() && r.readiness == nil:
		r.fail(s, "missed %d health checks (%s), passed none within its ready-timeout,", r.misses, r.health)
	default:
		r.fail(s, "missed %d health checks (%s)", r.misses, r.health)
	}
}

// retimeHealth applies a health-interval that a reload may have shortened.
func (r *run) retimeHealth(s *supervisor) {
	p, interval := r.health, r.instance.live.HealthInterval
	if p == nil || p.nextAt.IsZero() {
		return
	}
	r.checkDueAt = earliest(r.checkDueAt, s.after(interval))
	p.timeout, p.nextAt = max(interval, time.Second), earliest(p.nextAt, r.checkDueAt)
	s.wake(p)
}

func (r *run) hasMissedTooMany() bool {
	retries := r.instance.live.HealthRetries
	return retries > 0 && r.misses >= retries
}

// sharedBootTime is what an instance on a shared port gets to come back, where no probe can show that.
const sharedBootTime = 5 * time.Second

// hasItsTurn reports whether a run that has missed its checks may be restarted now. On a port that instances
// share, any of them may have answered. So they go one at a time, the oldest first, and each only on a
// check that began after the last was back, or has had its time to come back.
func (r *run) hasItsTurn(s *supervisor) bool {
	e := r.instance.entry
	// With no ready probe, another instance's answer may make the last one look back while it still boots.
	if e.Listen != nil && e.Ready == nil && e.count() > 1 && s.now.Sub(e.healthRestartAt) < sharedBootTime {
		return false
	}
	mayYetComeBack := s.now.Sub(e.healthRestartAt) < e.StopTimeout.Grace+e.timeToStart()
	return r.instance.live.Listen == nil || !slices.ContainsFunc(e.instances, func(other *instance) bool {
		switch state := other.state(); {
		case other.run == r || other.want != up || other.unwell == "":
			return false
		case state == running:
			isOlder := other.run.startedAt.Before(r.startedAt)
			return other.run.readyAt.After(r.health.triedAt) || isOlder && other.run.hasMissedTooMany()
		default:
			return mayYetComeBack && state != failed && state != done
		}
	})
}
