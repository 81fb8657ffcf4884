package sock

import (
	"cmp"
	"encoding/binary"
	"net"
	"net/netip"
	"reflect"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"tend/internal/raw"
)

func splitHostPort(hostPort string) (string, uint16, error) {
	host, portText, err := net.SplitHostPort(hostPort)
	if err != nil {
		return "", 0, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	return host, uint16(port), err
}

// addressesOf returns the addresses of a host that needs no lookup: an IP address, localhost, or "",
// which stands for localhost. For any other host it returns nil. localhost is built in, as a scratch
// image may have no /etc/hosts.
func addressesOf(host string) []netip.Addr {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip.Unmap()}
	}
	if host == "" || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost") {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	return nil
}

func isConnectedToItself(fd int) bool {
	own, _ := unix.Getsockname(fd)
	peer, _ := unix.Getpeername(fd)
	return reflect.DeepEqual(own, peer)
}

func familyOf(ip netip.Addr) int {
	if ip.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// callWithAddress makes a raw bind or connect.
func callWithAddress(call uintptr, fd int, address netip.AddrPort) (err error) {
	ip := address.Addr()
	// The kernel takes the port in network byte order.
	port := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, address.Port()))
	if ip.Is4() {
		v4 := unix.RawSockaddrInet4{Family: unix.AF_INET, Port: port, Addr: ip.As4()}
		return raw.CallWithAddress(call, fd, &v4)
	}
	v6 := unix.RawSockaddrInet6{Family: unix.AF_INET6, Port: port, Addr: ip.As16()}
	if v6.Scope_id, err = zoneIndex(fd, ip.Zone()); err != nil {
		return err
	}
	return raw.CallWithAddress(call, fd, &v6)
}

// zoneIndex returns the number of the interface in an address like fe80::1%eth0.
func zoneIndex(fd int, zone string) (uint32, error) {
	if index, err := strconv.ParseUint(cmp.Or(zone, "0"), 10, 32); err == nil {
		return uint32(index), nil
	}
	request, err := unix.NewIfreq(zone)
	if err != nil {
		return 0, err
	}
	err = raw.Ioctl(fd, unix.SIOCGIFINDEX, request)
	return request.Uint32(), err
}
