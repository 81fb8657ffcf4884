package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
)

func init() {
	modes["hold-connections"] = holdConnections
	modes["name-server"] = func(args []string) { serveName(args[0], len(args) > 1) }
	modes["serve-host"] = func(args []string) { serveHost(args[0], args[1]) }
}

// holdConnections takes ADDRESS COUNT [LINE]. It sends the line on each
// connection, and reads from none, until stdin ends.
func holdConnections(args []string) {
	var held []net.Conn
	for range number(args[1]) {
		conn := must(dial(args[0]))
		if len(args) > 2 {
			fmt.Fprintln(conn, args[2])
		}
		held = append(held, conn)
	}
	fmt.Println("holding", len(held))
	io.Copy(io.Discard, os.Stdin)
	for _, conn := range held {
		conn.Close()
	}
}

// serveName is a name server on loopback. It gives two loopback addresses for
// a name that has the label, SERVFAIL for one with "failing", and is silent about all others. With a second
// argument it is silent about IPv6 too.
func serveName(label string, dropsAAAA bool) {
	server := must(net.ListenPacket("udp4", "127.0.0.1:53"))
	for query := make([]byte, 512); ; {
		n, client, err := server.ReadFrom(query)
		check(err)
		if bytes.Contains(query[:n], []byte("failing")) {
			query[2], query[3] = 0x81, 0x82
			must(server.WriteTo(query[:n], client))
		}
		if !bytes.Contains(query[:n], []byte(label)) {
			continue
		}
		const header = 12
		end := header + bytes.IndexByte(query[header:], 0) + 5 // The question ends here.
		reply := append([]byte{query[0], query[1], 0x81, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[header:end]...)
		if wantsIPv4 := query[end-3] == 1; wantsIPv4 {
			reply[7] = 2
			for _, last := range []byte{2, 1} {
				reply = append(reply, 0xc0, header, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, last)
			}
		} else if dropsAAAA {
			continue
		}
		must(server.WriteTo(reply, client))
	}
}

// serveHost answers HTTP for one Host, and refuses others as Django does.
func serveHost(address, host string) {
	check(http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != host {
			w.WriteHeader(http.StatusBadRequest)
		}
	})))
}
