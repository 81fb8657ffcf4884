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

// A chownTurn is one chown of one path.
type chownTurn struct {
	path   string
	to     guard.Owner
	number int
	entry  string
}

// A chownLog records the chowns under way and those finished, so that entries which name the same path can share one.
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

// begin returns a turn to chown a path or, if the caller has to wait, a channel that is closed when it may try again.
// It returns neither if a recent chown has given the path to that owner: see Options.ChownsBefore, which is passed as before.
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

// turnsOf returns the last chown of a path for each owner.
func (l *chownLog) turnsOf(path string) []*chownTurn {
	l.Lock()
	defer l.Unlock()
	return slices.Clone(l.finished[path])
}
