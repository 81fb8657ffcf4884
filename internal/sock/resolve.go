package sock

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/threads"
)

// NotTried is the error of a try that never got as far as its target, for a
// reason that says nothing of that.
type NotTried string

func (e NotTried) Error() string { return string(e) }

const errNameServer NotTried = "the name server does not answer"

// promptAnswer is less than the shortest time that a probe has for a try.
const promptAnswer = 50 * time.Millisecond

// A lookup finds the addresses of one host, for all who ask meanwhile.
//
// Package net's resolver makes ordinary calls before and after it asks a name
// server: it reads /etc/hosts, and opens sockets to sort the answers. So a
// lookup borrows a thread, except while a query is out, which is on a File.
type lookup struct {
	earlier []netip.Addr // what the last lookup of the host found

	done chan struct{}
	ips  []netip.Addr
	err  error

	mu       sync.Mutex
	queries  int
	giveBack func() // the thread, which it has while there are no queries
}

var (
	// borrowing is held along with the thread, so that all lookups need only one.
	borrowing sync.Mutex

	lookups = struct {
		sync.Mutex
		byHost map[string]*lookup // the latest
	}{byHost: map[string]*lookup{}}
)

// lookUp returns a host's addresses, at least one. The lookup outlives ctx, until
// the timeouts of resolv.conf. So that a slow answer is not lost, the next caller
// makes do with it, if its own does not come promptly.
func lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	l := joinLookup(host)
	var slow <-chan time.Time
	if l.earlier != nil {
		slow = time.After(promptAnswer)
	}
	select {
	case <-l.done:
		return l.ips, Cause(l.err)
	case <-slow:
		return l.earlier, nil
	case <-ctx.Done():
		return nil, errNameServer
	}
}

// joinLookup returns the lookup of a host that is under way, or else a new one.
func joinLookup(host string) *lookup {
	lookups.Lock()
	defer lookups.Unlock()
	l := &lookup{done: make(chan struct{})}
	if last := lookups.byHost[host]; last != nil {
		select {
		case <-last.done:
			l.earlier = last.ips
		default:
			return last
		}
	}
	lookups.byHost[host] = l
	go func() {
		l.borrow()
		l.ips, l.err = resolve(host, l.query)
		l.release()
		close(l.done)
	}()
	return l
}

func (l *lookup) borrow() {
	borrowing.Lock()
	l.giveBack = threads.Borrow()
}

func (l *lookup) release() {
	l.giveBack()
	borrowing.Unlock()
}

// query connects to a name server, and gives up the thread until the last such
// connection is closed.
func (l *lookup) query(ctx context.Context, network, server string) (net.Conn, error) {
	l.mu.Lock()
	if l.queries++; l.queries == 1 {
		l.release()
	}
	l.mu.Unlock()
	return dialNameServer(ctx, network, server, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.queries--; l.queries == 0 {
			l.borrow()
		}
	})
}

// resolve runs package net's resolver on the calling goroutine, as only
// LookupHost does.
func resolve(host string, dial func(ctx context.Context, network, server string) (net.Conn, error)) (ips []netip.Addr, err error) {
	found, err := (&net.Resolver{PreferGo: true, Dial: dial}).LookupHost(context.Background(), host)
	for _, text := range found {
		ips = append(ips, addressesOf(text)...)
	}
	if err == nil && len(ips) == 0 {
		err = &net.DNSError{IsNotFound: true}
	}
	return ips, err
}

// dialNameServer calls ended once, when it fails or its connection is closed.
func dialNameServer(ctx context.Context, network, server string, ended func()) (net.Conn, error) {
	kind := unix.SOCK_STREAM
	if network == "udp" {
		kind = unix.SOCK_DGRAM
	}
	var f *File
	to, err := netip.ParseAddrPort(server)
	if err == nil {
		f, err = connectIP(ctx, to, kind, never)
	}
	if err != nil {
		ended()
		return nil, err
	}
	conn := streamQuery{f, sync.OnceFunc(ended)}
	if kind == unix.SOCK_DGRAM {
		return packetQuery{conn}, nil
	}
	return conn, nil
}

type streamQuery struct {
	*File
	ended func()
}

func (q streamQuery) Close() error {
	defer q.ended()
	return q.File.Close()
}

// A packetQuery is a net.PacketConn, by which the resolver knows UDP from TCP.
type packetQuery struct{ streamQuery }

func (q packetQuery) ReadFrom(b []byte) (int, net.Addr, error) {
	n, err := q.Read(b)
	return n, nil, err
}

func (q packetQuery) WriteTo(b []byte, _ net.Addr) (int, error) { return q.Write(b) }
