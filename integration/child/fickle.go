package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	modes["fickle-mount"] = fickleMount
	modes["hold-memory-map"] = holdMemoryMap
}

// These are the requests of FUSE that fickleMount tells apart.
const (
	fuseLookup, fuseForget, fuseGetattr, fuseSetattr = 1, 2, 3, 4
	fuseOpen, fuseRead, fuseWrite, fuseStatfs        = 14, 15, 16, 17
	fuseRelease, fuseFlush, fuseInit, fuseCreate     = 18, 25, 26, 35
	fuseInterrupt, fuseBatchForget                   = 36, 42
)

const fickleText = "#!/bin/sh\n"

// fickleMount takes FOLDER, and mounts a FUSE file system with one program in it, named file. It answers until the
// file die exists. Then it hangs at the next read or write, so that the caller has a file open, and answers nothing more.
func fickleMount(args []string) {
	syscall.Mkdir(args[0], 0o755) // The folder may be there already.
	device := must(syscall.Open("/dev/fuse", syscall.O_RDWR, 0))
	check(syscall.Mount("none", args[0], "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device)))
	fmt.Println("mounted, pid", syscall.Getpid())
	order, request := binary.NativeEndian, make([]byte, 1<<20)
	for {
		must(syscall.Read(device, request))
		opcode, node, arguments := order.Uint32(request[4:]), order.Uint64(request[16:]), request[40:]
		if _, err := os.Stat("die"); err == nil && (opcode == fuseRead || opcode == fuseWrite) {
			fmt.Println("hanging")
			time.Sleep(time.Hour)
		}
		if opcode == fuseForget || opcode == fuseBatchForget || opcode == fuseInterrupt {
			continue
		}
		body, errno := fickleAnswer(opcode, node, arguments)
		reply := order.AppendUint32(nil, uint32(16+len(body)))
		reply = order.AppendUint32(reply, -uint32(errno))
		reply = append(reply, request[8:16]...)
		syscall.Write(device, append(reply, body...)) // The caller may have been killed.
	}
}

// fickleAnswer returns the structs of linux/fuse.h, with zeros where they will do.
func fickleAnswer(opcode uint32, node uint64, arguments []byte) ([]byte, syscall.Errno) {
	const root, file, created = 1, 2, 3
	order := binary.NativeEndian
	attributes := func(node uint64) []byte {
		attr := make([]byte, 88)
		order.PutUint64(attr, node)
		order.PutUint64(attr[8:], uint64(len(fickleText)))
		order.PutUint32(attr[60:], map[uint64]uint32{root: unix.S_IFDIR, file: unix.S_IFREG, created: unix.S_IFREG}[node]|0o755)
		order.PutUint32(attr[64:], 1)
		return attr
	}
	entry := func(node uint64) []byte {
		return append(append(order.AppendUint64(nil, node), make([]byte, 32)...), attributes(node)...)
	}
	switch opcode {
	case fuseInit: // The version is 7.23, with no features.
		return append(order.AppendUint32(order.AppendUint32(nil, 7), 23), make([]byte, 56)...), 0
	case fuseLookup:
		if unix.ByteSliceToString(arguments) != "file" {
			return nil, unix.ENOENT
		}
		return entry(file), 0
	case fuseGetattr, fuseSetattr:
		return append(make([]byte, 16), attributes(node)...), 0
	case fuseOpen:
		return make([]byte, 16), 0
	case fuseCreate:
		return append(entry(created), make([]byte, 16)...), 0
	case fuseRead:
		return []byte(fickleText)[min(order.Uint64(arguments[8:]), uint64(len(fickleText))):], 0
	case fuseStatfs:
		return make([]byte, 80), 0
	case fuseFlush, fuseRelease:
		return nil, 0
	}
	return nil, unix.ENOSYS
}

// holdMemoryMap takes FILE, on a fickle mount. It has that mount die, and hangs with the lock on its own memory map.
func holdMemoryMap(args []string) {
	fd := must(syscall.Open(args[0], syscall.O_RDWR, 0))
	page := must(unix.Mmap(fd, 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	page[0] = 1
	check(os.WriteFile("die", nil, 0o644))
	go func() {
		for { // Newer kernels unmap with a lock for reading, which keeps out other readers once a writer waits.
			check(unix.Munmap(must(unix.Mmap(-1, 0, 1, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON))))
		}
	}()
	check(unix.Munmap(page))
}
