package optimize

import (
	"sync/atomic"

	"deltafs/delta/column"
)

var checksumKey = column.NewHashKey()

// summed passes batches through, adding a hash of each row to total. The total
// ignores the order of rows and how they are coded, and nothing else.
func summed(batches column.Batches, total *atomic.Uint64) column.Batches {
	return func(yield func(*column.Batch, error) bool) {
		hasher := column.NewHasher(checksumKey)
		for batch, err := range batches {
			if err == nil {
				var sum uint64
				for _, h := range hasher.Rows(batch) {
					sum += h
				}
				total.Add(sum)
			}
			if !yield(batch, err) {
				return
			}
		}
	}
}
