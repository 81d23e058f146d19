package column_test

import (
	"errors"
	"runtime"
	"sync/atomic"
	"testing"

	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
)

func TestShare(t *testing.T) {
	s, failure := columntest.Schema(t, "n BIGINT"), errors.New("the source failed")
	running := false
	source := func(yield func(*column.Batch, error) bool) {
		running = true
		defer func() { running = false }()
		reused := columntest.Batch(t, s, [][]any{{0}})
		for n := range int64(100) {
			if reused.Leaves[0].Values.I64[0] = n; !yield(reused, nil) {
				return
			}
		}
		yield(nil, failure)
	}
	for hands := 1; hands < 4; hands++ {
		var used atomic.Int64
		err := column.Share(t.Context(), source, hands, func(_, first int, b *column.Batch) error {
			runtime.Gosched()
			if got := b.Leaves[0].Values.I64[0]; got != int64(first) {
				t.Errorf("the batch at row %d holds %d", first, got)
			}
			used.Add(1)
			return nil
		})
		if used.Load() != 100 || !errors.Is(err, failure) {
			t.Errorf("%d batches, and then %v", used.Load(), err)
		}
		enough := errors.New("enough")
		if err := column.Share(t.Context(), source, hands, func(_, _ int, _ *column.Batch) error { return enough }); !errors.Is(err, enough) || running {
			t.Errorf("got %v; the source is still running: %t", err, running)
		}
	}
}
