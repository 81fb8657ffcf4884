package supervisor

import (
	"errors"
	"fmt"
	"slices"

	"tend/internal/environ"
	"tend/internal/guard"
	"tend/internal/procfile"
)

// checkAhead plans a precheck for each entry in reload.unchecked, and empties that list. A precheck puts its entry
// back on the list if the entry is after a once that the reload has yet to run, or after another unchecked entry,
// because the once may supply what the entry lacks. update runs checkAhead again when it comes to such an entry.
type checkAhead struct{ *reload }

func (checkAhead) String() string { return "planning" }

func (op checkAhead) advance(c *change) stepResult {
	var checks []operation
	for _, def := range op.unchecked {
		checks = append(checks, &precheck{reload: op.reload, def: def})
	}
	op.unchecked = nil
	return c.then(checks...)
}

// isUnchecked reports whether the check of an entry has been left for later.
func (r *reload) isUnchecked(name string) bool { return slices.Contains(r.unchecked, r.defs[name]) }

// precheck checks that one entry could start from its new definition, and fails the reload if not. It lets a
// failure pass if the entry keeps its command and could not start from its old definition either, unless the
// failure is a secret with no value. It skips an entry that is to run no instance, or whose file system is stuck
// already.
type precheck struct {
	*reload
	def *definition

	fileWait
	sources guard.Sources
	err     error
	refusal error
	runs    bool // The entry is a once that will run.
}

func (op *precheck) String() string { return "checking " + op.def.Name }

func (op *precheck) advance(c *change) stepResult {
	def := op.def
	e := op.byName[def.Name]
	files := c.filesOf(def.Name)
	count := def.Count
	var old *definition
	var lastRun fingerprint
	var lastGood guard.Sources
	if e != nil {
		old = e.definition
		if def.Count == old.Count {
			count = e.count() - e.tally.stopped
		}
		if e.count() >= max(count, 1) && e.tally.unready == 0 {
			lastRun, lastGood = e.instances[0].fingerprint, e.instances[0].lastGood
		}
	}
	switch {
	case op.hasBegun():
	case slices.ContainsFunc(def.After, func(name string) bool { return op.willRun[name] || op.isUnchecked(name) }):
		op.unchecked = append(op.unchecked, def)
		return finished()
	case count <= 0, e != nil && files.stalled():
		return finished()
	}
	if p := op.await(c.supervisor, files, func() { op.read(c.Kernel, old, min(count, 2), lastRun) }); !p.done {
		return p
	}
	// The reload is refused if a file that a once's last good run read, such as an optional env file, is missing
	// now. A file that the once has never had may be missing.
	lost := op.sources.LostSince(lastGood)
	if lost != "" && op.err == nil && def.Kind == procfile.Once {
		op.refusal = fmt.Errorf("%s is missing, and its last run had that", lost)
	}
	outcome := "nothing was changed"
	if len(c.tracked) > 0 {
		outcome = "halted"
	}
	switch {
	case op.refusal != nil && e != nil && e.tally.busy > 0:
		return stepResult{err: fmt.Errorf("%s: %w", outcome, leftAsItIs(tagOf(def.Name, 1), op.refusal))}
	case op.refusal != nil:
		return stepResult{err: fmt.Errorf("%s: %s could not start: %v", outcome, def.Name, op.refusal)}
	}
	op.checks[def.Name] = op
	op.willRun[def.Name] = op.runs
	return finished()
}

// read checks a start of instance n, and stores the results in op. The caller picks instance 2 if there is one, as
// only a second instance can show a clash with the first. It may block.
func (op *precheck) read(k Kernel, old *definition, n int, lastRun fingerprint) {
	op.sources, op.err = op.def.check(k, n)
	op.refusal = op.err
	hasSameCommand := old != nil && old.Command.Source == op.def.Command.Source
	if op.refusal != nil && hasSameCommand && !errors.Is(op.refusal, environ.ErrNoValue) {
		if _, err := old.check(k, n); err != nil {
			op.refusal = nil
		}
	}
	if op.refusal == nil {
		op.refusal = op.def.checkOwners(n, old)
	}
	op.runs = op.def.Kind == procfile.Once && !op.def.fingerprint(1).equals(lastRun)
}
