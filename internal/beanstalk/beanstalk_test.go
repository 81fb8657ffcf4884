package beanstalk

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A scripted connection gives the replies that a real server will not give on demand. The
// integration tests use the real one.
type scripted struct {
	net.Conn
	replies io.Reader
	sent    bytes.Buffer
}

func (s *scripted) Read(b []byte) (int, error)       { return s.replies.Read(b) }
func (s *scripted) Write(b []byte) (int, error)      { return s.sent.Write(b) }
func (s *scripted) SetReadDeadline(time.Time) error  { return nil }
func (s *scripted) SetWriteDeadline(time.Time) error { return nil }

func script(replies string) (*Conn, *scripted) {
	s := &scripted{replies: strings.NewReader(replies)}
	return New(s, time.Second), s
}

func into(w io.Writer) func(int64) io.Writer { return func(int64) io.Writer { return w } }

func stats(yaml string) string { return "OK " + strconv.Itoa(len(yaml)) + "\r\n" + yaml + "\r\n" }

var reserved = "RESERVED 7 4\r\na\r\nb\r\n" + stats("---\nid: 7\ntube: \"mail\"\npri: 4294967295\nttr: 9\ntime-left: -1\nreserves: 2\n")

func TestReserveReadsQuotedTubes(t *testing.T) {
	c, _ := script(reserved)
	var body bytes.Buffer
	job, err := c.Reserve(time.Second, into(&body))
	if err != nil || *job != (Job{ID: 7, Tube: "mail", Priority: 4294967295, TTR: 9 * time.Second, Reserves: 2, Size: 4}) || body.String() != "a\r\nb" {
		t.Fatalf("got %+v, %q, %v", job, body.String(), err)
	}
}

func TestBadRepliesToReserve(t *testing.T) {
	for replies, want := range map[string]string{
		"RESERVED 1 1073741825\r\n":               "limit",
		"RESERVED 1 -1\r\n":                       "limit",
		"RESERVED x 1\r\n":                        "unexpected",
		"RESERVED 1 5\r\nab":                      "closed",
		"RESERVED 1 1\r\nabc\r\n":                 "more data",
		"RESERVED 1 0\r\n\r\nOK 99999\r\n":        "limit",
		"RESERVED 1 0\r\n\r\n" + stats("---\n"):   "lack",
		"RESERVED 1 0\r\n\r\nNOT_FOUND\r\n":       "NOT_FOUND",
		"INTERNAL_ERROR\r\n":                      "INTERNAL_ERROR",
		strings.Repeat("OUT_OF_MEMORY\r\n", 3):    "OUT_OF_MEMORY",
		"HTTP/1.1 400 Bad Request\r\n":            "is this beanstalkd",
		strings.Repeat("x", 1<<20) + "TIMED_OUT.": "unexpected",
	} {
		c, _ := script(replies)
		if _, err := c.Reserve(0, into(io.Discard)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", replies, err, want)
		}
	}
}

func TestActions(t *testing.T) {
	c, server := script("OUT_OF_MEMORY\r\nDELETED\r\nBURIED\r\nRELEASED\r\nBURIED\r\n")
	job := &Job{ID: 7, Priority: 30}
	got := [...]error{c.Settle(job, Verdict{Action: Delete}), c.Settle(job, Verdict{Release, 100 * time.Millisecond}), c.Settle(job, Verdict{Release, 0}), c.Settle(job, Verdict{Action: Bury})}
	if got != [...]error{nil, Buried, nil, nil} {
		t.Errorf("got %v", got)
	}
	if want := "delete 7\r\ndelete 7\r\nrelease 7 30 1\r\nrelease 7 30 0\r\nbury 7 30\r\n"; server.sent.String() != want {
		t.Errorf("sent %q, want %q", server.sent.String(), want)
	}
}

func TestSkippedBodyIsFetchedLater(t *testing.T) {
	c, server := script(reserved + "TOUCHED\r\nFOUND 7 4\r\na\r\nb\r\n")
	var announced int64
	job, err := c.Reserve(0, func(size int64) io.Writer { announced = size; return nil })
	if err != nil || announced != 4 {
		t.Fatalf("want a size of 4, got %d, %v", announced, err)
	}
	var body bytes.Buffer
	if err := errors.Join(c.Touch(job), c.Fetch(job, &body)); err != nil || body.String() != "a\r\nb" {
		t.Errorf("want the body, got %q, %v after sending %q", body.String(), err, server.sent.String())
	}
}

func TestPutSendsTheWholeBodyAtEachTry(t *testing.T) {
	c, server := script("USING t\r\nOUT_OF_MEMORY\r\nINSERTED 9\r\n")
	body := strings.Repeat("0123456", 32<<10/3)
	id, err := c.Put("t", io.NewSectionReader(strings.NewReader(body), 0, int64(len(body))), 1, 0, time.Second)
	want := "use t\r\n" + strings.Repeat("put 1 0 1 "+strconv.Itoa(len(body))+"\r\n"+body+"\r\n", 2)
	if id != "9" || err != nil || server.sent.String() != want {
		t.Errorf("want id 9 after %d bytes, got %q, %v after %d", len(want), id, err, server.sent.Len())
	}
}

func TestPutOfAFileThatShrankIsLeftUnfinished(t *testing.T) {
	c, server := script("USING t\r\nINSERTED 9\r\n")
	_, err := c.Put("t", io.NewSectionReader(strings.NewReader("ab"), 0, 4), 1, 0, time.Second)
	if want := "use t\r\nput 1 0 1 4\r\nab"; err == nil || server.sent.String() != want {
		t.Errorf("want an error after %q, got %v after %q", want, err, server.sent.String())
	}
}

func TestSilenceIsAnError(t *testing.T) {
	ours, theirs := net.Pipe()
	defer ours.Close()
	go io.Copy(io.Discard, theirs)
	_, err := New(ours, time.Millisecond).Reserve(0, into(io.Discard))
	if timeout, ok := err.(net.Error); !ok || !timeout.Timeout() {
		t.Fatalf("got %v", err)
	}
}

func FuzzReplies(f *testing.F) {
	f.Add(reserved)
	f.Add("TIMED_OUT\r\n")
	f.Fuzz(func(t *testing.T, replies string) {
		c, _ := script(strings.ReplaceAll(replies, "OUT_OF_MEMORY", "")) // An OUT_OF_MEMORY reply would make the client sleep.
		var body bytes.Buffer
		job, err := c.Reserve(0, into(&body))
		if err == nil && job != nil && (job.TTR <= 0 || CheckTube(job.Tube) != nil) {
			t.Fatalf("accepted %+v", job)
		}
	})
}
