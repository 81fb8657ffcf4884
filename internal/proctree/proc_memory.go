package proctree

import (
	"strings"

	"golang.org/x/sys/unix"

	"tend/internal/threads"
)

// readMemory returns a file of /proc that the kernel reads from a process's memory. The read
// takes the lock on the process's memory map, which a process that hangs on a dead mount may
// hold for ever. So the read goes through threads.Brief, and hasAnswered is false if it hangs.
func readMemory(pid int, name string) (_ string, hasAnswered bool) {
	var text strings.Builder
	read := func() error {
		fd, err := unix.Open(procPath(pid, name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		// The descriptor is read directly, as an os.File would allocate more than all the rest of
		// Tree.Survey, which calls this for a run's leader.
		for {
			var chunk [512]byte
			n, err := unix.Read(fd, chunk[:])
			if n <= 0 {
				return err
			}
			text.Write(chunk[:n])
		}
	}
	if !threads.Brief(func() { asOwner(pid, read) }) {
		return "", false
	}
	return text.String(), true
}

// Args implements System. It splits at blanks too, for a title such as "unicorn master -c
// config.rb". If the process's memory cannot be read it returns the path of the executable,
// which is enough to recognise a shell.
func (*Proc) Args(pid int) []string {
	argv, hasAnswered := readMemory(pid, "cmdline")
	if !hasAnswered {
		asOwner(pid, func() (err error) {
			argv, err = readLinkOrFail(procPath(pid, "exe"))
			return err
		})
	}
	return strings.FieldsFunc(argv, func(r rune) bool { return r == 0 || r == ' ' })
}

// readTag returns the value of $PS in a process's environment, or "" if it is unset or unreadable.
// hasAnswered is false if the read timed out, or was skipped because an earlier one still hangs.
func readTag(pid int) (tag string, hasAnswered bool) {
	environ, hasAnswered := readMemory(pid, "environ")
	_, rest, _ := strings.Cut("\x00"+environ, "\x00PS=")
	tag, _, _ = strings.Cut(rest, "\x00")
	return strings.Clone(tag), hasAnswered
}
