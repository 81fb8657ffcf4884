// Child is the static program that the integration tests run under tend. Its
// first argument says what to be.
package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "child:", err)
		os.Exit(99)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func number(text string) int { return must(strconv.Atoi(text)) }

func execute(argv []string) { check(syscall.Exec(must(exec.LookPath(argv[0])), argv, os.Environ())) }

func main() {
	switch args := os.Args[2:]; os.Args[1] {
	case "enter": // a new namespace: mount its /proc, and become its PID 1
		check(syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
		check(syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, ""))
		execute(args)
	case "as": // UID ARGV…
		check(syscall.Setgid(number(args[0])))
		check(syscall.Setuid(number(args[0])))
		execute(args[1:])
	case "exit": // STATUS
		os.Exit(number(args[0]))
	case "cat":
		fmt.Println("reading")
		io.Copy(os.Stdout, os.Stdin)
	case "signals":
		reportSignals()
	case "whoami":
		for _, path := range []string{"/dev/stdout", "/dev/stderr"} {
			fmt.Fprintln(must(os.OpenFile(path, os.O_WRONLY, 0)), path, os.Getuid(), os.Getgid(), must(os.Getgroups()), os.Getenv("HOME"), os.Getenv("USER"))
		}
	case "orphans": // N
		for range number(args[0]) {
			// CLONE_PARENT leaves each to tend, as the death of its parent would.
			must(syscall.ForkExec("/bin/true", []string{"true"}, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Cloneflags: syscall.CLONE_PARENT}}))
		}
	case "flood": // LINES
		flood(number(args[0]))
	case "storm": // N
		for i := range number(args[0]) {
			check(syscall.Kill(1, []syscall.Signal{syscall.SIGHUP, syscall.SIGCHLD, syscall.SIGUSR1, syscall.SIGABRT, syscall.SIGPIPE, 40}[i%6]))
		}
		check(syscall.Kill(1, syscall.SIGTERM))
	case "hog-pids":
		hogPIDs()
	case "hog-memory":
		for hoard := [][]byte{}; len(hoard) < 200; {
			hoard = append(hoard, bytes.Repeat([]byte{1}, 1<<20))
		}
	case "send": // SOCKET: stdin to it, and its answer to stdout
		conn := must(net.Dial("unix", args[0]))
		fmt.Println("connected")
		go io.Copy(conn, os.Stdin)
		io.Copy(os.Stdout, conn)
	case "notify": // MESSAGE
		notify(args[0])
	case "serve": // FILE
		serve(args[0])
	}
}

// reportSignals prints each signal, and ends at TERM.
func reportSignals() {
	signals := make(chan os.Signal, 100)
	signal.Notify(signals)
	fmt.Println("listening")
	for sig := range signals {
		if sig != syscall.SIGURG {
			fmt.Printf("signal %d\n", sig)
		}
		if sig == syscall.SIGTERM {
			return
		}
	}
}

// flood writes numbered lines, in writes that end anywhere.
func flood(lines int) {
	var text []byte
	r := rand.New(rand.NewPCG(uint64(number(os.Getenv("TEND_INSTANCE"))), 0))
	for i := range lines {
		text = fmt.Appendf(text, "%s %d %s\n", os.Getenv("PS"), i, strings.Repeat("x", i%200))
	}
	for len(text) > 0 {
		text = text[must(os.Stdout.Write(text[:min(1+r.IntN(100000)>>r.IntN(12), len(text))])):]
	}
}

// hogPIDs takes every pid that comes free, until it gets HUP.
func hogPIDs() {
	release := make(chan os.Signal, 1)
	signal.Notify(release, syscall.SIGHUP)
	for full := false; len(release) == 0; {
		// What has exited and is not waited for holds a pid, and no thread.
		_, err := syscall.ForkExec(os.Args[0], []string{"child", "exit", "0"}, &syscall.ProcAttr{})
		if err != nil && !full {
			full = true
			fmt.Println("full")
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func notify(message string) {
	must(must(net.Dial("unixgram", os.Getenv("NOTIFY_SOCKET"))).Write([]byte(message)))
}

// serve answers HTTP with the text of a file, on $PORT or on a socket from tend.
// The text "broken" fails its start, and "sick" its requests.
func serve(file string) {
	if string(must(os.ReadFile(file))) == "broken" {
		os.Exit(3)
	}
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	var listener net.Listener
	if os.Getenv("LISTEN_FDS") == "1" && os.Getenv("LISTEN_PID") == strconv.Itoa(os.Getpid()) {
		listener = must(net.FileListener(os.NewFile(3, "listener")))
	} else {
		listener = must(net.Listen("tcp", "127.0.0.1:"+os.Getenv("PORT")))
	}
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if text, _ := os.ReadFile(file); string(text) == "sick" {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			w.Write(text)
		}
	}))
	if os.Getenv("NOTIFY_SOCKET") != "" {
		notify("READY=1")
	}
	<-ctx.Done()
}
