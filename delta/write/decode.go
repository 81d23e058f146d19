package write

import (
	"context"
	"runtime"
	"sync"

	"deltafs/delta/column"
	"deltafs/delta/pq"
)

// shareBytes is the least Parquet worth a goroutine of its own.
const shareBytes = 256 << 10

// shareLeaves deals a row group's leaves out, one hand for each core that its size can occupy.
func shareLeaves(leaves int, size int64) [][]int {
	shares := make([][]int, max(1, min(runtime.GOMAXPROCS(0), leaves, int(size/shareBytes))))
	for leaf := range leaves {
		shares[leaf%len(shares)] = append(shares[leaf%len(shares)], leaf)
	}
	return shares
}

// readByColumns yields a row group's rows in order, with each share of the
// leaves decoded by its own goroutine. Nothing is copied: a decoder waits while
// its batch is in use.
func readByColumns(ctx context.Context, binding *pq.Binding, g int, shares [][]int) column.Batches {
	if len(shares) == 1 {
		return binding.Read(ctx, g)
	}
	return func(yield func(*column.Batch, error) bool) {
		decoders := make([]*decoder, len(shares))
		var running sync.WaitGroup
		defer running.Wait()
		for i, leaves := range shares {
			d := &decoder{leaves: leaves, decoded: make(chan *column.Batch, 1), used: make(chan struct{}, 1)}
			decoders[i] = d
			defer close(d.used)
			running.Go(func() { d.run(binding.ReadLeaves(ctx, g, leaves)) })
		}
		for {
			b, err := joinDecoded(decoders)
			if b == nil && err == nil || !yield(b, err) || err != nil {
				return
			}
			for _, d := range decoders {
				d.consume(b.Rows)
			}
		}
	}
}

type decoder struct {
	leaves  []int
	decoded chan *column.Batch
	used    chan struct{} // closed to stop the decoder
	err     error         // set before decoded is closed
	rest    *column.Batch // received and not yet used
}

func (d *decoder) run(batches column.Batches) {
	defer close(d.decoded)
	for b, err := range batches {
		if d.err = err; err != nil {
			return
		}
		d.decoded <- b
		if _, more := <-d.used; !more {
			return
		}
	}
}

func (d *decoder) consume(rows int) {
	if rows < d.rest.Rows {
		d.rest = d.rest.Slice(rows, d.rest.Rows)
		return
	}
	d.rest = nil
	d.used <- struct{}{}
}

// joinDecoded returns as many rows as every decoder has ready, or nil at the end.
func joinDecoded(decoders []*decoder) (*column.Batch, error) {
	rows, ended := 0, false
	for i, d := range decoders {
		if d.rest == nil {
			d.rest = <-d.decoded
		}
		switch {
		case d.rest == nil && d.err != nil:
			return nil, d.err
		case d.rest == nil:
			ended = true
		case i == 0 || d.rest.Rows < rows:
			rows = d.rest.Rows
		}
	}
	if ended {
		return nil, nil // each reader holds its leaves to the group's row count
	}
	s := decoders[0].rest.Schema
	b := &column.Batch{Schema: s, Rows: rows, Leaves: make([]*column.Vector, len(s.Leaves))}
	for _, d := range decoders {
		part := d.rest
		if part.Rows > rows {
			part = part.Slice(0, rows)
		}
		for _, leaf := range d.leaves {
			b.Leaves[leaf] = part.Leaves[leaf]
		}
	}
	return b, nil
}
