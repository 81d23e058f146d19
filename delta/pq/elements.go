package pq

import (
	"math"
	"slices"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/schema"
)

// Elements returns the canonical Parquet schema of s: every field optional but
// map keys and a variant's parts, with three-level lists and maps. A Void
// field is left out, unless it alone carries its parent's nulls and lengths.
func Elements(s *schema.Schema) []format.SchemaElement { return elementWriter{}.write(s) }

// Elements returns the wanted schema laid out as this file stores it, so that as
// many chunks as possible are Copyable under it.
func (b *Binding) Elements() []format.SchemaElement { return elementWriter{like: b}.write(b.want) }

// TableElements is Elements kept to a layout that any row of the table fits: a
// field is required only if it is a NOT NULL column, and no time loses precision.
func (b *Binding) TableElements() []format.SchemaElement {
	return elementWriter{like: b, anyRow: true}.write(b.want)
}

func (w elementWriter) write(s *schema.Schema) []format.SchemaElement {
	w.out = append(make([]format.SchemaElement, 0, len(s.Leaves)+1), format.SchemaElement{Name: "schema"})
	w.members(0, s.Fields)
	return w.out
}

type elementWriter struct {
	like   *Binding
	anyRow bool
	out    []format.SchemaElement
	leaf   int
	path   []*schema.Field
}

func (w *elementWriter) members(parent int, fields []schema.Field) {
	solid := slices.ContainsFunc(fields, func(f schema.Field) bool { return f.Type.Kind != schema.Void && hasLeaves(f) })
	var n int32
	for i := range fields {
		if solid && fields[i].Type.Kind == schema.Void {
			w.leaf++
			continue
		}
		if hasLeaves(fields[i]) {
			w.field(&fields[i], false)
			n++
		}
	}
	w.out[parent].NumChildren = thrift.New(n)
}

// hasLeaves is false for a struct without fields, which Parquet can't express.
func hasLeaves(f schema.Field) bool {
	return !f.Type.Kind.Nested() || slices.ContainsFunc(f.Type.Fields, hasLeaves)
}

func (w *elementWriter) field(f *schema.Field, required bool) {
	w.path = append(w.path, f)
	defer func() { w.path = w.path[:len(w.path)-1] }()

	var e format.SchemaElement
	if !f.Type.Kind.Nested() {
		e = leafElement(f.Type)
		if w.like != nil && (!w.anyRow || w.like.leaves[w.leaf].form == formDecimalBytes) {
			e = w.like.leaves[w.leaf].preferredElement(e)
		}
	}
	e.Name, e.FieldID, e.RepetitionType = f.Name, f.ID, thrift.New(format.Optional)
	mayRequire := w.like != nil && (!w.anyRow || len(w.path) == 1 && !f.Nullable)
	if required || mayRequire && hasLeaves(*f) && w.like.leaves[w.leaf].storedRequired(len(w.path)-1) {
		e.RepetitionType.V = format.Required
	}
	entry := format.SchemaElement{RepetitionType: thrift.New(format.Repeated), NumChildren: thrift.New(int32(len(f.Type.Fields)))}
	switch f.Type.Kind {
	case schema.Struct:
		w.out = append(w.out, e)
		w.members(len(w.out)-1, f.Type.Fields)
		return
	case schema.Array:
		e.NumChildren, entry.Name = thrift.New[int32](1), "list"
		w.out = append(w.out, annotate(e, new(format.ListType), deprecated.List), entry)
	case schema.Map:
		e.NumChildren, entry.Name = thrift.New[int32](1), "key_value"
		w.out = append(w.out, annotate(e, new(format.MapType), deprecated.Map), entry)
	case schema.Variant:
		// Left without an annotation, which older readers refuse.
		e.NumChildren = entry.NumChildren
		w.out = append(w.out, e)
	default:
		w.out = append(w.out, e)
		w.leaf++
	}
	for i := range f.Type.Fields {
		w.field(&f.Type.Fields[i], f.Type.Kind == schema.Variant || f.Type.Kind == schema.Map && i == 0)
	}
}

func annotate(e format.SchemaElement, logical format.LogicalTypeValue, converted deprecated.ConvertedType) format.SchemaElement {
	e.LogicalType.Value, e.ConvertedType = logical, thrift.New(converted)
	return e
}

func physical(t format.Type) format.SchemaElement { return format.SchemaElement{Type: thrift.New(t)} }

// leafElement returns the canonical form of a primitive type, without a name.
func leafElement(t schema.Type) format.SchemaElement {
	micros := format.TimeUnit{Value: new(format.MicroSeconds)}
	switch t.Kind {
	case schema.Bool:
		return physical(format.Boolean)
	case schema.Byte:
		return annotate(physical(format.Int32), &format.IntType{BitWidth: 8, IsSigned: true}, deprecated.Int8)
	case schema.Short:
		return annotate(physical(format.Int32), &format.IntType{BitWidth: 16, IsSigned: true}, deprecated.Int16)
	case schema.Int, schema.YearMonth:
		return physical(format.Int32)
	case schema.Long, schema.DayTime:
		return physical(format.Int64)
	case schema.Float:
		return physical(format.Float)
	case schema.Double:
		return physical(format.Double)
	case schema.String:
		return annotate(physical(format.ByteArray), new(format.StringType), deprecated.UTF8)
	case schema.Binary:
		return physical(format.ByteArray)
	case schema.Date:
		return annotate(physical(format.Int32), new(format.DateType), deprecated.Date)
	case schema.Timestamp:
		return annotate(physical(format.Int64), &format.TimestampType{IsAdjustedToUTC: true, Unit: micros}, deprecated.TimestampMicros)
	case schema.TimestampNTZ:
		e := physical(format.Int64)
		e.LogicalType.Value = &format.TimestampType{Unit: micros}
		return e
	case schema.Decimal:
		return decimalElement(t)
	default:
		e := physical(format.Int32)
		e.LogicalType.Value = new(format.NullType)
		return e
	}
}

func decimalElement(t schema.Type) format.SchemaElement {
	var e format.SchemaElement
	switch t.Storage() {
	case schema.I32:
		e = physical(format.Int32)
	case schema.I64:
		e = physical(format.Int64)
	default:
		e = physical(format.FixedLenByteArray)
		bits := float64(t.Precision)*math.Log2(10) + 1
		e.TypeLength = thrift.New(int32(math.Ceil(bits / 8)))
	}
	e.Precision, e.Scale = thrift.New(int32(t.Precision)), thrift.New(int32(t.Scale))
	return annotate(e, &format.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}, deprecated.Decimal)
}
