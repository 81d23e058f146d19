package expr

import (
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"deltafs/delta/schema"
)

// holds says, for each comparison, whether it is true of less, equal and greater.
var holds = map[string][3]int64{
	"<": {1, 0, 0}, "<=": {1, 1, 0}, "=": {0, 1, 0}, "==": {0, 1, 0},
	">": {0, 0, 1}, ">=": {0, 1, 1}, "<>": {1, 0, 1}, "!=": {1, 0, 1},
}

func (c catalog) defineComparisons() {
	for op, result := range holds {
		c.define(op, 2, 2, func(b *binder, op string, args []*term) *term {
			args = b.unify(op, b.padChars(args))
			return b.strict(op, schema.Bool, comparison(args[0].typ.Kind, result), args...)
		})
	}
	c.define("<=>", 2, 2, func(b *binder, op string, args []*term) *term {
		args = b.unify(op, b.padChars(args))
		equal := comparison(args[0].typ.Kind, holds["="])
		return b.build(&term{op: op, typ: schema.Of(schema.Bool), args: args, seesNull: true, kernel: func(out *vec, a []*vec) {
			equal(out, a)
			for i := range out.ints {
				switch x, y := a[0].stateAt(i), a[1].stateAt(i); {
				case x == failed:
					out.fail(i, a[0].err)
				case y == failed:
					out.fail(i, a[1].err)
				case x == null || y == null:
					out.ints[i] = truth(x == y)
				}
			}
		}})
	})
	c.define(opBetween, 3, 3, func(b *binder, _ string, args []*term) *term {
		return b.call("and", b.call(">=", args[0], args[1]), b.call("<=", args[0], args[2]))
	})
	c.define(opIn, 2, many, bindIn)
}

// padChars makes trailing spaces immaterial, as in Spark, when CHAR(n) columns
// are compared with each other or with constants.
func (b *binder) padChars(args []*term) []*term {
	width, chars := 0, false
	for _, a := range args {
		n := 0
		switch {
		case a.typ.Kind == schema.Void:
		case a.typ.Kind != schema.String:
			return args
		case a.value != nil:
			n = utf8.RuneCount(a.value.text(0))
		case a.leaf == nil || a.read != nil:
			return args
		default:
			declared, _ := a.leaf.Nodes[a.depth].Text(schema.KeyCharType)
			if _, err := fmt.Sscanf(strings.ToLower(declared), "char(%d)", &n); err != nil {
				return args
			}
			chars = true
		}
		width = max(width, n)
	}
	if !chars {
		return args
	}
	padded := make([]*term, len(args))
	for i, a := range args {
		padded[i] = b.call("rpad", a, intOf(schema.Int, int64(width)))
	}
	return padded
}

func comparison(kind schema.Kind, result [3]int64) kernel {
	return func(out *vec, args []*vec) {
		x, y := args[0], args[1]
		if x.off != nil || x.high != nil || kind.Floating() {
			for i := range out.ints {
				out.ints[i] = result[compare(kind, x, i, y, i)+1]
			}
			return
		}
		for i := range out.ints {
			a, b := x.int(i), y.int(i)
			out.ints[i] = result[truth(a >= b)+truth(a > b)]
		}
	}
}

func bindIn(b *binder, op string, args []*term) *term {
	args = b.unify("IN", b.padChars(args))
	if b.err != nil {
		return args[0]
	}
	subject, kind := args[0], args[0].typ.Kind
	in := &term{op: op, typ: schema.Of(schema.Bool), args: []*term{subject}}
	var members []*vec
	var varying []*term
	for _, item := range args[1:] {
		switch {
		case item.value == nil:
			varying = append(varying, item)
		case item.value.stateAt(0) == null:
			in.setNull = true
		default:
			members = append(members, item.value)
		}
	}
	slices.SortFunc(members, func(x, y *vec) int { return compare(kind, x, 0, y, 0) })
	set := new(frame).alloc(subject.typ, len(members))
	for i, member := range members {
		set.copy(i, member, 0)
	}
	in.set = set
	in.kernel = eachInt(func(a []*vec, i int) (int64, error) {
		var found bool
		if set.off == nil && set.high == nil && !kind.Floating() {
			_, found = slices.BinarySearch(set.ints, a[0].int(i))
		} else {
			_, found = search(kind, set, a[0], i)
		}
		if !found && in.setNull {
			return 0, errNull
		}
		return truth(found), nil
	})
	out := b.build(in)
	for _, item := range varying {
		out = b.call("or", out, b.call("=", subject, item))
	}
	return out
}

// search finds the first member of a sorted set that isn't below row i of v.
func search(kind schema.Kind, set, v *vec, i int) (at int, found bool) {
	return sort.Find(set.len(), func(j int) int { return compare(kind, v, i, set, j) })
}
