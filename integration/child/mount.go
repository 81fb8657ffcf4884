package main

import (
	"fmt"
	"syscall"
	"time"
)

func init() { modes["dead-mount"] = deadMount }

// deadMount takes FOLDER [ARGV…], and mounts a FUSE file system that nobody
// serves. Calls on it hang until this process, which goes on as ARGV, has ended.
func deadMount(args []string) {
	syscall.Mkdir(args[0], 0o755) // The folder may be there already.
	device := must(syscall.Open("/dev/fuse", syscall.O_RDWR, 0))
	check(syscall.Mount("none", args[0], "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device)))
	if len(args) > 1 {
		execute(args[1:])
	}
	fmt.Println("mounted")
	time.Sleep(time.Hour)
}
