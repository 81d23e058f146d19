package delta

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// readCheckpoint reads what a listing needs from a checkpoint and its sidecars.
func (t *Table) readCheckpoint(ctx context.Context, c *checkpoint) (*change, error) {
	whole := &change{}
	read := func(parts []store.Object) error {
		return inOrder(ctx, len(parts), readers(t.store), func(ctx context.Context, i int) (*change, error) {
			return t.readPart(ctx, parts[i])
		}, func(_ int, part *change) error {
			whole.segments = append(whole.segments, part.segments...)
			whole.sidecars = append(whole.sidecars, part.sidecars...)
			all, some := &whole.table, part.table
			all.Protocol, all.Metadata = cmp.Or(some.Protocol, all.Protocol), cmp.Or(some.Metadata, all.Metadata)
			all.Txns, all.Domains = append(all.Txns, some.Txns...), append(all.Domains, some.Domains...)
			return nil
		})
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
		return t.readChange(ctx, o.Key, o.Size)
	}
	c := &change{}
	return c, t.withPart(ctx, o, func(p *parquetPart) error {
		tasks, ctx := errgroup.WithContext(ctx)
		tasks.SetLimit(max(runtime.GOMAXPROCS(0), readers(t.store)/4))
		for group := range p.File.RowGroups() {
			if count(p.Binding, group, addLeaves.path) == 0 {
				continue
			}
			s := &segment{origin: t.groupOrigin(o, group)}
			c.segments = append(c.segments, s)
			// Each task fills its own columns, so even a single row group keeps several cores busy.
			for _, fill := range []func(context.Context, int, *segment) error{p.readPaths, p.readPartitions, p.readSizes, p.readDVs} {
				tasks.Go(func() error { return fill(ctx, group, s) })
			}
		}
		tasks.Go(func() error {
			return p.tableActions(ctx, c, "protocol", "metaData", "txn", "domainMetadata", "sidecar")
		})
		if err := tasks.Wait(); err != nil {
			return err
		}
		for _, s := range c.segments {
			if err := s.settle(); err != nil {
				return err
			}
		}
		return nil
	})
}

// rowsHint sizes a column, trusting the footer only so far.
func (p *parquetPart) rowsHint(group int) int { return int(min(p.File.GroupRows(group), 1<<22)) }

// readPaths copies each batch's paths as one block.
func (p *parquetPart) readPaths(ctx context.Context, group int, s *segment) (err error) {
	defer fault.Recover(&err, "add.path")
	s.paths, s.hashes = make([]span, 0, p.rowsHint(group)), make([]uint32, 0, p.rowsHint(group))
	for batch, err := range p.ReadLeaves(ctx, group, leafList(addLeaves.path)) {
		if err != nil {
			return err
		}
		v := batch.Leaves[addLeaves.path.lo].Flat()
		offsets := v.Values.Off[:v.Len+1]
		block := string(v.Values.Data[offsets[0]:offsets[v.Len]])
		for row := range v.Len {
			at := span{block: uint32(len(s.blocks))}
			if !v.IsNull(row) {
				at.start, at.end = offsets[row]-offsets[0], offsets[row+1]-offsets[0]
			}
			if at.start == at.end && v.Level(row) > 0 {
				return fault.New(fault.Corrupt, "an add action has no path")
			}
			s.paths = append(s.paths, at)
			s.hashes = append(s.hashes, FileID{Path: canonicalPath(block[at.start:at.end])}.hash())
		}
		s.blocks = append(s.blocks, block)
	}
	return nil
}

func (p *parquetPart) readPartitions(ctx context.Context, group int, s *segment) error {
	var r rowReader
	numbers := make([]int32, 0, p.rowsHint(group))
	err := eachRow(ctx, p.Binding, group, &r, []leafRange{addLeaves.partitionValues}, func(row int) error {
		numbers = append(numbers, r.partition(addLeaves.partitionValues, row))
		return nil
	})
	s.partition, s.partitions = numbers, r.spellings
	return err
}

func (p *parquetPart) readSizes(ctx context.Context, group int, s *segment) error {
	var r rowReader
	sizes, modTimes := make([]int64, 0, p.rowsHint(group)), make([]int64, 0, p.rowsHint(group))
	err := eachRow(ctx, p.Binding, group, &r, []leafRange{addLeaves.size, addLeaves.modTime}, func(row int) error {
		sizes, modTimes = append(sizes, r.number(addLeaves.size, row, -1)), append(modTimes, r.number(addLeaves.modTime, row, 0))
		return nil
	})
	s.sizes, s.modTimes = sizes, modTimes
	return err
}

func (p *parquetPart) readDVs(ctx context.Context, group int, s *segment) error {
	if count(p.Binding, group, addLeaves.dv) == 0 {
		return nil
	}
	var r rowReader
	next := 0
	return eachRow(ctx, p.Binding, group, &r, []leafRange{addLeaves.dv}, func(row int) error {
		s.setDV(next, r.dv(addLeaves.dv, row))
		next++
		return nil
	})
}

// settle does for a row group what needs more than one of its columns.
func (s *segment) settle() error {
	for row, d := range s.dvs {
		if d != nil {
			s.hashes[row] = s.id(int32(row)).hash()
		}
	}
	for row, size := range s.sizes {
		if size < 0 && s.uri(int32(row)) != "" {
			return fault.New(fault.Corrupt, "file %q has no size", s.uri(int32(row)))
		}
	}
	return nil
}

func (t *Table) groupOrigin(o store.Object, group int) *origin {
	return newOrigin(false, func(ctx context.Context) (details []detail, err error) {
		err = t.withPart(ctx, o, func(p *parquetPart) error {
			if group >= p.File.RowGroups() {
				return errReplaced
			}
			details = slices.Grow(details, p.rowsHint(group))
			return p.eachAdd(ctx, group, false, func(f *fileAction) error {
				if f == nil {
					details = append(details, detail{})
				} else {
					details = append(details, f.detail())
				}
				return nil
			})
		})
		return details, err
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
