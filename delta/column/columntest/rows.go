// Package columntest turns Go values into column batches and back, for tests.
//
// A null is nil, a boolean bool, an integer or interval int64, a float float64,
// and any other primitive its column.AppendText string. A struct, variant or
// array is a []any of its members, and a map a []any of []any{key, value}.
// Going in, any value whose fmt.Sprint column.Parse reads will do.
package columntest

import (
	"fmt"
	"slices"
	"testing"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// Schema parses DDL.
func Schema(t testing.TB, ddl string) *schema.Schema {
	t.Helper()
	s, err := schema.ParseDDL(ddl)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Batch shreds rows into a batch.
func Batch(t testing.TB, s *schema.Schema, rows [][]any) *column.Batch {
	t.Helper()
	b, err := shred(s, rows)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func shred(s *schema.Schema, rows [][]any) (*column.Batch, error) {
	b := &column.Batch{Schema: s, Rows: len(rows)}
	for _, leaf := range s.Leaves {
		v := &column.Vector{Leaf: leaf, Values: &column.Values{}}
		for _, row := range rows {
			if err := shredNode(v, 0, row[leaf.Column], 0, 0); err != nil {
				return nil, err
			}
		}
		if !slices.ContainsFunc(v.Def, func(def uint8) bool { return def < leaf.MaxDef }) {
			v.Def = nil
		}
		b.Leaves = append(b.Leaves, v)
	}
	return b, nil
}

// shredNode adds the entries of x, the value at v.Leaf.Nodes[depth]; def is the
// level that its ancestors have reached.
func shredNode(v *column.Vector, depth int, x any, def, rep uint8) error {
	node := v.Leaf.Nodes[depth]
	if x == nil {
		addEntry(v, column.Zero(v.Leaf.Type), def, rep)
		return nil
	}
	if !node.Type.Kind.Nested() {
		value, err := column.Parse(node.Type, fmt.Sprint(x))
		if err != nil {
			return fmt.Errorf("%s: %v as %s: %w", v.Leaf.Name(), x, node.Type, err)
		}
		addEntry(v, value, node.Def, rep)
		return nil
	}
	members, next := x.([]any), v.Leaf.Nodes[depth+1]
	child := slices.IndexFunc(node.Type.Fields, func(f schema.Field) bool { return f.Name == next.Name })
	if next.Rep == node.Rep {
		return shredNode(v, depth+1, members[child], node.Def, rep)
	}
	if len(members) == 0 {
		addEntry(v, column.Zero(v.Leaf.Type), node.Def, rep)
	}
	for _, member := range members {
		if node.Type.Kind == schema.Map {
			member = member.([]any)[child]
		}
		if err := shredNode(v, depth+1, member, node.Def+1, rep); err != nil {
			return err
		}
		rep = next.Rep
	}
	return nil
}

func addEntry(v *column.Vector, value column.Value, def, rep uint8) {
	v.Len++
	v.Def = append(v.Def, def)
	if v.Leaf.MaxRep > 0 {
		v.Rep = append(v.Rep, rep)
	}
	v.Values.Append(v.Leaf.Storage, value)
}

// Rows assembles the rows of a batch.
func Rows(b *column.Batch) [][]any {
	a := assembler{b, make([]int, len(b.Leaves))}
	rows := make([][]any, b.Rows)
	for i := range rows {
		rows[i], _ = a.members(b.Schema.Fields, 0, 0)
	}
	return rows
}

// Collect assembles every row of a stream.
func Collect(t testing.TB, batches column.Batches) [][]any {
	t.Helper()
	rows := [][]any{}
	for b, err := range batches {
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, Rows(b)...)
	}
	return rows
}

// Sorted spells each row, in order, for comparing rows whatever their order.
func Sorted(rows [][]any) []string {
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = fmt.Sprintf("%#v", row)
	}
	slices.Sort(lines)
	return lines
}

type assembler struct {
	batch *column.Batch
	next  []int // each leaf's next entry
}

func (a *assembler) members(fields []schema.Field, leaf, depth int) (values []any, end int) {
	values = make([]any, len(fields))
	for i, f := range fields {
		values[i], leaf = a.value(f.Type, leaf, depth)
	}
	return values, leaf
}

// value consumes one value of type t, whose leaves run from leaf to end.
func (a *assembler) value(t schema.Type, leaf, depth int) (x any, end int) {
	v, entry := a.batch.Leaves[leaf], a.next[leaf]
	node, level := v.Leaf.Nodes[depth], v.Level(entry)
	repeated := t.Kind == schema.Array || t.Kind == schema.Map
	if level < node.Def || repeated && level == node.Def {
		end = leaf + len(schema.New([]schema.Field{{Type: t}}).Leaves)
		for i := leaf; i < end; i++ {
			a.next[i]++
		}
		if level < node.Def {
			return nil, end
		}
		return []any{}, end
	}
	if !t.Kind.Nested() {
		a.next[leaf]++
		return primitive(t, v.Value(entry)), leaf + 1
	}
	if !repeated {
		return a.members(t.Fields, leaf, depth+1)
	}
	var items []any
	for len(items) == 0 || a.next[leaf] < v.Len && v.Rep[a.next[leaf]] > node.Rep {
		var item []any
		if item, end = a.members(t.Fields, leaf, depth+1); t.Kind == schema.Map {
			items = append(items, item)
		} else {
			items = append(items, item[0])
		}
	}
	return items, end
}

func primitive(t schema.Type, v column.Value) any {
	switch {
	case t.Kind == schema.Bool:
		return v.Int != 0
	case t.Kind.Integer(), t.Kind == schema.YearMonth, t.Kind == schema.DayTime:
		return v.Int
	case t.Kind.Floating():
		return v.Float(t.Kind)
	default:
		return column.Text(t, v)
	}
}
