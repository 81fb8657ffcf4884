package logsink

import (
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/proctree"
)

const (
	// SyslogStream is the "stream" of a syslog message in JSON output.
	SyslogStream = "syslog"

	// maxEnded is how many ended runs are remembered while their messages may still be unread.
	// Without a bound they would pile up behind a stalled sink.
	maxEnded      = 1024
	maxAncestors  = 32
	recentSenders = 64
	// startTimeout is how long a message from an unknown sender waits for the pid of a run that is starting.
	startTimeout = 100 * time.Millisecond
)

// A SyslogRun stands for one run as a sender of syslog messages. The messages of the run's first
// process, the leader, and of its descendants are logged with Label and recorded in Tail.
type SyslogRun struct {
	Label  Label
	Tail   *Tail
	leader int
}

// A sender remembers which run a pid was found to belong to, so that a later message can still be
// attributed after the process has been reaped.
type sender struct {
	pid int
	run *SyslogRun
}

// Starting announces that a run's leader is about to be spawned. Until Started is called, which it
// must be, a message from an unknown sender waits up to startTimeout, as it may come from that run.
func (s *Syslog) Starting() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.starting++
	s.lastStart = time.Now()
}

// Started attributes the messages of leader and its descendants to r. leader is 0 if the spawn
// failed.
func (s *Syslog) Started(r *SyslogRun, leader int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.starting--
	if leader != 0 {
		r.leader = leader
		s.runs[leader] = r
	}
}

// Ended forgets r, but only once the waiting messages have been read, as some may be r's.
func (s *Syslog) Ended(r *SyslogRun) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = append(s.ended, r)
	if s.fd.Load() == 0 || len(s.ended) > maxEnded {
		s.forgetEnded()
	}
}

// forgetEnded forgets the runs that have ended. The caller holds s.mu.
func (s *Syslog) forgetEnded() {
	for _, r := range s.ended {
		if s.runs[r.leader] == r {
			delete(s.runs, r.leader)
		}
	}
	s.ended = nil
}

// runOf returns the run that the process pid belongs to, or nil. It looks for a run's leader among
// the process, its ancestors, and the leaders of their groups and sessions. None of those can be
// looked up once the process has been reaped, so then it is recognised only if it was a leader itself
// or has sent a message recently.
func (s *Syslog) runOf(pid int) *SyslogRun {
	if pid == 0 {
		return nil
	}
	recent := &s.recent[pid%recentSenders]
	leaders, alive := appendLeaders(make([]int, 0, 16), pid)
	run, waiting := s.find(leaders)
	if !alive && run == nil && recent.pid == pid {
		if known, _ := s.find([]int{recent.run.leader}); known == recent.run {
			return known
		}
	}
	for ancestor, n := pid, 0; run == nil && alive && n < maxAncestors; n++ {
		p, _ := new(proctree.Proc).Process(ancestor) // A process that is gone has no parent.
		ancestor = p.Parent
		if ancestor <= 1 {
			break
		}
		leaders, _ = appendLeaders(leaders, ancestor)
		run, waiting = s.find(leaders)
	}
	for run == nil && waiting {
		time.Sleep(time.Millisecond)
		run, waiting = s.find(leaders)
	}
	if run != nil {
		*recent = sender{pid, run}
	}
	return run
}

// appendLeaders appends pid and the ids of its group and its session, any of which may be the pid of
// a run's leader. alive reports whether the process still exists.
func appendLeaders(pids []int, pid int) (_ []int, alive bool) {
	group, err := unix.Getpgid(pid)
	session, _ := unix.Getsid(pid) // The session is -1 if the process is gone, which matches no run.
	return append(pids, pid, group, session), err == nil
}

// find returns the run of the first pid in leaders that leads one. If none does, waiting reports
// whether the caller should try again, because a run is being spawned and may have sent a message
// before its leader's pid is known.
func (s *Syslog) find(leaders []int) (r *SyslogRun, waiting bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pid := range leaders {
		if r := s.runs[pid]; r != nil {
			return r, false
		}
	}
	return nil, s.starting > 0 && time.Since(s.lastStart) < startTimeout
}
