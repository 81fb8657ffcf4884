package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const lineSize = 80

// writeLines is the child. It takes COUNT BLOCK, and writes COUNT lines, BLOCK bytes at a time.
func writeLines(args []string) {
	count, block := must(strconv.Atoi(args[0])), must(strconv.Atoi(args[1]))
	text := bytes.Repeat([]byte(strings.Repeat("x", lineSize-1)+"\n"), block/lineSize+2)
	for at, total := 0, count*lineSize; at < total; {
		at += must(syscall.Write(1, text[at%lineSize:][:min(block, total-at)]))
	}
}

// A flood is a set of children that write lines as fast as they can.
type flood struct{ children, lines, block int }

func (f flood) writer(lines int) string {
	return fmt.Sprint(must(os.Executable()), " writer ", lines/f.children, " ", f.block)
}

// rate returns the millions of lines a second that reach a drained pipe.
func rate(lines int, start func(output *os.File) (stop func())) float64 {
	r, w := must2(os.Pipe())
	defer r.Close()
	defer start(w)()
	w.Close()
	fd, buffer, seen := int(r.Fd()), make([]byte, 1<<20), 0
	var began time.Time
	for seen < lines {
		n := must(syscall.Read(fd, buffer))
		if n == 0 {
			panic(fmt.Sprint("only ", seen, " of ", lines, " lines came"))
		} else if seen == 0 {
			began = time.Now()
		}
		seen += bytes.Count(buffer[:n], []byte{'\n'})
	}
	return float64(lines) / time.Since(began).Seconds() / 1e6
}

func must2[A, B any](a A, b B, err error) (A, B) {
	check(err)
	return a, b
}

func (f flood) throughTend(format string) contender {
	return contender{"tend " + format, func() float64 {
		return rate(f.lines, func(output *os.File) func() {
			cmd := builds[0].with(fmt.Sprintf("log-format = %s\nonce = true\nflood[x%d]: %s", format, f.children, f.writer(f.lines)))
			cmd.Stdout = output
			check(cmd.Start())
			return func() { end(cmd) }
		})
	}}
}

// through gives each child a relay of its own, as s6 does.
func (f flood) through(relay string, lines int) contender {
	return contender{strings.Fields(relay)[0], func() float64 {
		return rate(lines, func(output *os.File) func() {
			cmd := asInit("sh", "-c", strings.Repeat(f.writer(lines)+" | "+relay+" & ", f.children)+"wait")
			cmd.Stdout = output
			check(cmd.Start())
			return func() { end(cmd) }
		})
	}}
}

// discarded sends the lines to /dev/null. That shows the children's own speed, which no relay can
// beat.
func (f flood) discarded() contender {
	return contender{"/dev/null", func() float64 {
		cmd := asInit("sh", "-c", strings.Repeat(f.writer(f.lines)+" & ", f.children)+"wait")
		return float64(f.lines) / 1000 / milliseconds(func() { check(cmd.Run()) })
	}}
}

func (f flood) compareWithPeers(contenders ...contender) {
	if have("s6-log") {
		contenders = append(contenders, f.through("s6-log -b T pflood.1 1", min(f.lines, 1e6)))
	}
	compare("M lines/s", *rounds, contenders...)
}

func lines() {
	for _, f := range []flood{{1, 16e6, 64 << 10}, {8, 16e6, 64 << 10}, {1, 1e6, lineSize}, {8, 1e6, lineSize}} {
		fmt.Printf("Prefixed lines of %d bytes: %d writing %d bytes at a time\n", lineSize, f.children, f.block)
		contenders := []contender{f.throughTend("text"), f.through("cat", f.lines)}
		if f.block == lineSize {
			contenders = append(contenders, f.discarded())
		}
		f.compareWithPeers(contenders...)
	}
}

func jsonLines() {
	fmt.Println("JSON lines: 1 writing 65536 bytes at a time")
	f := flood{1, 8e6, 64 << 10}
	f.compareWithPeers(f.throughTend("json"), f.throughTend("text"))
}
