package optimize

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"deltafs/delta/column"
	"deltafs/delta/spill"
)

// buckets holds rows by their stretch of the curve: in memory while the budget
// allows, and then in temporary files.
type buckets struct {
	*job
	starts []uint32      // the first place of each bucket
	files  []*spill.File // by source, since writers of one file wait for each other

	mu     sync.Mutex
	slices [][]slice // by bucket
	inUse  int64     // of the budget for held rows
}

// slice is the rows of one sorted run that fall in one bucket.
type slice struct {
	source int
	rows   int
	batch  *column.Batch // nil if spilled
	ref    spill.Ref
}

func (b *buckets) close() {
	b.held.Release(b.inUse)
	for _, file := range b.files {
		_ = file.Close() // nothing will read it
	}
}

// deal sorts a source's rows a run at a time, and cuts each run among the buckets.
func (b *buckets) deal(ctx context.Context, source int, batches column.Batches, coder *zCoder) error {
	var (
		run    = column.NewBuilder(b.stored)
		places []uint32
		sorter placeSorter
		taker  column.Taker
	)
	flush := func() error {
		order, size := sorter.sort(places), int64(run.Size())
		hold := b.held.TryAcquire(size)
		var sorted *column.Batch
		if hold {
			b.mu.Lock()
			b.inUse += size
			b.mu.Unlock()
			sorted = run.Batch().Take(order)
		} else {
			sorted = taker.Take(run.Batch(), order)
		}
		err := b.add(source, sorted, places, hold)
		places = places[:0]
		run.Reset()
		return cmp.Or(err, ctx.Err())
	}
	// Sorting takes memory for each row, however narrow.
	const perRow = 24
	err := each(batches, func(batch *column.Batch) error {
		places = coder.append(places, batch)
		if run.Append(batch); run.Size()+perRow*run.Rows() < b.runBytes {
			return nil
		}
		return flush()
	})
	if err != nil || run.Rows() == 0 {
		return err
	}
	return flush()
}

func (b *buckets) add(source int, sorted *column.Batch, places []uint32, hold bool) (err error) {
	for bucket, lo := 0, 0; lo < len(places); bucket++ {
		hi := len(places)
		if bucket+1 < len(b.starts) {
			hi, _ = slices.BinarySearch(places, b.starts[bucket+1])
		}
		if hi == lo {
			continue
		}
		s := slice{source: source, rows: hi - lo}
		s.batch, sorted = sorted.Cut(s.rows)
		if !hold {
			if s.ref, err = b.files[source].Append(s.batch); err != nil {
				return err
			}
			s.batch = nil
		}
		b.mu.Lock()
		b.slices[bucket] = append(b.slices[bucket], s)
		b.mu.Unlock()
		lo = hi
	}
	return nil
}

func (b *buckets) rows(bucket int) (rows int) {
	for _, s := range b.slices[bucket] {
		rows += s.rows
	}
	return rows
}

// split divides a bucket evenly into lists of about at most limit rows, in the
// order in which the rows were stored, which compresses best.
func (b *buckets) split(bucket, limit int) [][]slice {
	all := b.slices[bucket]
	slices.SortStableFunc(all, func(x, y slice) int { return cmp.Compare(x.source, y.source) })
	total := b.rows(bucket)
	n := (total + limit - 1) / limit
	var lists [][]slice
	start, rows := 0, 0
	for i, s := range all {
		if rows += s.rows; rows*n >= total*(len(lists)+1) || i == len(all)-1 {
			lists, start = append(lists, all[start:i+1]), i+1
		}
	}
	return lists
}

func (b *buckets) batches(ctx context.Context, list []slice) column.Batches {
	return func(yield func(*column.Batch, error) bool) {
		for _, s := range list {
			batch, err := s.batch, ctx.Err()
			if batch == nil && err == nil {
				batch, err = b.files[s.source].Read(s.ref, b.stored)
			}
			if !yield(batch, err) || err != nil {
				return
			}
		}
	}
}
