package expr

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// term is a typed operation: a constant, a column, or a kernel over other terms.
type term struct {
	op   string
	typ  schema.Type
	size int // how many terms evaluating this one takes

	value *vec // a constant's

	leaf  *schema.Leaf      // a column's; the first one, if it is nested
	depth int               // which of leaf.Nodes the column is
	read  func(*frame) *vec // reads what isn't simply the leaf's values

	args     []*term
	kernel   kernel
	seesNull bool // the kernel deals with arguments that aren't valid
	rises    bool // the result never falls as the only varying argument rises
	set      *vec // the sorted constants of IN, without null
	setNull  bool

	only *schema.Leaf // set if this one flat leaf is all that the term reads
}

// Bind resolves names against s and checks types. An unknown column or a type
// mismatch is fault.Rejected; a function outside the subset, fault.Unsupported.
func (e *Expr) Bind(s *schema.Schema) (*Program, error) {
	return e.program(s, func(_ *binder, t *term) *term { return t })
}

// BindAs is Bind for a value to be stored in a column of the target type. It
// casts as Spark's assignments do, so for a boolean it insists on a condition.
func (e *Expr) BindAs(s *schema.Schema, target schema.Type) (*Program, error) {
	return e.program(s, func(b *binder, t *term) *term { return b.assign(t, target) })
}

func (e *Expr) program(s *schema.Schema, finish func(*binder, *term) *term) (*Program, error) {
	b := &binder{schema: s, now: e.now, leaves: map[int]bool{}}
	root := finish(b, b.bind(e.root))
	if root.typ.Kind.Nested() {
		b.fail(fault.Unsupported, "a whole %s can't be a result", root.typ.Kind)
	}
	if b.err != nil {
		return nil, explain(e.text, b.err)
	}
	leaves := slices.Sorted(maps.Keys(b.leaves))
	return &Program{text: e.text, root: root, result: schema.LeafOf("value", root.typ), leaves: leaves}, nil
}

// binder turns nodes into terms. After its first error it only makes nulls.
type binder struct {
	schema *schema.Schema
	now    time.Time
	leaves map[int]bool
	err    error
}

func (b *binder) fail(kind fault.Kind, format string, args ...any) *term {
	if b.err == nil {
		b.err = fault.New(kind, format, args...)
	}
	return nullOf(schema.Of(schema.Void))
}

func (b *binder) mismatch(op string, args ...*term) *term {
	types := make([]string, len(args))
	for i, a := range args {
		types[i] = a.typ.String()
	}
	return b.fail(fault.Rejected, "%s doesn't take (%.200s)", op, strings.Join(types, ", "))
}

func constant(t schema.Type, value column.Value) *term {
	return &term{op: opLiteral, typ: t, size: 1, value: scalar(t, value)}
}

func nullOf(t schema.Type) *term { return constant(t, column.Value{Null: true}) }

func intOf(kind schema.Kind, n int64) *term { return constant(schema.Of(kind), column.Value{Int: n}) }

func stringOf(s string) *term { return constant(schema.Of(schema.String), column.Value{Bytes: s}) }

// build completes a term that has a kernel, and computes it now if it can.
func (b *binder) build(t *term) *term {
	var only *schema.Leaf
	varying, several := 0, false
	t.size = 1
	for _, a := range t.args {
		t.size += a.size
		if a.value == nil {
			several = several || a.only == nil || varying > 0 && a.only != only
			only = a.only
			varying++
		}
	}
	switch {
	case b.err != nil:
		return nullOf(schema.Of(schema.Void))
	case t.size > maxTerms:
		return b.fail(fault.TooLarge, "it takes more than %d operations a row", maxTerms)
	case varying == 0:
		f := frame{rows: 1, explain: true}
		v := f.eval(t)
		if v.stateAt(0) == failed {
			return b.fail(kindOf(v.err), "%w", v.err)
		}
		return &term{op: opLiteral, typ: t.typ, size: 1, value: v.constant()}
	case !several:
		t.only = only
	}
	t.rises = t.rises && varying == 1
	return t
}

// strict builds a term that is null wherever an argument is.
func (b *binder) strict(op string, kind schema.Kind, k kernel, args ...*term) *term {
	return b.build(&term{op: op, typ: schema.Of(kind), kernel: k, args: args})
}

// rising is strict for a function that keeps the order of its one varying argument.
func (b *binder) rising(op string, kind schema.Kind, k kernel, args ...*term) *term {
	return b.build(&term{op: op, typ: schema.Of(kind), kernel: k, args: args, rises: true})
}

func (b *binder) bind(n *node) *term {
	switch {
	case b.err != nil:
		return nullOf(schema.Of(schema.Void))
	case n.op == opColumn:
		return b.column(n.path)
	case n.op == opLiteral:
		return b.literal(n)
	}
	args := make([]*term, len(n.args))
	for i, a := range n.args {
		args[i] = b.bind(a)
	}
	b.checkQuotes(n, args)
	switch n.op {
	case opCast:
		return b.cast(args[0], n.typ)
	case opTryCast:
		return b.tryCast(args[0], n.typ)
	}
	return b.call(n.op, args...)
}

// checkQuotes refuses `"status" <> 'paid'`. In Spark that compares two strings
// and holds for every row, which whoever deletes by it doesn't mean.
func (b *binder) checkQuotes(n *node, args []*term) {
	if len(args) == 0 || slices.ContainsFunc(args, func(t *term) bool { return t.value == nil }) {
		return
	}
	if first := n.args[0]; first.double && b.schema.Index(first.text) >= 0 {
		b.fail(fault.Rejected, "%q is a string here; write `%s` for the column or '%[2]s' for the string", first.text, first.text)
	}
}

func (b *binder) literal(n *node) *term {
	switch n.typ.Kind {
	case schema.Void:
		return nullOf(n.typ)
	case schema.YearMonth, schema.DayTime:
		count, _ := strconv.ParseInt(n.text, 10, 64) // as intervalLiteral wrote it
		return intOf(n.typ.Kind, count)
	}
	return b.cast(stringOf(n.text), n.typ)
}

func (b *binder) column(path []string) *term {
	leaf, err := Resolve(b.schema, path)
	if err != nil {
		return b.fail(fault.Rejected, "%w", err)
	}
	b.leaves[leaf.Index] = true
	t := &term{op: opColumn, size: 1, leaf: leaf, depth: len(path) - 1, typ: leaf.Nodes[len(path)-1].Type}
	switch {
	case t.typ.Kind == schema.Void:
		return nullOf(t.typ)
	case !t.typ.Kind.Nested():
		t.only = leaf
	}
	return t
}

// Resolve finds a column or struct field, whatever its case, and returns its
// first leaf. The field itself is that leaf's Nodes[len(path)-1].
func Resolve(s *schema.Schema, path []string) (*schema.Leaf, error) {
	if i := s.Index(path[0]); i >= 0 {
		lo, hi := s.LeafRange(i)
		for _, leaf := range s.Leaves[lo:hi] {
			if within(leaf, path) {
				return leaf, nil
			}
		}
		return nil, fault.New(fault.Rejected, "there is no field %.200q in %s, which is %.300s", strings.Join(path[1:], "."), s.Fields[i].Name, s.Fields[i].Type)
	}
	return nil, fault.New(fault.Rejected, "there is no column %.200q; the columns are %s", path[0], fmt.Sprintf("%.300s", strings.Join(s.Names(), ", ")))
}

func within(leaf *schema.Leaf, path []string) bool {
	for i, name := range path {
		if i >= len(leaf.Path) || !strings.EqualFold(leaf.Path[i], name) || i > 0 && leaf.Nodes[i-1].Type.Kind != schema.Struct {
			return false
		}
	}
	return true
}

// constantText returns an argument that must be a constant string.
func (b *binder) constantText(op, what string, t *term) string {
	if t.value == nil || t.typ.Kind != schema.String || t.value.stateAt(0) != valid {
		b.fail(fault.Unsupported, "the %s of %s must be a constant string", what, op)
		return ""
	}
	return string(t.value.text(0))
}

// constantInt returns an argument that must be a constant integer.
func (b *binder) constantInt(op, what string, t *term) int {
	if t.value == nil || !t.typ.Kind.Integer() || t.value.stateAt(0) != valid {
		b.fail(fault.Unsupported, "the %s of %s must be a constant integer", what, op)
		return 0
	}
	return int(t.value.int(0))
}
