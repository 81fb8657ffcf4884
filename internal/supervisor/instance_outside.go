package supervisor

import (
	"fmt"
	"time"

	"tend/internal/prepare"
	"tend/internal/procfile"
)

// awaitOutside calls then once each probe in the entry's after has passed. Only
// its first start waits, so a reload never stops a daemon in order to wait.
func (s *supervisor) awaitOutside(in *instance, then func()) {
	def := in.live
	if len(def.AfterProbes) == 0 || in.entry.reached {
		in.entry.reached = true
		then()
		return
	}
	in.start.expireAt = s.after(def.ReadyTimeout)
	s.awaitProbes(in, def.AfterProbes, then)
}

// awaitProbes waits for each probe in turn. The environment is read only for one
// that needs it, as an earlier one may be the wait for a secret's file.
func (s *supervisor) awaitProbes(in *instance, probes []*procfile.Probe, then func()) {
	def := in.live
	s.setOutside(in, nil)
	if len(probes) == 0 {
		in.entry.reached = true
		then()
		return
	}
	s.prepareStart(in, func() event {
		var env procfile.Env
		var secrets []string
		var p *prober
		var err error
		if probes[0].HasVariables() {
			env, secrets, err = prepare.Environment(def.plan, def.Entry, in.number)
		}
		if err == nil {
			p, err = newProber(in, probes[0], env)
		}
		fingerprint := def.fingerprint(in.number)
		return func() {
			in.fingerprint = fingerprint // so that a reload leaves a wait alone that it does not change
			s.secrets.Add(secrets...)
			if err != nil {
				s.startFailed(in, err)
				return
			}
			s.probeOutside(in, p, func() { s.awaitProbes(in, probes[1:], then) })
		}
	}, nil)
}

// waitsOutside reports whether the instance's start is waiting for a probe in after.
func (in *instance) waitsOutside() bool { return in.start != nil && in.start.outside != nil }

// probeOutside tries one probe until it passes.
func (s *supervisor) probeOutside(in *instance, p *prober, passed func()) {
	s.probeUntilPass(p, 0, func(waited time.Duration) {
		switch {
		case in.number > 1: // the first instance says the same
		case waited < longWait:
			s.warn("%s is waiting for %s", in.entry.Name, p)
		default:
			s.warn("%s has waited %s for %s", in.entry.Name, waited, p)
		}
	}, passed)
	s.setOutside(in, p)
}

func (s *supervisor) advanceStart(in *instance) {
	switch st := in.start; {
	case st.outside == nil:
	case s.reached(st.expireAt):
		s.startFailed(in, &outsideError{fmt.Sprintf("gave up after %s on %s", in.live.ReadyTimeout, st.outside)})
	default:
		s.advanceProber(st.outside)
	}
}

// An outsideError is a wait for a probe in after that has timed out.
type outsideError struct{ text string }

func (e *outsideError) Error() string { return e.text }
