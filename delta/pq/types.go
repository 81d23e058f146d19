package pq

import (
	"time"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// form says how a leaf's stored values differ from those of its Delta type.
type form uint8

const (
	formDirect form = iota // not at all
	formMillis
	formNanos
	formInt96
	formUint32
	formUint64
	formResized      // an integer or decimal, in an integer of another width
	formDecimalBytes // big-endian, of any length
	formFloat16
	formUUID
)

// storedType returns the Delta type that holds every value of a leaf.
func storedType(n *node) (schema.Type, form, error) {
	e := n.element
	is := func(t format.Type) bool { return e.Type.V == t }
	of := func(k schema.Kind, f form) (schema.Type, form, error) { return schema.Of(k), f, nil }
	switch a := annotation(e).(type) {
	case nil, *format.BsonType:
		if is(format.Int96) {
			return of(schema.Timestamp, formInt96)
		}
		return of(plainKinds[e.Type.V], formDirect)
	case *format.NullType:
		return of(schema.Void, formDirect)
	case *format.StringType, *format.EnumType, *format.JsonType:
		if is(format.ByteArray) {
			return of(schema.String, formDirect)
		}
	case *format.UUIDType:
		if is(format.FixedLenByteArray) && e.TypeLength.V == 16 {
			return of(schema.String, formUUID)
		}
	case *format.Float16Type:
		if is(format.FixedLenByteArray) && e.TypeLength.V == 2 {
			return of(schema.Float, formFloat16)
		}
	case *format.DateType:
		if is(format.Int32) {
			return of(schema.Date, formDirect)
		}
	case *format.TimestampType:
		if is(format.Int64) && a.Unit.Value != nil {
			kind := schema.TimestampNTZ
			if a.IsAdjustedToUTC {
				kind = schema.Timestamp
			}
			return of(kind, unitForms[a.Unit.Value.Duration()])
		}
	case *format.IntType:
		if is(format.Int32) || is(format.Int64) {
			t, f := integerType(a, is(format.Int64))
			return t, f, nil
		}
	case *format.DecimalType:
		t := schema.DecimalOf(int(a.Precision), int(a.Scale))
		switch {
		case t.Precision < 1 || t.Precision > schema.MaxPrecision || t.Scale < 0 || t.Scale > t.Precision:
		case is(format.ByteArray) || is(format.FixedLenByteArray):
			return t, formDecimalBytes, nil
		case is(format.Int32) && t.Storage() == schema.I32, is(format.Int64) && t.Storage() == schema.I64:
			return t, formDirect, nil
		case is(format.Int32) || is(format.Int64):
			return t, formResized, nil
		}
	}
	what := "a time of day or an interval"
	if _, isTime := annotation(e).(*format.TimeType); !isTime {
		what = e.Type.V.String() + " " + annotation(e).String()
	}
	return schema.Type{}, 0, fault.New(fault.Unsupported, "column %q is %s, which no Delta type holds; cast it or leave it out", n.path(), what)
}

var (
	plainKinds = [...]schema.Kind{
		format.Boolean: schema.Bool, format.Int32: schema.Int, format.Int64: schema.Long,
		format.Float: schema.Float, format.Double: schema.Double,
		format.ByteArray: schema.Binary, format.FixedLenByteArray: schema.Binary,
	}
	unitForms = map[time.Duration]form{time.Millisecond: formMillis, time.Microsecond: formDirect, time.Nanosecond: formNanos}
)

func integerType(a *format.IntType, long bool) (schema.Type, form) {
	bits := int(a.BitWidth)
	if !a.IsSigned {
		bits *= 2
	}
	switch {
	case long && !a.IsSigned:
		return schema.DecimalOf(20, 0), formUint64
	case long:
		return schema.Of(schema.Long), formDirect
	case bits == 8:
		return schema.Of(schema.Byte), formDirect
	case bits == 16:
		return schema.Of(schema.Short), formDirect
	case bits == 64 && !a.IsSigned:
		return schema.Of(schema.Long), formUint32
	default:
		return schema.Of(schema.Int), formDirect
	}
}

// Schema returns the file's own columns, in the Delta types that hold them.
func (f *File) Schema() (*schema.Schema, error) {
	t, err := typeOf(f.root)
	if err != nil {
		return nil, err
	}
	return schema.New(t.Fields), nil
}

func typeOf(n *node) (schema.Type, error) {
	if n.isLeaf() {
		t, _, err := storedType(n)
		return t, err
	}
	if _, ok := annotation(n.element).(*format.VariantType); ok {
		return schema.Of(schema.Variant), nil
	}
	if len(n.children) == 0 && n.names != nil {
		return schema.Type{}, fault.New(fault.Unsupported, "column %q is a struct without fields", n.path())
	}
	if len(n.names) > schema.MaxDepth {
		return schema.Type{}, fault.New(fault.TooLarge, "column %q nests more than %d groups", n.names[0], schema.MaxDepth)
	}
	fields := make([]schema.Field, len(n.children))
	for i, c := range n.children {
		t, err := typeOf(c)
		if err != nil {
			return t, err
		}
		fields[i] = schema.Field{Name: c.element.Name, Type: t, Nullable: true}
	}
	switch n.kind {
	case schema.Array:
		return schema.ArrayOf(fields[0].Type, true), nil
	case schema.Map:
		return schema.MapOf(fields[0].Type, fields[1].Type, true), nil
	default:
		return schema.StructOf(fields...), nil
	}
}
