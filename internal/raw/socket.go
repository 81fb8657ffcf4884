package raw

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Send writes to a socket without blocking, whatever its flags are, and raises no SIGPIPE.
func Send(fd int, b []byte) (int, error) {
	return result(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0))
}

// Receive reads a datagram from a socket that has SO_PASSCRED. The sender's pid
// is 0 if this PID namespace cannot see it. The control buffer has room only for the credentials, so
// the kernel discards any descriptors that were sent along.
func Receive(fd int, b []byte) (n int, sender unix.Ucred, err error) {
	var control struct {
		header unix.Cmsghdr
		sender unix.Ucred
	}
	data := unix.Iovec{Base: unsafe.SliceData(b)}
	data.SetLen(len(b))
	message := unix.Msghdr{Iov: &data, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&control))}
	message.SetControllen(unix.CmsgLen(unix.SizeofUcred))
	n, err = result(unix.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC))
	if control.header.Type == unix.SCM_CREDENTIALS {
		sender = control.sender
	}
	return n, sender, err
}

// Accept takes a connection from a non-blocking listener, and makes it
// non-blocking too, with O_CLOEXEC.
func Accept(fd int) (int, error) {
	return result(unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(fd), 0, 0, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0))
}

// CloseWrite tells the other end of a socket that nothing more will come.
func CloseWrite(fd int) error {
	return errorOf(unix.RawSyscall(unix.SYS_SHUTDOWN, uintptr(fd), unix.SHUT_WR, 0))
}

// SetOption sets a socket's option whose value is a number.
func SetOption(fd, level, option int, value int32) error {
	return errorOf(unix.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(fd), uintptr(level), uintptr(option), uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value), 0))
}

// Peer returns what the kernel says of the process at the other end of a Unix
// socket. Its pid is 0 if this PID namespace cannot see it.
func Peer(fd int) (peer unix.Ucred, err error) {
	size := uint32(unsafe.Sizeof(peer))
	err = errorOf(unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_PEERCRED, uintptr(unsafe.Pointer(&peer)), uintptr(unsafe.Pointer(&size)), 0))
	return peer, err
}

// CallWithAddress makes the system call with the number call, which must be bind, or connect on a
// non-blocking socket. address is a unix.RawSockaddrInet4 or a unix.RawSockaddrInet6.
func CallWithAddress[T any](call uintptr, fd int, address *T) error {
	return errorOf(unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(address)), unsafe.Sizeof(*address)))
}
