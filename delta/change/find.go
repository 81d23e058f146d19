package change

import (
	"context"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"deltafs/delta"
	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/expr"
	"deltafs/delta/view"
)

// A search says which rows an operation affects.
type search struct {
	// bounds is true of them all, and serves to skip files and row groups.
	bounds *expr.Program
	// match picks them out of a batch with bounds' leaves. If it is nil, bounds does.
	match func(*column.Batch) ([]int32, error)
}

func (s search) pick(b *column.Batch) ([]int32, error) {
	if s.match == nil {
		return s.bounds.Select(b)
	}
	return s.match(b)
}

// find returns the files that have affected rows, with Only set to those rows
// unless they are all affected. It tells the transaction what that depends on.
func (e *edit) find(ctx context.Context, s search) ([]view.File, error) {
	whole, unsettled, err := e.candidates(ctx, e.view, s)
	if err != nil {
		return nil, err
	}
	e.dependOn(s, slices.Concat(whole, unsettled))
	files, err := e.settle(ctx, e.view, s, unsettled)
	return append(whole, files...), err
}

// settle reads files, and returns those with affected rows.
func (e *edit) settle(ctx context.Context, v *view.View, s search, unsettled []view.File) ([]view.File, error) {
	hits := newHits(len(unsettled))
	err := e.scan(ctx, v, unsettled, s.bounds, func(file int, rows view.Rows) error {
		picked, err := s.pick(rows.Batch)
		hits.add(file, rows.Positions, picked)
		return err
	})
	return hits.of(unsettled), err
}

// candidates returns the files that the log shows to be wholly affected, and those to be read.
func (e *edit) candidates(ctx context.Context, v *view.View, s search) (whole, unsettled []view.File, err error) {
	found, err := v.Candidates(ctx, s.bounds)
	for _, c := range found {
		if c.Outcome == expr.All && s.match == nil {
			whole = append(whole, view.File{File: c.File})
		} else {
			unsettled = append(unsettled, view.File{File: c.File})
		}
	}
	e.result.FilesScanned += len(unsettled)
	return whole, unsettled, err
}

// dependOn tells the transaction which other commits invalidate a search.
func (e *edit) dependOn(s search, candidates []view.File) {
	e.txn.ReadWhere(func(p *delta.Partition) bool { return e.view.CanMatchIn(p, s.bounds) })
	if e.byRows {
		e.txn.ReadRows(func(ctx context.Context, latest *delta.Snapshot, added []delta.File) (bool, error) {
			return e.review(ctx, s, latest, added)
		})
		return
	}
	for _, f := range candidates {
		e.txn.ReadFiles(f.File)
	}
}

// review searches the files that other writers added meanwhile. If they have
// affected rows, it deals with those too or else reports a conflict. Starting
// afresh instead would never end on a table that is appended to all the time.
func (e *edit) review(ctx context.Context, s search, latest *delta.Snapshot, added []delta.File) (conflict bool, err error) {
	files := make([]view.File, len(added))
	for i, f := range added {
		files[i].File = f
	}
	v := view.Of(latest).With(files)
	if e.target != e.txn.Snapshot {
		if v, err = v.As(ctx, e.target); err != nil {
			return false, err
		}
	}
	whole, unsettled, err := e.candidates(ctx, v, s)
	if err == nil {
		files, err = e.settle(ctx, v, s, unsettled)
	}
	switch files = append(whole, files...); {
	case err != nil || len(files) == 0:
		return false, err
	case e.again == nil || e.target.Config.ChangeDataFeed && e.feed == nil && mixed(files):
		return true, nil
	}
	e.view = v
	return false, e.again(ctx, files)
}

// scan passes to use, concurrently, the leaves of bounds in each row group where it may be true.
func (e *edit) scan(ctx context.Context, v *view.View, files []view.File, bounds *expr.Program, use func(file int, rows view.Rows) error) error {
	options := view.ReadOptions{Leaves: append([]int{}, bounds.Leaves()...), Positions: true}
	const openFiles = 16 // more than there are cores, since opening mostly waits
	decoders := make(chan struct{}, max(4, ahead.Cores()))
	e.advance(sizeOf(files), 0)
	return ahead.Each(ctx, len(files), openFiles, func(ctx context.Context, i int) error {
		r, err := v.Open(ctx, files[i])
		if err != nil {
			return err
		}
		defer r.Close()
		defer e.advance(0, files[i].Size)
		return ahead.Each(ctx, r.File.RowGroups(), cap(decoders), func(ctx context.Context, g int) error {
			if !r.CanMatch(g, bounds) {
				return nil
			}
			decoders <- struct{}{}
			defer func() { <-decoders }()
			for rows, err := range r.Read(ctx, g, options) {
				if err == nil {
					err = use(i, rows)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func sizeOf(files []view.File) (size int64) {
	for _, f := range files {
		size += f.Size
	}
	return size
}

// hits gathers the stored positions of affected rows, by file.
type hits struct {
	mu        sync.Mutex
	positions []*roaring64.Bitmap
	scratch   []uint64
}

func newHits(files int) *hits { return &hits{positions: make([]*roaring64.Bitmap, files)} }

func (h *hits) add(file int, positions []int64, rows []int32) {
	if len(rows) == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.positions[file] == nil {
		h.positions[file] = roaring64.New()
	}
	h.scratch = h.scratch[:0]
	for _, row := range rows {
		h.scratch = append(h.scratch, uint64(positions[row]))
	}
	h.positions[file].AddMany(h.scratch)
}

// of returns those of the files that have hits, narrowed to them.
func (h *hits) of(files []view.File) []view.File {
	files = slices.Clone(files)
	for i := range files {
		files[i].Only = h.positions[i]
	}
	return slices.DeleteFunc(files, func(f view.File) bool { return f.Only == nil })
}
