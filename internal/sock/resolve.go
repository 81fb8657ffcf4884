package sock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"tend/internal/threads"
)

// ErrNameServer is wrapped by the error for a name server that is silent or fails. Such an error
// says nothing about the host that was looked up.
var ErrNameServer = errors.New("the name server")

var errSilentServer = fmt.Errorf("%w does not answer", ErrNameServer)

// freshAnswerWait is how long a caller waits for a new lookup of a host before it uses the addresses
// from the previous lookup. It is less than the shortest timeout of a probe, so that a slow name
// server does not make a probe time out.
const freshAnswerWait = 50 * time.Millisecond

// A hostLookup finds the addresses of one host. All who ask for that host while it runs share it.
//
// Package net's resolver makes system calls that are not raw before and after it asks a name server:
// it reads /etc/hosts, and opens sockets to sort the answers. So a lookup reserves a thread with
// threads.Borrow. It gives the thread back while it waits for a name server, as that wait is in Go's
// poller and needs none.
type hostLookup struct {
	previous []netip.Addr // The host's previous lookup found these.

	done chan struct{}
	ips  []netip.Addr
	err  error

	mu       sync.Mutex
	queries  int
	failure  error  // failure describes the last error that a name server answered with.
	giveBack func() // giveBack returns the borrowed thread. The lookup has one only while queries is 0.
}

var (
	// borrowing is held by the lookup that has borrowed a thread, so that all lookups together never
	// take more than one.
	borrowing sync.Mutex

	lookups   = map[string]*hostLookup{} // lookups holds the latest lookup of each host.
	lookupsMu sync.Mutex
)

// lookUp returns at least one address of a host, or an error. Each call starts a lookup or joins the
// one in progress. If that takes longer than freshAnswerWait, and the host's previous lookup
// succeeded, lookUp returns the previous addresses. When ctx ends lookUp returns, but the lookup goes
// on until the timeouts of resolv.conf, so that its answer can serve a later call.
func lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	l := joinLookup(host)
	var slow <-chan time.Time
	if l.previous != nil {
		slow = time.After(freshAnswerWait)
	}
	select {
	case <-l.done:
		return l.ips, l.err
	case <-slow:
		return l.previous, nil
	case <-ctx.Done():
		return nil, errSilentServer
	}
}

// joinLookup returns the lookup that is in progress for a host, or starts one.
func joinLookup(host string) *hostLookup {
	lookupsMu.Lock()
	defer lookupsMu.Unlock()
	l := &hostLookup{done: make(chan struct{})}
	if last := lookups[host]; last != nil {
		select {
		case <-last.done:
			l.previous = last.ips
		default:
			return last
		}
	}
	lookups[host] = l
	go l.run(host)
	return l
}

// run looks host up, stores the result in l and closes l.done. It uses LookupHost because that,
// unlike LookupIP and its like, stays on the calling goroutine. It replaces the resolver's errors
// with its own, as they show the host's name, which may be a variable's value.
func (l *hostLookup) run(host string) {
	defer close(l.done)
	l.borrow()
	defer l.release()
	found, err := (&net.Resolver{PreferGo: true, Dial: l.query}).LookupHost(context.Background(), host)
	for _, text := range found {
		l.ips = append(l.ips, addressesOf(text)...)
	}
	if dns, ok := err.(*net.DNSError); ok && !dns.IsNotFound {
		l.err = cmp.Or(l.failure, errSilentServer)
	} else if l.ips == nil {
		l.err = errors.New("no such host")
	}
}

func (l *hostLookup) borrow() {
	borrowing.Lock()
	l.giveBack = threads.Borrow()
}

func (l *hostLookup) release() {
	l.giveBack()
	borrowing.Unlock()
}

// query is the resolver's Dial. It connects to a name server, and gives back the borrowed thread
// until the lookup's last connection is closed.
func (l *hostLookup) query(ctx context.Context, network, server string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(server)
	if err != nil {
		return nil, err
	}
	l.count(+1)
	f, err := connectIP(ctx, to, socketKinds[network])
	switch {
	case err != nil:
		l.count(-1)
		return nil, err
	case network == "udp":
		return packetQuery{streamQuery{f, l}}, nil
	}
	return streamQuery{f, l}, nil
}

// count adds change to the number of open queries to name servers. It gives the borrowed thread back
// when the first query begins, and borrows one again, which may wait, when the last has ended.
func (l *hostLookup) count(change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.queries == 0 {
		l.release()
	}
	l.queries += change
	if l.queries == 0 {
		l.borrow()
	}
}

type streamQuery struct {
	*File
	lookup *hostLookup
}

func (q streamQuery) Close() error {
	err := q.File.Close()
	if err == nil { // Only the first Close succeeds.
		q.lookup.count(-1)
	}
	return err
}

// A packetQuery implements net.PacketConn, by which the resolver tells UDP from TCP. The resolver
// never calls its ReadFrom or WriteTo.
type packetQuery struct{ streamQuery }

// failureNames names the response codes of RFC 1035, apart from success and NXDOMAIN.
var failureNames = map[byte]string{1: "FORMERR", 2: "SERVFAIL", 4: "NOTIMP", 5: "REFUSED"}

// Read reads a name server's answer. If the answer's response code is an error, such as SERVFAIL,
// Read records it in the lookup's failure, as the resolver does not say which code it got.
func (q packetQuery) Read(answer []byte) (int, error) {
	n, err := q.File.Read(answer)
	if n < 4 {
		return n, err
	}
	if name := failureNames[answer[3]&0xf]; name != "" {
		q.lookup.mu.Lock()
		defer q.lookup.mu.Unlock()
		q.lookup.failure = fmt.Errorf("%w answers %s", ErrNameServer, name)
	}
	return n, err
}

func (packetQuery) ReadFrom([]byte) (int, net.Addr, error) { return 0, nil, errors.ErrUnsupported }
func (packetQuery) WriteTo([]byte, net.Addr) (int, error)  { return 0, errors.ErrUnsupported }
