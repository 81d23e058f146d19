package column

import (
	"context"

	"deltafs/delta/ahead"
)

// Ahead yields copies of the batches, making each on another core while the one before is used.
func Ahead(ctx context.Context, batches Batches) Batches {
	return func(yield func(*Batch, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		made := make(chan *Batch)
		var err error
		go func() {
			defer close(made)
			err = ahead.Each(ctx, 1, 1, func(ctx context.Context, _ int) error {
				var takers [2]Taker // one's batch is in use while the other's is made
				n := 0
				for b, err := range batches {
					if err != nil {
						return err
					}
					if n++; !ahead.Send(ctx, made, takers[n%len(takers)].Copy(b)) {
						return ctx.Err()
					}
				}
				return nil
			})
		}()
		defer func() {
			for cancel(); <-made != nil; {
			}
		}()
		for b := range made {
			if !yield(b, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}
