package expr

import (
	"errors"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

func (c catalog) defineNested() {
	c["size"] = function{1, 1, bindSize, true}
	c["cardinality"], c["array_size"] = c["size"], c["size"]
	c["array_contains"] = function{2, 2, bindLookup, true}
	c["map_contains_key"], c["element_at"], c[opElement] = c["array_contains"], c["array_contains"], c["array_contains"]
}

// overRows builds a term that reads a nested column directly. For each batch,
// start gives the function that sets a row from its entries lo to hi. Rows in
// which the column is null are null already.
func overRows(of *term, result schema.Type, start func(f *frame, out *vec) func(row, lo, hi int)) *term {
	present := of.leaf.Nodes[of.depth].Def
	return &term{op: opColumn, typ: result, size: 1, leaf: of.leaf, depth: of.depth, read: func(f *frame) *vec {
		out, nothing := f.alloc(result, f.rows), scalar(result, column.Value{Null: true})
		v, set := f.batch.Leaves[of.leaf.Index], start(f, out)
		for row, lo := 0, 0; row < f.rows; row++ {
			hi := lo + 1
			for v.Rep != nil && hi < v.Len && v.Rep[hi] != 0 {
				hi++
			}
			out.copy(row, nothing, 0)
			if v.Def == nil || v.Def[lo] > present {
				set(row, lo, hi)
			} else if v.Def[lo] == present {
				set(row, lo, lo)
			}
			lo = hi
		}
		return out
	}}
}

func nestedIsNull(of *term) *term {
	t := overRows(of, schema.Of(schema.Bool), func(_ *frame, out *vec) func(row, lo, hi int) {
		return func(row, _, _ int) { out.mark(row, valid) }
	})
	read := t.read
	t.read = func(f *frame) *vec {
		v := read(f)
		for row, state := range v.state {
			v.ints[row] = truth(state == null)
		}
		v.state = nil
		return v
	}
	return t
}

func bindSize(b *binder, op string, args []*term) *term {
	of := args[0]
	if of.typ.Kind != schema.Array && of.typ.Kind != schema.Map {
		return b.mismatch(op, args...)
	}
	return overRows(of, schema.Of(schema.Int), func(f *frame, out *vec) func(row, lo, hi int) {
		rep := f.batch.Leaves[of.leaf.Index].Rep
		return func(row, lo, hi int) {
			out.mark(row, valid)
			out.ints[row] = 0
			for _, level := range rep[lo:hi] {
				out.ints[row] += truth(level <= 1)
			}
		}
	})
}

var errIndex = errors.New("the array has no element at that index")

// bindLookup binds the searches for a constant in an array or map of primitives.
func bindLookup(b *binder, op string, args []*term) *term {
	of, kind := args[0], args[0].typ.Kind
	tests := op == "array_contains" || op == "map_contains_key"
	if kind != schema.Array && kind != schema.Map || tests && (kind == schema.Array) != (op == "array_contains") {
		return b.mismatch(op, args...)
	}
	for _, field := range of.typ.Fields {
		if field.Type.Kind.Nested() || args[1].value == nil {
			return b.fail(fault.Unsupported, "only constants can be looked up, and only in arrays and maps of primitive values")
		}
	}
	if kind == schema.Array && !tests {
		return b.arrayElement(of, b.constantInt(op, "index", args[1]), op == "element_at")
	}
	keys, values, result := of.leaf, of.leaf, schema.Of(schema.Bool)
	if !tests {
		values = b.schema.Leaves[keys.Index+1]
		result, b.leaves[values.Index] = values.Type, true
	}
	equal := b.call("=", &term{op: opColumn, typ: keys.Type, size: 1, leaf: keys}, args[1])
	return overRows(of, result, func(f *frame, out *vec) func(row, lo, hi int) {
		entries := frame{batch: f.batch, rows: f.batch.Leaves[keys.Index].Len}
		found, held := entries.eval(equal), entries.entries(f.batch.Leaves[values.Index], values)
		if tests {
			held = found
		}
		return func(row, lo, hi int) {
			unsure := false
			for i := lo; i < hi; i++ {
				if state := found.stateAt(i); state == failed {
					out.fail(row, found.err)
					return
				} else if state == valid && found.int(i) != 0 {
					out.copy(row, held, i)
					return
				}
				unsure = unsure || found.stateAt(i) == null
			}
			if tests && !unsure {
				out.mark(row, valid)
			}
		}
	})
}

// arrayElement counts from 0, or else from 1 and backwards from -1.
func (b *binder) arrayElement(of *term, index int, fromOne bool) *term {
	if fromOne && index == 0 || !fromOne && index < 0 {
		return b.fail(fault.Rejected, "no array has an element at index %d", index)
	}
	return overRows(of, of.leaf.Type, func(f *frame, out *vec) func(row, lo, hi int) {
		elements := f.entries(f.batch.Leaves[of.leaf.Index], of.leaf)
		return func(row, lo, hi int) {
			i := lo + index - int(truth(fromOne))
			if index < 0 {
				i = hi + index
			}
			if i < lo || i >= hi {
				out.fail(row, errIndex)
			} else {
				out.copy(row, elements, i)
			}
		}
	})
}
