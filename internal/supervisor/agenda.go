package supervisor

import (
	"container/heap"
	"time"
)

// An actor is something that acts when it is woken, or at a deadline: an
// instance, an entry, a scheduler, a prober, a file queue, the tasks, the boot or the shutdown.
type actor interface {
	// advance does all that is due. It may be called at any time.
	advance(*supervisor)
	// deadline returns when more will be due. The zero time is never.
	deadline() time.Time
	place() *slot
}

// A slot is an actor's place on an agenda.
type slot struct {
	at    time.Time
	rank  int // Of the actors that are due together, the oldest goes first.
	index int // This is the position in the heap, counted from 1, or 0 for an actor that is not in it.
}

func (p *slot) place() *slot { return p }

func (s *supervisor) newSlot() slot {
	s.actorCount++
	return slot{rank: s.actorCount}
}

// wake makes an actor due now. The loop advances the actor later, not during this call.
func (s *supervisor) wake(a actor) { s.agenda.add(a, s.now) }

// advanceNext advances the first actor on an agenda if it is due, and puts it back at its next deadline. It
// reports whether an actor was due.
func (s *supervisor) advanceNext(g *agenda, now time.Time) bool {
	if next := g.next(); next.IsZero() || next.After(now) {
		return false
	}
	a := heap.Pop(g).(actor)
	a.advance(s)
	g.add(a, a.deadline())
	return true
}

// An agenda is a heap of actors, the earliest first. So an event costs work
// only for the actors that it concerns, however many there are.
type agenda []actor

// add schedules an actor for the given time. It does nothing if that time is zero, or if the actor is already
// scheduled for an earlier time.
func (g *agenda) add(a actor, at time.Time) {
	switch p := a.place(); {
	case at.IsZero():
	case p.index == 0:
		p.at = at
		heap.Push(g, a)
	case at.Before(p.at):
		p.at = at
		heap.Fix(g, p.index-1)
	}
}

// next returns the earliest time on the agenda, which is zero if it is empty.
func (g agenda) next() time.Time {
	if len(g) == 0 {
		return time.Time{}
	}
	return g[0].place().at
}

func (g agenda) Len() int { return len(g) }

func (g agenda) Less(i, j int) bool {
	a, b := g[i].place(), g[j].place()
	return a.at.Before(b.at) || a.at.Equal(b.at) && a.rank < b.rank
}

func (g agenda) Swap(i, j int) {
	g[i], g[j] = g[j], g[i]
	g[i].place().index, g[j].place().index = i+1, j+1
}

func (g *agenda) Push(a any) {
	*g = append(*g, a.(actor))
	a.(actor).place().index = len(*g)
}

func (g *agenda) Pop() any {
	last := len(*g) - 1
	a := (*g)[last]
	(*g)[last] = nil
	*g = (*g)[:last]
	a.place().index = 0
	return a
}
