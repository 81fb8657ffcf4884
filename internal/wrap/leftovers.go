package wrap

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
	"tend/internal/phrase"
	"tend/internal/proctree"
)

// quietWait is how long tend waits for the processes that the program has left before it logs their names.
const quietWait = time.Second

// stopLeftovers stops what the program left behind: the rest of its run, and orphans.
func (w *wrapper) stopLeftovers() {
	if w.childless {
		return
	}
	// If the program died of the stop signal, it was probably a shell. The real program is
	// then among the leftovers, and may still be finishing its work.
	draining := w.stopSignal != 0 && exit.Status(*w.ended) == exit.Signal+int(w.stopSignal)
	orphans := proctree.NewSweeper(w.kernel, proctree.NewTimeline(w.timeout, w.endedAt).KillAt, w.tree.Rules)
	left := func() string { return phrase.List(append(w.tree.Names(), orphans.Names()...)) }
	w.tree.Finish(unix.SIGTERM, false)

	var refusal error
	logged := false
	for !w.childless {
		now := time.Now()
		late := !w.stopAt.IsZero() && w.timing().Late
		// In a stop, the leftovers are killed at the Late step, unless the real program may be draining among
		// them. If tend waited longer, the platform might kill it first, and report 137 in place of the program's
		// own status.
		timeIsUp := late && !draining && !now.Before(proctree.OrphansKillAt(w.timeline().LateAt, w.endedAt))
		if (w.hurried || timeIsUp) && !orphans.IsKilling(now) {
			orphans.KillAt = now
			if timeIsUp {
				w.log("the program has ended, and has left %s; killing that", left())
			}
		}
		killing := orphans.IsKilling(now)
		if killing {
			refusal = w.tree.Kill()
		}
		over := false
		if alive := w.poll(); !alive {
			over = orphans.Sweep(now)
		} else if !draining || killing || late {
			// While the run is draining, the orphans are spared until the Late step or the kill, because a program
			// that is finishing its work may need them.
			orphans.Sweep(now, w.tree)
			over = orphans.HasGivenUp(now)
		}
		if over {
			break
		}
		if !logged && now.Sub(w.endedAt) > quietWait && !killing && left() != "" {
			logged = true
			w.log("waiting for %s", left())
		}
		w.wait(time.After(proctree.PollInterval))
	}
	refusal = cmp.Or(refusal, orphans.Err)
	if refusal != nil && !w.childless {
		w.log("cannot kill %s: %v; tend needs the capability KILL", left(), refusal)
	}
}
