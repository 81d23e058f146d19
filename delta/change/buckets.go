package change

import (
	"context"
	"math/bits"
	"sync"

	"deltafs/delta/column"
	"deltafs/delta/schema"
	"deltafs/delta/spill"
)

// buckets holds rows on disk, split by the hashes of their keys, so that rows
// with one key meet in the same bucket whichever side they come from.
type buckets struct {
	file   *spill.File
	schema *schema.Schema
	limit  int // the bytes that one bucket gathers before it spills

	mu      sync.Mutex
	pending []*column.Builder
	refs    [][]spill.Ref
	rows    [][]int32
}

func newBuckets(file *spill.File, s *schema.Schema, n int, memory int64) *buckets {
	b := &buckets{file: file, schema: s, limit: int(memory) / n, refs: make([][]spill.Ref, n), rows: make([][]int32, n)}
	for range n {
		b.pending = append(b.pending, column.NewBuilder(s))
	}
	return b
}

// add copies rows, given their keys' hashes. It is safe for concurrent use.
func (b *buckets) add(batch *column.Batch, hashes []uint64) error {
	batch = flatten(batch)
	b.mu.Lock()
	defer b.mu.Unlock()
	for row, hash := range hashes {
		i, _ := bits.Mul64(hash, uint64(len(b.rows)))
		b.rows[i] = append(b.rows[i], int32(row))
	}
	for i, rows := range b.rows {
		if len(rows) == 0 {
			continue
		}
		b.pending[i].AppendRows(batch, rows)
		if b.rows[i] = rows[:0]; b.pending[i].Size() >= b.limit {
			if err := b.flush(i); err != nil {
				return err
			}
		}
	}
	return nil
}

// flatten does without dictionaries, which every bucket would otherwise store whole.
func flatten(b *column.Batch) *column.Batch {
	out := &column.Batch{Schema: b.Schema, Rows: b.Rows}
	for _, v := range b.Leaves {
		out.Leaves = append(out.Leaves, v.Flat())
	}
	return out
}

func (b *buckets) flush(i int) error {
	if b.pending[i].Rows() == 0 {
		return nil
	}
	ref, err := b.file.Append(b.pending[i].Batch())
	b.refs[i] = append(b.refs[i], ref)
	b.pending[i].Reset()
	return err
}

// seal ends the adding of rows, and frees its memory.
func (b *buckets) seal() error {
	for i := range b.pending {
		if err := b.flush(i); err != nil {
			return err
		}
	}
	b.pending = nil
	return nil
}

// read passes use the rows of one bucket, once they are sealed.
func (b *buckets) read(ctx context.Context, i int, use func(*column.Batch) error) error {
	for _, ref := range b.refs[i] {
		batch, err := b.file.Read(ref, b.schema)
		if err == nil {
			err = context.Cause(ctx)
		}
		if err == nil {
			err = use(batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
