package expr

import (
	"strconv"
	"strings"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

func isTime(k schema.Kind) bool {
	return k == schema.Date || k == schema.Timestamp || k == schema.TimestampNTZ
}

func isInterval(k schema.Kind) bool { return k == schema.YearMonth || k == schema.DayTime }

// asDecimal is the decimal type that holds every value of an integer or decimal type.
func asDecimal(t schema.Type) schema.Type {
	if t.Kind == schema.Decimal {
		return t
	}
	return schema.DecimalOf([...]int{3, 5, 10, 20}[t.Kind-schema.Byte], 0)
}

// digitsOf is asDecimal for a term. An integer constant takes only the digits it has.
func digitsOf(t *term) schema.Type {
	if t.value != nil && t.typ.Kind.Integer() && t.value.stateAt(0) == valid {
		return schema.DecimalOf(len(strings.TrimPrefix(strconv.FormatInt(t.value.int(0), 10), "-")), 0)
	}
	return asDecimal(t.typ)
}

// common returns the type in which values of two types meet.
func common(x, y schema.Type) (schema.Type, bool) {
	if x.Kind > y.Kind {
		x, y = y, x
	}
	switch {
	case x.Kind == schema.Void || x.Equal(y) || x.Kind.Integer() && y.Kind.Integer():
		return y, true
	case x.Kind.Integer() && y.Kind == schema.String:
		return schema.Of(schema.Long), true
	case x.Kind.Numeric() && (y.Kind == schema.String || y.Kind.Numeric() && (x.Kind.Floating() || y.Kind.Floating())):
		return schema.Of(schema.Double), true
	case x.Kind.Numeric() && y.Kind == schema.Decimal:
		x = asDecimal(x)
		whole := max(x.Precision-x.Scale, y.Precision-y.Scale)
		scale := min(max(x.Scale, y.Scale), schema.MaxPrecision-whole)
		return schema.DecimalOf(whole+scale, scale), true
	case x.Kind == schema.Bool && y.Kind == schema.String, x.Kind == schema.Timestamp && y.Kind == schema.TimestampNTZ:
		return x, true
	case x.Kind == schema.String && !isInterval(y.Kind), isTime(x.Kind) && isTime(y.Kind):
		return y, true
	}
	return x, false
}

// unify casts terms to their common type.
func (b *binder) unify(op string, args []*term) []*term {
	to, decimals := schema.Of(schema.Void), false
	for _, a := range args {
		decimals = decimals || a.typ.Kind == schema.Decimal
	}
	for _, a := range args {
		t := a.typ
		if _, compares := holds[op]; compares && decimals && t.Kind.Integer() {
			t = digitsOf(a)
		}
		next, ok := common(to, t)
		if !ok {
			b.fail(fault.Rejected, "%s can't mix %s and %s; add a CAST", op, to, a.typ)
		}
		to = next
	}
	out := make([]*term, len(args))
	for i, a := range args {
		out[i] = b.cast(a, to)
	}
	return out
}

// assign casts a value for a column, refusing the casts that change its meaning.
func (b *binder) assign(t *term, to schema.Type) *term {
	from := t.typ.Kind
	switch {
	case from == to.Kind, from == schema.Void, to.Kind == schema.String,
		from == schema.String && (t.value != nil || to.Kind != schema.Bool),
		from.Numeric() && to.Kind.Numeric(), isTime(from) && isTime(to.Kind):
		return b.cast(t, to)
	case to.Kind == schema.Bool:
		return b.fail(fault.Rejected, "it gives %s, where true or false is needed", t.typ)
	}
	return b.fail(fault.Rejected, "it gives %s, where %s is needed; add a CAST", t.typ, to)
}
