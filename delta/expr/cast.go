package expr

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

var errMalformed = errors.New("not a valid value of that type")

func (b *binder) cast(t *term, to schema.Type) *term {
	from := t.typ
	switch {
	case from.Kind.Nested() || to.Kind.Nested():
		return b.fail(fault.Unsupported, "a whole %s can't be cast or assigned; name a value inside it", max(from.Kind, to.Kind))
	case from.Equal(to):
		return t
	case from.Kind == schema.Void:
		return nullOf(to)
	case sameForm(from, to):
		same := *t
		same.typ = to
		return &same
	}
	k := caster(from, to)
	if k == nil {
		return b.fail(fault.Rejected, "%s can't be cast to %s", from, to)
	}
	rises := from.Kind.Numeric() && to.Kind.Numeric() || isTime(from.Kind) && isTime(to.Kind)
	return b.build(&term{op: opCast, typ: to, args: []*term{t}, kernel: k, rises: rises})
}

// tryCast gives null where the cast, though not its argument, fails.
func (b *binder) tryCast(t *term, to schema.Type) *term {
	k := caster(t.typ, to)
	if k == nil || t.typ.Equal(to) || sameForm(t.typ, to) {
		return b.cast(t, to)
	}
	return b.build(&term{op: opTryCast, typ: to, args: []*term{t}, kernel: func(out *vec, a []*vec) {
		k(out, a)
		for i, state := range out.state {
			if state == failed && a[0].stateAt(i) != failed {
				out.state[i] = null
			}
		}
	}})
}

// sameForm reports whether every value of one type is, slot for slot, a value of the other.
func sameForm(from, to schema.Type) bool {
	switch f, t := from.Kind, to.Kind; {
	case f == schema.Decimal && t == schema.Decimal:
		return from.Scale == to.Scale && from.Precision <= to.Precision && isWide(from) == isWide(to)
	case f.Integer() && t.Integer():
		return f <= t
	default:
		return f == schema.Float && t == schema.Double || f == schema.String && t == schema.Binary ||
			isTime(f) && isTime(t) && f != schema.Date && t != schema.Date
	}
}

// caster returns the kernel of a cast, or nil if there is no such cast.
func caster(from, to schema.Type) kernel {
	f, t := from.Kind, to.Kind
	switch {
	case f == schema.Void || f.Nested() || isInterval(f):
		return nil
	case t == schema.String:
		return eachText(func(dst []byte, a []*vec, i int) ([]byte, error) {
			if f == schema.Binary && !utf8.Valid(a[0].text(i)) {
				return nil, errMalformed
			}
			return appendString(dst, from, a[0], i), nil
		})
	case t == schema.Decimal && (f.Numeric() || f == schema.Bool || f == schema.String):
		return toDecimal(from, to)
	case f == schema.Decimal && (t.Numeric() || t == schema.Bool):
		return fromDecimal(from, t)
	}
	var row func(v *vec, i int) (int64, error)
	switch {
	case f == schema.String && (t == schema.Bool || t.Numeric() || isTime(t)):
		row = func(v *vec, i int) (int64, error) { return parseAs(t, trimBlanks(v.text(i))) }
	case f.Floating() && (t == schema.Bool || t.Numeric()):
		row = func(v *vec, i int) (int64, error) { return fromFloat(t, v.float(i)) }
	case (f.Integer() || f == schema.Bool) && (t == schema.Bool || t.Numeric()), f.Integer() && t == schema.Timestamp:
		row = func(v *vec, i int) (int64, error) { return fromInt(t, v.int(i)) }
	case f == schema.Date && isTime(t):
		row = func(v *vec, i int) (int64, error) { return multiply(v.int(i), day) }
	case isTime(f) && t == schema.Date:
		row = func(v *vec, i int) (int64, error) { return floorDiv(v.int(i), day), nil }
	case f == schema.Timestamp && t.Integer():
		row = func(v *vec, i int) (int64, error) { return fromInt(t, floorDiv(v.int(i), second)) }
	case f == schema.Timestamp && t.Floating():
		row = func(v *vec, i int) (int64, error) { return fromFloat(t, float64(v.int(i))/second) }
	default:
		return nil
	}
	return eachInt(func(a []*vec, i int) (int64, error) { return row(a[0], i) })
}

func trimBlanks(text []byte) []byte {
	return bytes.TrimFunc(text, func(r rune) bool { return r <= ' ' || r == 0x7f })
}

func fromInt(to schema.Kind, n int64) (int64, error) {
	switch {
	case to == schema.Bool:
		return truth(n != 0), nil
	case to == schema.Float:
		return floatBits(float64(float32(n))), nil
	case to == schema.Double:
		return floatBits(float64(n)), nil
	case to == schema.Timestamp:
		return multiply(n, second)
	case !fits(to, n):
		return 0, errOverflow
	}
	return n, nil
}

func fromFloat(to schema.Kind, x float64) (int64, error) {
	switch {
	case to == schema.Bool:
		return truth(x != 0), nil
	case to == schema.Float:
		return floatBits(float64(float32(x))), nil
	case to == schema.Double:
		return floatBits(x), nil
	case x >= -0x1p63 && x < 0x1p63:
		return fromInt(to, int64(x))
	}
	return 0, errOverflow
}

func floatSize(kind schema.Kind) int {
	if kind == schema.Float {
		return 32
	}
	return 64
}

func parseAs(to schema.Kind, text []byte) (int64, error) {
	switch {
	case isTime(to):
		return parseTime(to, text)
	case to == schema.Bool:
		i := slices.Index([]string{"f", "t", "false", "true", "n", "y", "no", "yes", "0", "1"}, strings.ToLower(string(text)))
		if i >= 0 {
			return int64(i % 2), nil
		}
	case to.Floating():
		x, err := strconv.ParseFloat(string(text), floatSize(to))
		if (err == nil || errors.Is(err, strconv.ErrRange)) && bytes.IndexByte(text, '_') < 0 {
			return floatBits(x), nil
		}
	default:
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return fromInt(to, n)
		}
	}
	return 0, errMalformed
}

// appendString spells row i of v as Spark's cast to string does.
func appendString(dst []byte, t schema.Type, v *vec, i int) []byte {
	switch {
	case isText(t):
		return append(dst, v.text(i)...)
	case t.Kind == schema.Bool:
		return strconv.AppendBool(dst, v.int(i) != 0)
	case t.Kind.Floating():
		return column.AppendJavaFloat(dst, t.Kind, v.float(i))
	case t.Kind == schema.Decimal:
		return column.AppendDecimal(dst, v.wide(i), t.Scale)
	case t.Kind == schema.Date:
		return column.AppendDate(dst, v.int(i))
	case isTime(t.Kind):
		return timeAt(v.int(i)).AppendFormat(dst, "2006-01-02 15:04:05.999999")
	}
	return strconv.AppendInt(dst, v.int(i), 10)
}
