package view

import (
	"context"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
)

// RowIDFields are the columns that ReadOptions.RowIDs appends.
var RowIDFields = []schema.Field{
	{Name: "_metadata.row_id", Type: schema.Of(schema.Long), Nullable: true},
	{Name: "_metadata.row_commit_version", Type: schema.Of(schema.Long), Nullable: true},
}

// withRowIDs wraps emit so that the rows of group g gain the RowIDFields.
func (r *Reader) withRowIDs(ctx context.Context, g int, emit func(Rows) bool) (func(Rows) bool, error) {
	tracked, err := r.rowIDs(ctx, g)
	if err != nil {
		return nil, err
	}
	out := &column.Batch{Schema: r.shape.logical.Append(RowIDFields...)}
	var values [2]column.Values
	return func(rows Rows) bool {
		out.Rows, out.Leaves = rows.Rows, append(out.Leaves[:0], rows.Leaves...)
		for i := range values {
			values[i].I64 = values[i].I64[:0]
			for _, p := range rows.Positions {
				values[i].I64 = append(values[i].I64, tracked[i][p-r.starts[g]])
			}
			out.Leaves = append(out.Leaves, &column.Vector{Leaf: out.Schema.Leaves[len(out.Leaves)], Len: out.Rows, Values: &values[i]})
		}
		return emit(Rows{out, rows.Positions})
	}, nil
}

// rowIDs returns the id and the commit version of every stored row of group g:
// the materialized value where there is one, else the default from the log.
func (r *Reader) rowIDs(ctx context.Context, g int) (tracked [2][]int64, err error) {
	s := r.view.Snapshot
	add, err := s.Add(ctx, r.file.File)
	if err != nil {
		return tracked, err
	}
	if add.BaseRowID == nil || add.DefaultRowCommitVersion == nil {
		return tracked, fault.New(fault.Corrupt, "the table tracks rows, but the log gives this file no row ids")
	}
	rows := r.File.GroupRows(g)
	tracked = [2][]int64{make([]int64, rows), make([]int64, rows)}
	for i := range rows {
		tracked[0][i] = *add.BaseRowID + r.starts[g] + i
		tracked[1][i] = *add.DefaultRowCommitVersion
	}
	for i, name := range []string{s.Config.RowIDColumn, s.Config.RowCommitVersionColumn} {
		if name != "" {
			if err := r.overlay(ctx, g, name, tracked[i]); err != nil {
				return tracked, err
			}
		}
	}
	return tracked, nil
}

// overlay writes the non-null values of a hidden Long column over dst.
func (r *Reader) overlay(ctx context.Context, g int, name string, dst []int64) error {
	hidden := schema.New([]schema.Field{{Name: name, Type: schema.Of(schema.Long), Nullable: true}})
	binding, err := r.File.Bind(hidden, pq.BindOptions{})
	if err != nil || binding.Leaf(0).Stored < 0 {
		return err
	}
	for batch, err := range binding.Read(ctx, g) {
		if err != nil {
			return err
		}
		vector := batch.Leaves[0].Flat()
		for i := range min(batch.Rows, len(dst)) {
			if !vector.IsNull(i) {
				dst[i] = vector.Values.I64[i]
			}
		}
		dst = dst[min(batch.Rows, len(dst)):]
	}
	return nil
}
