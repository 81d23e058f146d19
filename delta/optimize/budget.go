package optimize

import (
	"golang.org/x/sync/semaphore"

	"deltafs/delta/ahead"
	"deltafs/delta/pq"
)

// leafMemory is about what reading or writing a leaf holds: a page and a dictionary.
const leafMemory = 3 << 19

// budget shares out the memory, leaving room for garbage between collections.
type budget struct {
	cores, partitions int
	groupBytes        int64               // of a compressed row group, for each core
	runBytes          int                 // of rows being sorted, for each core
	workers           *semaphore.Weighted // a core, taken for any step that holds rows
	held              *semaphore.Weighted // sorted rows that needn't be spilled
}

func newBudget(memory, target int64, leaves int) budget {
	perCore := max(MinMemory, int64(leaves)*leafMemory)
	cores := max(min(int64(ahead.Cores()), memory/perCore), 1)
	return budget{
		cores:      int(cores),
		partitions: int(min(max(memory/(2*MinMemory), 1), 16)), // an upload holds tens of megabytes
		groupBytes: min((memory-MinMemory*5/8)/(6*cores), target/4, pq.DefaultRowGroupBytes),
		runBytes:   int(min((memory-MinMemory/4)/(32*cores), 64<<20)),
		workers:    semaphore.NewWeighted(cores),
		held:       semaphore.NewWeighted(max(memory-cores*perCore, 0) / 6),
	}
}
