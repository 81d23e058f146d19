package ahead

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"deltafs/delta/fault"
)

func TestItemsComeInOrderAndAllAreReleased(t *testing.T) {
	failure := errors.New("item 7 failed")
	for _, window := range []int{1, 3, 100} {
		for _, last := range []int{4, 20} {
			var held atomic.Int64
			produce := func(_ context.Context, i int) (int, error) {
				if i == 7 {
					return 0, failure
				}
				if n := held.Add(1); n > int64(window) {
					t.Errorf("%d items are held in a window of %d", n, window)
				}
				return i, nil
			}
			var got []int
			var failed error
			for i, err := range InOrder(t.Context(), 20, window, produce, func(int) { held.Add(-1) }) {
				if failed = err; err == nil {
					got = append(got, i)
				}
				if i == last {
					break
				}
			}
			want := []int{0, 1, 2, 3, 4, 5, 6}[:min(last+1, 7)]
			if !slices.Equal(got, want) || (failed == failure) != (last > 7) || held.Load() != 0 {
				t.Errorf("window %d: got %v and %v, with %d items unreleased", window, got, failed, held.Load())
			}
		}
	}
}

func TestEachStopsAtAFailureAndSurvivesAPanic(t *testing.T) {
	for _, n := range []int{1, 1000} {
		var ran atomic.Int64
		err := Each(t.Context(), n, 1, func(_ context.Context, i int) error {
			ran.Add(1)
			return []error{}[i]
		})
		if !errors.Is(err, fault.Corrupt) || ran.Load() > 2 {
			t.Errorf("%d of %d ran, and gave %v", ran.Load(), n, err)
		}
	}
}
