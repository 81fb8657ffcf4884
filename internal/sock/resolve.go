package sock

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"tend/internal/threads"
)

var errNameServer = errors.New("the name server does not answer")

// A lookup finds the addresses of one host, for all who ask meanwhile.
//
// Package net's resolver makes ordinary calls before and after it asks a name
// server: it reads /etc/hosts, and opens sockets to sort the answers. So a
// lookup holds a lease, except while a query is out, which is on a File.
type lookup struct {
	done chan struct{}
	ips  []netip.Addr
	err  error

	mu      sync.Mutex
	queries int
	lease   threads.Lease // held while there are no queries
}

var lookups = struct {
	sync.Mutex
	byHost map[string]*lookup
}{byHost: map[string]*lookup{}}

// lookUp returns a host's addresses, at least one. The lookup outlives ctx,
// until the timeouts of resolv.conf.
func lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	lookups.Lock()
	l := lookups.byHost[host]
	if l == nil {
		l = &lookup{done: make(chan struct{})}
		lookups.byHost[host] = l
		go l.run(host)
	}
	lookups.Unlock()
	select {
	case <-l.done:
		return l.ips, l.err
	case <-ctx.Done():
		return nil, errNameServer
	}
}

func (l *lookup) run(host string) {
	l.acquire()
	l.ips, l.err = resolve(host, l.query)
	l.lease.Release()
	lookups.Lock()
	delete(lookups.byHost, host)
	lookups.Unlock()
	close(l.done)
}

// acquire takes the one lease that all lookups share. It is only held, as
// Lease.Run would tie a thread to this goroutine while it waits for an answer.
func (l *lookup) acquire() {
	l.lease, _ = threads.Acquire(context.Background(), "name lookups") // fails only if the context ends
}

// query connects to a name server, and gives up the lease until the last such
// connection is closed.
func (l *lookup) query(ctx context.Context, network, server string) (net.Conn, error) {
	l.mu.Lock()
	if l.queries++; l.queries == 1 {
		l.lease.Release()
	}
	l.mu.Unlock()
	return dialNameServer(ctx, network, server, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.queries--; l.queries == 0 {
			l.acquire()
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
