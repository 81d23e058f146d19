package expr

import (
	"bytes"
	"math"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// Outcome is what statistics prove about a condition over some rows.
type Outcome uint8

// The outcomes.
const (
	None Outcome = iota // it is true of no row
	Some                // the rows must be read to tell
	All                 // it is true of every row
)

// Prune decides a condition from statistics alone, where they suffice. A count
// of rows below zero is unknown. The outcome is never Some if each column read
// has one value and doesn't make the expression fail, as with a partition's
// values: Min equal to Max and no nulls, or as many nulls as rows.
func (p *Program) Prune(rows int64, stats func(leaf int) column.Stats) Outcome {
	if rows == 0 || p.root.typ.Kind == schema.Void {
		return None
	}
	if p.root.typ.Kind != schema.Bool {
		return Some
	}
	s := pruner{rows, stats}.span(p.root)
	switch {
	case !s.may(1) && !s.fails:
		return None
	case !s.may(0) && !s.null && !s.fails:
		return All
	}
	return Some
}

// span covers every value that a term takes over the rows.
type span struct {
	lo, hi *vec // nil where there is no bound
	value  bool // some row may have a value
	null   bool // some row may be null
	exact  *vec // what every row has, if that is known
	fails  bool // every row fails
}

var (
	anything = span{value: true, null: true}
	booleans = [2]*vec{{ints: []int64{0}}, {ints: []int64{1}}}
	nullBool = &vec{ints: []int64{0}, state: []uint8{null}}
)

func exactly(v *vec) span {
	switch v.stateAt(0) {
	case valid:
		return span{lo: v, hi: v, value: true, exact: v}
	case null:
		return span{null: true, exact: v}
	}
	return span{value: true, null: true, exact: v, fails: true}
}

// outcomes is the span of a condition that may be false, true or null.
func outcomes(mayFalse, mayTrue, mayNull bool) span {
	switch {
	case !mayFalse && !mayTrue:
		return exactly(nullBool)
	case !mayNull && mayFalse != mayTrue:
		return exactly(booleans[truth(mayTrue)])
	}
	return span{lo: booleans[truth(!mayFalse)], hi: booleans[truth(mayTrue)], value: true, null: mayNull}
}

// may reports whether a condition may have the value 0 or 1.
func (s span) may(b int64) bool {
	return s.value && (s.lo == nil || s.lo.int(0) <= b) && (s.hi == nil || s.hi.int(0) >= b)
}

type pruner struct {
	rows  int64
	stats func(leaf int) column.Stats
}

func (p pruner) span(t *term) span {
	switch {
	case t.value != nil:
		return exactly(t.value)
	case t.read != nil:
		return anything
	case t.leaf != nil:
		return p.column(t.leaf)
	}
	args, values := make([]span, len(t.args)), make([]*vec, 0, len(t.args))
	allNull, mayNull := false, false
	for i, a := range t.args {
		if args[i] = p.span(a); args[i].exact != nil {
			values = append(values, args[i].exact)
		}
		allNull, mayNull = allNull || !args[i].value, mayNull || args[i].null
	}
	switch {
	case len(values) == len(args):
		return exactly(once(t, values))
	case allNull && !t.seesNull:
		return exactly(scalar(t.typ, column.Value{Null: true}))
	case t.rises:
		return rise(t, args, mayNull)
	}
	return decide(t, args, mayNull)
}

func once(t *term, args []*vec) *vec {
	f := frame{rows: 1}
	return f.run(t, args).constant()
}

func (p pruner) column(leaf *schema.Leaf) span {
	stats := p.stats(leaf.Index)
	if p.rows > 0 && stats.Nulls == p.rows {
		return exactly(scalar(leaf.Type, column.Value{Null: true}))
	}
	s := span{value: true, null: stats.Nulls != 0}
	if !stats.Min.Null {
		s.lo = scalar(leaf.Type, stats.Min)
	}
	floating := leaf.Type.Kind.Floating()
	switch {
	case floating && stats.NaN && (s.lo == nil || !math.IsNaN(s.lo.float(0))):
		s.hi = &vec{ints: []int64{floatBits(math.NaN())}}
	case stats.Min == stats.Max && s.lo != nil && !s.null && (!floating || s.lo.float(0) != 0): // bounds of 0 allow -0
		return exactly(s.lo)
	case !stats.Max.Null:
		s.hi = scalar(leaf.Type, stats.Max)
	}
	return s
}

// rise maps the bounds of a rising term's one varying argument.
func rise(t *term, args []span, mayNull bool) span {
	at := func(bound func(span) *vec) *vec {
		values := make([]*vec, len(args))
		for i, a := range args {
			if values[i] = bound(a); values[i] == nil {
				return nil
			}
		}
		if v := once(t, values); v.stateAt(0) == valid {
			return v
		}
		return nil
	}
	// NaN and the infinities are null as decimals.
	mayNull = mayNull || t.typ.Kind == schema.Decimal && t.args[0].typ.Kind.Floating()
	return span{lo: at(func(s span) *vec { return s.lo }), hi: at(func(s span) *vec { return s.hi }), value: true, null: mayNull}
}

// decide bounds the conditions.
func decide(t *term, args []span, mayNull bool) span {
	x, y, kind := args[0], args[len(args)-1], t.args[0].typ.Kind
	switch t.op {
	case "not":
		return outcomes(x.may(1), x.may(0), x.null)
	case "and":
		return outcomes(x.may(0) || y.may(0), x.may(1) && y.may(1), x.null && (y.null || y.may(1)) || y.null && x.may(1))
	case "or":
		return outcomes(x.may(0) && y.may(0), x.may(1) || y.may(1), x.null && (y.null || y.may(0)) || y.null && x.may(0))
	case "isnull":
		return outcomes(x.value, x.null, false)
	case "<=>":
		var order [3]bool
		if x.value && y.value {
			order = orders(kind, x, y)
		}
		return outcomes(order[0] || order[2] || x.null && y.value || x.value && y.null, order[1] || x.null && y.null, false)
	case opIn:
		at, single := 0, false
		if x.lo != nil {
			at, single = search(kind, t.set, x.lo, 0)
			single = single && x.hi != nil && compare(kind, x.lo, 0, x.hi, 0) == 0
		}
		hit := at < t.set.len() && (x.hi == nil || compare(kind, t.set, at, x.hi, 0) <= 0)
		return outcomes(!single && !t.setNull, hit, x.null || !single && t.setNull)
	case "startswith":
		if y.exact == nil || y.fails {
			return anything
		}
		start := y.exact.text(0)
		has := func(v *vec) bool { return v != nil && bytes.HasPrefix(v.text(0), start) }
		outside := x.hi != nil && bytes.Compare(x.hi.text(0), start) < 0 || x.lo != nil && !has(x.lo) && bytes.Compare(x.lo.text(0), start) > 0
		return outcomes(!has(x.lo) || !has(x.hi), !outside, x.null)
	}
	result, ok := holds[t.op]
	if !ok {
		return anything
	}
	var may [2]bool
	for i, possible := range orders(kind, x, y) {
		may[result[i]] = may[result[i]] || possible
	}
	return outcomes(may[0], may[1], mayNull)
}

// orders says whether a value of x may be less than, equal to and greater than one of y.
func orders(kind schema.Kind, x, y span) [3]bool {
	against := func(lo, hi *vec) int {
		if lo == nil || hi == nil {
			return -1
		}
		return compare(kind, lo, 0, hi, 0)
	}
	less, greater := against(x.lo, y.hi), against(y.lo, x.hi)
	return [3]bool{less < 0, less <= 0 && greater <= 0, greater < 0}
}
