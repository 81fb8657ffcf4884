package sock

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
	"tend/internal/threads"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func pair(t *testing.T) (a, b *File) {
	ends := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
	a, b = NewFile(ends[0]), NewFile(ends[1])
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

func TestWritesWaitForTheReader(t *testing.T) {
	a, b := pair(t)
	want := bytes.Repeat([]byte("0123456"), 1<<20)
	go func() {
		a.Write(want)
		a.CloseWrite()
	}()
	if got, err := io.ReadAll(b); err != nil || !bytes.Equal(got, want) {
		t.Errorf("want %d bytes, got %d, %v", len(want), len(got), err)
	}
}

func TestAReadThatHasBegunCanBeEnded(t *testing.T) {
	for want, end := range map[error]func(f *File){
		net.ErrClosed:          func(f *File) { f.Close() },
		os.ErrDeadlineExceeded: func(f *File) { f.SetReadDeadline(time.Now().Add(time.Millisecond)) },
	} {
		t.Run(want.Error(), func(t *testing.T) {
			f, _ := pair(t)
			time.AfterFunc(5*time.Millisecond, func() { end(f) })
			if _, got := f.Read(make([]byte, 1)); got != want {
				t.Errorf("want %v, got %v", want, got)
			}
		})
	}
}

func TestASilentNameServerHoldsNoThread(t *testing.T) {
	server := must(net.ListenPacket("udp4", "127.0.0.1:0"))
	defer server.Close()
	threadIsFree := func() bool {
		free := borrowing.TryLock()
		if free {
			borrowing.Unlock()
		}
		return free
	}
	l := &hostLookup{}
	l.borrow()
	a := must(l.query(t.Context(), "udp", server.LocalAddr().String()))
	aaaa := must(l.query(t.Context(), "udp", server.LocalAddr().String()))
	a.Close()
	if !threadIsFree() {
		t.Error("want the thread free while a query is out, got it held")
	}
	aaaa.Close()
	if threadIsFree() {
		t.Error("want the thread held after the last query, got it free")
	}
	l.release()
}

func TestConnectGivesUpWhileOtherOwnersHoldEveryThread(t *testing.T) {
	for _, owner := range []string{"a", "b", "c"} {
		defer must(threads.Acquire(t.Context(), owner)).Release()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	_, err := Connect(ctx, "late", procfile.Address{Network: "unix", Addr: "s"})
	if err != threads.ErrNoThread {
		t.Errorf("want %v, got %v", threads.ErrNoThread, err)
	}
}

func TestListenKeepsTheFamily(t *testing.T) {
	for address, want := range map[string]int{"0.0.0.0:0": unix.AF_INET, "127.0.0.1:0": unix.AF_INET, "localhost:0": unix.AF_INET} {
		t.Run(address, func(t *testing.T) {
			fd := must(Listen(procfile.Address{Network: "tcp", Addr: address}))
			defer unix.Close(fd)
			if got := must(unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)); got != want {
				t.Errorf("want family %d, got %d", want, got)
			}
		})
	}
}

func TestSocketFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	defer unix.Umask(unix.Umask(0o027))
	expectMode := func(path string, want os.FileMode) {
		t.Helper()
		if got := must(os.Stat(path)).Mode().Perm(); got != want {
			t.Errorf("%s: want mode %o, got %o", path, want, got)
		}
	}
	live := must(ListenPrivately("s"))
	expectMode("s", 0o600)
	address := procfile.Address{Network: "unix", Addr: "s"}
	if _, err := Listen(address); err != unix.EADDRINUSE {
		t.Errorf("want a live socket left alone, got %v", err)
	}
	live.Close()
	defer unix.Close(must(Listen(address)))
	expectMode("s", 0o666)

	if err := os.Symlink("s", "link"); err != nil {
		t.Fatal(err)
	}
	if err := chmodSocket("link", 0o777); err != unix.ENOTSOCK {
		t.Errorf("want a link refused, got %v", err)
	}
	expectMode("s", 0o666)
}
