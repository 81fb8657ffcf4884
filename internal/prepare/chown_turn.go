package prepare

import (
	"slices"
	"sync"

	"tend/internal/guard"
)

// maxChowns is how many may be under way at once. That leaves one of the threads for files to starts and probes.
const maxChowns = 2

// A ChownWait is the error of a start that is to be made again when another start's chown has ended.
type ChownWait struct {
	Ended    <-chan struct{}
	Warnings []string // The next try may not repeat these warnings.
}

func (*ChownWait) Error() string { return "another chown is under way" }

// A chownTurn is one chown of one path.
type chownTurn struct {
	path   string
	to     guard.Owner
	number int
	entry  string
}

// A chownLog lets the entries that wait for one path share one chown.
type chownLog struct {
	sync.Mutex
	begun    int
	underWay []*chownTurn
	ended    chan struct{}           // It is closed and replaced at the end of each.
	finished map[string][]*chownTurn // These are the last for each path and owner.
}

var chowns = chownLog{ended: make(chan struct{}), finished: map[string][]*chownTurn{}}

// ChownsBegun returns how many chowns have begun, for Options.ChownsBefore.
func ChownsBegun() int {
	chowns.Lock()
	defer chowns.Unlock()
	return chowns.begun
}

// begin returns a turn, or a channel that is closed when there may be one. It returns
// neither if a chown with a number above before has given the path to that owner.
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
