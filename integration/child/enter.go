package main

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	modes["enter"] = enter
	modes["hang-up"] = func([]string) { unix.Syscall(unix.SYS_VHANGUP, 0, 0, 0) }
	modes["limit"] = limit
	modes["rootless"] = rootless
	modes["no-pdeathsig"] = refusePdeathsig
	modes["linux-4.4"] = refuseLaterCalls
}

// enter sets up the new namespaces that it was started in, and executes its
// arguments as their PID 1. Descriptor 3 closes at that moment.
func enter(argv []string) {
	syscall.CloseOnExec(3)
	check(syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	check(syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, ""))
	check(syscall.Mount("shm", "/dev/shm", "tmpfs", syscall.MS_NOSUID|syscall.MS_NODEV, "")) // Without this, a killed tend's files would stay on the host.
	// tend adds no row to a file that is a mount. So these stay as they are, even where the tests run in a container.
	for _, file := range []string{"/etc/passwd", "/etc/group"} {
		if err := syscall.Mount(file, file, "", syscall.MS_BIND, ""); err != syscall.ENOENT {
			check(err)
		}
		// tend is silent about a read-only file. If this call fails, the output has one more notice.
		unix.MountSetattr(unix.AT_FDCWD, file, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	raiseLoopback()
	execute(argv)
}

func raiseLoopback() {
	socket := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))
	lo := must(unix.NewIfreq("lo"))
	check(unix.IoctlIfreq(socket, unix.SIOCGIFFLAGS, lo))
	if lo.Uint16()&unix.IFF_UP == 0 {
		lo.SetUint16(lo.Uint16() | unix.IFF_UP)
		check(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, lo))
	}
}

// limit takes MIB ARGV…, and executes ARGV with that limit on each process's data.
func limit(args []string) {
	size := uint64(number(args[0])) << 20
	check(unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: size, Max: size}))
	execute(args[1:])
}

const (
	loadWord, give      = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_RET | unix.BPF_K
	ifEqual, ifGreater  = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K
	call, firstArgument = 0, 16 // These are offsets in seccomp_data, on a little-endian CPU.
)

// refusePdeathsig executes its arguments under a seccomp filter that fails
// PR_SET_PDEATHSIG with EPERM, as that of AWS Lambda does.
func refusePdeathsig(argv []string) {
	executeUnder(argv, []unix.SockFilter{
		{Code: loadWord, K: call},
		{Code: ifEqual, K: unix.SYS_PRCTL, Jf: 3},
		{Code: loadWord, K: firstArgument},
		{Code: ifEqual, K: unix.PR_SET_PDEATHSIG, Jf: 1},
		{Code: give, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: give, K: unix.SECCOMP_RET_ALLOW},
	})
}

// refuseLaterCalls executes its arguments under a seccomp filter that fails each call after mlock2, the last of Linux 4.4, with ENOSYS.
func refuseLaterCalls(argv []string) {
	executeUnder(argv, []unix.SockFilter{
		{Code: loadWord, K: call},
		{Code: ifGreater, K: unix.SYS_MLOCK2, Jf: 1},
		{Code: give, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: give, K: unix.SECCOMP_RET_ALLOW},
	})
}

func executeUnder(argv []string, filter []unix.SockFilter) {
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread() // The filter is this thread's.
	check(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		check(errno)
	}
	execute(argv)
}

// rootless takes GID,… ARGV…. It runs ARGV as root of a user namespace with 65,537
// ids, and leaves it these outer groups, as podman --group-add keep-groups does.
func rootless(args []string) {
	var groups []int
	for gid := range strings.SplitSeq(args[0], ",") {
		groups = append(groups, number(gid))
	}
	check(syscall.Setgroups(groups))
	ids := []syscall.SysProcIDMap{{Size: 1}, {ContainerID: 1, HostID: 100000, Size: 65536}}
	cmd := exec.Command(args[1], args[2:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true}
	check(cmd.Start())
	cmd.Wait()
	os.Exit(cmd.ProcessState.ExitCode())
}
