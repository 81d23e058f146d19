// Package schema describes a Delta table's columns: their types, their JSON and
// SQL spellings, and the Parquet leaves that hold them.
package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Kind is a Delta type without its parameters.
type Kind uint8

// The kinds of type. Those from Variant on have Fields.
const (
	Void Kind = iota
	Bool
	Byte
	Short
	Int
	Long
	Float
	Double
	Decimal
	String
	Binary
	Date
	Timestamp
	TimestampNTZ
	YearMonth
	DayTime
	Variant
	Struct
	Array
	Map
)

var kindNames = [...]string{
	Void: "void", Bool: "boolean", Byte: "byte", Short: "short", Int: "integer", Long: "long",
	Float: "float", Double: "double", Decimal: "decimal", String: "string", Binary: "binary",
	Date: "date", Timestamp: "timestamp", TimestampNTZ: "timestamp_ntz",
	YearMonth: "interval year to month", DayTime: "interval day to second",
	Variant: "variant", Struct: "struct", Array: "array", Map: "map",
}

func (k Kind) String() string { return kindNames[k] }

// Nested reports whether a type of this kind has Fields.
func (k Kind) Nested() bool { return k >= Variant }

// Integer reports whether k is Byte, Short, Int or Long.
func (k Kind) Integer() bool { return k >= Byte && k <= Long }

// Floating reports whether k is Float or Double.
func (k Kind) Floating() bool { return k == Float || k == Double }

// Numeric reports whether k is an integer, floating or decimal kind.
func (k Kind) Numeric() bool { return k >= Byte && k <= Decimal }

// MaxPrecision is the most digits that a decimal holds.
const MaxPrecision = 38

// Type is a Delta type. An Array's Fields are its element, a Map's its key and
// value, and a Variant's its two binary parts, metadata and value.
type Type struct {
	Kind             Kind
	Precision, Scale int
	Fields           []Field

	// spelling is the log's JSON for a type that says more than Kind does (an
	// interval's units, a user-defined type), so that rewriting a schema keeps it.
	spelling string
}

// Field is a named member of a table or a nested type.
type Field struct {
	Name     string
	Type     Type
	Nullable bool
	Metadata map[string]json.RawMessage
	ID       int32 // the Parquet field id in a physical schema; 0 if none
}

// Of returns the type of a kind that has no parameters.
func Of(k Kind) Type {
	if k == Variant {
		return Type{Kind: k, Fields: []Field{{Name: "metadata", Type: Of(Binary)}, {Name: "value", Type: Of(Binary)}}}
	}
	return Type{Kind: k}
}

// DecimalOf returns decimal(precision,scale).
func DecimalOf(precision, scale int) Type {
	return Type{Kind: Decimal, Precision: precision, Scale: scale}
}

// StructOf returns a struct of the given fields.
func StructOf(fields ...Field) Type { return Type{Kind: Struct, Fields: fields} }

// ArrayOf returns an array type.
func ArrayOf(element Type, containsNull bool) Type {
	return Type{Kind: Array, Fields: []Field{{Name: "element", Type: element, Nullable: containsNull}}}
}

// MapOf returns a map type.
func MapOf(key, value Type, valueContainsNull bool) Type {
	return Type{Kind: Map, Fields: []Field{
		{Name: "key", Type: key},
		{Name: "value", Type: value, Nullable: valueContainsNull},
	}}
}

// Equal compares shapes, primitive types and field names. It ignores
// nullability and metadata.
func (t Type) Equal(o Type) bool {
	return t.Kind == o.Kind && t.Precision == o.Precision && t.Scale == o.Scale &&
		slices.EqualFunc(t.Fields, o.Fields, func(a, b Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) })
}

// Has reports whether t, or any type inside it, is of kind k.
func (t Type) Has(k Kind) bool {
	return t.Kind == k || slices.ContainsFunc(t.Fields, func(f Field) bool { return f.Type.Has(k) })
}

// String spells t as ParseType reads it.
func (t Type) String() string {
	switch t.Kind {
	case Decimal:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	case Struct, Array, Map:
		members := make([]string, len(t.Fields))
		for i, f := range t.Fields {
			members[i] = f.Type.String()
			if t.Kind == Struct {
				members[i] = Quote(f.Name) + ":" + members[i]
			}
		}
		return t.Kind.String() + "<" + strings.Join(members, ",") + ">"
	default:
		return t.Kind.String()
	}
}

// Quote puts a column name in backticks unless it is a plain identifier.
func Quote(name string) string {
	if name != "" && strings.IndexFunc(name, func(r rune) bool { return !wordRune(r) }) < 0 {
		return name
	}
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}

// Text returns a metadata entry that holds a string.
func (f *Field) Text(key string) (string, bool) {
	var s string
	err := json.Unmarshal(f.Metadata[key], &s)
	return s, err == nil
}

// Number returns a metadata entry that holds an integer.
func (f *Field) Number(key string) (int64, bool) {
	var n int64
	err := json.Unmarshal(f.Metadata[key], &n)
	return n, err == nil
}

// With returns a copy of f with one metadata entry set to a string, number or bool.
func With[T string | int64 | bool](f Field, key string, value T) Field {
	entries := make(map[string]json.RawMessage, len(f.Metadata)+1)
	maps.Copy(entries, f.Metadata)
	entries[key], _ = json.Marshal(value)
	f.Metadata = entries
	return f
}

// Keys of Field.Metadata.
const (
	KeyComment          = "comment"
	KeyCharType         = "__CHAR_VARCHAR_TYPE_STRING"
	KeyDefault          = "CURRENT_DEFAULT"
	KeyGeneration       = "delta.generationExpression"
	KeyInvariants       = "delta.invariants"
	KeyIdentityStart    = "delta.identity.start"
	KeyIdentityStep     = "delta.identity.step"
	KeyIdentityExplicit = "delta.identity.allowExplicitInsert"
	KeyIdentityMark     = "delta.identity.highWaterMark"
	KeyPhysicalName     = "delta.columnMapping.physicalName"
	KeyMappingID        = "delta.columnMapping.id"
	KeyTypeChanges      = "delta.typeChanges"
)

// CanWiden reports whether the type widening feature allows a column of type
// from to become to. A type doesn't widen to itself.
func CanWiden(from, to Type) bool {
	switch {
	case from.Kind.Integer() && to.Kind.Integer():
		return from.Kind < to.Kind
	case to.Kind == Double:
		return from.Kind == Float || from.Kind.Integer() && from.Kind != Long
	case from.Kind == Long && to.Kind == Decimal:
		return to.Precision-to.Scale >= 20
	case from.Kind.Integer() && to.Kind == Decimal:
		return to.Precision-to.Scale >= 10
	case from.Kind == Decimal && to.Kind == Decimal:
		return !from.Equal(to) && to.Scale >= from.Scale && to.Precision-to.Scale >= from.Precision-from.Scale
	default:
		return from.Kind == Date && to.Kind == TimestampNTZ
	}
}
