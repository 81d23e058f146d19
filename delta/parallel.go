package delta

import (
	"context"

	"deltafs/delta/ahead"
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
		return 2 * ahead.Cores()
	}
	return 32
}
