package write

import (
	"math/big"
	"slices"
	"sync"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// A filler supplies the columns that an input leaves out. Once every file is
// planned, it is safe for concurrent use.
type filler struct {
	table      *schema.Schema
	rules      *Rules
	defaults   map[int]*expr.Program // by field
	identities map[int]*identity
}

func newFiller(table *schema.Schema, rules *Rules) *filler {
	return &filler{table: table, rules: rules, defaults: map[int]*expr.Program{}, identities: map[int]*identity{}}
}

// prepare readies the default or identity of a field that some file lacks, and
// reports whether it has one.
func (f *filler) prepare(i int) (ok bool, err error) {
	field := &f.table.Fields[i]
	switch text, hasDefault := field.Text(schema.KeyDefault); {
	case f.defaults[i] != nil || f.identities[i] != nil:
	case hasDefault:
		f.defaults[i], err = compile(text, schema.New(nil), field.Type, "default of column "+field.Name)
	case field.Metadata[schema.KeyIdentityStart] != nil:
		f.identities[i], err = newIdentity(field)
	default:
		return false, nil
	}
	return true, err
}

// fill turns a batch of the columns that src's file has into whole rows. A
// leaf that b lacks stays nil.
func (f *filler) fill(src *source, b *column.Batch) (*column.Batch, error) {
	whole := &column.Batch{Schema: f.table, Rows: b.Rows, Leaves: make([]*column.Vector, len(f.table.Leaves))}
	for i, field := range f.table.Fields {
		lo, hi := f.table.LeafRange(i)
		var err error
		if own := b.Schema.Index(field.Name); own >= 0 {
			first, _ := b.Schema.LeafRange(own)
			for j, v := range b.Leaves[first : first+hi-lo] {
				if v != nil {
					whole.Leaves[lo+j] = v.As(f.table.Leaves[lo+j])
				}
			}
			if value, ok := src.constants[i]; ok {
				err = checkConstant(whole.Leaves[lo], value)
			}
		} else {
			err = f.supply(src, i, whole.Leaves[lo:hi], b.Rows)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, g := range f.rules.generated {
		if slices.Contains(src.computed, g.leaf.Column) {
			var err error
			if whole.Leaves[g.leaf.Index], err = g.eval(whole); err != nil {
				return nil, err
			}
		}
	}
	return whole, nil
}

// supply makes the leaves of a field that src's file lacks.
func (f *filler) supply(src *source, field int, dst []*column.Vector, rows int) (err error) {
	lo, hi := f.table.LeafRange(field)
	leaves := f.table.Leaves[lo:hi]
	value, inPath := src.constants[field]
	switch {
	case inPath:
	case f.identities[field] != nil:
		dst[0], err = f.identities[field].take(leaves[0], rows)
		return err
	case f.defaults[field] != nil:
		v, err := f.defaults[field].Eval(&column.Batch{Schema: schema.New(nil), Rows: rows})
		if err == nil {
			dst[0] = v.As(leaves[0])
		}
		return err
	default:
		value = column.Null
	}
	for i, leaf := range leaves {
		dst[i] = column.Constant(leaf, value, rows)
	}
	return nil
}

// checkConstant holds a column that is in both a file and its path to the path's value.
func checkConstant(v *column.Vector, value column.Value) error {
	want := column.Constant(v.Leaf, value, 1)
	wantKey := string(column.AppendKey(nil, want, 0))
	var key []byte
	for row := range v.Len {
		if key = column.AppendKey(key[:0], v, row); string(key) == wantKey || value.Null && isNullPartition(v, row) {
			continue
		}
		return &Violation{v.RowOf(row), v.Leaf.Name(), show(want, 0) + ", as its directory says", show(v, row)}
	}
	return nil
}

// An identity hands out the values start, start+step, … that lie past a
// column's high-water mark. Its arithmetic is per batch, and never overflows.
type identity struct {
	mu         sync.Mutex
	next, step *big.Int
	mark       *int64 // the last value taken
}

func newIdentity(f *schema.Field) (*identity, error) {
	start, _ := f.Number(schema.KeyIdentityStart)
	step, _ := f.Number(schema.KeyIdentityStep)
	if step == 0 || f.Type.Kind != schema.Long {
		return nil, fault.New(fault.Corrupt, "identity column %s must be a long with a step other than 0", f.Name)
	}
	id := &identity{next: big.NewInt(start), step: big.NewInt(step)}
	if mark, ok := f.Number(schema.KeyIdentityMark); ok && (mark == start || mark > start == (step > 0)) {
		steps := new(big.Int).Sub(big.NewInt(mark), id.next)
		steps.Quo(steps, id.step).Add(steps, big.NewInt(1))
		id.next.Add(id.next, steps.Mul(steps, id.step))
	}
	return id, nil
}

func (id *identity) take(leaf *schema.Leaf, rows int) (*column.Vector, error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	last := new(big.Int).Mul(id.step, big.NewInt(int64(rows-1)))
	if last.Add(last, id.next); !last.IsInt64() {
		return nil, fault.New(fault.Rejected, "identity column %s has run out of values", leaf.Name())
	}
	values := make([]int64, rows)
	first, step := id.next.Int64(), id.step.Int64()
	for i := range values {
		values[i] = first + int64(i)*step
	}
	id.mark = new(last.Int64())
	id.next.Add(last, id.step)
	return &column.Vector{Leaf: leaf, Len: rows, Values: &column.Values{I64: values}}, nil
}

// recordIdentities moves the high-water marks in the commit that uses the values.
func (f *filler) recordIdentities(txn *delta.Txn) error {
	fields, moved := slices.Clone(f.table.Fields), false
	for i, id := range f.identities {
		if id.mark != nil {
			fields[i], moved = schema.With(fields[i], schema.KeyIdentityMark, *id.mark), true
		}
	}
	if !moved {
		return nil
	}
	metadata := txn.Target().Metadata
	metadata.SchemaString = schema.New(fields).JSON()
	return txn.SetMetadata(metadata)
}
