package supervisor

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestStopIsOrdered(t *testing.T) {
	w := newWorld(t, "db: x\nspare[x0]: x\n after = db\nweb: x drain=1s linger=2s\n after = spare\nother: x orphan")
	w.run(sec)
	w.signal(unix.SIGTERM)
	w.run(time.Minute)
	w.expect("TERM", "1s TERM web.1, 1s TERM other.1, 2s TERM web.1, 4s TERM db.1, 4s TERM orphan")
	w.expectExit(0, "4s")
}

func TestStopDeadlines(t *testing.T) {
	const entries = "db: x drain=1h orphan=1h\njob[@reboot]: x drain=1h\n after = db"
	for setting, want := range map[string]string{
		"":                  "5s TERM job.1, 7.5s TERM db.1, 7.5s TERM orphan, 28s KILL db.1, 28s KILL job.1, 28s KILL orphan",
		"stop-timeout = 2s": "1s TERM job.1, 1.5s TERM db.1, 1.5s TERM orphan, 2s KILL db.1, 2s KILL job.1, 2.5s KILL orphan",
	} {
		t.Run(setting, func(t *testing.T) {
			w := newWorld(t, setting+"\n"+entries)
			w.run(0)
			w.signal(unix.SIGTERM)
			w.run(time.Minute)
			if w.s.shutdown.exitStatus() != 137 {
				t.Errorf("got exit status %d, want 137", w.s.shutdown.exitStatus())
			}
			w.expect("TERM|KILL", want)
		})
	}
	w := newWorld(t, "stop-timeout = none\nd: x drain=100h")
	w.run(0)
	w.signal(unix.SIGTERM)
	w.run(200 * time.Hour)
	w.expectExit(0, "100h0m0s")
}

func TestSecondInterruptKills(t *testing.T) {
	w := newWorld(t, "d: x drain=1h orphan=1h")
	w.run(0)
	w.signal(unix.SIGINT)
	w.signal(unix.SIGTERM)
	w.run(sec)
	w.signal(unix.SIGINT)
	w.run(sec)
	w.expectExit(137, "1s")
}

func TestOnlyAStopGivesUpOnAStalledReader(t *testing.T) {
	w := newWorld(t, "stop-timeout = 5\nd: x life=1s\n once = true")
	w.stalled = true
	w.run(time.Hour)
	w.signal(unix.SIGTERM)
	w.run(time.Hour)
	w.expectExit(0, "1h0m5s")
}

func TestOrphansGetTheLongestStopTimeout(t *testing.T) {
	w := newWorld(t, "db: x drain=1m orphan\n stop-timeout = 2m")
	w.run(0)
	w.signal(unix.SIGTERM)
	w.run(time.Hour)
	w.expect("TERM|KILL", "0s TERM db.1, 1m0s TERM orphan")
}

func TestExitStatusOfAStop(t *testing.T) {
	for _, c := range []struct {
		procfile string
		status   int
		at       string
	}{
		{"migrate: x\n once = true\n critical = true", 143, "0s"},
		{"db: x\n ready = tcp://:1\nmigrate: x\n once = true\n critical = true\n after = db", 143, "0s"},
		{"migrate: x\n once = true", 143, "0s"},
		{"release: x\nweb: x", 143, "0s"},
		{"d: x protected\nother: x drain=2s", 137, "2s"},
	} {
		t.Run(c.procfile, func(t *testing.T) {
			w := newWorld(t, c.procfile)
			w.run(0)
			w.signal(unix.SIGTERM)
			w.run(time.Minute)
			w.expectExit(c.status, c.at)
		})
	}
}
