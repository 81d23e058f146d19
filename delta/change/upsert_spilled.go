package change

import (
	"context"
	"slices"

	"deltafs/delta/column"
	"deltafs/delta/expr"
	"deltafs/delta/schema"
	"deltafs/delta/spill"
	"deltafs/delta/view"
)

// spilledJoin is an upsert whose input doesn't fit in memory. The input, the
// table's keys and then the rows that they match are each split into buckets,
// so that one bucket of input is held at a time and no file is read more often.
type spilledJoin struct {
	*upsert
	n     int
	input *buckets
}

func (u *upsert) mergeSpilled(ctx context.Context, in loaded) error {
	j := spilledJoin{upsert: u, n: int(in.size/(u.opts.Memory/8+1)) + 1}
	j.input = j.newBuckets(u.target.Schema)
	unsorted := buckets{file: u.spill, schema: u.target.Schema, refs: [][]spill.Ref{in.spilled}}
	if err := unsorted.read(ctx, 0, func(b *column.Batch) error { return j.scatter(j.input, b, j.key.of(b)) }); err != nil {
		return err
	}
	if err := j.input.seal(); err != nil {
		return err
	}
	files, err := j.find(ctx, in.bounds)
	if err != nil {
		return err
	}
	if err := u.checkRemovable(files); err != nil {
		return err
	}
	u.open(ctx, len(files) > 0)
	matched := j.newBuckets(u.target.Schema)
	if u.target.Config.RowTracking {
		matched = j.newBuckets(u.tracked)
	}
	if _, err := u.takeOut(ctx, files, func(old *column.Batch) error { return j.scatter(matched, old, j.key.of(old)) }); err != nil {
		return err
	}
	return j.join(ctx, matched, u.replace, u.insertRest)
}

func (j spilledJoin) newBuckets(s *schema.Schema) *buckets {
	return newBuckets(j.spill, s, j.n, j.opts.Memory/8)
}

func (j spilledJoin) scatter(to *buckets, b, keys *column.Batch) error {
	hasher := j.key.hasher()
	defer j.key.hashers.Put(hasher)
	return to.add(b, hasher.Rows(keys))
}

// find is edit.find by way of buckets of keys, each with its file and position.
func (j spilledJoin) find(ctx context.Context, bounds *expr.Program) ([]view.File, error) {
	// The keys are gone by the time of the commit, so other writers' new rows count if they are within bounds.
	s := search{bounds, bounds.Select}
	_, files, err := j.candidates(ctx, j.view, s)
	if err != nil {
		return nil, err
	}
	j.dependOn(s, files)
	own := len(j.key.leaves)
	located := j.newBuckets(j.key.schema.Append(
		schema.Field{Name: "file", Type: schema.Of(schema.Long)}, schema.Field{Name: "position", Type: schema.Of(schema.Long)}))
	err = j.scan(ctx, j.view, files, s.bounds, func(file int, rows view.Rows) error {
		keys, leaves := j.key.of(rows.Batch), located.schema.Leaves
		return j.scatter(located, &column.Batch{Schema: located.schema, Rows: rows.Rows, Leaves: append(slices.Clone(keys.Leaves),
			column.Constant(leaves[own], column.Value{Int: int64(file)}, rows.Rows),
			&column.Vector{Leaf: leaves[own+1], Len: rows.Rows, Values: &column.Values{I64: rows.Positions}},
		)}, keys)
	})
	if err != nil {
		return nil, err
	}
	hits := newHits(len(files))
	err = j.join(ctx, located, func(x *index, b *column.Batch) error {
		rows, _ := x.lookUp(&column.Batch{Schema: j.key.schema, Rows: b.Rows, Leaves: b.Leaves[:own]})
		file, positions := b.Leaves[own].Flat().Values.I64, b.Leaves[own+1].Flat().Values.I64
		for i, row := range rows {
			hits.add(int(file[row]), positions, rows[i:i+1])
		}
		return nil
	}, func(*index) error { return nil })
	return hits.of(files), err
}

// join indexes each bucket of the input in turn, passes use the same bucket of other, and then calls done.
func (j spilledJoin) join(ctx context.Context, other *buckets, use func(*index, *column.Batch) error, done func(*index) error) error {
	if err := other.seal(); err != nil {
		return err
	}
	held := column.NewBuilder(j.target.Schema)
	for i := range j.n {
		held.Reset()
		if err := j.input.read(ctx, i, func(b *column.Batch) error { held.Append(b); return nil }); err != nil {
			return err
		}
		x, err := newIndex(j.key, held.Batch())
		if err == nil {
			err = other.read(ctx, i, func(b *column.Batch) error { return use(x, b) })
		}
		if err == nil {
			err = done(x)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
