package expr

import (
	"slices"

	"deltafs/delta/schema"
)

func (c catalog) defineLogic() {
	c.define("and or", 2, 2, func(b *binder, op string, args []*term) *term {
		args = b.coerce(op, args, schema.Bool, schema.Bool)
		return b.build(&term{op: op, typ: args[0].typ, args: args, seesNull: true, kernel: connective(truth(op == "or"))})
	})
	c.fixed("not", schema.Bool, func(out *vec, a []*vec) {
		for i := range out.ints {
			out.ints[i] = a[0].int(i) ^ 1
		}
	}, schema.Bool)
	c["isnull"] = function{1, 1, bindIsNull, true}
	c["isnotnull"] = function{1, 1, func(b *binder, _ string, args []*term) *term {
		return b.call("not", b.call("isnull", args...))
	}, true}
	c.define("if", 3, 3, func(b *binder, _ string, args []*term) *term { return b.call(opCase, args...) })
	c.define(opCase, 3, many, bindCase)
	c.define("nullif", 2, 2, func(b *binder, _ string, args []*term) *term {
		return b.call("if", b.call("=", args...), nullOf(args[0].typ), args[0])
	})
	c.define("coalesce", 1, many, bindFirstOf)
	c.define("nvl ifnull", 2, 2, bindFirstOf)
	c.define("greatest least", 2, many, bindFirstOf)
}

// connective is AND or OR: either side decides it if it is the given value.
func connective(decisive int64) kernel {
	return func(out *vec, args []*vec) {
		x, y := args[0], args[1]
		for i := range out.ints {
			out.ints[i] = (x.int(i)^decisive)&(y.int(i)^decisive) ^ decisive
		}
		if x.state == nil && y.state == nil {
			return
		}
		for i := range out.ints {
			sx, sy := x.stateAt(i), y.stateAt(i)
			switch {
			case sx == valid && x.int(i) == decisive || sy == valid && y.int(i) == decisive:
				out.ints[i] = decisive
			case sx > sy:
				out.copy(i, x, i)
			case sy != valid:
				out.copy(i, y, i)
			}
		}
	}
}

func bindIsNull(b *binder, op string, args []*term) *term {
	if args[0].typ.Kind.Nested() {
		return nestedIsNull(args[0])
	}
	return b.build(&term{op: op, typ: schema.Of(schema.Bool), args: args, seesNull: true, kernel: func(out *vec, a []*vec) {
		for i := range out.ints {
			state := a[0].stateAt(i)
			if out.ints[i] = truth(state == null); state == failed {
				out.fail(i, a[0].err)
			}
		}
	}})
}

// bindCase takes the arguments that lowering.caseForm gives.
func bindCase(b *binder, _ string, args []*term) *term {
	var subject *term
	if last := len(args) - 1; last%2 == 1 {
		subject, args = args[last], args[:last]
	}
	var results []*term
	for i := 1; i < len(args); i += 2 {
		results = append(results, args[i])
	}
	results = b.unify("CASE", append(results, args[len(args)-1]))
	out := results[len(results)-1]
	for i, then := range slices.Backward(results[:len(results)-1]) {
		when := args[2*i]
		if subject != nil {
			when = b.call("=", subject, when)
		}
		when = b.coerce("WHEN", []*term{when}, schema.Bool)[0]
		out = b.build(&term{op: opCase, typ: then.typ, args: []*term{when, then, out}, seesNull: true, kernel: choose})
	}
	return out
}

func choose(out *vec, a []*vec) {
	for i := range out.len() {
		state := a[0].stateAt(i)
		if state == valid && a[0].int(i) != 0 {
			out.copy(i, a[1], i)
		} else {
			out.copy(i, a[2], i)
		}
		if state == failed {
			out.err = nil
			out.fail(i, a[0].err)
		}
	}
}

// bindFirstOf binds the functions that pick one argument and pass over nulls.
func bindFirstOf(b *binder, op string, args []*term) *term {
	args = b.unify(op, args)
	kind, better := args[0].typ.Kind, map[string]int{"greatest": 1, "least": -1}[op]
	pick := func(out *vec, a []*vec) {
		for i := range out.len() {
			first, second := a[0].stateAt(i), a[1].stateAt(i)
			if first == null || better != 0 && first == valid &&
				(second == failed || second == valid && compare(kind, a[1], i, a[0], i) == better) {
				out.copy(i, a[1], i)
			} else {
				out.copy(i, a[0], i)
			}
		}
	}
	out := args[0]
	for _, next := range args[1:] {
		out = b.build(&term{op: op, typ: next.typ, args: []*term{out, next}, seesNull: true, kernel: pick})
	}
	return out
}
