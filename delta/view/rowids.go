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

// notMaterialized stands for a null in a hidden column. Ids and versions aren't negative.
const notMaterialized = -1

// withRowIDs wraps emit so that the rows of group g gain the RowIDFields: each
// the materialized value where there is one, else the default from the log.
func (r *Reader) withRowIDs(ctx context.Context, g int, emit func(Rows) bool) (func(Rows) bool, error) {
	s := r.view.Snapshot
	add, err := s.Add(ctx, r.file.File)
	if err != nil {
		return nil, err
	}
	if add.BaseRowID == nil || add.DefaultRowCommitVersion == nil {
		return nil, fault.New(fault.Corrupt, "the table tracks rows, but the log gives this file no row ids")
	}
	tracked := [2]struct {
		name           string
		base, perPlace int64
		materialized   []int64
		out            column.Values
	}{
		{name: s.Config.RowIDColumn, base: *add.BaseRowID, perPlace: 1},
		{name: s.Config.RowCommitVersionColumn, base: *add.DefaultRowCommitVersion},
	}
	for i := range tracked {
		if tracked[i].materialized, err = r.hiddenColumn(ctx, g, tracked[i].name); err != nil {
			return nil, err
		}
	}
	out := &column.Batch{Schema: r.shape.logical.Append(RowIDFields...)}
	return func(rows Rows) bool {
		out.Rows, out.Leaves = rows.Rows, append(out.Leaves[:0], rows.Leaves...)
		for i := range tracked {
			c := &tracked[i]
			c.out.Reset()
			for _, p := range rows.Positions {
				value := c.base + c.perPlace*p
				if row := p - r.starts[g]; row < int64(len(c.materialized)) && c.materialized[row] != notMaterialized {
					value = c.materialized[row]
				}
				c.out.I64 = append(c.out.I64, value)
			}
			out.Leaves = append(out.Leaves, &column.Vector{Leaf: out.Schema.Leaves[len(out.Leaves)], Len: out.Rows, Values: &c.out})
		}
		return emit(Rows{out, rows.Positions})
	}, nil
}

// hiddenColumn returns a Long column of group g, or nil if the file lacks it.
func (r *Reader) hiddenColumn(ctx context.Context, g int, name string) (values []int64, err error) {
	if name == "" {
		return nil, nil
	}
	hidden := schema.New([]schema.Field{{Name: name, Type: schema.Of(schema.Long), Nullable: true}})
	binding, err := r.File.Bind(hidden, pq.BindOptions{})
	if err != nil || binding.Leaf(0).Stored < 0 {
		return nil, err
	}
	for batch, err := range binding.Read(ctx, g) {
		if err != nil {
			return nil, err
		}
		vector := batch.Leaves[0]
		for i := range batch.Rows {
			value := int64(notMaterialized)
			if !vector.IsNull(i) {
				value = vector.Values.I64[vector.Slot(i)]
			}
			values = append(values, value)
		}
	}
	return values, nil
}
