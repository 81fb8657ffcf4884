package integration

import (
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// A stream collects output, and wakes those who wait for it.
type stream struct {
	mu      sync.Mutex
	text    strings.Builder
	changed chan struct{}
}

func (s *stream) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
	return s.text.Write(b)
}

func (s *stream) snapshot() (string, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.text.String(), s.changed
}

func (s *stream) String() string {
	text, _ := s.snapshot()
	return text
}

// awaitNth waits for the nth match of a pattern in the output, and returns its last group.
func (b *box) awaitNth(n int, pattern string) string {
	b.Helper()
	groups := b.awaitGroups(n, compile(b.T, pattern))
	return groups[len(groups)-1]
}

// awaitGroups waits for the nth match in the output, and returns it with its groups.
func (b *box) awaitGroups(n int, re *regexp.Regexp) []string {
	b.Helper()
	timeout := time.After(b.timeout)
	for gaveUp := ""; ; {
		text, changed := b.out.snapshot()
		matches := re.FindAllStringSubmatch(text, n)
		if len(matches) == n {
			return matches[n-1]
		}
		if gaveUp != "" {
			b.Fatalf("got %d matches of %#q %s, want %d", len(matches), re, gaveUp, n)
		}
		select {
		case <-changed:
		case <-b.exited:
			gaveUp = "before " + b.cmd.ProcessState.String()
		case <-timeout:
			gaveUp = "in " + b.timeout.String()
		}
	}
}

func (b *box) await(pattern string) string {
	b.Helper()
	return b.awaitNth(1, pattern)
}

// eventually polls for a state that sends no event.
func (b *box) eventually(what string, holds func() bool) {
	b.Helper()
	if !b.poll(holds) {
		b.Fatalf("timed out after %v, want: %s", b.timeout, what)
	}
}

// poll reports whether a condition came to hold within the timeout.
func (b *box) poll(holds func() bool) bool {
	deadline := time.Now().Add(b.timeout)
	for !holds() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(20 * time.Millisecond)
	}
	return true
}

func (b *box) count(pattern string) int {
	b.Helper()
	return len(compile(b.T, pattern).FindAllStringIndex(b.out.String(), -1))
}

func (b *box) expectCount(want int, pattern string) {
	b.Helper()
	if got := b.count(pattern); got != want {
		b.Fatalf("got %d matches of %#q, want %d", got, pattern, want)
	}
}

// expectOrder checks that the output so far holds these, in this order.
func (b *box) expectOrder(patterns ...string) {
	b.Helper()
	for i, pattern := range patterns {
		if b.count(strings.Join(patterns[:i+1], "(?s:.*)")) == 0 {
			b.Fatalf("got no match of %#q, want one after %#q", pattern, patterns[:i])
		}
	}
}

// compile makes a pattern in which ^ and $ match at each line.
func compile(t *testing.T, pattern string) *regexp.Regexp {
	t.Helper()
	re, err := regexp.Compile("(?m)" + pattern)
	if err != nil {
		t.Fatal(err)
	}
	return re
}
