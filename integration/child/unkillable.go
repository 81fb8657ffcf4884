package main

import (
	"encoding/binary"
	"fmt"
	"syscall"
	"time"
)

func init() { modes["silent-mount"] = silentMount }

// silentMount takes FOLDER, and mounts a FUSE file system that takes requests and
// answers none but the first. Not even KILL ends a caller whose request has been
// taken, until this process has ended.
func silentMount(args []string) {
	check(syscall.Mkdir(args[0], 0o755))
	device := must(syscall.Open("/dev/fuse", syscall.O_RDWR, 0))
	check(syscall.Mount("none", args[0], "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device)))
	request := make([]byte, 1<<20)
	must(syscall.Read(device, request)) // The first request is FUSE_INIT.

	var reply [80]byte // The reply is a header, and version 7.23 with no features.
	binary.NativeEndian.PutUint32(reply[0:], uint32(len(reply)))
	copy(reply[8:16], request[8:16])
	binary.NativeEndian.PutUint32(reply[16:], 7)
	binary.NativeEndian.PutUint32(reply[20:], 23)
	must(syscall.Write(device, reply[:]))
	fmt.Println("mounted, pid", syscall.Getpid())

	must(syscall.Read(device, request))
	fmt.Println("took a request")
	time.Sleep(time.Hour)
}
