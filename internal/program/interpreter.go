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
// names is missing. It sets IsRemote if the program, or one of those, is on a remote mount.
func (c *Call) checkInterpreter(path string) error {
	subject := c.Program()
	const maxDepth = 4 // This is the longest chain of #! interpreters that Linux follows.
	var page [headSize]byte
	for range maxDepth {
		head, isRemote := guard.ReadHead(c.Resolve(path), page[:])
		c.IsRemote = c.IsRemote || isRemote
		needs := elfLoader(head)
		role, fix := "dynamic loader", "link it statically (for Go, CGO_ENABLED=0), or use a base image with its libc"
		line, isScript := bytes.CutPrefix(head, []byte("#!"))
		if isScript {
			needs = strings.TrimLeft(string(line), " \t")
			if end := strings.IndexAny(needs, " \t\n"); end >= 0 {
				needs = needs[:end]
			}
			role, fix = "#! interpreter", "add it to the image"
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
		if !isScript { // A loader needs no further file, so it is not read.
			c.IsRemote = c.IsRemote || guard.IsRemote(c.Resolve(needs))
			break
		}
		path, subject = needs, needs
	}
	return nil
}

// headSize is how many bytes of a program's start are read. That covers the place where linkers put
// the program headers and the loader's name.
const headSize = 4096

// IsText reports whether the call's program may be a script, which is so if its first headSize bytes have no NUL. A
// file that cannot be read counts as text.
func (c *Call) IsText() bool {
	head, _ := guard.ReadHead(c.Resolve(c.Path), make([]byte, headSize))
	return !bytes.ContainsRune(head, 0)
}

// elfLoader returns the path of the dynamic loader (PT_INTERP) that head, the start of an ELF file in this CPU's byte order,
// names. It returns "" for a static program or any other file. It does not use debug/elf, which would make tend larger.
func elfLoader(head []byte) string {
	if len(head) < 64 || string(head[:4]) != "\x7fELF" {
		return ""
	}
	const ptInterp = 3
	order := binary.NativeEndian
	word := 4 * uint64(head[4]&3) // EI_CLASS is 1 for addresses of 4 bytes, and 2 for those of 8.
	if word != 4 && word != 8 {
		return ""
	}
	inHead := func(at uint64) bool { return at < uint64(len(head))-16 }
	address := func(at uint64) uint64 {
		if word == 8 {
			return order.Uint64(head[at:])
		}
		return uint64(order.Uint32(head[at:]))
	}
	// The ELF header locates the program headers by e_phoff, e_phentsize and e_phnum.
	at := address(24 + word)
	size := order.Uint16(head[30+3*word:])
	count := order.Uint16(head[32+3*word:])
	for range count {
		if !inHead(at) {
			break
		}
		offset := address(at + word)
		if order.Uint32(head[at:]) == ptInterp && offset < uint64(len(head)) {
			return unix.ByteSliceToString(head[offset:])
		}
		at += uint64(size)
	}
	return ""
}
