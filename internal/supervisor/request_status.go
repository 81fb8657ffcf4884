package supervisor

import (
	"fmt"
	"strings"
	"time"

	"tend/internal/control"
	"tend/internal/phrase"
)

// report describes the named instances with their last failures, or else all.
func (s *supervisor) report(names []string) (*control.Report, error) {
	instances, err := s.findInstances(names)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		instances = s.instancesAndLogger()
	}
	rows := make([]control.InstanceReport, 0, len(instances))
	for _, in := range instances {
		if !in.busy() && (in.want == gone || isTwin(in)) {
			continue
		}
		row := s.describe(in)
		if len(names) > 0 && in.lastFailure != nil {
			row.LastFailure = s.describeFailure(in.lastFailure)
		}
		rows = append(rows, row)
	}
	return &control.Report{Name: s.Plan.Name, PID: s.Kernel.Self(), Procfiles: append([]string{}, s.Plan.Files...), Instances: rows}, nil
}

func (s *supervisor) describe(in *instance) control.InstanceReport {
	row := control.InstanceReport{Proc: in.tag, Entry: in.entry.Name, Kind: in.entry.Kind, State: string(in.state()), Detail: s.secrets.Mask(s.detail(in))}
	if in.run != nil {
		row.PID, row.Uptime = in.run.pid, s.now.Sub(in.run.startedAt).Round(time.Millisecond).Seconds()
	}
	if in.last != nil {
		row.LastExit = new(in.last.status)
	}
	in.role.describe(&row)
	return row
}

// detail says why an instance is in its state, where that is not plain.
func (s *supervisor) detail(in *instance) string {
	switch state := in.state(); {
	case in.waitsOutside():
		return "after " + in.start.outside.String()
	case in.start != nil:
		return in.entry.files.String()
	case state == waiting && !in.entry.cleared:
		return "after " + in.entry.awaited()
	case state == starting && in.run != nil:
		return in.run.readiness.String()
	case state == running:
		return in.role.detail(s)
	case state == stopping && in.run != nil:
		return in.run.stopDetail()
	case state == backoff:
		return fmt.Sprintf("%s; next try in %s", in.lastError, phrase.Duration(max(in.startAt.Sub(s.now), 0)))
	case state == failed:
		return in.last.text
	}
	return ""
}

// explain says what state an instance is in, and why.
func (s *supervisor) explain(in *instance) string {
	return strings.TrimSuffix(in.String()+": "+s.detail(in), ": ")
}
