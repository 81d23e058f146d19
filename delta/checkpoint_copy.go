package delta

import (
	"context"
	"slices"

	"deltafs/delta/column"
	"deltafs/delta/pq"
)

// A groupCopier carries the adds of an earlier checkpoint into a new one without
// taking them apart: as stored if a row group is unchanged, else a batch at a time.
// Even then statistics, which are most of the bytes, stay compressed in the pages that lose no row.
type groupCopier struct {
	*checkpointWriter
	next func() (*actionFile, error)
}

// copy reports whether it took the adds of a row group that stand. It takes only
// large groups whose statistics are in the form that the table asks for.
func (c groupCopier) copy(p *parquetPart, group int, stands func(*fileAction) bool) (bool, error) {
	adds := p.count(group, addLeaves.path)
	if adds < checkpointGroupRows/2 || p.count(group, addLeaves.stats) != adds || !c.Config.StatsAsJSON || c.Config.StatsAsStruct {
		return false, nil
	}
	f, err := c.next()
	if err != nil {
		return false, err
	}
	binding, err := p.File.Bind(f.schema, pq.BindOptions{})
	if err != nil {
		return false, err
	}
	if adds == p.File.GroupRows(group) {
		if all, err := p.allStand(c.ctx, group, stands); err != nil {
			return false, err
		} else if all {
			c.result.Files += adds
			return true, f.copyGroup(c.ctx, binding, group)
		}
	}
	if p.count(group, addLeaves.dv) != 0 { // some writers leave empty descriptors, which must not be passed on
		return false, nil
	}
	return true, c.copyRows(binding, group, stands)
}

// allStand reports whether every row of a group is an add that stands.
func (p *parquetPart) allStand(ctx context.Context, group int, stands func(*fileAction) bool) (bool, error) {
	var rows rowReader
	var f fileAction
	all := true
	err := p.eachRow(ctx, group, &rows, p.stored(group, addLeaves.path, addLeaves.dv), func(row int) error {
		if all = rows.listed(addLeaves, row, &f) && stands(&f); !all {
			return errEnough
		}
		return nil
	})
	return all, err
}

// copyRows takes the adds that stand from a group without deletion vectors.
func (c groupCopier) copyRows(binding *pq.Binding, group int, stands func(*fileAction) bool) error {
	var (
		at     = fileLeavesOf(binding.Schema(), "add")
		rows   rowReader
		file   fileAction
		kept   []int32
		takers [batchesInFlight + 1]column.Taker
		turn   int
	)
	for batch, err := range binding.ReadPaged(c.ctx, group, leafList(at.all), at.stats.lo) {
		if err != nil {
			return err
		}
		rows.reset(batch.Batch)
		kept = kept[:0]
		for row := range batch.Rows {
			if file.path = rows.bytes(at.path, row); len(file.path) > 0 && stands(&file) {
				kept = append(kept, int32(row))
			}
		}
		if len(kept) == 0 {
			continue
		}
		f, err := c.next()
		if err != nil {
			return err
		}
		source, adds := *batch.Batch, pq.Paged{}
		if len(kept) == batch.Rows && f.writer.Takes(batch.Page) {
			source.Leaves, adds.Page = slices.Clone(source.Leaves), batch.Page
			source.Leaves[at.stats.lo] = nil
		}
		adds.Batch = takers[turn].Take(&source, kept)
		adds.Leaves[at.dataChange.lo] = column.Constant(adds.Schema.Leaves[at.dataChange.lo], column.Value{}, adds.Rows)
		if err := f.putBatch(adds); err != nil {
			return err
		}
		c.result.Files, turn = c.result.Files+int64(adds.Rows), (turn+1)%len(takers)
	}
	return nil
}
