package view

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"deltafs/delta/column"
	"deltafs/delta/dv"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/store"
)

// Reader reads one file of a view. It is safe for concurrent use.
type Reader struct {
	// Source has the stored bytes.
	Source store.Reader
	File   *pq.File
	// Binding reads the non-partition columns, under their physical names.
	Binding *pq.Binding
	// Deleted is the deletion vector, or nil.
	Deleted *roaring64.Bitmap

	view   *View
	shape  *shape
	file   File
	starts []int64 // the stored position of each row group's first row
	masks  []lazyMask
}

// ReadOptions choose what Read yields.
type ReadOptions struct {
	// Leaves are the leaves of the view's schema to read; the others are left
	// nil. A nil slice reads them all, and an empty one none.
	Leaves []int
	// Positions fills Rows.Positions.
	Positions bool
	// RowIDs appends two Long columns, each row's id and its commit version. It
	// implies Positions.
	RowIDs bool
}

// Rows is a batch of a view's rows. Like the batch, it is valid only until the
// next one is read.
type Rows struct {
	*column.Batch
	// Positions says where each row is in the stored file.
	Positions []int64
}

// OpenStored opens a file's stored bytes. It fails with fault.Vacuumed if they are gone.
func (v *View) OpenStored(ctx context.Context, f File) (store.Reader, error) {
	table := v.Snapshot.Table
	where, key, err := table.Store().Resolve(ctx, f.URI)
	if err != nil {
		return nil, v.Explain(f, err)
	}
	source, err := table.Opener()(ctx, where, key, f.Size, f.ModTime)
	if err != nil {
		return nil, v.Explain(f, err)
	}
	if source.Size() != f.Size {
		_ = source.Close()
		return nil, v.Explain(f, fault.New(fault.Corrupt, "it has %d bytes, but the log says %d; put the file back from a backup", source.Size(), f.Size))
	}
	return source, nil
}

// Explain names the version and file in an error from reading f, and turns
// absence into fault.Vacuumed. It leaves alone nil, and an error that it has explained.
func (v *View) Explain(f File, err error) error {
	switch _, done := errors.AsType[explained](err); {
	case err == nil, done:
		return err
	case errors.Is(err, fault.NotFound):
		return explained{fault.New(fault.Vacuumed, "version %d needs file %q, which was vacuumed or deleted (%s); read a newer version, or put the file back from a backup",
			v.Snapshot.Version, f.URI, err.Error())}
	default:
		return explained{fmt.Errorf("version %d, file %q: %w", v.Snapshot.Version, f.URI, err)}
	}
}

type explained struct{ error }

func (e explained) Unwrap() error { return e.error }

// Open reads a file's footer and deletion vector. It fails with fault.Vacuumed
// if either is gone.
func (v *View) Open(ctx context.Context, f File) (*Reader, error) {
	source, err := v.OpenStored(ctx, f)
	if err != nil {
		return nil, err
	}
	r := &Reader{Source: source, view: v, shape: v.shape(), file: f}
	if err := r.load(ctx); err != nil {
		r.Close()
		return nil, v.Explain(f, err)
	}
	return r, nil
}

func (r *Reader) load(ctx context.Context) (err error) {
	defer fault.Recover(&err, "its footer")
	if r.File, err = pq.Open(ctx, r.Source); err != nil {
		return err
	}
	if r.Binding, err = r.File.Bind(r.shape.stored, pq.BindOptions{ByID: r.shape.byID}); err != nil {
		return err
	}
	var rows int64
	for g := range r.File.RowGroups() {
		r.starts = append(r.starts, rows)
		rows += r.File.GroupRows(g)
	}
	r.masks = make([]lazyMask, len(r.starts))
	if r.file.DV == nil {
		return nil
	}
	table := r.view.Snapshot.Table
	if r.Deleted, err = dv.Read(ctx, table.Store(), table.Opener(), *r.file.DV); err != nil {
		return err
	}
	if !r.Deleted.IsEmpty() && r.Deleted.Maximum() >= uint64(rows) {
		return fault.New(fault.Corrupt, "its deletion vector hides row %d, but it has only %d rows", r.Deleted.Maximum(), rows)
	}
	return nil
}

// Close releases the stored file.
func (r *Reader) Close() {
	_ = r.Source.Close() // Nothing was written, so nothing can be lost.
}

// StoredLeaf returns the leaf of Binding that holds a leaf of the view's schema,
// or -1 for a partition column.
func (r *Reader) StoredLeaf(leaf int) int { return r.shape.storedLeaf[leaf] }

// Read yields the view's rows in row group g. It yields no empty batch.
func (r *Reader) Read(ctx context.Context, g int, opts ReadOptions) iter.Seq2[Rows, error] {
	return func(yield func(Rows, error) bool) {
		m, err := r.mask(ctx, g)
		if err == nil && m.count > 0 {
			emit := func(rows Rows) bool { return yield(rows, nil) }
			if opts.RowIDs {
				opts.Positions = true
				emit, err = r.withRowIDs(ctx, g, emit)
			}
			if err == nil {
				err = r.scan(ctx, g, m, opts, emit)
			}
		}
		if err != nil {
			yield(Rows{}, r.view.Explain(r.file, err))
		}
	}
}

// scan passes to emit the rows of group g that m keeps, until it returns false.
func (r *Reader) scan(ctx context.Context, g int, m *mask, opts ReadOptions, emit func(Rows) bool) error {
	fromFile, fromPartition := r.shape.split(opts.Leaves)
	out := &column.Batch{Schema: r.shape.logical, Leaves: make([]*column.Vector, len(r.shape.logical.Leaves))}
	var (
		vectors   = make([]column.Vector, len(fromFile))
		constants = make([]*column.Vector, len(fromPartition))
		taker     column.Taker
		kept      []int32
		positions []int64
		offset    int64
	)
	for in, err := range r.stored(ctx, g, fromFile) {
		if err != nil {
			return err
		}
		first := offset
		if offset += int64(in.Rows); offset > m.rows {
			break
		}
		out.Rows = in.Rows
		if m.words != nil || opts.Positions {
			kept = m.appendKept(kept[:0], first, in.Rows)
			out.Rows = len(kept)
		}
		if out.Rows == 0 {
			continue
		}
		if out.Rows < in.Rows {
			in = taker.Take(in, kept)
		}
		for i, leaf := range fromFile {
			vectors[i] = *in.Leaves[r.shape.storedLeaf[leaf]]
			vectors[i].Leaf = out.Schema.Leaves[leaf]
			out.Leaves[leaf] = &vectors[i]
		}
		for i, leaf := range fromPartition {
			if constants[i] == nil || constants[i].Len < out.Rows {
				if constants[i], err = r.shape.constant(r.file.Partition, leaf, max(out.Rows, int(min(m.rows, column.BatchRows)))); err != nil {
					return err
				}
			}
			out.Leaves[leaf] = constants[i].Slice(0, out.Rows)
		}
		if opts.Positions {
			positions = positions[:0]
			for _, row := range kept {
				positions = append(positions, r.starts[g]+first+int64(row))
			}
		}
		if !emit(Rows{out, positions}) {
			return nil
		}
	}
	if offset != m.rows {
		return fault.New(fault.Corrupt, "row group %d doesn't hold the %d rows that the footer claims", g, m.rows)
	}
	return nil
}

// split sorts logical leaves (nil for all) by where their values come from.
func (sh *shape) split(leaves []int) (fromFile, fromPartition []int) {
	wanted := make([]bool, len(sh.storedLeaf))
	for _, leaf := range leaves {
		wanted[leaf] = true
	}
	for leaf, stored := range sh.storedLeaf {
		switch {
		case leaves != nil && !wanted[leaf]:
		case stored >= 0:
			fromFile = append(fromFile, leaf)
		default:
			fromPartition = append(fromPartition, leaf)
		}
	}
	return fromFile, fromPartition
}

// stored yields every stored row of group g, with the given logical leaves.
func (r *Reader) stored(ctx context.Context, g int, leaves []int) column.Batches {
	if len(leaves) > 0 {
		stored := make([]int, len(leaves))
		for i, leaf := range leaves {
			stored[i] = r.shape.storedLeaf[leaf]
		}
		return r.Binding.ReadLeaves(ctx, g, stored)
	}
	return func(yield func(*column.Batch, error) bool) {
		blank := &column.Batch{Schema: schema.New(nil)}
		for left := r.File.GroupRows(g); left > 0; left -= column.BatchRows {
			blank.Rows = int(min(left, column.BatchRows))
			if !yield(blank, ctx.Err()) {
				return
			}
		}
	}
}
