package expr

import (
	"errors"
	"math"
	"math/bits"

	"deltafs/delta/schema"
)

var (
	errOverflow = errors.New("the result is out of range for its type")
	errZero     = errors.New("division by zero")
)

func (c catalog) defineArithmetic() {
	c.define("+ - * / % mod pmod div", 2, 2, bindArithmetic)
	c.define("positive", 1, 1, func(b *binder, op string, args []*term) *term { return b.number(op, args[0]) })
	c.define("negative abs", 1, 1, bindSign)
	c.define("& | ^", 2, 2, func(b *binder, op string, args []*term) *term {
		if args = b.unify(op, args); !args[0].typ.Kind.Integer() {
			return b.mismatch(op, args...)
		}
		return b.strict(op, args[0].typ.Kind, onInts(args[0].typ.Kind, op), args...)
	})
	c.define("~", 1, 1, func(b *binder, _ string, args []*term) *term { return b.call("^", args[0], intOf(schema.Byte, -1)) })
}

// number returns t as a number, reading a string as a double.
func (b *binder) number(op string, t *term) *term {
	if t.typ.Kind.Numeric() {
		return t
	}
	return b.coerce(op, []*term{t}, schema.Double)[0]
}

func bindArithmetic(b *binder, op string, args []*term) *term {
	if op == "mod" {
		op = "%"
	}
	x, y := args[0].typ.Kind, args[1].typ.Kind
	exact := func(k schema.Kind) bool { return k.Integer() || k == schema.Decimal }
	switch {
	case isTime(x) || isTime(y) || isInterval(x) || isInterval(y):
		return b.timeArithmetic(op, args[0], args[1])
	case exact(x) && exact(y) && (x == schema.Decimal || y == schema.Decimal):
		return b.decimalArithmetic(op, args[0], args[1])
	}
	args = b.unify(op, args)
	kind := args[0].typ.Kind
	switch {
	case op == "div" && !kind.Integer() && kind != schema.Void:
		return b.mismatch(op, args...)
	case op == "div":
		kind = schema.Long
	case op == "/" || !kind.Numeric():
		kind = schema.Double
	case kind == schema.Decimal:
		return nullOf(args[0].typ) // the other side is NULL
	}
	args = b.coerce(op, args, kind, kind)
	if kind.Floating() {
		return b.strict(op, kind, onFloats(kind, op), args...)
	}
	return b.build(&term{op: op, typ: schema.Of(kind), args: args, kernel: onInts(kind, op), rises: keepsOrder(op, args)})
}

// keepsOrder reports whether an exact operation rises with its varying side.
func keepsOrder(op string, args []*term) bool { return op == "+" || op == "-" && args[1].value != nil }

func fits(kind schema.Kind, n int64) bool {
	switch kind {
	case schema.Byte:
		return n == int64(int8(n))
	case schema.Short:
		return n == int64(int16(n))
	case schema.Int, schema.Date, schema.YearMonth:
		return n == int64(int32(n))
	default:
		return true
	}
}

func add(x, y int64) (int64, error) {
	if sum := x + y; (sum > x) == (y > 0) {
		return sum, nil
	}
	return 0, errOverflow
}

func subtract(x, y int64) (int64, error) {
	if difference := x - y; (difference < x) == (y > 0) {
		return difference, nil
	}
	return 0, errOverflow
}

func multiply(x, y int64) (int64, error) {
	high, low := bits.Mul64(uint64(x), uint64(y))
	if int64(high)-(x>>63&y)-(y>>63&x) != int64(low)>>63 {
		return 0, errOverflow
	}
	return int64(low), nil
}

func floorDiv(x, y int64) int64 { return x/y - truth(x%y < 0) }

func divide(x, y int64) (int64, error) {
	switch y {
	case 0:
		return 0, errZero
	case -1:
		return subtract(0, x)
	}
	return x / y, nil
}

func remainder(x, y int64) (int64, error) {
	if y == 0 {
		return 0, errZero
	}
	return x % y, nil
}

var intOperations = map[string]func(x, y int64) (int64, error){
	"+": add, "-": subtract, "*": multiply, "div": divide, "%": remainder,
	"&": func(x, y int64) (int64, error) { return x & y, nil },
	"|": func(x, y int64) (int64, error) { return x | y, nil },
	"^": func(x, y int64) (int64, error) { return x ^ y, nil },
	"pmod": func(x, y int64) (int64, error) {
		r, err := remainder(x, y)
		if r < 0 {
			r = (r + y) % y
		}
		return r, err
	},
}

func onInts(kind schema.Kind, op string) kernel {
	operate := intOperations[op]
	return eachInt(func(a []*vec, i int) (int64, error) {
		n, err := operate(a[0].int(i), a[1].int(i))
		if !fits(kind, n) {
			return 0, errOverflow
		}
		return n, err
	})
}

func onFloats(kind schema.Kind, op string) kernel {
	symbol := op[0]
	return eachInt(func(a []*vec, i int) (int64, error) {
		x, y := a[0].float(i), a[1].float(i)
		switch {
		case symbol == '+':
			x += y
		case symbol == '-':
			x -= y
		case symbol == '*':
			x *= y
		case y == 0:
			return 0, errZero
		case symbol == '/':
			x /= y
		default:
			if x = math.Mod(x, y); op == "pmod" && x < 0 {
				x = math.Mod(x+y, y)
			}
		}
		return fromFloat(kind, x)
	})
}

func bindSign(b *binder, op string, args []*term) *term {
	t := args[0]
	if !isInterval(t.typ.Kind) {
		t = b.number(op, t)
	}
	kind, always := t.typ.Kind, op == "negative"
	k := eachInt(func(a []*vec, i int) (int64, error) {
		switch n := a[0].int(i); {
		case kind.Floating() && (always || n < 0):
			return n ^ math.MinInt64, nil
		case !always && n >= 0:
			return n, nil
		case n == math.MinInt64 || !fits(kind, -n):
			return 0, errOverflow
		default:
			return -n, nil
		}
	})
	if isWide(t.typ) {
		k = eachDecimal(t.typ, func(d *decimals, a []*vec, i int) error {
			if d.get(&d.x, a[0], i); always || d.x.Sign() < 0 {
				d.x.Neg(&d.x)
			}
			return nil
		})
	}
	return b.build(&term{op: op, typ: t.typ, args: []*term{t}, kernel: k})
}
