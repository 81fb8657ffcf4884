package prepare

import (
	"slices"
	"sync"

	"tend/internal/guard"
)

// maxChowns is how many chowns may run at once. It leaves one of the threads for file work free for starts and probes.
const maxChowns = 2

// A ChownWait is the error of a start that has to wait for another start's chown. The caller tries again when Ended is closed.
type ChownWait struct {
	Ended    <-chan struct{}
	Warnings []string // The caller logs these warnings, as the next try might not repeat them.
}

func (*ChownWait) Error() string { return "another chown is under way" }

// A chownTurn records one chown, under way or finished. Its number counts the chowns in the order in which they began.
type chownTurn struct {
	path   string
	to     guard.Owner
	number int
	entry  string
}

// A chownLog records the chowns that are under way and those that have finished, so that a path which
// several entries name is chowned only once.
type chownLog struct {
	sync.Mutex
	begun    int
	underWay []*chownTurn
	ended    chan struct{}           // Whenever a chown ends, this channel is closed and replaced.
	finished map[string][]*chownTurn // finished maps a path to its last chown for each owner.
}

var chowns = chownLog{ended: make(chan struct{}), finished: map[string][]*chownTurn{}}

// ChownsBegun returns how many chowns have begun, for Options.ChownsBefore.
func ChownsBegun() int {
	chowns.Lock()
	defer chowns.Unlock()
	return chowns.begun
}

// begin registers a chown of path to an owner, and returns its turn, which the caller must pass to end. If that path is being
// chowned, or maxChowns are under way, it returns only a channel that is closed when the caller may try again. It returns
// neither if the chown is not needed, because the same one has finished with a number above before (see Options.ChownsBefore).
func (l *chownLog) begin(entry, path string, to guard.Owner, before int) (_ *chownTurn, busy <-chan struct{}) {
	l.Lock()
	defer l.Unlock()
	switch {
	case slices.ContainsFunc(l.finished[path], func(t *chownTurn) bool { return t.to == to && t.number > before }):
		return nil, nil
	case len(l.underWay) == maxChowns, slices.ContainsFunc(l.underWay, func(t *chownTurn) bool { return t.path == path }):
		return nil, l.ended
	}
	l.begun++
	turn := &chownTurn{path: path, to: to, number: l.begun, entry: entry}
	l.underWay = append(l.underWay, turn)
	return turn, nil
}

func (l *chownLog) end(turn *chownTurn, isFinished bool) {
	l.Lock()
	defer l.Unlock()
	l.underWay = slices.DeleteFunc(l.underWay, func(t *chownTurn) bool { return t == turn })
	if isFinished {
		others := slices.DeleteFunc(l.finished[turn.path], func(t *chownTurn) bool { return t.to == turn.to })
		l.finished[turn.path] = append(others, turn)
	}
	close(l.ended)
	l.ended = make(chan struct{})
}

// turnsOf returns the finished chowns of a path: the last one for each owner that it was given to.
func (l *chownLog) turnsOf(path string) []*chownTurn {
	l.Lock()
	defer l.Unlock()
	return slices.Clone(l.finished[path])
}
