package ahead

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"deltafs/delta/fault"
)

// Each runs do for 0 to n-1, at most limit at once, until one fails or ctx ends.
// Nothing is still running when it returns.
func Each(ctx context.Context, n, limit int, do func(ctx context.Context, i int) error) error {
	if n == 1 && ctx.Err() == nil { // for a small job, a goroutine costs more
		return guarded(func() error { return do(ctx, 0) })
	}
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error { return guarded(func() error { return do(running, i) }) })
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

// guarded keeps a panic over bad data from ending the process: no caller's
// recover covers another goroutine.
func guarded(work func() error) (err error) {
	defer fault.Recover(&err, "the data")
	return work()
}

// Send sends an item, unless ctx ends first.
func Send[T any](ctx context.Context, to chan<- T, item T) (sent bool) {
	if ctx.Err() != nil {
		return false
	}
	select {
	case to <- item:
		return true
	case <-ctx.Done():
		return false
	}
}
