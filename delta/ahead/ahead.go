// Package ahead runs work side by side: on the next few items of a sequence
// while the current one is used, or on all of them.
package ahead

import (
	"context"
	"iter"
)

// InOrder yields items 0 to n-1, making up to window of them at once. Each is
// released, if release isn't nil, once it has been yielded or never will be.
// The first error in that order ends it, and nothing is still running when it returns.
func InOrder[T any](ctx context.Context, n, window int, produce func(context.Context, int) (T, error), release func(T)) iter.Seq2[T, error] {
	type result struct {
		item T
		err  error
	}
	drop := func(r result) {
		if r.err == nil && release != nil {
			release(r.item)
		}
	}
	return func(yield func(T, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var pending []chan result
		defer func() {
			cancel()
			for _, done := range pending {
				drop(<-done)
			}
		}()
		for next := 0; next < n || len(pending) > 0; {
			for ; next < n && len(pending) < window; next++ {
				done, i := make(chan result, 1), next
				pending = append(pending, done)
				run := func() {
					var r result
					r.err = guarded(func() (err error) {
						r.item, err = produce(ctx, i)
						return err
					})
					done <- r
				}
				if window == 1 {
					run()
				} else {
					go run()
				}
			}
			r := <-pending[0]
			pending = pending[1:]
			more := yield(r.item, r.err)
			if drop(r); !more || r.err != nil {
				return
			}
		}
	}
}
