package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"tend/internal/control"
	"tend/internal/logsink"
	"tend/internal/phrase"
	"tend/internal/proctree"
)

// status asks a running tend for its report, and adds each instance's use of memory and CPU. This process reads those figures
// from /proc itself, so that PID 1 need not.
func status(t *control.Remote, names []string) (*control.Report, error) {
	r, err := t.Report(names)
	if err != nil {
		return nil, err
	}
	var leaders []int
	for _, in := range r.Instances {
		leaders = append(leaders, in.PID) // An instance that is not running has PID 0, which matches no process.
	}
	usages := proctree.Usages(proctree.List(), leaders) // With no /proc, the figures stay 0.
	for i, in := range r.Instances {
		r.Instances[i].Memory = usages[in.PID].Memory
		r.Instances[i].CPU = usages[in.PID].CPU.Seconds()
	}
	return r, nil
}

func defineStatus(f *Flags) action {
	var asJSON bool
	f.Toggle(&asJSON, "--json", "print JSON")
	find := defineRemote(f)
	return func(names []string) error {
		t, err := find()
		if err != nil {
			return err
		}
		r, err := status(t, names)
		if err != nil {
			return err
		} else if asJSON {
			return printJSON(r)
		}
		rows := [][]string{{"PROC", "STATE", "PID", "UPTIME", "RESTARTS", "LAST EXIT", "MEMORY", "DETAIL"}}
		for _, in := range r.Instances {
			lastExit := "-"
			if in.LastExit != nil {
				lastExit = strconv.Itoa(*in.LastExit)
			}
			rows = append(rows, []string{in.Proc, in.State, orDash(in.PID), uptime(in), strconv.Itoa(in.Restarts), lastExit, memory(in), remarks(in)})
		}
		lines := align(rows)
		if r.Change != "" {
			lines = append(lines, "", printable(r.Change))
		}
		for _, in := range r.Instances {
			if f := in.LastFailure; f != nil {
				lines = append(lines, "", fmt.Sprintf("%s last failed at %s: %s%s", in.Proc, f.At.Format(readableTime), printable(f.Cause), quoteOutput(f.Output)))
				if len(f.Output) == logsink.TailLines {
					lines = append(lines, "These are only its last lines. The log may have more, such as the cause of a panic.")
				}
			}
		}
		_, err = fmt.Println(strings.Join(lines, "\n"))
		return err
	}
}

const readableTime = time.DateTime + " -07:00"

// uptime formats an instance's uptime in its two largest units.
func uptime(in control.InstanceReport) string {
	switch s := int(in.Uptime); {
	case in.PID == 0:
		return "-"
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s/3600%24)
	}
}

func memory(in control.InstanceReport) string {
	switch mebibytes := float64(in.Memory) / (1 << 20); {
	case in.PID == 0:
		return "-"
	case mebibytes < 1000:
		return fmt.Sprintf("%.1f MiB", mebibytes)
	default:
		return fmt.Sprintf("%.1f GiB", mebibytes/1024)
	}
}

func remarks(in control.InstanceReport) string {
	var remarks []string
	if in.Detail != "" {
		remarks = append(remarks, phrase.OneLine(in.Detail))
	}
	if in.Held {
		remarks = append(remarks, "held on the old contents of its files for its next start")
	}
	if !in.NextRun.IsZero() {
		remarks = append(remarks, "next "+in.NextRun.Format(readableTime))
	}
	if last := in.LastRun; last != nil {
		remarks = append(remarks, "last "+last.At.Format(readableTime)+", "+phrase.OneLine(last.Result))
	}
	if j := in.Jobs; j != nil {
		remarks = append(remarks, fmt.Sprintf("%d deleted, %d released, %d buried", j.Deleted, j.Released, j.Buried))
	}
	return strings.Join(remarks, "; ")
}
