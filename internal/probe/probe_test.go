package probe

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"tend/internal/procfile"
)

func TestAFileMustChangeAfterItsBaseline(t *testing.T) {
	target := &Check{Target: procfile.Target{File: filepath.Join(t.TempDir(), "ok")}}
	// From the second round on, the file is one that was written just now.
	for round := range 10 {
		target.Baseline()
		if err := target.Try(t.Context(), nil); err == nil {
			t.Fatalf("round %d: want a failure before the write, got a pass", round)
		}
		target.Baseline()
		if err := os.WriteFile(target.File, []byte("x"), 0o644); err != nil {
			t.Fatal(err)
		}
		if err := target.Try(t.Context(), nil); err != nil {
			t.Fatalf("round %d: want a pass after the write, got %v", round, err)
		}
	}
	if err := (&Check{Target: target.Target}).Try(t.Context(), nil); err != nil {
		t.Errorf("want a pass with no baseline, got %v", err)
	}
}

func TestAStampInWholeSecondsLastsASecond(t *testing.T) {
	if whole, fine := sameStampSpan(time.Unix(7, 0)), sameStampSpan(time.Unix(7, 1)); whole <= time.Second || fine >= time.Second {
		t.Errorf("got %v for whole seconds and %v for finer stamps, want over and under 1s", whole, fine)
	}
}

func TestHeadersReplaceTheDefaults(t *testing.T) {
	got := httpRequest(procfile.Target{Address: procfile.Address{Addr: ":80"}, HTTPPath: "/up", Headers: []string{"host: example.com", "X-A: 1", "X-A: 2"}})
	if want := "GET /up HTTP/1.1\r\nUser-Agent: tend\r\nAccept: */*\r\nConnection: close\r\nhost: example.com\r\nX-A: 1\r\nX-A: 2\r\n\r\n"; got != want {
		t.Errorf("want %q, got %q", want, got)
	}
}

func TestLocalhostReachesEitherFamily(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "[::1]"} {
		t.Run(host, func(t *testing.T) {
			server, err := net.Listen("tcp", host+":0")
			if err != nil {
				t.Skip(err)
			}
			defer server.Close()
			_, port, _ := net.SplitHostPort(server.Addr().String())
			target := procfile.Target{Address: procfile.Address{Network: "tcp", Addr: "localhost:" + port}}
			if err := (&Check{Target: target}).Try(t.Context(), nil); err != nil {
				t.Errorf("want a pass, got %v", err)
			}
		})
	}
}

func TestNotifyNamesTheSenderAndLeavesNoFile(t *testing.T) {
	messages := make(chan Message)
	address, closeSocket, err := ListenForNotify(func(m Message) { messages <- m })
	if err != nil {
		t.Fatal(err)
	}
	if err := NotifyReady(address); err != nil {
		t.Fatal(err)
	}
	if got := <-messages; got.Text != "READY=1" || int(got.UID) != os.Getuid() {
		t.Errorf("want READY=1 from uid %d, got %+v", os.Getuid(), got)
	}
	closeSocket()
	if _, err := os.Stat(address); !os.IsNotExist(err) {
		t.Errorf("want %s removed, got %v", address, err)
	}
}
