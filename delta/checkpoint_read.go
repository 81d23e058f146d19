package delta

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// readCheckpoint reads what a listing needs from a checkpoint and its sidecars.
func (t *Table) readCheckpoint(ctx context.Context, c *checkpoint) (*change, error) {
	whole := &change{}
	read := func(parts []store.Object) error {
		readPart := func(ctx context.Context, i int) (*change, error) { return t.readPart(ctx, parts[i]) }
		for part, err := range ahead.InOrder(ctx, len(parts), readers(t.store), readPart, nil) {
			if err != nil {
				return err
			}
			whole.segments = append(whole.segments, part.segments...)
			whole.sidecars = append(whole.sidecars, part.sidecars...)
			all, some := &whole.table, part.table
			all.Protocol, all.Metadata = cmp.Or(some.Protocol, all.Protocol), cmp.Or(some.Metadata, all.Metadata)
			all.Txns, all.Domains = append(all.Txns, some.Txns...), append(all.Domains, some.Domains...)
		}
		return nil
	}
	if err := read(c.parts); err != nil {
		return nil, err
	}
	if whole.table.Protocol == nil || whole.table.Metadata == nil {
		return nil, fault.New(fault.Corrupt, "checkpoint %s lacks the protocol or the metaData action", c.parts[0].Key)
	}
	return whole, read(whole.sidecars)
}

func (t *Table) readPart(ctx context.Context, o store.Object) (*change, error) {
	if isJSON(o) {
		return t.readChange(ctx, o)
	}
	c := &change{}
	return c, t.withPart(ctx, o, func(p *parquetPart) error {
		groups := make([][]*segment, p.File.RowGroups())
		limit := max(2, ahead.Cores(), readers(t.store)/4)
		err := ahead.Each(ctx, 1+len(groups), limit, func(ctx context.Context, i int) (err error) {
			if i == 0 {
				return p.tableActions(ctx, c, "protocol", "metaData", "txn", "domainMetadata", "sidecar")
			}
			groups[i-1], err = p.readSegments(ctx, i-1)
			setOrigin(groups[i-1], t.groupOrigin(o, i-1))
			return err
		})
		c.segments = slices.Concat(groups...)
		return err
	})
}

// readSegments reads only the columns that a listing needs.
func (p *parquetPart) readSegments(ctx context.Context, group int) ([]*segment, error) {
	at := addLeaves
	if p.count(group, at.path) == 0 {
		return nil, nil
	}
	fields := append(p.stored(group, at.dv), at.path, at.partitionValues, at.size, at.modTime)
	// Some writers put all actions in one group, which would leave cores idle.
	hands := make([]segmentReader, min(1+int(p.File.GroupRows(group)/(2*checkpointGroupRows)), ahead.Cores(), maxSegmentReaders))
	batches := p.ReadShort(ctx, group, leafList(fields...), segmentRows)
	var mu sync.Mutex
	made := map[int][]*segment{} // by the first row of their batch
	err := column.Share(ctx, batches, len(hands), func(hand, first int, b *column.Batch) error {
		segments, err := hands[hand].read(b, first)
		mu.Lock()
		defer mu.Unlock()
		made[first] = segments
		return err
	})
	for _, hand := range hands {
		if hand.builder != nil {
			hand.builder.finish()
		}
	}
	var segments []*segment
	for _, first := range slices.Sorted(maps.Keys(made)) {
		segments = append(segments, made[first]...)
	}
	return segments, err
}

// maxSegmentReaders is as many as one decoder can feed.
const maxSegmentReaders = 3

// A segmentReader makes segments of some of a row group's batches.
type segmentReader struct {
	rows    rowReader
	builder *segmentBuilder
}

// read ends a segment with the batch, so that segments don't depend on who got which.
func (r *segmentReader) read(b *column.Batch, first int) ([]*segment, error) {
	if r.rows.reset(b); r.builder == nil {
		r.builder = newSegmentBuilder()
	}
	var f fileAction
	before := len(r.builder.done)
	for row := range b.Rows {
		switch isAdd := r.rows.listed(addLeaves, row, &f); {
		case isAdd && f.size >= 0:
			r.builder.add(&f, int32(first+row))
		case isAdd || r.rows.defined(addLeaves.path.lo, 0, row):
			return nil, fault.New(fault.Corrupt, "the add action in row %d has no path or no size", first+row+1)
		}
	}
	r.builder.cut()
	return r.builder.done[before:], nil
}

func (t *Table) groupOrigin(o store.Object, group int) *origin {
	return newOrigin(false, func(ctx context.Context) (details, error) {
		var b detailBuilder
		err := t.withPart(ctx, o, func(p *parquetPart) error {
			if group >= p.File.RowGroups() {
				return errReplaced
			}
			return p.eachAdd(ctx, group, false, func(f *fileAction) error {
				b.add(f)
				return nil
			})
		})
		return b.finish(), err
	})
}

// sidecarsOf lists the sidecars that a file of a checkpoint names.
func (t *Table) sidecarsOf(ctx context.Context, o store.Object) ([]store.Object, error) {
	c := &change{}
	var err error
	if isJSON(o) {
		c, err = readJSON(ctx, t.store, o.Key, o.Size, scanChange)
	} else {
		err = t.withPart(ctx, o, func(p *parquetPart) error { return p.tableActions(ctx, c, "sidecar") })
	}
	if err != nil {
		return nil, err
	}
	return c.sidecars, nil
}
