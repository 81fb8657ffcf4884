package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tend/internal/control"
	"tend/internal/exit"
	"tend/internal/linux"
)

const (
	topInterval    = time.Second
	maxSamples     = 120
	narrowTerminal = 72 // With fewer columns, top leaves out PID, UPTIME and RESTARTS.

	enterScreen = "\x1b[?1049h\x1b[?25l" // enterScreen switches to the alternate screen, and hides the cursor.
	leaveScreen = "\x1b[?25h\x1b[?1049l"
)

// A history is what top has seen of one instance.
type history struct {
	pid        int
	cpuSeconds float64
	percent    string
	memory     []int64
}

type topView struct {
	report    *control.Report
	sampledAt time.Time
	histories map[string]*history
}

func defineTop(f *Flags) action {
	find := defineRemote(f)
	return func([]string) error {
		t, err := find()
		if err != nil {
			return err
		}
		saved, err := unix.IoctlGetTermios(0, unix.TCGETS)
		if err != nil || !linux.Terminal(1).Works() {
			return exit.Usagef("top needs a terminal; use docker exec -it, or tend status")
		}
		// Every signal is caught, so that none can end top before it has restored the terminal.
		caught := linux.CatchSignals()
		keyByKey := *saved
		keyByKey.Lflag &^= unix.ICANON | unix.ECHO
		keyByKey.Cc[unix.VMIN], keyByKey.Cc[unix.VTIME] = 1, 0
		unix.IoctlSetTermios(0, unix.TCSETS, &keyByKey)
		defer unix.IoctlSetTermios(0, unix.TCSETS, saved)
		fmt.Print(enterScreen)
		defer fmt.Print(leaveScreen)
		return watchTop(t, caught)
	}
}

func watchTop(t *control.Remote, caught <-chan syscall.Signal) error {
	quit := make(chan struct{})
	go func() {
		defer close(quit)
		const ctrlD = 4
		key := make([]byte, 1)
		for key[0] != 'q' && key[0] != 'Q' && key[0] != ctrlD {
			if _, err := os.Stdin.Read(key); err != nil {
				return
			}
		}
	}()
	var view topView
	tick := time.After(0)
	for {
		select {
		case <-quit:
			return nil
		case sig := <-caught:
			if sig != unix.SIGWINCH && sig != unix.SIGCONT {
				return nil
			}
		case <-tick:
			r, err := status(t, nil)
			if err != nil {
				return err
			}
			view.sample(r, time.Now())
			tick = time.After(topInterval)
		}
		if size, err := unix.IoctlGetWinsize(1, unix.TIOCGWINSZ); err == nil && view.report != nil {
			lines := view.draw(cmp.Or(int(size.Col), 80), cmp.Or(int(size.Row), 24))
			fmt.Print("\x1b[H", strings.Join(lines, "\x1b[K\r\n"), "\x1b[J")
		}
	}
}

func (v *topView) sample(r *control.Report, now time.Time) {
	histories := map[string]*history{}
	for _, in := range r.Instances {
		if histories[in.Proc] != nil { // Overlapping runs of a cron job share a name, so only the first of them is sampled.
			continue
		}
		h := cmp.Or(v.histories[in.Proc], new(history))
		h.percent = "-"
		if in.PID != 0 && in.PID == h.pid {
			h.percent = fmt.Sprintf("%.0f%%", 100*max(in.CPU-h.cpuSeconds, 0)/now.Sub(v.sampledAt).Seconds())
		}
		h.pid = in.PID
		h.cpuSeconds = in.CPU
		h.memory = append(h.memory, in.Memory)
		if len(h.memory) > maxSamples {
			h.memory = h.memory[1:]
		}
		histories[in.Proc] = h
	}
	v.report = r
	v.sampledAt = now
	v.histories = histories
}

// draw returns the lines of top's screen: at most height of them, each narrower than width.
func (v *topView) draw(width, height int) []string {
	rows := [][]string{{"PROC", "STATE", "PID", "UPTIME", "RESTARTS", "CPU", "MEMORY"}}
	for _, in := range v.report.Instances {
		rows = append(rows, []string{in.Proc, in.State, orDash(in.PID), uptime(in), strconv.Itoa(in.Restarts), v.histories[in.Proc].percent, memory(in)})
	}
	if width < narrowTerminal {
		for i := range rows {
			rows[i] = slices.Delete(rows[i], 2, 5)
		}
	}
	lines := []string{fmt.Sprintf("tend %s, pid %d, at %s. Press q to leave.", v.report.Name, v.report.PID, v.sampledAt.Format(time.TimeOnly)), ""}
	table := align(rows)
	longest := slices.MaxFunc(table, func(a, b string) int { return len(a) - len(b) })
	for i, line := range table {
		line = fmt.Sprintf("%-*s  ", len(longest), line)
		if i == 0 {
			line += "MEMORY GRAPH"
		} else {
			line += graph(v.histories[rows[i][0]].memory, width-1-len(line))
		}
		lines = append(lines, line)
	}
	if hidden := len(lines) - height + 1; hidden > 1 {
		lines = append(lines[:height-1], fmt.Sprintf("and %d more", hidden))
	}
	for i, line := range lines {
		runes := []rune(line)
		lines[i] = string(runes[:min(len(runes), width-1)])
	}
	return lines
}

// graph returns a bar chart of the latest samples that fit in width, one character for each,
// scaled from zero to the largest of them.
func graph(samples []int64, width int) string {
	bars := []rune(" ▁▂▃▄▅▆▇") // The full block is left out, as it would run into the row above.
	samples = samples[len(samples)-min(max(width, 1), len(samples)):]
	peak := max(slices.Max(samples), 1)
	top := int64(len(bars) - 1)
	var line []rune
	for _, sample := range samples {
		line = append(line, bars[(sample*top+peak-1)/peak])
	}
	return string(line)
}
