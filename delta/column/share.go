package column

import (
	"context"
	"iter"
	"sync"

	"deltafs/delta/ahead"
)

// Share has so many hands take turns to make the next batch, and then use it side
// by side. A hand gets its batches in order, each with the number of its first row.
func Share(ctx context.Context, batches Batches, hands int, use func(hand, first int, b *Batch) error) error {
	next, stop := iter.Pull2(batches)
	defer stop()
	var turn sync.Mutex
	var rows int
	take := func(copier *Taker) (_ *Batch, first int, _ error) {
		turn.Lock()
		defer turn.Unlock()
		b, err, ok := next()
		if !ok || err != nil {
			return nil, 0, err
		}
		if first, rows = rows, rows+b.Rows; hands > 1 {
			b = copier.Copy(b)
		}
		return b, first, nil
	}
	return ahead.Each(ctx, hands, hands, func(ctx context.Context, hand int) error {
		var copier Taker
		for ctx.Err() == nil {
			b, first, err := take(&copier)
			if b == nil {
				return err
			}
			if err := use(hand, first, b); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}
