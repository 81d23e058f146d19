package write

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"deltafs/delta/column"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/spill"
)

// shareBytes is the least Parquet worth a goroutine of its own.
const shareBytes = 256 << 10

// shareLeaves deals a row group's leaves out, one hand for each core that its size can occupy.
func shareLeaves(leaves []int, size int64) [][]int {
	shares := make([][]int, max(1, min(runtime.GOMAXPROCS(0), len(leaves), int(size/shareBytes))))
	for i, leaf := range leaves {
		shares[i%len(shares)] = append(shares[i%len(shares)], leaf)
	}
	return shares
}

// decodeMemory bounds the pages and dictionaries that are held to read a row group.
const decodeMemory = 48 << 20

// bandsOf cuts a row group's leaves into runs that can each be read in so much
// memory. The last is the fullest.
func bandsOf(binding *pq.Binding, g, leaves int, memory int64) [][]int {
	var bands [][]int
	var used int64
	for leaf := leaves - 1; leaf >= 0; leaf-- {
		need := binding.ReadMemory(g, leaf)
		if used += need; bands == nil || used > memory {
			bands, used = slices.Insert(bands, 0, nil), need
		}
		bands[0] = append(bands[0], leaf)
	}
	for _, band := range bands {
		slices.Reverse(band)
	}
	return bands
}

// readGroup yields a row group's rows in order, in memory that doesn't depend on
// its width. If its leaves can't all be read at once, all but the last band of
// them are first decoded to a temporary file, a band at a time.
func readGroup(ctx context.Context, binding *pq.Binding, s *schema.Schema, g int, memory int64) column.Batches {
	bands, size := bandsOf(binding, g, len(s.Leaves), memory), binding.File.GroupSize(g)
	if len(bands) == 0 || len(bands) == 1 && len(shareLeaves(bands[0], size)) == 1 {
		return binding.Read(ctx, g)
	}
	return func(yield func(*column.Batch, error) bool) {
		parked := spill.New("")
		defer parked.Close()
		var decoders []*decoder
		for i, band := range bands {
			var parking errgroup.Group
			for _, leaves := range shareLeaves(band, size) {
				d := &decoder{leaves: leaves, batches: binding.ReadShare(ctx, g, leaves)}
				if decoders = append(decoders, d); i < len(bands)-1 {
					parking.Go(func() error { return d.park(parked, s) })
				}
			}
			if err := parking.Wait(); err != nil {
				yield(nil, err)
				return
			}
		}
		join(decoders)(yield)
	}
}

// join yields whole rows, with each decoder run by its own goroutine. Nothing is
// copied: a decoder waits while its batch is in use.
func join(decoders []*decoder) column.Batches {
	return func(yield func(*column.Batch, error) bool) {
		var running sync.WaitGroup
		defer running.Wait()
		for _, d := range decoders {
			d.decoded, d.used = make(chan *column.Batch, 1), make(chan struct{}, 1)
			defer close(d.used)
			running.Go(d.run)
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
	batches column.Batches
	decoded chan *column.Batch
	used    chan struct{} // closed to stop the decoder
	err     error         // set before decoded is closed
	rest    *column.Batch // received and not yet used
}

// park decodes all of d's batches into file, from which they will then come.
func (d *decoder) park(file *spill.File, s *schema.Schema) error {
	own := &schema.Schema{}
	for _, leaf := range d.leaves {
		own.Leaves = append(own.Leaves, s.Leaves[leaf])
	}
	var refs []spill.Ref
	for b, err := range d.batches {
		if err != nil {
			return err
		}
		ref, err := file.Append(selectLeaves(b, own, d.leaves))
		if err != nil {
			return err
		}
		refs = append(refs, ref)
	}
	d.batches = func(yield func(*column.Batch, error) bool) {
		b := &column.Batch{Schema: s, Leaves: make([]*column.Vector, len(s.Leaves))}
		for _, ref := range refs {
			part, err := file.Read(ref, own)
			if err != nil {
				yield(nil, err)
				return
			}
			for i, leaf := range d.leaves {
				b.Leaves[leaf] = part.Leaves[i]
			}
			if b.Rows = part.Rows; !yield(b, nil) {
				return
			}
		}
	}
	return nil
}

func (d *decoder) run() {
	defer close(d.decoded)
	for b, err := range d.batches {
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
