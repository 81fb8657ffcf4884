package proctree

import (
	"strings"

	"golang.org/x/sys/unix"

	"tend/internal/raw"
)

// A Lineage is what a process has inherited from its run. Nothing else ties it to the run once
// it has called setsid and lost its parent.
type Lineage struct {
	// Tag is the process's $PS, which names the instance. It is empty if the variable is
	// unset, or the environment is unreadable or overwritten.
	Tag  string
	Mark Mark
}

// A Mark is a number that says which run an orphan comes from. Zero means no mark.
//
// The mark is kept in the soft limit on file locks, which Linux has not enforced since 2.4.
// Every descendant inherits the limit, and /proc shows it to all users. An environment
// variable is less reliable, as daemons overwrite their environment.
//
// A mark alone never justifies a signal. Programs such as su copy the limits of PID 1, and so
// lose their mark, or get another run's mark if tend is forking at that moment.
type Mark uint32

// firstMark is the lowest mark. Marks are far above any limit that someone would really set, so they
// cannot be mistaken for one, and they fit in 31 bits.
const firstMark = 1 << 30

// A Birth is what tend has noted of a child that it started.
type Birth struct {
	Mark Mark
	At   int64 // At is the time just before the fork, in ticks since boot.
}

// Spawn calls fork to start a child of tend's, and records that the child is no orphan. If
// marked is set the child gets a new mark, unless the kernel or the hard limit forbids that.
func (proc *Proc) Spawn(marked bool, fork func() (pid int, err error)) (int, error) {
	if proc.spawned == nil {
		proc.spawned = map[int]Birth{}
	}
	birth := Birth{At: int64(uptime() / clockTick)}
	if marked {
		if restore, err := proc.setNextMark(); err == nil {
			defer restore()
			birth.Mark = proc.lastMark
		}
	}
	pid, err := fork()
	if err == nil {
		proc.spawned[pid] = birth
	}
	return pid, err
}

// setNextMark gives tend itself a new mark, for a child to inherit, until restore is called.
func (proc *Proc) setNextMark() (restore func(), err error) {
	var own unix.Rlimit
	if err := unix.Prlimit(0, unix.RLIMIT_LOCKS, nil, &own); err != nil {
		return nil, err
	}
	proc.lastMark = firstMark + (proc.lastMark+1)%firstMark
	err = unix.Prlimit(0, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(proc.lastMark), Max: own.Max}, nil)
	// Putting the limit back cannot fail if changing it did not.
	return func() { unix.Prlimit(0, unix.RLIMIT_LOCKS, &own, nil) }, err
}

// Reaped records that a child of tend's is gone.
func (proc *Proc) Reaped(pid int, status unix.WaitStatus) {
	if watched := proc.watched[pid]; watched != nil {
		*watched = status
	}
	delete(proc.watched, pid)
	delete(proc.spawned, pid)
	delete(proc.lineages, pid)
	proc.reapedSinceListing = true
}

// Birth implements System. It returns the zero Birth unless pid is a child from Spawn that has not
// been reaped.
func (proc *Proc) Birth(pid int) Birth { return proc.spawned[pid] }

// Lineage implements System. It reads /proc once for each orphan, however many runs ask.
func (proc *Proc) Lineage(pid int) Lineage {
	l, isKnown := proc.lineages[pid]
	if isKnown {
		return l
	}
	if n := raw.ReadNumber(procPath(pid, "limits"), "Max file locks"); firstMark <= n && n < 2*firstMark {
		l.Mark = Mark(n)
	}
	if proc.lineages == nil {
		proc.lineages = map[int]Lineage{}
	}
	l.Tag, isKnown = readTag(pid)
	if isKnown {
		proc.lineages[pid] = l
	}
	return l
}

// An Origin has the command and the $PS of a run whose leader has been reaped, to recognise its orphans by.
type Origin struct{ Command, Tag string }

// mayHaveMade reports whether p was started no earlier than the run, and so could be one of the run's
// processes.
func (t *Tree) mayHaveMade(p Process) bool { return p.Started >= t.birth.At }

func (t *Tree) hasMarked(l Lineage) bool { return l.Mark != 0 && l.Mark == t.birth.Mark }

// LeftBehind returns a living process that the run has put in the background, or nil, so that the
// caller can recognise a daemon that does not stay in the foreground. It prefers a process whose name
// is in the run's command. If presume is set, it also accepts an orphan with neither a tag nor a
// mark, as happens behind su or under gVisor, provided that it is in another session than tend and is
// no older than the run.
func (t *Tree) LeftBehind(run Origin, presume bool) (left *Process) {
	tend, _ := t.sys.Process(t.sys.Self()) // Process fails only with no /proc, and then no orphans are listed.
	for _, orphan := range t.sys.Orphans(true) {
		l := t.sys.Lineage(orphan.PID)
		certain := orphan.Group == t.leader || t.hasMarked(l)
		possible := l == Lineage{Tag: run.Tag} || l == Lineage{} && presume
		if !certain && !possible {
			continue
		}
		p, err := t.sys.Process(orphan.PID)
		hasDetached := p.Group != t.leader && p.Session != tend.Session
		// Skip a process whose stdin is a pipe, unless it has left both the run's group and tend's
		// session: it probably reads the run's log, and will end by itself. A reader that has yet to
		// redirect its stdin is not skipped, as it cannot be told from a command started with &.
		if err != nil || p.Zombie || !hasDetached && t.sys.Streams(p.PID).Piped {
			continue
		}
		isTaggedOrDetached := l.Tag != "" || p.Session != tend.Session
		own := certain || isTaggedOrDetached && t.mayHaveMade(p)
		if own && (left == nil || strings.Contains(run.Command, p.Name)) {
			left = &p
		}
	}
	return left
}

// AdoptOrphans adds the run's orphans to the tree, so that they are stopped with it. An orphan is the
// run's if it is in the run's group, or has both the run's tag and its mark. One with the tag and no
// mark counts if it is no older than the run.
func (t *Tree) AdoptOrphans(run Origin) {
	t.adopt(true, func(orphan Orphan) bool {
		if orphan.Group == t.leader {
			return true
		}
		l := t.sys.Lineage(orphan.PID)
		if l.Tag != run.Tag {
			return false
		}
		if l.Mark != 0 {
			return t.hasMarked(l)
		}
		p, err := t.sys.Process(orphan.PID)
		return err == nil && t.mayHaveMade(p)
	})
}

// Survey reports whether the leader is a shell. If so it remembers the shell's descendants, so
// that they end with the run even if the shell is killed. Nothing else would tie to the run a
// process that has called setsid and hides its environment, as Postfix's master does.
func (t *Tree) Survey() (isShell bool) {
	isShell = !t.leaderEnded && namesShell(programOf(t.sys.Args(t.leader)))
	if isShell {
		t.refresh()
	}
	return isShell
}
