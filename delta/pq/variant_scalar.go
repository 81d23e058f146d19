package pq

import (
	"encoding/binary"
	"time"

	"github.com/parquet-go/parquet-go/format"
	"github.com/parquet-go/parquet-go/variant"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

type scalarFunc = func(dst []byte, values *column.Values, slot int) []byte

func variantHeader(t variant.PrimitiveType) byte { return byte(t) << 2 }

// scalarEncoder returns what spells a shredded leaf's values as variants, or nil.
func scalarEncoder(n *node) scalarFunc {
	if a, ok := annotation(n.element).(*format.TimeType); ok && a.Unit.Value != nil && a.Unit.Value.Duration() == time.Microsecond {
		return variantNumber(variant.PrimitiveTime, 8)
	}
	t, form, err := storedType(n)
	switch {
	case err != nil:
		return nil
	case form == formUUID:
		return func(dst []byte, v *column.Values, slot int) []byte {
			return append(append(dst, variantHeader(variant.PrimitiveUUID)), v.Bytes(slot)...)
		}
	case form == formNanos && t.Kind == schema.Timestamp:
		return variantNumber(variant.PrimitiveTimestampNanos, 8)
	case form == formNanos:
		return variantNumber(variant.PrimitiveTimestampNTZNanos, 8)
	case t.Kind == schema.Decimal && form != formUint64:
		return variantDecimal(t)
	case form != formDirect:
		return nil
	case t.Kind == schema.Bool:
		return func(dst []byte, v *column.Values, slot int) []byte {
			return append(dst, variantHeader(variant.PrimitiveFalse-variant.PrimitiveType(v.I32[slot])))
		}
	case t.Kind == schema.String:
		return variantBytes(variant.PrimitiveString)
	case t.Kind == schema.Binary:
		return variantBytes(variant.PrimitiveBinary)
	}
	return variantNumbers[t.Kind]
}

var variantNumbers = map[schema.Kind]scalarFunc{
	schema.Byte:         variantNumber(variant.PrimitiveInt8, 1),
	schema.Short:        variantNumber(variant.PrimitiveInt16, 2),
	schema.Int:          variantNumber(variant.PrimitiveInt32, 4),
	schema.Long:         variantNumber(variant.PrimitiveInt64, 8),
	schema.Float:        variantNumber(variant.PrimitiveFloat, 4),
	schema.Double:       variantNumber(variant.PrimitiveDouble, 8),
	schema.Date:         variantNumber(variant.PrimitiveDate, 4),
	schema.Timestamp:    variantNumber(variant.PrimitiveTimestamp, 8),
	schema.TimestampNTZ: variantNumber(variant.PrimitiveTimestampNTZ, 8),
}

func variantNumber(t variant.PrimitiveType, size int) scalarFunc {
	return func(dst []byte, v *column.Values, slot int) []byte {
		return binary.LittleEndian.AppendUint64(append(dst, variantHeader(t)), decimalAt(v, slot).Lo)[:len(dst)+1+size]
	}
}

func variantDecimal(t schema.Type) scalarFunc {
	// The three storages hold 4, 8 and 16 bytes, as the three decimal types do.
	header, size := variantHeader(variant.PrimitiveDecimal4+variant.PrimitiveType(t.Storage())), 4<<t.Storage()
	return func(dst []byte, v *column.Values, slot int) []byte {
		var x column.Int128
		if len(v.Off) > 1 {
			x, _ = bigEndian(v.Data, int(v.Off[slot]), int(v.Off[slot+1]))
		} else {
			x = decimalAt(v, slot)
		}
		out := binary.LittleEndian.AppendUint64(append(dst, header, byte(t.Scale)), x.Lo)
		return binary.LittleEndian.AppendUint64(out, uint64(x.Hi))[:len(dst)+2+size]
	}
}

func variantBytes(t variant.PrimitiveType) scalarFunc {
	return func(dst []byte, v *column.Values, slot int) []byte {
		value := v.Bytes(slot)
		if t == variant.PrimitiveString && len(value) < 64 {
			dst = append(dst, byte(len(value))<<2|byte(variant.BasicShortString))
		} else {
			dst = binary.LittleEndian.AppendUint32(append(dst, variantHeader(t)), uint32(len(value)))
		}
		return append(dst, value...)
	}
}
