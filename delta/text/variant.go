package text

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
	"uuid"

	"github.com/go-faster/jx"
	"github.com/parquet-go/parquet-go/variant"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// A variant is written as the JSON that it holds. Its numbers keep their kind by
// their spelling: 12 is an integer, 12.50 a decimal and 1.25e+01 a double. A
// value that JSON has no spelling for is an object with one tagged string, such
// as {"$variant:date":"2024-06-02"}. A key of the user's own that starts like a
// tag gets one more $.
const variantTag = "$variant:"

// variantNull is a variant's own null, where JSON's would mean that there is no variant.
const variantNull = `{"` + variantTag + `null":""}`

// variantTags names the types that are tagged. Those with no Delta type are
// written as the number that they store.
var variantTags = []struct {
	name   string
	stored variant.PrimitiveType
	as     schema.Kind
	build  func(*variant.Builder, int64)
}{
	{"date", variant.PrimitiveDate, schema.Date, func(b *variant.Builder, n int64) { b.Date(int32(n)) }},
	{"timestamp", variant.PrimitiveTimestamp, schema.Timestamp, (*variant.Builder).Timestamp},
	{"timestamp_ntz", variant.PrimitiveTimestampNTZ, schema.TimestampNTZ, (*variant.Builder).TimestampNTZ},
	{"time_micros", variant.PrimitiveTime, schema.Long, (*variant.Builder).Time},
	{"timestamp_nanos", variant.PrimitiveTimestampNanos, schema.Long, (*variant.Builder).TimestampNanos},
	{"timestamp_ntz_nanos", variant.PrimitiveTimestampNTZNanos, schema.Long, (*variant.Builder).TimestampNTZNanos},
	{"float", variant.PrimitiveFloat, schema.Float, func(b *variant.Builder, n int64) { b.Float(math.Float32frombits(uint32(n))) }},
	{"double", variant.PrimitiveDouble, schema.Double, func(b *variant.Builder, n int64) { b.Double(math.Float64frombits(uint64(n))) }},
}

func looksTagged(key string) bool {
	return strings.HasPrefix(key, "$") && strings.HasPrefix(strings.TrimLeft(key, "$"), variantTag[1:])
}

// appendVariant writes an encoded variant as JSON.
func appendVariant(dst, metadata, value []byte) ([]byte, error) {
	names, err := variant.DecodeMetadata(metadata)
	var v variant.Value
	if err == nil {
		v, err = variant.Decode(names, value)
	}
	if err != nil {
		return dst, fault.New(fault.Corrupt, "a variant is damaged: %w", err)
	}
	if v.IsNull() {
		return append(dst, variantNull...), nil
	}
	order := make(map[string]int, len(names.Strings))
	for i, name := range names.Strings {
		order[name] = i
	}
	return appendVariantValue(dst, v, order), nil
}

// appendVariantValue writes keys in the order of the variant's dictionary, which
// is that of the JSON it was made from, so that reading gives the same dictionary.
func appendVariantValue(dst []byte, v variant.Value, order map[string]int) []byte {
	switch v.Basic() {
	case variant.BasicObject:
		dst = append(dst, '{')
		fields := v.ObjectValue().Fields
		slices.SortFunc(fields, func(a, b variant.Field) int { return order[a.Name] - order[b.Name] })
		for i, f := range fields {
			if looksTagged(f.Name) {
				f.Name = "$" + f.Name
			}
			dst = appendJSONString(appendComma(dst, i), []byte(f.Name))
			dst = appendVariantValue(append(dst, ':'), f.Value, order)
		}
		return append(dst, '}')
	case variant.BasicArray:
		dst = append(dst, '[')
		for i, element := range v.ArrayValue().Elements {
			dst = appendVariantValue(appendComma(dst, i), element, order)
		}
		return append(dst, ']')
	case variant.BasicShortString:
		return appendJSONString(dst, []byte(v.Str()))
	default:
		return appendVariantPrimitive(dst, v)
	}
}

func appendComma(dst []byte, member int) []byte {
	if member > 0 {
		return append(dst, ',')
	}
	return dst
}

func appendTagged(dst []byte, tag, text string) []byte {
	return append(dst, `{"`+variantTag+tag+`":"`+text+`"}`...)
}

func appendVariantPrimitive(dst []byte, v variant.Value) []byte {
	switch v.Type() {
	case variant.PrimitiveNull:
		return append(dst, "null"...)
	case variant.PrimitiveTrue, variant.PrimitiveFalse:
		return strconv.AppendBool(dst, v.BoolValue())
	case variant.PrimitiveString:
		return appendJSONString(dst, []byte(v.Str()))
	case variant.PrimitiveBinary:
		return appendTagged(dst, "binary", base64.StdEncoding.EncodeToString(v.Bytes()))
	case variant.PrimitiveUUID:
		return appendTagged(dst, "uuid", v.UUIDValue().String())
	case variant.PrimitiveDecimal4, variant.PrimitiveDecimal8:
		return column.AppendDecimal(dst, column.Int128Of(v.Int()), int(v.Scale()))
	case variant.PrimitiveDecimal16:
		unscaled := v.Decimal16Value()
		slices.Reverse(unscaled[:])
		return column.AppendDecimal(dst, column.Int128From(unscaled[:]), int(v.Scale()))
	case variant.PrimitiveDouble:
		if f := v.FloatValue(); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return strconv.AppendFloat(dst, f, 'e', -1, 64)
		}
	}
	for _, tag := range variantTags {
		if tag.stored == v.Type() {
			value := column.Value{Int: v.Int()}
			if tag.as.Floating() {
				value = column.FloatValue(tag.as, v.FloatValue())
			}
			return appendTagged(dst, tag.name, column.Text(schema.Of(tag.as), value))
		}
	}
	return strconv.AppendInt(dst, v.Int(), 10)
}

// variant builds a variant from the next JSON value.
func (r *jsonReader) variant(b *variant.Builder) error {
	kind := r.Next()
	switch kind {
	case jx.Object:
		return r.variantObject(b)
	case jx.Array:
		b.BeginArray()
		defer b.EndArray()
		return r.Arr(func(*jx.Decoder) error { return r.variant(b) })
	}
	text, err := r.text(kind)
	switch {
	case err != nil:
		return err
	case !utf8.Valid(text):
		return errNotUTF8(text)
	case kind == jx.String:
		b.String(view(text))
	case kind == jx.Number:
		return buildNumber(b, text)
	case kind == jx.Bool:
		b.Bool(text[0] == 't')
	default:
		b.Null()
	}
	return nil
}

func (r *jsonReader) variantObject(b *variant.Builder) error {
	members, tagged := 0, false
	err := r.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		name := string(key)
		tag, isTag := strings.CutPrefix(name, variantTag)
		members++
		switch tagged = tagged || isTag; {
		case !utf8.Valid(key):
			return errNotUTF8(key)
		case tagged && members > 1:
			return reject("a %q key must be alone in its object; for an ordinary key, double its $", variantTag)
		case tagged:
			text, err := r.text(r.Next())
			if err == nil && buildTagged(b, tag, string(text)) != nil {
				return reject("%.60q is not a value of %.60q", text, name)
			}
			return err
		case members == 1:
			b.BeginObject()
		}
		if looksTagged(name) {
			name = name[1:]
		}
		b.Field(name)
		return r.variant(b)
	})
	if members == 0 {
		b.BeginObject()
	}
	if !tagged {
		b.EndObject()
	}
	return err
}

func buildTagged(b *variant.Builder, name, text string) error {
	switch name {
	case "null":
		b.Null()
		return nil
	case "binary":
		data, err := base64.StdEncoding.DecodeString(text)
		b.Binary(data)
		return err
	case "uuid":
		id, err := uuid.Parse(text)
		b.UUID([16]byte(id))
		return err
	}
	for _, tag := range variantTags {
		if tag.name == name {
			value, err := column.Parse(schema.Of(tag.as), text)
			tag.build(b, value.Int)
			return err
		}
	}
	return errors.ErrUnsupported
}

// buildNumber picks the narrowest type, as Spark's parse_json does.
func buildNumber(b *variant.Builder, text []byte) error {
	_, fraction, pointed := bytes.Cut(text, []byte("."))
	scale := len(fraction)
	n, err := column.ParseDecimal(view(text), schema.MaxPrecision, scale)
	small := int64(n.Lo)
	within := func(limit int64) bool { return n == column.Int128Of(small) && small >= -limit-1 && small <= limit }
	switch {
	case err != nil || scale > schema.MaxPrecision || bytes.ContainsAny(text, "eE"):
		t := schema.Of(schema.Double)
		bits, err := (&scalars{mark: markPoint}).float(view(text), t)
		if err != nil {
			return misfit(t, text, err)
		}
		b.Double(math.Float64frombits(uint64(bits)))
	case !pointed && within(math.MaxInt8):
		b.Int8(int8(small))
	case !pointed && within(math.MaxInt16):
		b.Int16(int16(small))
	case !pointed && within(math.MaxInt32):
		b.Int32(int32(small))
	case !pointed && within(math.MaxInt64):
		b.Int64(small)
	case scale <= 9 && within(1e9-2):
		b.Decimal4(int32(small), byte(scale))
	case scale <= 18 && within(1e18-2):
		b.Decimal8(small, byte(scale))
	default:
		var unscaled [16]byte
		binary.LittleEndian.PutUint64(unscaled[:], n.Lo)
		binary.LittleEndian.PutUint64(unscaled[8:], uint64(n.Hi))
		b.Decimal16(unscaled, byte(scale))
	}
	return nil
}
