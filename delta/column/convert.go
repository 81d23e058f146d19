package column

import (
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// LossError names the entry whose value the wanted type can't hold.
type LossError struct {
	Entry int
	Value string
	To    schema.Type
}

func (e *LossError) Error() string { return fmt.Sprintf("%.60q doesn't fit %s exactly", e.Value, e.To) }

// Unwrap makes the error fault.Rejected.
func (e *LossError) Unwrap() error { return fault.Rejected }

// Convertible reports whether Convert accepts these primitive types at all.
func Convertible(from, to schema.Type) bool { return converter(from, to) != nil }

// Convert returns v's entries in the type of a leaf with the same levels, or a
// *LossError if one would change. Numbers convert to numbers, strings to and
// from binary, and dates and timestamps to each other, as if in UTC.
func Convert(v *Vector, to *schema.Leaf) (*Vector, error) {
	from := v.Leaf.Type
	if from.Equal(to.Type) {
		return v.As(to), nil
	}
	convert := converter(from, to.Type)
	if convert == nil {
		return nil, fault.New(fault.Rejected, "%s can't be converted to %s", from, to.Type)
	}
	out := &Vector{Leaf: to, Len: v.Len, Def: v.Def, Rep: v.Rep}
	if v.Codes != nil && v.Values.Len() <= v.Len {
		// A failure here may be in an unused entry, so it only means going the long way.
		dict := &Vector{Leaf: v.Leaf, Len: v.Values.Len(), Values: v.Values}
		if values, err := convertEntries(dict, to, convert); err == nil {
			out.Values, out.Codes = values, v.Codes
			return out, nil
		}
	}
	var err error
	if out.Values, err = convertEntries(v, to, convert); err != nil {
		return nil, err
	}
	return out, nil
}

type conversion func(Value) (Value, bool)

func convertEntries(v *Vector, to *schema.Leaf, convert conversion) (*Values, error) {
	values, zero := &Values{}, Zero(to.Type)
	switch to.Storage {
	case schema.I32:
		values.I32 = make([]int32, 0, v.Len)
	case schema.I64:
		values.I64 = make([]int64, 0, v.Len)
	default:
		values.Off = make([]uint32, 1, v.Len+1)
	}
	for i := range v.Len {
		converted := zero
		if x := v.Value(i); !x.Null {
			var ok bool
			if converted, ok = convert(x); !ok {
				return nil, &LossError{Entry: i, Value: Text(v.Leaf.Type, x), To: to.Type}
			}
		}
		values.Append(to.Storage, converted)
	}
	return values, nil
}

func converter(from, to schema.Type) conversion {
	timestamp := func(t schema.Type) bool { return t.Kind == schema.Timestamp || t.Kind == schema.TimestampNTZ }
	switch {
	case from.Kind == schema.Void:
		return func(Value) (Value, bool) { return Zero(to), true }
	case from.Equal(to), timestamp(from) && timestamp(to), from.Kind == schema.String && to.Kind == schema.Binary:
		return func(v Value) (Value, bool) { return v, true }
	case from.Kind == schema.Binary && to.Kind == schema.String:
		return func(v Value) (Value, bool) { return v, utf8.ValidString(v.Bytes) }
	case from.Kind == schema.Date && timestamp(to):
		return func(v Value) (Value, bool) {
			micros := v.Int * MicrosPerDay
			return Value{Int: micros}, micros/MicrosPerDay == v.Int
		}
	case timestamp(from) && to.Kind == schema.Date:
		return func(v Value) (Value, bool) { return Value{Int: v.Int / MicrosPerDay}, v.Int%MicrosPerDay == 0 }
	case from.Kind.Numeric() && to.Kind.Numeric():
		return numberConverter(from, to)
	default:
		return nil
	}
}

func numberConverter(from, to schema.Type) conversion {
	const twoTo63 = 1 << 63
	unused := 64 - bitSize(to.Kind)
	fits := func(n int64) (Value, bool) { return Value{Int: n}, n<<unused>>unused == n }
	switch {
	case from.Kind.Integer() && to.Kind.Integer():
		return func(v Value) (Value, bool) { return fits(v.Int) }
	case from.Kind.Integer() && to.Kind.Floating():
		return func(v Value) (Value, bool) {
			out := FloatValue(to.Kind, float64(v.Int))
			f := out.Float(to.Kind)
			return out, f < twoTo63 && int64(f) == v.Int
		}
	case from.Kind.Floating() && to.Kind.Integer():
		return func(v Value) (Value, bool) {
			f := v.Float(from.Kind)
			out, ok := fits(int64(f))
			return out, ok && f >= -twoTo63 && f < twoTo63 && f == math.Trunc(f)
		}
	case from.Kind.Floating() && to.Kind.Floating():
		return func(v Value) (Value, bool) {
			out := FloatValue(to.Kind, v.Float(from.Kind))
			return out, CompareFloats(out.Float(to.Kind), v.Float(from.Kind)) == 0
		}
	default:
		return decimalConverter(from, to)
	}
}

// decimalConverter goes through text, so a float stands for its shortest
// spelling: 0.1 fits decimal(2,1), and 0.30000000000000004 doesn't.
func decimalConverter(from, to schema.Type) conversion {
	var text []byte
	exactly := func(t schema.Type, v Value, precision, scale int) (Int128, bool) {
		text = AppendText(text[:0], t, v)
		n, err := ParseDecimal(string(text), precision, scale)
		return n, err == nil
	}
	return func(v Value) (Value, bool) {
		switch {
		case to.Kind == schema.Decimal:
			n, ok := exactly(from, v, to.Precision, to.Scale)
			return n.Value(to), ok
		case to.Kind.Integer():
			n, ok := exactly(from, v, schema.MaxPrecision, 0)
			narrow, err := strconv.ParseInt(string(AppendDecimal(text[:0], n, 0)), 10, bitSize(to.Kind))
			return Value{Int: narrow}, ok && err == nil
		default:
			out, err := Parse(to, Text(from, v))
			back, ok := exactly(to, out, from.Precision, from.Scale)
			return out, err == nil && ok && back == v.Int128()
		}
	}
}
