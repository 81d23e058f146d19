package delta

import (
	"context"
	"runtime"
	"sync"

	"deltafs/delta/store"
)

// A gate is a mutex that a caller can give up waiting for.
type gate chan struct{}

func newGate() gate { return make(gate, 1) }

func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) leave() { <-g }

// readers is how many log files to read at once: enough to fill the cores, or to hide a network's latency.
func readers(s *store.Store) int {
	if s.IsLocal() {
		return 2 * runtime.GOMAXPROCS(0)
	}
	return 32
}

// inOrder fetches items 0 to n-1, at most window at once, and uses each in turn.
// It stops at the first error in that order, so everything before has been used.
func inOrder[T any](ctx context.Context, n, window int, fetch func(context.Context, int) (T, error), use func(int, T) error) error {
	type result struct {
		item T
		err  error
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make([]chan result, min(n, window))
	start := func(i int) {
		done := make(chan result, 1)
		results[i%window] = done
		running.Go(func() {
			item, err := fetch(ctx, i)
			done <- result{item, err}
		})
	}
	for i := range results {
		start(i)
	}
	for i := range n {
		r := <-results[i%window]
		if r.err != nil {
			return r.err
		}
		if i+window < n {
			start(i + window)
		}
		if err := use(i, r.item); err != nil {
			return err
		}
	}
	return nil
}
