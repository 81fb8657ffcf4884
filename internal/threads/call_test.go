package threads

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallThatHangsIsNotMadeAgain(t *testing.T) {
	t.Cleanup(func() { clear(ownerLocks) }) // A lock that is made in this test's bubble cannot be used outside it.
	synctest.Test(t, func(t *testing.T) {
		hang, calls := make(chan struct{}), make(chan struct{}, 20)
		defer close(hang)
		before := runtime.NumGoroutine()
		for range cap(calls) {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
			_, err := Call(ctx, "stuck", func() (int, error) { calls <- struct{}{}; <-hang; return 0, nil })
			cancel()
			if err != ErrNoAnswer {
				t.Fatalf("want %v, got %v", ErrNoAnswer, err)
			}
		}
		synctest.Wait()
		if grown := runtime.NumGoroutine() - before; len(calls) != 1 || grown > 2 {
			t.Errorf("want one call on one goroutine, got %d on %d", len(calls), grown)
		}
		if got, err := Call(t.Context(), "other", func() (int, error) { return 7, nil }); got != 7 || err != nil {
			t.Errorf("want 7 for another owner, got %d, %v", got, err)
		}
	})
}
