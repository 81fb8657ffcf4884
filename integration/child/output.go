package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	modes["syslog"] = sendToSyslog
	modes["syslog-flood"] = func(args []string) { floodSyslog(number(args[0])) }
	modes["syslogd"] = serveSyslog
	modes["detach"] = detach
	modes["terminal"] = describeTerminal
}

// sendToSyslog sends each argument, with Go's escapes, as one message. At "stay" it stays.
func sendToSyslog(messages []string) {
	conn := must(net.Dial("unixgram", "/dev/log"))
	for _, message := range messages {
		if message == "stay" {
			time.Sleep(time.Hour)
		}
		must(conn.Write([]byte(must(strconv.Unquote(`"` + message + `"`)))))
	}
}

// floodSyslog sends the lines of flood, one message each.
func floodSyslog(lines int) {
	conn := must(net.Dial("unixgram", "/dev/log"))
	for i := range lines {
		must(fmt.Fprintf(conn, "<14>%s %d %s", os.Getenv("PS"), i, strings.Repeat("x", i%200)))
	}
}

// serveSyslog binds /dev/log, runs its arguments, and prints what it receives.
func serveSyslog(argv []string) {
	conn := must(net.ListenPacket("unixgram", "/dev/log"))
	go func() {
		for message := make([]byte, 1024); ; {
			n, _, err := conn.ReadFrom(message)
			check(err)
			fmt.Printf("syslogd got %s\n", message[:n])
		}
	}()
	detach(argv)
}

// detach runs its arguments in a session of their own, and waits.
func detach(argv []string) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Setsid: true}
	check(cmd.Run())
}

// describeTerminal prints the size of the terminal behind each name for it.
func describeTerminal([]string) {
	for _, path := range []string{"/dev/stdin", "/dev/stdout", "/dev/stderr"} {
		file := must(os.OpenFile(path, os.O_RDWR, 0))
		size := must(unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ))
		fmt.Fprintf(file, "%s is a %dx%d %s for %d\n", path, size.Col, size.Row, os.Getenv("TERM"), os.Getuid())
	}
}
