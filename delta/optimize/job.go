package optimize

import (
	"context"
	"sync/atomic"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta"
	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/view"
)

// A row group is large, and so worth copying, from either of these.
const (
	largeRows  = 100_000
	largeBytes = 32 << 20
)

const (
	// So many files are fetched ahead, so that no core waits for a store or a disk.
	remoteWindow, localWindow = 16, 8
	// preloadSize is the size up to which that means the whole file.
	preloadSize = 512 << 10
)

// job rewrites some files of one partition.
type job struct {
	*optimizer
	partition *delta.Partition
	inputs    []input
	bytes     int64

	rows     int64                  // live in the inputs
	copied   int64                  // of those, in row groups that move whole
	elements []format.SchemaElement // of the new files; nil for the canonical ones
	// The checksums of the rows read to be re-encoded, and of what they decode to afterwards.
	read, written atomic.Uint64

	adds []delta.Add
}

func (j *job) run(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	parts, err := j.parts(ctx)
	if err != nil {
		return err
	}
	for _, p := range parts {
		j.rows += p.rows
	}
	out := &output{job: j}
	defer out.abort()
	if j.curve == nil {
		err = j.binPack(ctx, parts, out)
	} else {
		err = j.zOrder(ctx, parts, out)
	}
	if err != nil {
		return err
	}
	if err := out.close(ctx); err != nil {
		return err
	}
	if out.rows != j.rows {
		return fault.New(fault.Corrupt, "%s: optimize wrote %d rows in place of %d, so it committed nothing", j.snapshot, out.rows, j.rows)
	}
	if j.read.Load() != j.written.Load() {
		return fault.New(fault.Corrupt, "%s: rows that optimize wrote don't read back the same, so it committed nothing; check this machine's memory and disks", j.snapshot)
	}
	return nil
}

// advance reports progress through so many of the job's rows.
func (j *job) advance(rows int64) {
	share := float64(rows) / float64(max(j.rows, 1))
	if j.curve != nil {
		share /= 2 // each row is sorted, and then written
	}
	j.optimizer.advance(share * float64(j.bytes))
}

// part is some row groups of an input.
type part struct {
	*input
	groups []int // nil for all
	rows   int64 // live
	bytes  int64
	whole  bool // the groups are large, and none of their rows is deleted
}

// parts splits the inputs, reading the footers only of those that the log
// doesn't show to be small.
func (j *job) parts(ctx context.Context) ([]part, error) {
	var parts []part
	split := func(ctx context.Context, i int) ([]part, error) { return j.split(ctx, &j.inputs[i]) }
	for some, err := range ahead.InOrder(ctx, len(j.inputs), j.window(), split, nil) {
		if err != nil {
			return nil, err
		}
		parts = append(parts, some...)
	}
	return parts, nil
}

func (j *job) window() int {
	if j.snapshot.Table.Store().IsLocal() {
		return localWindow
	}
	return remoteWindow
}

func (j *job) split(ctx context.Context, in *input) ([]part, error) {
	if in.rows >= 0 && in.rows < largeRows && in.Size < largeBytes {
		// Most of a tiny file may be footer, which merging does away with.
		const chunkOverhead = 150
		data := max(in.Size-chunkOverhead*int64(len(j.dataLeaves)), in.Size/8)
		return []part{{input: in, rows: in.rows - in.deleted(), bytes: data}}, nil
	}
	r, err := j.open(ctx, in)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	var parts []part
	for g := range r.File.RowGroups() {
		rows, err := r.Count(ctx, g)
		if err != nil {
			return nil, err
		}
		if rows == 0 {
			continue
		}
		size := r.File.GroupSize(g)
		whole := rows == r.File.GroupRows(g) && (rows >= largeRows || size >= largeBytes) && size <= j.TargetSize
		if n := len(parts) - 1; n < 0 || parts[n].whole != whole || !j.fits(parts[n].rows+rows, parts[n].bytes+size) {
			parts = append(parts, part{input: in, whole: whole})
		}
		p := &parts[len(parts)-1]
		p.groups, p.rows, p.bytes = append(p.groups, g), p.rows+rows, p.bytes+size
	}
	return parts, nil
}

// fits reports whether so much makes at most one new row group.
func (j *job) fits(rows, bytes int64) bool {
	return rows <= pq.DefaultRowGroupRows && bytes <= j.groupBytes
}

// open opens an input, and checks that the log and the file agree on its rows.
func (j *job) open(ctx context.Context, in *input) (*view.Reader, error) {
	file := view.File{File: in.File}
	r, err := j.view.Open(ctx, file)
	if err != nil {
		return nil, err
	}
	if in.rows >= 0 && in.rows != r.File.Rows() {
		r.Close()
		return nil, j.view.Explain(file, fault.New(fault.Corrupt, "it has %d rows, but the log says %d", r.File.Rows(), in.rows))
	}
	return r, nil
}

// batches yields the live rows of parts in the schema of the new files. If leaves
// isn't nil, only those are set.
func (j *job) batches(ctx context.Context, parts []part, leaves []int) column.Batches {
	open := func(ctx context.Context, i int) (*view.Reader, error) {
		r, err := j.open(ctx, parts[i].input)
		if err == nil && parts[i].Size <= preloadSize {
			if err := r.File.Preload(ctx); err != nil {
				r.Close()
				return nil, j.view.Explain(view.File{File: parts[i].File}, err)
			}
		}
		return r, err
	}
	return func(yield func(*column.Batch, error) bool) {
		next := 0
		for r, err := range ahead.InOrder(ctx, len(parts), j.window(), open, (*view.Reader).Close) {
			if err != nil {
				yield(nil, err)
				return
			}
			groups := parts[next].groups
			for g := 0; parts[next].groups == nil && g < r.File.RowGroups(); g++ {
				groups = append(groups, g)
			}
			for _, g := range groups {
				for batch, err := range j.groupBatches(ctx, r, g, leaves) {
					if !yield(batch, err) || err != nil {
						return
					}
				}
			}
			next++
		}
	}
}

// groupBatches is batches for one row group.
func (j *job) groupBatches(ctx context.Context, r *view.Reader, g int, leaves []int) column.Batches {
	data := len(j.dataLeaves)
	opts := view.ReadOptions{Leaves: j.dataLeaves, RowIDs: j.sink.RowIDs}
	if leaves != nil {
		opts = view.ReadOptions{Leaves: []int{}}
		for _, leaf := range leaves {
			if leaf < data {
				opts.Leaves = append(opts.Leaves, j.dataLeaves[leaf])
			} else {
				opts.RowIDs = true
			}
		}
	}
	return func(yield func(*column.Batch, error) bool) {
		batch := &column.Batch{Schema: j.stored, Leaves: make([]*column.Vector, len(j.stored.Leaves))}
		for rows, err := range r.Read(ctx, g, opts) {
			if err != nil {
				yield(nil, err)
				return
			}
			for i, leaf := range j.dataLeaves {
				batch.Leaves[i] = rows.Leaves[leaf]
			}
			copy(batch.Leaves[data:], rows.Leaves[len(j.view.Schema.Leaves):])
			if batch.Rows = rows.Rows; !yield(batch, nil) {
				return
			}
		}
	}
}
