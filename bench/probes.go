package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"
)

// probesASample is how many health checks one sample of their cost covers.
const probesASample = 40

// probes shows whether a health check costs more when tend has much else to look after.
func probes() {
	server := must(net.Listen("tcp", "127.0.0.1:0"))
	defer server.Close()
	fifo := scratch + "/probed"
	check(syscall.Mkfifo(fifo, 0o600))
	file := must(os.OpenFile(fifo, os.O_RDWR, 0))
	defer file.Close()
	lines := bufio.NewReader(file)

	for _, kind := range []struct {
		name, probe string
		await       func() // await waits for the next probe.
	}{
		{"TCP", "tcp://" + server.Addr().String(), func() { must(server.Accept()).Close() }},
		{"command", "exec echo >> " + fifo, func() { must(lines.ReadByte()) }},
	} {
		fmt.Printf("Tend's CPU for one %s probe, by the number of other instances\n", kind.name)
		var rows []row
		for _, b := range builds {
			for _, n := range []int{4000, 100} {
				var samples []float64 // All samples come from one tend, as it takes seconds to start.
				cmd, _ := b.startSleepers(n, "probed: sleep 1000\n health-interval = 20ms\n health = "+kind.probe)
				for began := time.Now(); time.Since(began) < bootTime; {
					kind.await()
				}
				for range *rounds {
					before := cpuTime(cmd.Process.Pid)
					for range probesASample {
						kind.await()
					}
					samples = append(samples, (cpuTime(cmd.Process.Pid)-before).Seconds()*1e6/probesASample)
				}
				end(cmd)
				rows = append(rows, row{fmt.Sprint(b.name, ", ", n), samples})
			}
		}
		printRows("µs", rows)
	}
}
