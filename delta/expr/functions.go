package expr

import (
	"math"
	"slices"
	"strings"
	"sync"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// function checks the arguments of a call, already counted, and builds its term.
type function struct {
	least, most int
	bind        func(b *binder, op string, args []*term) *term
	nested      bool // its first argument may be a struct, array or map
}

const many = math.MaxInt

// catalog maps each operator and function to its definition.
type catalog map[string]function

// define gives a function each of the space-separated names.
func (c catalog) define(names string, least, most int, bind func(b *binder, op string, args []*term) *term) {
	for name := range strings.FieldsSeq(names) {
		c[name] = function{least: least, most: most, bind: bind}
	}
}

// fixed defines a strict function whose arguments are cast to the given kinds.
func (c catalog) fixed(names string, result schema.Kind, k kernel, kinds ...schema.Kind) {
	c.define(names, len(kinds), len(kinds), func(b *binder, op string, args []*term) *term {
		return b.strict(op, result, k, b.coerce(op, args, kinds...)...)
	})
}

var (
	functions catalog
	cataloged sync.Once
)

func lookup(name string) (function, bool) {
	cataloged.Do(func() {
		functions = catalog{}
		functions.defineLogic()
		functions.defineComparisons()
		functions.defineArithmetic()
		functions.defineMath()
		functions.defineStrings()
		functions.definePatterns()
		functions.defineDates()
		functions.defineFormats()
		functions.defineNested()
	})
	f, ok := functions[name]
	return f, ok
}

func (b *binder) call(op string, args ...*term) *term {
	f, ok := lookup(op)
	switch {
	case b.err != nil:
		return nullOf(schema.Of(schema.Void))
	case !ok:
		return b.fail(fault.Unsupported, "function %.100s is not supported", op)
	case len(args) < f.least || len(args) > f.most:
		return b.fail(fault.Rejected, "%s doesn't take %d arguments", op, len(args))
	}
	if i := slices.IndexFunc(args, func(t *term) bool { return t.typ.Kind.Nested() }); i > 0 || i == 0 && !f.nested {
		return b.fail(fault.Unsupported, "%s of a whole %s is not supported; name a value inside it", strings.Trim(op, "<>"), args[i].typ.Kind)
	}
	return f.bind(b, op, args)
}

// coerce casts each argument to its kind, where Spark would do so unasked.
func (b *binder) coerce(op string, args []*term, kinds ...schema.Kind) []*term {
	out := make([]*term, len(args))
	for i, a := range args {
		from, to := a.typ.Kind, kinds[i]
		if from == to || from == schema.Void || from == schema.String || to == schema.String ||
			from.Numeric() && to.Numeric() || isTime(from) && isTime(to) {
			out[i] = b.cast(a, schema.Of(to))
		} else {
			out[i] = b.mismatch(op, args...)
		}
	}
	return out
}
