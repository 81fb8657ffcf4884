package supervisor

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	shortageRetry = time.Second
	noDescriptors = "the limit on open files is reached"
)

// shortageOf names what has run out, if err is a lack of processes, descriptors
// or memory: then nothing is wrong with the command, and it is worth trying again.
func shortageOf(err error) string {
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case unix.EAGAIN:
		return "the limit on processes is reached"
	case unix.ENOMEM:
		return "out of memory"
	case unix.EMFILE, unix.ENFILE, unix.EBADF: // a child gets EBADF when it moves a descriptor past the limit
		return noDescriptors
	}
	return ""
}

func isShortage(err error) bool { return shortageOf(err) != "" }

// waitOutShortage puts a start off until the shortage may be over. It is no failure of
// the instance's, and is logged once for each entry that it holds up.
func (s *supervisor) waitOutShortage(in *instance, err error) {
	if e := in.entry; !in.inShortage {
		in.inShortage = true
		e.inShortage++
		if e.inShortage == 1 {
			s.totals.inShortage++
			s.warn("%s cannot start: %s; trying again every second", in.tag, shortageOf(err))
		}
	}
	s.backOff(in, s.after(shortageRetry), "cannot start: "+shortageOf(err))
}

// endShortage takes an instance off the count of the inShortage.
func (s *supervisor) endShortage(in *instance) {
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
