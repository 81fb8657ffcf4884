package proctree

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var killAt = time.Unix(100, 0)

func (f *fake) sweep(s *Sweeper, sinceKill time.Duration, runs []*Tree, wantOver bool, wantSent string) {
	f.Helper()
	if over := s.Sweep(killAt.Add(sinceKill), runs...); over != wantOver {
		f.Fatalf("over is %v, want %v", over, wantOver)
	}
	f.expect(wantSent)
}

func TestSweepSparesRuns(t *testing.T) {
	f := newFake(t, `
		app
			backend [setsid]
		orphan [setsid forked]
			helper`)
	s, runs := NewSweeper(f, killAt, f.wire(Rules{})), []*Tree{f.newTree(Rules{})}
	f.sweep(s, -time.Second, runs, false, "TERM orphan")
	f.sweep(s, -time.Second, runs, false, "")
	f.named("orphan").Forked = false
	f.sweep(s, -time.Second, runs, false, "TERM orphan")
	f.exit("orphan", 0)
	f.sweep(s, -time.Second, runs, false, "TERM helper")
	f.exit("helper", 0)
	f.sweep(s, 0, runs, true, "")
	if s.Killed {
		t.Error("Killed is true, want false")
	}
}

func TestSweepWithNoTimeoutNeverKills(t *testing.T) {
	f := newFake(t, "orphan [setsid]")
	f.spawned = 0
	s := NewSweeper(f, OrphansKillAt(Timeline{}.KillAt, killAt), f.wire(Rules{}))
	f.sweep(s, time.Hour, nil, false, "TERM orphan")
}

func TestSweepGivesUpOnAProcessThatItMayNotKill(t *testing.T) {
	f := newFake(t, `
		orphan [setsid]
			root [protected]`)
	f.spawned = 0
	s := NewSweeper(f, killAt, f.wire(Rules{}))
	f.sweep(s, 0, nil, false, "KILL orphan")
	f.exit("orphan", 0)
	f.sweep(s, KillTimeout, nil, true, "")
	if !s.Killed || s.Err != unix.EPERM {
		t.Errorf("Killed is %v and Err %v, want true and EPERM", s.Killed, s.Err)
	}
}

func TestSweepWithNoProcSignalsAllAtOnceWhenNoRunIsLeft(t *testing.T) {
	f := newFake(t, "orphan [setsid]")
	f.noProc = true
	s := NewSweeper(f, killAt, f.wire(Rules{}))
	f.sweep(s, -time.Second, []*Tree{f.newTree(Rules{})}, true, "")
	f.sweep(s, -time.Second, nil, false, "TERM orphan, CONT orphan")
	f.sweep(s, -time.Second, nil, false, "")
	f.sweep(s, 0, nil, false, "KILL orphan")
}
