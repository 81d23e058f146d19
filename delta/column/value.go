package column

import (
	"cmp"
	"math"
	"strings"

	"deltafs/delta/schema"
)

// Value is one primitive in its storage form: Int for I32 and I64 storage, Bytes
// otherwise. Its type is known from context.
type Value struct {
	Null  bool
	Int   int64
	Bytes string
}

// Null is the null of every type.
var Null = Value{Null: true}

// Zero is the zero, empty or false value of a type.
func Zero(t schema.Type) Value {
	if t.Kind == schema.Decimal {
		return Int128{}.Value(t)
	}
	return Value{}
}

// FloatValue holds f as a Float or a Double.
func FloatValue(kind schema.Kind, f float64) Value {
	if kind == schema.Float {
		return Value{Int: int64(int32(math.Float32bits(float32(f))))}
	}
	return Value{Int: int64(math.Float64bits(f))}
}

// Float reads a Float or a Double.
func (v Value) Float(kind schema.Kind) float64 {
	if kind == schema.Float {
		return float64(math.Float32frombits(uint32(v.Int)))
	}
	return math.Float64frombits(uint64(v.Int))
}

// Compare orders values as Spark does: null first, NaN last and equal to
// itself, -0 equal to 0, and strings by their bytes.
func Compare(t schema.Type, a, b Value) int {
	switch {
	case a.Null || b.Null:
		return cmp.Compare(rank(!a.Null), rank(!b.Null))
	case t.Kind.Floating():
		return CompareFloats(a.Float(t.Kind), b.Float(t.Kind))
	case t.Storage() != schema.Bytes:
		return cmp.Compare(a.Int, b.Int)
	case t.Kind == schema.Decimal:
		return a.Int128().Compare(b.Int128())
	default:
		return strings.Compare(a.Bytes, b.Bytes)
	}
}

// CompareFloats orders floats as Compare does.
func CompareFloats(a, b float64) int {
	if math.IsNaN(a) || math.IsNaN(b) {
		return cmp.Compare(rank(math.IsNaN(a)), rank(math.IsNaN(b)))
	}
	return cmp.Compare(a, b)
}

func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}

// Stats bounds the values of one leaf.
type Stats struct {
	Min, Max Value // Null if unknown
	Nulls    int64 // -1 if unknown
	NaN      bool  // there may be a NaN, which is above Max
}

// UnknownStats rules nothing out.
var UnknownStats = Stats{Min: Null, Max: Null, Nulls: -1, NaN: true}
