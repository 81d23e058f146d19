package column_test

import (
	"errors"
	"testing"

	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
)

func TestAhead(t *testing.T) {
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
	var n int64
	var last error
	for b, err := range column.Ahead(t.Context(), source) {
		if last = err; err != nil {
			break
		}
		if got := b.Leaves[0].Values.I64[0]; got != n {
			t.Fatalf("batch %d holds %d", n, got)
		}
		n++
	}
	if n != 100 || !errors.Is(last, failure) {
		t.Errorf("%d batches, and then %v", n, last)
	}
	column.Ahead(t.Context(), source)(func(*column.Batch, error) bool { return false })
	if running {
		t.Error("the source outlives the loop")
	}
}
