package probe

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"tend/internal/procfile"
)

// httpRequest returns a GET, in which the target's headers replace any defaults of the same name.
func httpRequest(target procfile.Target) string {
	host := strings.TrimSuffix(target.Address.Addr, ":80")
	if host == "" || host[0] == ':' {
		host = "localhost" + host
	}
	defaults := []string{"Host: " + host, "User-Agent: tend", "Accept: */*", "Connection: close"}
	for _, header := range target.Headers {
		name, _, _ := strings.Cut(header, ":")
		defaults = slices.DeleteFunc(defaults, func(other string) bool {
			otherName, _, _ := strings.Cut(other, ":")
			return strings.EqualFold(name, otherName)
		})
	}
	return "GET " + target.HTTPPath + " HTTP/1.1\r\n" + strings.Join(append(defaults, target.Headers...), "\r\n") + "\r\n\r\n"
}

// httpGet sends a GET, and returns an error unless the reply's status is below 400, or below 500 if
// target.AnyPage is set. A probe needs no more of HTTP than this, and net/http would double the size
// of the binary.
func httpGet(conn net.Conn, target procfile.Target) error {
	if _, err := io.WriteString(conn, httpRequest(target)); err != nil {
		return err
	}
	reply := io.LimitReader(conn, 1<<20)
	lines := bufio.NewScanner(reply)
	informational := false // informational is set once a 1xx reply has come.
	for lines.Scan() {
		version, rest, _ := strings.Cut(lines.Text(), " ")
		code, _ := strconv.Atoi(rest[:min(len(rest), 3)])
		isStatus := strings.HasPrefix(version, "HTTP/1.") && code >= 100
		if !isStatus && !informational {
			return errors.New("the reply is not HTTP")
		}
		if !isStatus || code < 200 { // Skip a 1xx reply and its headers.
			informational = true
			continue
		}
		// Read the rest of the reply, for up to drainTimeout, as hanging up in the middle would put a
		// broken pipe in the server's log.
		conn.SetReadDeadline(time.Now().Add(drainTimeout))
		io.Copy(io.Discard, reply)
		if code >= 500 || code >= 400 && !target.AnyPage {
			return fmt.Errorf("status %d", code)
		}
		return nil
	}
	if lines.Err() != nil {
		return lines.Err()
	}
	return errors.New("the connection was closed with no reply")
}
