package control

import (
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"tend/internal/sock"
)

// roundTrip returns a response as a client would read it.
func roundTrip(t *testing.T, sent Response) (got Response) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	server := sock.NewFile(ends[0])
	client := sock.NewFile(ends[1])
	defer client.Close()
	go func() {
		writeResponse(server, sent)
		server.Close()
	}()
	line, err := io.ReadAll(client)
	if err != nil || strings.IndexByte(string(line), '\n') != len(line)-1 || json.Unmarshal(line, &got) != nil {
		t.Fatalf("want one line of JSON, got %.200q, %v", line, err)
	}
	return got
}

func TestAReportIsOneLine(t *testing.T) {
	for _, count := range []int{0, 1, 4096} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			sent := Response{Note: `"instances":[`, Report: &Report{Name: `"instances":[]`, Instances: make([]InstanceReport, count)}}
			for i := range count {
				sent.Report.Instances[i] = InstanceReport{PID: i, Detail: "a\nb"}
			}
			if got := roundTrip(t, sent); !reflect.DeepEqual(got, sent) {
				t.Errorf("want %.200v, got %.200v", fmt.Sprint(sent.Report), fmt.Sprint(got.Report))
			}
		})
	}
}

func TestALongErrorKeepsWholeLines(t *testing.T) {
	got := roundTrip(t, Response{Error: strings.Repeat("1234567\n", 4999) + "1234567"}).Error
	if want := strings.Repeat("1234567\n", 4096) + "and 904 more lines"; got != want {
		t.Errorf("want %d bytes that end in %q, got %d that end in %q", len(want), want[len(want)-30:], len(got), got[len(got)-30:])
	}
}

func TestChoose(t *testing.T) {
	const stranger = 1<<31 - 2
	own := &Remote{Name: "own", PID: 7}
	first := &Remote{Name: "first", PID: 1, uid: stranger}
	other := &Remote{Name: "own", PID: 8, uid: stranger}
	refused := &Remote{Name: "refused", PID: 1, connectErr: errUntrusted}
	for name, c := range map[string]struct {
		tends []*Remote
		name  string
		want  *Remote
	}{
		"PID 1 of any user":              {[]*Remote{own, first}, "", first},
		"a name over PID 1":              {[]*Remote{own, first}, "own", own},
		"root's over another user's":     {[]*Remote{other, own}, "", own},
		"root's, of two with one name":   {[]*Remote{other, own}, "own", own},
		"one that may be used":           {[]*Remote{refused, own}, "", own},
		"the only one, though it is not": {[]*Remote{refused}, "", refused},
		"neither of two equals":          {[]*Remote{own, {Name: "two", PID: 9}}, "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := choose(c.tends, c.name); got != c.want || (err == nil) != (c.want != nil) {
				t.Errorf("want %+v, got %+v, %v", c.want, got, err)
			}
		})
	}
}
