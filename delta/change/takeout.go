package change

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"deltafs/delta"
	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/dv"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/view"
	"deltafs/delta/write"
)

// A removal is the taking of rows out of one file.
type removal struct {
	view.File
	add    delta.Add
	taken  int64
	hidden *roaring64.Bitmap // the new deletion vector, if the file stays
	stored int64             // the rows in the file, if it stays
}

// takeOut removes the files' rows from the table and counts them. If visit
// isn't nil, it is passed those rows, concurrently, with any row ids at the end.
func (e *edit) takeOut(ctx context.Context, files []view.File, visit func(*column.Batch) error) (int64, error) {
	const leastGroup, leafBuffers = 16 << 20, 1 << 20
	perFile := int64(2*leastGroup + leafBuffers*len(e.target.Schema.Leaves))
	// One more than the cores keeps them busy while a file is synced or uploaded.
	workers := int(max(1, min(int64(ahead.Cores()+1), e.opts.Memory*3/4/perFile)))
	groupBytes := min(max(e.opts.Memory/4/int64(workers), leastGroup), pq.DefaultRowGroupBytes)

	removals := make([]removal, len(files))
	var taken atomic.Int64
	before := len(e.written)
	e.advance(sizeOf(files), 0)
	err := ahead.Each(ctx, len(files), workers, func(ctx context.Context, i int) error {
		r := &removals[i]
		r.File = files[i]
		err := e.takeFrom(ctx, r, groupBytes, visit)
		taken.Add(r.taken)
		e.advance(0, r.Size)
		return err
	})
	if err != nil {
		return 0, err
	}
	e.addFiles(e.written[before:]...)
	now := time.Now()
	for _, r := range removals {
		if e.txn.Remove(r.add.Remove(now, true)); r.hidden == nil {
			e.result.FilesRemoved++
		}
	}
	return taken.Load(), e.hide(ctx, slices.DeleteFunc(removals, func(r removal) bool { return r.hidden == nil }))
}

func (e *edit) takeFrom(ctx context.Context, r *removal, groupBytes int64, visit func(*column.Batch) error) (err error) {
	if r.add, err = e.view.Snapshot.Add(ctx, r.File.File); err != nil {
		return err
	}
	if r.taken = delta.NumRecords(r.add.Stats); r.Only == nil && visit == nil && r.taken >= 0 {
		if r.DV != nil {
			r.taken -= r.DV.Cardinality
		}
		return nil
	}
	opened := r.File
	if !e.target.Config.DeletionVectors {
		opened.Only = nil
	}
	reader, err := e.view.Open(ctx, opened)
	if err != nil {
		return err
	}
	defer reader.Close()

	gone, stored := roaring64.New(), reader.File.Rows()
	if r.Only == nil {
		gone.AddRange(0, uint64(stored))
	} else {
		gone.Or(r.Only)
	}
	r.taken = 0
	if reader.Deleted != nil {
		gone.Or(reader.Deleted)
		r.taken = -int64(reader.Deleted.GetCardinality())
	}
	r.taken += int64(gone.GetCardinality())
	switch {
	case int64(gone.GetCardinality()) == stored:
	case e.target.Config.DeletionVectors:
		r.hidden, r.stored = gone, stored
	default:
		return e.rewrite(ctx, r, reader, gone, groupBytes, visit)
	}
	for g := 0; visit != nil && g < reader.File.RowGroups(); g++ {
		for rows, err := range reader.Read(ctx, g, view.ReadOptions{RowIDs: e.target.Config.RowTracking}) {
			if err == nil {
				err = visit(rows.Batch)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// rewrite copies a file's rows, less those that are gone, into a new one. Row
// groups that lose nothing are copied without being decoded.
func (e *edit) rewrite(ctx context.Context, r *removal, reader *view.Reader, gone *roaring64.Bitmap, groupBytes int64, visit func(*column.Batch) error) error {
	tracking := e.target.Config.RowTracking
	out, err := write.NewFile(ctx, e.target, r.Partition.Values, write.SinkOptions{
		DataChange: true, RowIDs: tracking, Parquet: pq.Options{RowGroupBytes: groupBytes, Habits: &e.habits},
	})
	if err != nil {
		return err
	}
	defer out.Abort()
	s := splitter{edit: e, reader: reader, out: out, only: r.Only, visit: visit}
	for g, start := 0, uint64(0); g < reader.File.RowGroups(); g++ {
		end := start + uint64(reader.File.GroupRows(g))
		if end > start && (tracking || intersects(gone, start, end)) {
			err = s.split(ctx, g, start)
		} else if end > start {
			err = e.view.Explain(r.File, out.Writer.CopyGroup(ctx, reader.Binding, g))
		}
		if err != nil {
			return err
		}
		start = end
	}
	add, err := out.Close()
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.written = append(e.written, add)
	copied := reader.File.Rows() - int64(gone.GetCardinality())
	e.result.RowsCopied += copied
	return checkCopied(r, add, copied)
}

func intersects(b *roaring64.Bitmap, start, end uint64) bool {
	next := b.Iterator()
	next.AdvanceIfNeeded(start)
	return next.HasNext() && next.PeekNext() < end
}

// splitter sends each row of a file either to its copy or to the visitor.
type splitter struct {
	*edit
	reader *view.Reader
	out    *write.File
	only   *roaring64.Bitmap
	visit  func(*column.Batch) error

	kept, taken    []int32
	keeper, getter column.Taker
}

func (s *splitter) split(ctx context.Context, g int, start uint64) error {
	next := s.only.Iterator()
	next.AdvanceIfNeeded(start)
	data := &column.Batch{Schema: s.out.Schema}
	for rows, err := range s.reader.Read(ctx, g, view.ReadOptions{Positions: true, RowIDs: s.target.Config.RowTracking}) {
		if err != nil {
			return err
		}
		s.sort(rows.Positions, next)
		data.Rows, data.Leaves = rows.Rows, data.Leaves[:0]
		for leaf, v := range rows.Leaves {
			if leaf >= len(s.view.Schema.Leaves) || !s.view.IsPartition(leaf) {
				data.Leaves = append(data.Leaves, v)
			}
		}
		kept := data
		if len(s.taken) > 0 {
			kept = s.keeper.Take(data, s.kept)
		}
		if err := s.out.Writer.Write(kept); err != nil {
			return err
		}
		if s.visit != nil && len(s.taken) > 0 {
			if err := s.visit(s.getter.Take(rows.Batch, s.taken)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *splitter) sort(positions []int64, next roaring64.IntPeekable64) {
	s.kept, s.taken = s.kept[:0], s.taken[:0]
	for row := 0; row < len(positions); {
		hit := int64(1 << 62)
		if next.AdvanceIfNeeded(uint64(positions[row])); next.HasNext() {
			hit = int64(next.PeekNext())
		}
		for ; row < len(positions) && positions[row] < hit; row++ {
			s.kept = append(s.kept, int32(row))
		}
		if row < len(positions) && positions[row] == hit {
			s.taken = append(s.taken, int32(row))
			row++
		}
	}
}

func checkCopied(r *removal, add delta.Add, want int64) error {
	if got := delta.NumRecords(add.Stats); got != want {
		return fault.New(fault.Corrupt, "the copy of %s has %d rows, not %d; nothing was committed", r.URI, got, want)
	}
	return nil
}

// hide writes the new deletion vectors, and adds their files again.
func (e *edit) hide(ctx context.Context, removals []removal) error {
	const fileSize = 16 << 20
	for len(removals) > 0 {
		var bitmaps []*roaring64.Bitmap
		for size := uint64(0); size < fileSize && len(bitmaps) < len(removals); {
			bitmaps = append(bitmaps, removals[len(bitmaps)].hidden)
			size += bitmaps[len(bitmaps)-1].GetSizeInBytes()
		}
		descriptors, err := dv.Write(ctx, e.target.Table.Store(), bitmaps)
		if err != nil {
			return err
		}
		uri, err := descriptors[0].URI()
		if err != nil {
			return err
		}
		e.written = append(e.written, delta.Add{Path: uri})
		for i := range descriptors {
			add := removals[i].add
			add.DeletionVector, add.DataChange, add.Stats = &descriptors[i], true, delta.LooseStats(add.Stats, removals[i].stored)
			e.txn.Add(add)
		}
		e.result.DeletionVectors += len(descriptors)
		removals = removals[len(descriptors):]
	}
	return nil
}
