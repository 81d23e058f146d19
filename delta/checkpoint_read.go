package delta

import (
	"cmp"
	"context"
	"slices"

	"deltafs/delta/ahead"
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
	var r rowReader
	var f fileAction
	b, next := newSegmentBuilder(), int32(0)
	err := p.eachRow(ctx, group, &r, fields, func(row int) error {
		next++
		switch isAdd := r.listed(at, row, &f); {
		case isAdd && f.size >= 0:
			b.add(&f, next-1)
		case isAdd || r.defined(at.path.lo, 0, row):
			return fault.New(fault.Corrupt, "the add action in row %d has no path or no size", next)
		}
		return nil
	})
	return b.finish(), err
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
