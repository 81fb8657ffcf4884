package main

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const shortageRetry = time.Second

// isShortage reports whether err is a want of processes, descriptors or
// memory: nothing is wrong with the command, and it is worth trying again.
func isShortage(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno == unix.EAGAIN || errno == unix.EMFILE || errno == unix.ENFILE || errno == unix.ENOMEM
}

func describeShortage(err error) string {
	switch {
	case errors.Is(err, unix.EAGAIN):
		return "the limit on processes is reached"
	case errors.Is(err, unix.ENOMEM):
		return "out of memory"
	}
	return "the limit on open files is reached"
}

// starve puts a start off until processes, descriptors or memory can be had. It
// is no failure of the instance's, and is told once for all that it holds up.
func (s *supervisor) starve(in *instance, err error) {
	if !in.starved {
		in.starved, s.starved = true, s.starved+1
		if s.starved == 1 {
			s.warn("%s cannot start: %s; trying again every second", in.tag, describeShortage(err))
		}
	}
	in.resting, in.startAt = backoff, s.now.Add(shortageRetry)
	in.trouble = "cannot start: " + describeShortage(err)
}

// endStarvation takes an instance off the count of the starved.
func (s *supervisor) endStarvation(in *instance) {
	if in.starved {
		in.starved, in.trouble = false, ""
		s.starved--
		if s.starved == 0 && in.run != nil {
			s.warn("processes can be started again")
		}
	}
}
