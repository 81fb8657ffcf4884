package supervisor

import (
	"errors"
	"syscall"
	"time"

	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/linux"
	"tend/internal/procfile"

	"golang.org/x/sys/unix"
)

// shortageOf names what has run out, if err is a lack of processes, descriptors,
// memory or a socket: then nothing is wrong with the command, and it is worth trying again.
func shortageOf(err error) string {
	if err == errListenerStuck {
		return err.Error()
	}
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case unix.EAGAIN:
		return "the limit on processes is reached"
	case unix.ENOMEM:
		return "out of memory"
	case unix.EMFILE, unix.ENFILE, unix.EBADF: // a child gets EBADF when it moves a descriptor past the limit
		return "the limit on open files is reached"
	}
	return ""
}

func isShortage(err error) bool { return shortageOf(err) != "" }

// waitOutShortage puts a start off until the shortage may be over. It is no failure of
// the instance's, and is logged once for each entry that it holds up.
func (in *instance) waitOutShortage(s *supervisor, err error) {
	if e := in.entry; !in.inShortage {
		in.inShortage = true
		e.inShortage++
		if e.inShortage == 1 {
			s.totals.inShortage++
			s.warn("%s cannot start: %s; trying again every second", in.tag, shortageOf(err))
		}
	}
	s.backOff(in, s.after(time.Second), "cannot start: "+shortageOf(err))
}

// endShortage takes an instance off the count of those that wait one out.
func (in *instance) endShortage(s *supervisor) {
	if !in.inShortage {
		return
	}
	in.inShortage, in.lastError = false, ""
	in.entry.inShortage--
	if in.entry.inShortage > 0 {
		return
	}
	s.totals.inShortage--
	if s.totals.inShortage == 0 && in.want == up && in.busy() {
		s.warn("processes can be started again")
	}
}

// ownDescriptors are enough for tend's own files, and for the starts that are under way.
const ownDescriptors = 24

// checkRoom refuses a plan whose counts pass a limit; counts has those that differ
// from the file's, by name. What fits can still meet a shortage
// of descriptors for a while, as when many probes are out at once.
func (s *supervisor) checkRoom(plan *procfile.Plan, counts map[string]int) error {
	instances, descriptors := 0, ownDescriptors+control.Room()
	for _, e := range plan.Entries {
		count, scaled := counts[e.Name]
		if !scaled {
			count = e.Count
		}
		each := s.Output.Descriptors(e)
		if e.Kind == procfile.Tube {
			each += 2 // its connection, and a job's body
		} else if e.Ready != nil && e.Ready.Notify {
			each++
		}
		instances, descriptors = instances+count, descriptors+count*each
	}
	if instances > procfile.MaxInstances {
		return exit.Usagef("over the limit of %d instances in all", procfile.MaxInstances)
	} else if limit := linux.OpenFiles(); descriptors > limit {
		return exit.Usagef("%d instances need %d open files, and the hard limit is %d; raise it, as with docker run --ulimit nofile=%[2]d", instances, descriptors, limit)
	}
	return nil
}
