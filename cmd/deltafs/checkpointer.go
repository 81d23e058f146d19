package main

import (
	"context"
	"log/slog"
	"sync"

	"deltafs/delta"
)

// checkpointer writes a mount's checkpoints, off the writers' path.
type checkpointer struct {
	running sync.WaitGroup

	mu     sync.Mutex
	tables map[*delta.Table]*checkpointQueue
}

// checkpointQueue keeps only the newest snapshot that is due: a slow checkpoint
// must not collect a queue of outdated ones.
type checkpointQueue struct {
	next *delta.Snapshot
	busy bool
}

func newCheckpointer() *checkpointer {
	return &checkpointer{tables: map[*delta.Table]*checkpointQueue{}}
}

// watch makes t's commits checkpoint at its interval. Calling it again does nothing.
func (c *checkpointer) watch(t *delta.Table) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tables[t] != nil {
		return
	}
	queue := &checkpointQueue{}
	c.tables[t] = queue
	t.OnCommit(func(s *delta.Snapshot) {
		if !s.CheckpointDue() {
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if queue.next = s; !queue.busy {
			queue.busy = true
			c.running.Go(func() { c.drain(queue) })
		}
	})
}

func (c *checkpointer) drain(queue *checkpointQueue) {
	for {
		c.mu.Lock()
		s := queue.next
		queue.next, queue.busy = nil, s != nil
		c.mu.Unlock()
		if s == nil {
			return
		}
		if err := s.Table.CheckpointIfDue(context.Background(), s); err != nil {
			slog.Warn("checkpoint not written; the commit stands", "table", s.Table.Store().String(), "version", s.Version, "error", err)
		}
	}
}

// wait lets checkpoints under way finish.
func (c *checkpointer) wait() { c.running.Wait() }
