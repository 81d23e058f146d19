package view

import (
	"context"
	"crypto/rand"
	"math"
	"slices"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/expr"
	"deltafs/delta/schema"
)

// filter is a condition that rows of a view must meet.
type filter struct {
	program *expr.Program
	key     string
}

// Candidate is a file that may hold rows for which a condition is true.
type Candidate struct {
	delta.File
	// Outcome is expr.All if the log shows that it is true of every row, else expr.Some.
	Outcome expr.Outcome
}

// Candidates lists the files of s that partition values and statistics can't
// rule out. p is bound to the snapshot's schema. No data file is read.
func Candidates(ctx context.Context, s *delta.Snapshot, p *expr.Program) ([]Candidate, error) {
	return Of(s).Candidates(ctx, p)
}

// CanMatchIn reports whether p, which is bound to v's schema, may be true of a
// row of a partition, which need not have any yet.
func (v *View) CanMatchIn(partition *delta.Partition, p *expr.Program) bool {
	return v.shape().prunePartition(partition, p) != expr.None
}

// Candidates is the function of that name for v's files, with p bound to v's schema.
func (v *View) Candidates(ctx context.Context, p *expr.Program) ([]Candidate, error) {
	var found []Candidate
	err := v.candidates(ctx, p, func(f File, outcome expr.Outcome) {
		found = append(found, Candidate{f.File, outcome})
	})
	return found, err
}

// Where returns the view of the rows for which e is true. It reads no data
// file: rows are tested as they are read.
func (v *View) Where(ctx context.Context, e *expr.Expr) (*View, error) {
	p, err := e.BindAs(v.Schema, schema.Of(schema.Bool))
	if err != nil {
		return nil, err
	}
	// The key covers the schema, which decides what the names in e mean.
	condition := &filter{program: p, key: v.ShapeKey() + e.String()}
	if e.Volatile() {
		condition.key += rand.Text() // The same text will mean other rows later.
	}
	var files []File
	err = v.candidates(ctx, p, func(f File, outcome expr.Outcome) {
		if outcome != expr.All {
			f.filters = append(slices.Clip(f.filters), condition)
		}
		files = append(files, f)
	})
	if err != nil {
		return nil, err
	}
	return v.With(files), nil
}

func (v *View) candidates(ctx context.Context, p *expr.Program, found func(File, expr.Outcome)) error {
	sh := v.shape()
	// The log's statistics are by the snapshot's own leaves.
	useStats := v.Schema == v.Snapshot.Schema && slices.ContainsFunc(p.Leaves(), func(leaf int) bool { return sh.partition[leaf] < 0 })
	for _, partition := range v.Partitions() {
		if err := ctx.Err(); err != nil {
			return err
		}
		overall := sh.prunePartition(partition, p)
		if overall == expr.None {
			continue
		}
		for _, f := range v.FilesIn(partition) {
			outcome := overall
			if outcome == expr.Some && useStats {
				stats, err := v.Snapshot.Stats(ctx, f.File)
				if err != nil {
					return err
				}
				outcome = p.Prune(stats.Rows, func(leaf int) column.Stats { return stats.Leaves[leaf] })
			}
			if outcome != expr.None {
				found(f, outcome)
			}
		}
	}
	return nil
}

// prunePartition decides p from partition values alone. A condition on nothing
// else is evaluated, which settles more than bounds do.
func (sh *shape) prunePartition(partition *delta.Partition, p *expr.Program) expr.Outcome {
	row := &column.Batch{Schema: sh.logical, Rows: 1, Leaves: make([]*column.Vector, len(sh.logical.Leaves))}
	complete := true
	for _, leaf := range p.Leaves() {
		if sh.partition[leaf] >= 0 {
			row.Leaves[leaf], _ = sh.constant(partition, leaf, 1) // A failure recurs when rows are read.
		}
		complete = complete && row.Leaves[leaf] != nil
	}
	if !complete {
		return p.Prune(1, func(leaf int) column.Stats { return sh.partitionStats(partition, leaf, 1) })
	}
	switch selected, err := p.Select(row); {
	case err != nil:
		return expr.Some // It is an error only if the partition has a live row.
	case len(selected) == 0:
		return expr.None
	default:
		return expr.All
	}
}

// partitionStats describes a logical leaf over some rows of a partition. It
// says nothing of a leaf that isn't a partition column.
func (sh *shape) partitionStats(partition *delta.Partition, leaf int, rows int64) column.Stats {
	i, t := sh.partition[leaf], sh.logical.Leaves[leaf].Type
	if i < 0 || !sh.partitionLeaves[i].Type.Equal(t) {
		return column.UnknownStats
	}
	value := partition.Values[i]
	if value.Null {
		return column.Stats{Min: column.Null, Max: column.Null, Nulls: rows}
	}
	return column.Stats{Min: value, Max: value, NaN: t.Kind.Floating() && math.IsNaN(value.Float(t.Kind))}
}

// CanMatch reports whether the footer's statistics allow that p, which is bound
// to the view's schema, is true of a row in row group g.
func (r *Reader) CanMatch(g int, p *expr.Program) bool { return r.prune(g, p) != expr.None }

func (r *Reader) prune(g int, p *expr.Program) expr.Outcome {
	rows := r.File.GroupRows(g)
	return p.Prune(rows, func(leaf int) column.Stats {
		if stored := r.shape.storedLeaf[leaf]; stored >= 0 {
			return r.Binding.Stats(g, stored)
		}
		return r.shape.partitionStats(r.file.Partition, leaf, rows)
	})
}
