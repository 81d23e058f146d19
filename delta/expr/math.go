package expr

import (
	"math"
	"math/big"
	"strconv"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

func (c catalog) defineMath() {
	for names, f := range map[string]func(float64) float64{
		"sqrt": math.Sqrt, "exp": math.Exp,
		"sign signum": func(x float64) float64 {
			if x == 0 || math.IsNaN(x) {
				return x
			}
			return math.Copysign(1, x)
		},
	} {
		c.fixed(names, schema.Double, eachInt(func(a []*vec, i int) (int64, error) {
			return floatBits(f(a[0].float(i))), nil
		}), schema.Double)
	}
	for names, f := range map[string]func(float64) float64{"ln log": math.Log, "log10": math.Log10, "log2": math.Log2} {
		c.fixed(names, schema.Double, eachInt(func(a []*vec, i int) (int64, error) {
			if a[0].float(i) <= 0 {
				return 0, errNull
			}
			return floatBits(f(a[0].float(i))), nil
		}), schema.Double)
	}
	c.fixed("pow power", schema.Double, eachInt(func(a []*vec, i int) (int64, error) {
		return floatBits(math.Pow(a[0].float(i), a[1].float(i))), nil
	}), schema.Double, schema.Double)
	c.define("isnan", 1, 1, func(b *binder, op string, args []*term) *term {
		return b.call("<=>", b.coerce(op, args, schema.Double)[0], intOf(schema.Double, floatBits(math.NaN())))
	})
	c.define("floor ceil ceiling", 1, 1, bindFloor)
	c.define("round", 1, 2, bindRound)
}

func bindFloor(b *binder, op string, args []*term) *term {
	t, up := b.number(op, args[0]), op != "floor"
	switch {
	case t.typ.Kind.Integer():
		return b.cast(t, schema.Of(schema.Long))
	case t.typ.Kind != schema.Decimal:
		return b.rising(op, schema.Long, eachInt(func(a []*vec, i int) (int64, error) {
			if up {
				return fromFloat(schema.Long, math.Ceil(a[0].float(i)))
			}
			return fromFloat(schema.Long, math.Floor(a[0].float(i)))
		}), t)
	case t.typ.Scale == 0:
		return t
	}
	result, unit := schema.DecimalOf(t.typ.Precision-t.typ.Scale+1, 0), powers()[t.typ.Scale]
	return b.build(&term{op: op, typ: result, args: []*term{t}, rises: true, kernel: eachDecimal(result, func(d *decimals, a []*vec, i int) error {
		d.get(&d.x, a[0], i)
		if d.x.DivMod(&d.x, unit, &d.rest); up && d.rest.Sign() != 0 {
			d.x.Add(&d.x, powers()[0])
		}
		return nil
	})})
}

// bindRound rounds half away from zero. Like Spark, it rounds a double's
// shortest decimal spelling, so that 2.675 gives 2.68.
func bindRound(b *binder, op string, args []*term) *term {
	t, places := b.number(op, args[0]), 0
	if len(args) == 2 {
		places = b.constantInt(op, "scale", args[1])
	}
	if places < -schema.MaxPrecision || places > schema.MaxPrecision {
		return b.fail(fault.Unsupported, "round takes at most %d places", schema.MaxPrecision)
	}
	from, result := t.typ, t.typ
	if b.err != nil || from.Kind.Floating() {
		return b.rising(op, from.Kind, roundFloat(from.Kind, places), t)
	}
	places = min(places, from.Scale)
	if from.Kind == schema.Decimal {
		precision := max(from.Precision-from.Scale+1+max(0, places), 1-places)
		result = schema.DecimalOf(min(precision, schema.MaxPrecision), max(0, places))
	}
	return b.build(&term{op: op, typ: result, args: []*term{t}, rises: true, kernel: eachDecimal(result, func(d *decimals, a []*vec, i int) error {
		d.get(&d.x, a[0], i)
		d.shift(&d.x, places-from.Scale)
		d.shift(&d.x, result.Scale-places)
		return nil
	})})
}

func roundFloat(kind schema.Kind, places int) kernel {
	return func(out *vec, args []*vec) {
		d := new(decimals)
		eachInt(func(a []*vec, i int) (int64, error) {
			if d.parse(strconv.AppendFloat(d.buf[:0], a[0].float(i), 'e', -1, 64), places) != nil {
				return a[0].int(i), nil //nolint:nilerr // not finite, or too large to have digits there
			}
			return parseAs(kind, appendScientific(d.buf[:0], &d.x, -places))
		})(out, args)
	}
}

func appendScientific(dst []byte, digits *big.Int, exponent int) []byte {
	return strconv.AppendInt(append(digits.Append(dst, 10), 'e'), int64(exponent), 10)
}
