package column

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"deltafs/delta/schema"
)

// Why text is not a value of some type. Callers add the text, the type and where it stood.
var (
	ErrSyntax  = errors.New("not in that type's format")
	ErrRange   = errors.New("out of range")
	ErrInexact = errors.New("digits would be lost")
)

// AppendText writes a non-null primitive so that Parse reads it back the same.
// Binary is written as it is, and an interval as its months or microseconds.
func AppendText(dst []byte, t schema.Type, v Value) []byte {
	switch t.Kind {
	case schema.Bool:
		return strconv.AppendBool(dst, v.Int != 0)
	case schema.Float, schema.Double:
		return AppendFloat(dst, t.Kind, v.Float(t.Kind))
	case schema.Decimal:
		return AppendDecimal(dst, v.Int128(), t.Scale)
	case schema.String, schema.Binary:
		return append(dst, v.Bytes...)
	case schema.Date:
		return AppendDate(dst, v.Int)
	case schema.Timestamp, schema.TimestampNTZ:
		return AppendTimestamp(dst, v.Int, t.Kind == schema.Timestamp)
	default:
		return strconv.AppendInt(dst, v.Int, 10)
	}
}

// Text is AppendText as a string, for messages. A null is "null".
func Text(t schema.Type, v Value) string {
	if v.Null {
		return "null"
	}
	return string(AppendText(nil, t, v))
}

// AppendFloat writes the shortest text that reads back as the same Float or Double.
func AppendFloat(dst []byte, kind schema.Kind, f float64) []byte {
	switch abs := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case abs != 0 && (abs < 1e-6 || abs >= 1e15):
		return strconv.AppendFloat(dst, f, 'e', -1, bitSize(kind))
	default:
		return strconv.AppendFloat(dst, f, 'f', -1, bitSize(kind))
	}
}

func bitSize(kind schema.Kind) int {
	switch kind {
	case schema.Byte:
		return 8
	case schema.Short:
		return 16
	case schema.Int, schema.YearMonth, schema.Float:
		return 32
	default:
		return 64
	}
}

// Parse reads a primitive. Nothing is rounded, except to the nearest float.
// Its errors are ErrSyntax, ErrRange and ErrInexact.
func Parse(t schema.Type, text string) (Value, error) {
	switch t.Kind {
	case schema.String, schema.Binary:
		return Value{Bytes: text}, nil
	case schema.Bool:
		if truth := strings.EqualFold(text, "true"); truth || strings.EqualFold(text, "false") {
			return Value{Int: int64(rank(truth))}, nil
		}
		return Null, ErrSyntax
	case schema.Byte, schema.Short, schema.Int, schema.Long, schema.YearMonth, schema.DayTime:
		n, err := strconv.ParseInt(text, 10, bitSize(t.Kind))
		return Value{Int: n}, numberError(err)
	case schema.Float, schema.Double:
		if strings.ContainsAny(text, "xX_") { // Go's own spellings
			return Null, ErrSyntax
		}
		f, err := strconv.ParseFloat(text, bitSize(t.Kind))
		return FloatValue(t.Kind, f), numberError(err)
	case schema.Decimal:
		n, err := ParseDecimal(text, t.Precision, t.Scale)
		return n.Value(t), err
	case schema.Date:
		days, err := ParseDate(text)
		return Value{Int: days}, err
	case schema.Timestamp, schema.TimestampNTZ:
		micros, zoned, err := ParseTimestamp(text)
		if zoned && t.Kind == schema.TimestampNTZ {
			return Null, ErrSyntax
		}
		return Value{Int: micros}, err
	default:
		return Null, ErrSyntax
	}
}

func numberError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return ErrRange
	default:
		return ErrSyntax
	}
}
