package expr

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
	"sync"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// mostDigits bounds every power of ten that decimal arithmetic needs.
const mostDigits = 4 * schema.MaxPrecision

var powers = sync.OnceValue(func() []*big.Int {
	table := []*big.Int{big.NewInt(1)}
	for i := range mostDigits {
		table = append(table, new(big.Int).Mul(table[i], big.NewInt(10)))
	}
	return table
})

// decimals is the scratch space of exact arithmetic, reused from row to row.
type decimals struct {
	x, y, rest big.Int
	buf        [48]byte
}

// get sets z to the unscaled value of row i, an integer or a decimal.
func (d *decimals) get(z *big.Int, v *vec, i int) {
	switch n := v.wide(i); {
	case n == column.Int128Of(v.int(i)):
		z.SetInt64(v.int(i))
	case n.Hi < 0:
		z.Neg(z.SetBytes(n.Neg().AppendBytes(d.buf[:0])))
	default:
		z.SetBytes(n.AppendBytes(d.buf[:0]))
	}
}

// shift multiplies z by a power of ten. A negative power rounds half away from zero.
func (d *decimals) shift(z *big.Int, places int) {
	switch {
	case places > 0:
		z.Mul(z, powers()[places])
	case places < 0:
		d.divide(z, powers()[-places])
	}
}

func (d *decimals) divide(z, by *big.Int) {
	sign := z.Sign() * by.Sign()
	z.QuoRem(z, by, &d.rest)
	if d.rest.Lsh(&d.rest, 1).CmpAbs(by) >= 0 {
		z.Add(z, d.rest.SetInt64(int64(sign)))
	}
}

// eachDecimal is the kernel of a function that leaves each valid row's unscaled
// result in d.x. The result type is a decimal or an integer.
func eachDecimal(t schema.Type, row func(d *decimals, a []*vec, i int) error) kernel {
	limit := powers()[asDecimal(t).Precision]
	return func(out *vec, args []*vec) {
		d := new(decimals)
		eachInt(func(a []*vec, i int) (int64, error) {
			if err := row(d, a, i); err != nil {
				return 0, err
			}
			switch {
			case d.x.CmpAbs(limit) >= 0:
				return 0, errOverflow
			case out.high == nil && d.x.IsInt64():
				return fromInt(t.Kind, d.x.Int64())
			case out.high == nil:
				return 0, errOverflow
			}
			n := column.Int128From(d.x.FillBytes(d.buf[:16]))
			if d.x.Sign() < 0 {
				n = n.Neg()
			}
			out.high[i] = n.Hi
			return int64(n.Lo), nil
		})(out, args)
	}
}

func toDecimal(from, to schema.Type) kernel {
	places := to.Scale - from.Scale
	switch {
	case from.Kind == schema.String:
		return eachDecimal(to, func(d *decimals, a []*vec, i int) error { return d.parse(trimBlanks(a[0].text(i)), to.Scale) })
	case from.Kind.Floating():
		return eachDecimal(to, func(d *decimals, a []*vec, i int) error {
			if x := a[0].float(i); !math.IsNaN(x) && !math.IsInf(x, 0) {
				return d.parse(strconv.AppendFloat(d.buf[:0], x, 'e', -1, 64), to.Scale)
			}
			return errNull
		})
	case !isWide(from) && !isWide(to) && places >= 0:
		factor, limit := powers()[places].Int64(), powers()[to.Precision-places].Int64()
		return eachInt(func(a []*vec, i int) (int64, error) {
			if n := a[0].int(i); -limit < n && n < limit {
				return n * factor, nil
			}
			return 0, errOverflow
		})
	}
	return eachDecimal(to, func(d *decimals, a []*vec, i int) error {
		d.get(&d.x, a[0], i)
		d.shift(&d.x, places)
		return nil
	})
}

// parse sets d.x to a number, which may have an exponent, rounded to scale.
func (d *decimals) parse(text []byte, scale int) error {
	if at := bytes.IndexAny(text, "eE"); at >= 0 {
		exponent, err := strconv.ParseInt(string(text[at+1:]), 10, 32)
		if err != nil {
			return errMalformed
		}
		text, scale = text[:at], scale+int(exponent)
	}
	text, negative := bytes.CutPrefix(text, []byte("-"))
	if !negative {
		text = bytes.TrimPrefix(text, []byte("+"))
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	digits := string(whole) + string(fraction)
	if digits == "" || len(bytes.Trim(whole, "0123456789"))+len(bytes.Trim(fraction, "0123456789")) > 0 {
		return errMalformed
	}
	// Only the digits that stay, and the one that rounds them, are read.
	keep := len(whole) + scale + 1
	for digits != "" && digits[0] == '0' {
		digits, keep = digits[1:], keep-1
	}
	switch {
	case digits == "" || keep <= 0:
		d.x.SetInt64(0)
		return nil
	case keep > mostDigits:
		return errOverflow
	}
	digits = digits[:min(keep, len(digits))]
	d.x.SetString(digits, 10)
	if d.shift(&d.x, keep-len(digits)-1); negative {
		d.x.Neg(&d.x)
	}
	return nil
}

func fromDecimal(from schema.Type, to schema.Kind) kernel {
	if to.Integer() {
		return eachDecimal(schema.Of(to), func(d *decimals, a []*vec, i int) error {
			d.get(&d.x, a[0], i)
			d.x.QuoRem(&d.x, powers()[from.Scale], &d.rest)
			return nil
		})
	}
	return eachInt(func(a []*vec, i int) (int64, error) {
		// Both sides of this division are exact, so it rounds correctly.
		if n := a[0].int(i); to != schema.Float && !isWide(from) && -1<<53 < n && n < 1<<53 {
			return fromFloat(to, float64(n)/math.Pow10(from.Scale))
		}
		var buf [48]byte
		x, _ := strconv.ParseFloat(string(column.AppendDecimal(buf[:0], a[0].wide(i), from.Scale)), floatSize(to)) // always well formed and in range
		return fromFloat(to, x)
	})
}

// decimalResult is Spark's type for an operation on two decimals: wide enough
// to be exact, or else giving up fractional digits, though never below six.
func decimalResult(op string, x, y schema.Type) schema.Type {
	wholeX, wholeY := x.Precision-x.Scale, y.Precision-y.Scale
	whole, scale := max(wholeX, wholeY)+1, max(x.Scale, y.Scale)
	switch op {
	case "*":
		whole, scale = wholeX+wholeY+1, x.Scale+y.Scale
	case "/":
		whole, scale = wholeX+y.Scale, max(6, x.Scale+y.Precision+1)
	case "%", "pmod":
		whole = min(wholeX, wholeY)
	case "div":
		return schema.Of(schema.Long)
	}
	if whole+scale > schema.MaxPrecision {
		return schema.DecimalOf(schema.MaxPrecision, max(schema.MaxPrecision-whole, min(scale, 6)))
	}
	return schema.DecimalOf(whole+scale, scale)
}

func (b *binder) decimalArithmetic(op string, left, right *term) *term {
	x, y := digitsOf(left), digitsOf(right)
	result, aligned := decimalResult(op, x, y), max(x.Scale, y.Scale)
	t := &term{op: op, typ: result, args: []*term{left, right}}
	t.rises = keepsOrder(op, t.args)
	switch {
	case !isWide(result) && op == "*":
		t.kernel = onInts(schema.Long, op)
	case !isWide(result) && (op == "+" || op == "-"):
		t.args, t.kernel = []*term{b.cast(left, result), b.cast(right, result)}, onInts(schema.Long, op)
	default:
		t.kernel = eachDecimal(result, func(d *decimals, a []*vec, i int) error {
			d.get(&d.x, a[0], i)
			d.get(&d.y, a[1], i)
			if op == "*" {
				d.shift(d.x.Mul(&d.x, &d.y), result.Scale-x.Scale-y.Scale)
				return nil
			}
			d.shift(&d.x, aligned-x.Scale)
			d.shift(&d.y, aligned-y.Scale)
			return d.operate(op, aligned, result.Scale)
		})
	}
	return b.build(t)
}

// operate combines d.x and d.y, both of one scale, into d.x at the result's.
func (d *decimals) operate(op string, scale, resultScale int) error {
	switch {
	case op == "+":
		d.x.Add(&d.x, &d.y)
	case op == "-":
		d.x.Sub(&d.x, &d.y)
	case d.y.Sign() == 0:
		return errZero
	case op == "/":
		d.shift(&d.x, resultScale)
		d.divide(&d.x, &d.y)
		return nil
	case op == "div":
		d.x.Quo(&d.x, &d.y)
		return nil
	default:
		if d.x.Rem(&d.x, &d.y); op == "pmod" && d.x.Sign() < 0 {
			d.x.Rem(d.x.Add(&d.x, &d.y), &d.y)
		}
	}
	d.shift(&d.x, resultScale-scale)
	return nil
}
