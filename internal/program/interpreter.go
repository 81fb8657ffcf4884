package program

import (
	"bytes"
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"

	"tend/internal/exit"
	"tend/internal/guard"
)

// checkInterpreter returns an error if the #! interpreter or the dynamic loader that a program
// names is missing. It notes whether the program, or one of those, is on a remote mount.
func (c *Call) checkInterpreter(path string) error {
	subject := c.Program()
	for range 4 { // Linux follows #! no deeper.
		c.IsRemote = c.IsRemote || guard.IsRemote(c.Resolve(path))
		head := Head(c.Resolve(path))
		needs, role, fix := elfLoader(head), "dynamic loader", "link it statically (for Go, CGO_ENABLED=0), or use a base image with its libc"
		if line, ok := bytes.CutPrefix(head, []byte("#!")); ok {
			needs = strings.TrimLeft(string(line), " \t") + "\n"
			needs, role, fix = needs[:strings.IndexAny(needs, " \t\n")], "#! interpreter", "add it to the image"
		}
		if strings.HasSuffix(needs, "\r") {
			return exit.Errorf(exit.NotFound, "%s has Windows line endings, which make its #! interpreter %q; save it with LF", subject, needs)
		}
		if needs == "" {
			break
		}
		if unix.Access(c.Resolve(needs), unix.F_OK) != nil {
			return exit.Errorf(exit.NotFound, "%s is there, but its %s %s is not; %s", subject, role, needs, fix)
		}
		path, subject = needs, needs
	}
	return nil
}

// Head returns the first page of a program, where linkers put the program headers
// and the loader's name. What cannot be read is left for exec to report.
func Head(path string) []byte {
	const page = 4096
	text, _ := guard.ReadPath(path, page)
	return []byte(text)
}

// elfLoader returns the PT_INTERP of an ELF file for this CPU. Package
// debug/elf is left out for its size.
func elfLoader(head []byte) string {
	if len(head) < 64 || string(head[:4]) != "\x7fELF" {
		return ""
	}
	const ptInterp = 3
	order, word := binary.NativeEndian, 4*uint64(head[4]&3) // 4 or 8 bytes
	inHead := func(at uint64) bool { return at < uint64(len(head))-16 }
	address := func(at uint64) uint64 {
		if word == 8 {
			return order.Uint64(head[at:])
		}
		return uint64(order.Uint32(head[at:]))
	}
	if word != 4 && word != 8 {
		return ""
	}
	at, size, count := address(24+word), order.Uint16(head[30+3*word:]), order.Uint16(head[32+3*word:])
	for ; count > 0 && inHead(at); at, count = at+uint64(size), count-1 {
		if offset := address(at + word); order.Uint32(head[at:]) == ptInterp && offset < uint64(len(head)) {
			return unix.ByteSliceToString(head[offset:])
		}
	}
	return ""
}
