package change

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
	"deltafs/delta/spill"
	"deltafs/delta/write"
)

// Upsert commits the rows of the files under paths. Each updates the table's
// rows that have its values of the key columns, or is added if there are none.
// An updated row keeps the columns that the input lacks. A key that is null, or
// that the input has twice, is fault.Rejected.
func Upsert(ctx context.Context, table *delta.Table, paths, keys []string, opts Options) (Result, error) {
	opts.Input.Partial = true
	return run(ctx, table, opts, true, func(e *edit) (op delta.Operation, err error) {
		input, err := e.openInput(ctx, paths)
		if err != nil {
			return op, err
		}
		u, err := newUpsert(e, keys, input.Columns())
		if err != nil {
			return op, err
		}
		u.spill = spill.New(opts.SpillDir)
		defer u.spill.Close()
		if err := u.merge(ctx, input.Batches(ctx)); err != nil {
			return op, err
		}
		err = e.close()
		return u.operation(), err
	})
}

type upsert struct {
	*edit
	key       *key
	supplied  []bool // by field
	generated []int  // the leaves that follow from those
	noInsert  error  // why the input's columns can't make a new row
	spill     *spill.File
	rows      int64 // in the input
}

func newUpsert(e *edit, keys, supplied []string) (*upsert, error) {
	s := e.target.Schema
	u := &upsert{edit: e, key: &key{seed: column.NewHashKey()}, supplied: make([]bool, len(s.Fields))}
	for _, name := range supplied {
		u.supplied[s.Index(name)] = true
	}
	if len(keys) == 0 {
		return nil, fault.New(fault.Usage, "an upsert needs a key")
	}
	var fields []int
	for _, name := range keys {
		leaf, err := expr.Resolve(s, []string{strings.TrimSpace(name)})
		switch {
		case err != nil:
			return nil, fmt.Errorf("key: %w", err)
		case len(leaf.Path) > 1:
			return nil, fault.New(fault.Rejected, "key %s must be a column of a simple type", name)
		case !u.supplied[leaf.Column] && len(supplied) > 0:
			return nil, fault.New(fault.Rejected, "the input has no column %s, which is the key", name)
		case !slices.Contains(fields, leaf.Column):
			fields, u.key.leaves = append(fields, leaf.Column), append(u.key.leaves, leaf.Index)
		}
	}
	u.key.schema = s.Select(fields)

	for i, f := range s.Fields {
		identity := f.Metadata[schema.KeyIdentityStart] != nil
		always := identity && u.supplied[i] && string(f.Metadata[schema.KeyIdentityExplicit]) != "true"
		switch {
		case always && !slices.Contains(fields, i):
			return nil, fault.New(fault.Rejected, "column %s is GENERATED ALWAYS AS IDENTITY; make it the key, or leave it out of the input", f.Name)
		case always:
			u.noInsert = fmt.Errorf("column %s is GENERATED ALWAYS AS IDENTITY and takes no values", f.Name)
		case !u.supplied[i] && e.target.PartitionSchema.Index(f.Name) >= 0 && f.Metadata[schema.KeyGeneration] == nil:
			u.noInsert = fmt.Errorf("partition column %s is neither in the input nor in its path", f.Name)
		}
	}
	var err error
	u.generated, err = dependents(s, u.supplied)
	return u, err
}

func (u *upsert) operation() delta.Operation {
	var equal []string
	for _, name := range u.key.schema.Names() {
		equal = append(equal, fmt.Sprintf("target.%s = source.%[1]s", schema.Quote(name)))
	}
	return delta.Operation{
		Name: "MERGE",
		Parameters: map[string]string{
			"predicate":         asList(strings.Join(equal, " AND ")),
			"matchedPredicates": `[{"actionType":"update"}]`, "notMatchedPredicates": `[{"actionType":"insert"}]`,
		},
		Metrics: u.result.metrics(map[string]int64{
			"numSourceRows": u.rows, "numTargetRowsInserted": u.result.RowsAdded,
			"numTargetRowsUpdated": u.result.RowsUpdated, "numTargetRowsDeleted": 0,
		}),
	}
}

// merge joins the input with the table: in memory if the input fits, else by buckets.
func (u *upsert) merge(ctx context.Context, input column.Batches) error {
	in, err := u.load(input)
	if err != nil {
		return err
	}
	if in.spilled != nil {
		return u.mergeSpilled(ctx, in)
	}
	x, err := newIndex(u.key, in.held)
	if err != nil {
		return err
	}
	files, err := u.find(ctx, search{in.bounds, func(b *column.Batch) ([]int32, error) {
		rows, _ := x.lookUp(u.key.of(b))
		return rows, nil
	}})
	if err := errors.Join(err, u.checkRemovable(files)); err != nil {
		return err
	}
	u.open(ctx, len(files) > 0)
	if _, err := u.takeOut(ctx, files, func(old *column.Batch) error { return u.replace(x, old) }); err != nil {
		return err
	}
	return u.insertRest(x)
}

// loaded is the whole input, in memory or on disk.
type loaded struct {
	bounds  *expr.Program
	held    *column.Batch
	spilled []spill.Ref
	size    int64 // what all of it would take in memory, with its index
}

// indexBytes is the most that an index takes for each row.
const indexBytes = 40

func (u *upsert) load(input column.Batches) (in loaded, err error) {
	s := u.target.Schema
	var domains []*domain
	for _, leaf := range u.key.leaves {
		domains = append(domains, newDomain(s.Leaves[leaf]))
	}
	held := column.NewBuilder(s)
	park := func() error {
		batch := held.Batch()
		for lo := 0; lo < batch.Rows; lo += column.BatchRows {
			piece := flatten(batch.Slice(lo, min(lo+column.BatchRows, batch.Rows)))
			ref, err := u.spill.Append(piece)
			if err != nil {
				return err
			}
			in.spilled, in.size = append(in.spilled, ref), in.size+int64(piece.Size()+indexBytes*piece.Rows)
		}
		held.Reset()
		return nil
	}
	for b, err := range input {
		if err == nil {
			err = u.checkKeys(b)
		}
		if err != nil {
			return in, err
		}
		for _, d := range domains {
			d.add(b.Leaves[d.leaf.Index])
		}
		u.rows += int64(b.Rows)
		if held.Append(b); in.spilled != nil || int64(held.Size()+indexBytes*held.Rows()) > u.opts.Memory/4 {
			if err := park(); err != nil {
				return in, err
			}
		}
	}
	if in.spilled == nil {
		in.held = held.Batch()
	}
	var results []expr.Domain
	for _, d := range domains {
		results = append(results, d.result())
	}
	in.bounds, err = expr.Among(s, results)
	return in, err
}

// checkKeys refuses a null key. It would match no row, so each repeat of the upsert would add it again.
func (u *upsert) checkKeys(b *column.Batch) error {
	for _, leaf := range u.key.leaves {
		v := b.Leaves[leaf]
		emptyIsNull := u.view.IsPartition(leaf) && v.Leaf.Storage == schema.Bytes
		for row := range b.Rows {
			if v.IsNull(row) || emptyIsNull && len(v.Values.Bytes(v.Slot(row))) == 0 {
				return fault.New(fault.Rejected, "row %d of the input has no value for the key %s", u.rows+int64(row)+1, v.Leaf.Name())
			}
		}
	}
	return nil
}

// replace updates rows of the table, each of which has its key in x.
func (u *upsert) replace(x *index, old *column.Batch) error {
	_, inputRows := x.lookUp(u.key.of(old))
	if len(inputRows) != old.Rows {
		return fault.New(fault.Corrupt, "%s: a data file gave other keys when it was read again", u.txn.Snapshot)
	}
	x.markMatched(inputRows)
	given, merged := x.rows.Take(inputRows), u.extend(old, u.target.Schema, column.Null)
	for i, leaf := range u.target.Schema.Leaves {
		if u.supplied[leaf.Column] {
			merged.Leaves[i] = given.Leaves[i]
		}
	}
	if err := u.complete(merged, u.generated); err != nil {
		return u.blame(given, err)
	}
	return u.supersede(old, merged)
}

// insertRest adds the input rows that matched nothing.
func (u *upsert) insertRest(x *index) error {
	var taker column.Taker
	for rows := range slices.Chunk(x.unmatched(), column.BatchRows) {
		b := taker.Take(x.rows, rows)
		if u.noInsert != nil {
			return fault.New(fault.Rejected, "the row with %s is new, but %w", spell(b, u.key.leaves, 0), u.noInsert)
		}
		if err := u.rules.Check(b); err != nil {
			return u.blame(b, err)
		}
		if err := u.insert(b); err != nil {
			return err
		}
	}
	return nil
}

// blame names, by its key, the input row that broke a rule.
func (u *upsert) blame(b *column.Batch, err error) error {
	if violation, ok := errors.AsType[*write.Violation](err); ok {
		return fmt.Errorf("the row with %s: %w", spell(b, u.key.leaves, violation.Row), err)
	}
	return err
}
