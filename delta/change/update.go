package change

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
	"deltafs/delta/view"
)

// Assignment gives a column, or a field of a struct, a new value.
type Assignment struct {
	Path  []string
	Value *expr.Expr
}

// Update changes the rows for which where is true. Every assignment sees the
// row as it was, and generated columns follow their sources. If there are no such
// rows, it commits nothing, unless it has an application's transaction to record.
func Update(ctx context.Context, table *delta.Table, where *expr.Expr, set []Assignment, opts Options) (Result, error) {
	return run(ctx, table, opts, true, func(e *edit) (op delta.Operation, err error) {
		if err := e.adopt(ctx); err != nil {
			return op, err
		}
		setters, err := bindAll(e.view.Schema, set)
		if err != nil {
			return op, err
		}
		assigned := make([]bool, len(e.view.Schema.Fields))
		for _, s := range setters {
			assigned[s.leaf.Column] = true
		}
		generated, err := dependents(e.view.Schema, assigned)
		if err != nil {
			return op, err
		}
		return e.forRows(ctx, "UPDATE", where, func(ctx context.Context, files []view.File) error {
			if err := e.checkRemovable(files); err != nil {
				return err
			}
			e.open(ctx, true)
			if _, err := e.takeOut(ctx, files, func(old *column.Batch) error { return e.update(old, setters, generated) }); err != nil {
				return err
			}
			return e.close()
		}, "numUpdatedRows", &e.result.RowsUpdated)
	})
}

func (e *edit) update(old *column.Batch, setters []setter, generated []int) error {
	now := e.extend(old, e.target.Schema, column.Null)
	for _, s := range setters {
		if err := s.apply(old, now); err != nil {
			return err
		}
	}
	if err := e.complete(now, generated); err != nil {
		return fmt.Errorf("an updated row breaks the table's rules: %w", err)
	}
	return e.supersede(old, now)
}

// setter is an assignment bound to a schema.
type setter struct {
	leaf    *schema.Leaf // the first under the field
	depth   int          // the field is leaf.Nodes[depth]
	program *expr.Program
}

func bindAll(s *schema.Schema, set []Assignment) ([]setter, error) {
	if len(set) == 0 {
		return nil, fault.New(fault.Usage, "an update needs an assignment")
	}
	var setters []setter
	for _, a := range set {
		next, err := bindOne(s, a)
		if err != nil {
			return nil, fmt.Errorf("can't set %s: %w", strings.Join(a.Path, "."), err)
		}
		if slices.ContainsFunc(setters, func(o setter) bool { return shared(o.leaf, next.leaf) > min(o.depth, next.depth) }) {
			return nil, fault.New(fault.Rejected, "%s is set twice", strings.Join(a.Path, "."))
		}
		setters = append(setters, next)
	}
	return setters, nil
}

func bindOne(s *schema.Schema, a Assignment) (_ setter, err error) {
	out := setter{depth: len(a.Path) - 1}
	if out.leaf, err = expr.Resolve(s, a.Path); err != nil {
		return out, err
	}
	field, value := out.leaf.Nodes[out.depth].Field, a.Value
	if strings.EqualFold(value.String(), "default") && s.Index("default") < 0 {
		text, ok := field.Text(schema.KeyDefault)
		if !ok {
			text = "NULL"
		}
		if value, err = expr.Parse(text); err != nil {
			return out, err
		}
	}
	switch {
	case field.Metadata[schema.KeyGeneration] != nil:
		err = fault.New(fault.Rejected, "it is generated; set the columns that it is computed from")
	case field.Metadata[schema.KeyIdentityStart] != nil:
		err = fault.New(fault.Rejected, "it is an identity column")
	case !value.IsNull():
		out.program, err = value.BindAs(s, field.Type)
	}
	return out, err
}

// shared counts the fields at the start of two leaves' paths that are the same.
func shared(a, b *schema.Leaf) int {
	n := 0
	for n < min(len(a.Path), len(b.Path)) && a.Path[n] == b.Path[n] {
		n++
	}
	return n
}

// apply sets the field in now to its value for old. As in Spark, a null struct
// that gets a field becomes one whose other fields are null.
func (s setter) apply(old, now *column.Batch) error {
	present := s.leaf.Nodes[s.depth].Def
	lo, hi := now.Schema.LeafRange(s.leaf.Column)
	for _, leaf := range now.Schema.Leaves[lo:hi] {
		v := *now.Leaves[leaf.Index]
		switch common := shared(leaf, s.leaf); {
		case common <= s.depth:
			v.Def = raise(v.Def, 0, leaf.Nodes[common-1].Def)
		case s.program == nil:
			v = *column.Constant(leaf, column.Null, old.Rows)
			v.Def = raise(v.Def, 0, present-1)
		default:
			value, err := s.program.Eval(old)
			if err != nil {
				return err
			}
			v = *value
			v.Leaf, v.Def = leaf, raise(v.Def, present-1, 0)
		}
		now.Leaves[leaf.Index] = &v
	}
	return nil
}

// raise returns a copy of definition levels, each increased by some and then to at least a floor.
func raise(levels []uint8, by, floor uint8) []uint8 {
	levels = slices.Clone(levels)
	for i, level := range levels {
		levels[i] = max(level+by, floor)
	}
	return levels
}
