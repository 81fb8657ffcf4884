package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"time"
)

// changes times restarts, a reload, and the boot of a chain of daemons.
func changes() {
	probed := "d[x100]: sleep 1000\n ready = exec true\n"
	var added string
	for i := range 10 {
		added += fmt.Sprintf("new%d: sleep 1000\n", i)
	}
	for _, c := range []struct{ name, procfile, before, added, command string }{
		{name: "restart of 100 running instances with a probe", procfile: probed, before: "health", command: "restart d"},
		{name: "restart of 100 stopped instances", procfile: probed, before: "stop d", command: "restart d"},
		{name: "reload that adds 10 entries", procfile: "d: sleep 1000\n", before: "health", added: added, command: "reload"},
	} {
		fmt.Println(c.name)
		compare("s", 1, eachBuild(func(b build) float64 {
			path := scratch + "/Procfile"
			check(os.WriteFile(path, []byte(c.procfile), 0o644))
			cmd := asInit("unshare", "--mount-proc", b.path, "-f", path)
			check(cmd.Start())
			defer end(cmd)
			ask := func(words string) error {
				client := inside(cmd, append([]string{b.path}, strings.Fields(words)...)...)
				client.Stderr = nil
				return client.Run()
			}
			for ask("health") != nil {
				time.Sleep(10 * time.Millisecond)
			}
			check(ask(c.before))
			check(os.WriteFile(path, []byte(c.procfile+c.added), 0o644))
			return milliseconds(func() { check(ask(c.command)) }) / 1000
		})...)
	}

	fmt.Println("A chain of 10 memcached, from the boot until what is after the last has run")
	if !have("memcached") {
		return
	}
	var contenders []contender
	for _, b := range builds {
		contenders = append(contenders,
			contender{b.name + ", ready = tcp", func() float64 { return b.bootChain(true) }},
			contender{b.name + ", no probes", func() float64 { return b.bootChain(false) }})
	}
	compare("ms", 3**rounds, contenders...)
}

// bootChain returns the milliseconds that a chain of daemons takes to start.
func (b build) bootChain(withProbes bool) float64 {
	procfile, after := "log-format = raw\nnotices = false\n", "none"
	for i := range 10 {
		probe := newProbe("tcp")
		procfile += fmt.Sprintf("d%d: memcached -u root -t 1 -l %s\n after = %s\n", i, strings.TrimPrefix(probe, "tcp://"), after)
		if withProbes {
			procfile += " ready = " + probe + "\n"
		}
		after = fmt.Sprint("d", i)
	}
	cmd := b.with(procfile + "last: echo up\n once = true\n after = " + after)
	out := bufio.NewReader(must(cmd.StdoutPipe()))
	defer end(cmd)
	return milliseconds(func() {
		check(cmd.Start())
		must(out.ReadString('\n'))
	})
}
