package columntest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

var primitives = []schema.Type{
	schema.Of(schema.Bool), schema.Of(schema.Byte), schema.Of(schema.Short), schema.Of(schema.Int), schema.Of(schema.Long),
	schema.Of(schema.Float), schema.Of(schema.Double), schema.DecimalOf(7, 2), schema.DecimalOf(18, 4), schema.DecimalOf(38, 10),
	schema.Of(schema.String), schema.Of(schema.String), schema.Of(schema.Binary),
	schema.Of(schema.Date), schema.Of(schema.Timestamp), schema.Of(schema.TimestampNTZ),
}

var awkwardText = []string{"", " ", "a", "a,b", `"`, "line\nbreak", "tab\t", `\N`, "null", "00123", "=1+1", "广东", strings.Repeat("long ", 12)}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

// RandomSchema returns a few nullable columns, some of them nested.
func RandomSchema(rng *rand.Rand) *schema.Schema {
	return schema.New(randomFields(rng, 1+rng.IntN(6), 3))
}

func randomFields(rng *rand.Rand, n, depth int) []schema.Field {
	fields := make([]schema.Field, n)
	for i := range fields {
		fields[i] = schema.Field{Name: fmt.Sprint("c", i), Type: randomType(rng, depth), Nullable: true}
	}
	return fields
}

func randomType(rng *rand.Rand, depth int) schema.Type {
	switch choice := rng.IntN(9); {
	case depth == 0 || choice > 2:
		return pick(rng, primitives...)
	case choice == 0:
		return schema.StructOf(randomFields(rng, 1+rng.IntN(3), depth-1)...)
	case choice == 1:
		return schema.ArrayOf(randomType(rng, depth-1), true)
	default:
		return schema.MapOf(schema.Of(pick(rng, schema.String, schema.Int)), randomType(rng, depth-1), true)
	}
}

// RandomRows returns n rows rich in nulls, repeats and edge values.
func RandomRows(rng *rand.Rand, s *schema.Schema, n int) [][]any {
	rows := make([][]any, n)
	for i := range rows {
		rows[i] = randomMembers(rng, s.Fields)
	}
	// Readers and writers treat these two apart: a column that is nearly all null, and a run of ids.
	for c, f := range s.Fields {
		switch texture := rng.IntN(4); {
		case texture == 0 && f.Nullable:
			for _, row := range rows {
				if rng.IntN(25) > 0 {
					row[c] = nil
				}
			}
		case texture == 1 && f.Type.Kind == schema.String:
			width := rng.IntN(20)
			for i, row := range rows[:n-n/10] {
				row[c] = fmt.Sprintf("%0*d", width, i)
			}
		}
	}
	return rows
}

// Random is RandomRows as a batch, in which some leaves have dictionaries.
func Random(rng *rand.Rand, s *schema.Schema, n int) *column.Batch {
	b, err := shred(s, RandomRows(rng, s, n))
	if err != nil {
		panic(err)
	}
	for _, v := range b.Leaves {
		if n > 0 && rng.IntN(2) == 0 {
			encodeDictionary(v)
		}
	}
	return b
}

func encodeDictionary(v *column.Vector) {
	dict, codeOf := &column.Values{}, map[column.Value]int32{}
	for i := range v.Len {
		value := v.Values.Value(v.Leaf.Storage, i)
		if _, seen := codeOf[value]; !seen {
			codeOf[value] = int32(dict.Len())
			dict.Append(v.Leaf.Storage, value)
		}
		v.Codes = append(v.Codes, codeOf[value])
	}
	v.Values = dict
}

func randomMembers(rng *rand.Rand, fields []schema.Field) []any {
	members := make([]any, len(fields))
	for i, f := range fields {
		if f.Type.Kind != schema.Void && (!f.Nullable || rng.IntN(6) > 0) {
			members[i] = randomValue(rng, f.Type)
		}
	}
	return members
}

func randomValue(rng *rand.Rand, t schema.Type) any {
	items := []any{}
	switch t.Kind {
	case schema.Variant: // no keys, and a one-byte integer
		return []any{"\x01\x00\x00", string([]byte{3 << 2, byte(rng.IntN(100))})}
	case schema.Struct:
		return randomMembers(rng, t.Fields)
	case schema.Array:
		for range rng.IntN(4) {
			items = append(items, randomMembers(rng, t.Fields)[0])
		}
		return items
	case schema.Map:
		seen := map[string]bool{}
		for range rng.IntN(4) {
			if pair := randomMembers(rng, t.Fields); !seen[fmt.Sprint(pair[0])] {
				seen[fmt.Sprint(pair[0])] = true
				items = append(items, pair)
			}
		}
		return items
	default:
		return primitive(t, randomPrimitive(rng, t))
	}
}

func randomPrimitive(rng *rand.Rand, t schema.Type) column.Value {
	integer := func(bits int) column.Value {
		return column.Value{Int: pick(rng, rng.Int64N(7)-3, int64(rng.Uint64())>>(64-bits))}
	}
	switch t.Kind {
	case schema.Bool:
		return column.Value{Int: rng.Int64N(2)}
	case schema.Byte:
		return integer(8)
	case schema.Short, schema.Date:
		return integer(16)
	case schema.Int, schema.YearMonth:
		return integer(32)
	case schema.Timestamp, schema.TimestampNTZ:
		return integer(53)
	case schema.Float, schema.Double:
		edge := pick(rng, math.NaN(), math.Inf(1), math.Inf(-1), 1e-30, 1e30)
		return column.FloatValue(t.Kind, pick(rng, edge, rng.NormFloat64(), float64(rng.IntN(5)), 0.1))
	case schema.Decimal:
		text := pick(rng, "", "-")
		for range 1 + rng.IntN(t.Precision) {
			text += fmt.Sprint(rng.IntN(10))
		}
		n, _ := column.ParseDecimal(text, t.Precision, 0)
		return n.Value(t)
	case schema.String:
		return column.Value{Bytes: pick(rng, pick(rng, awkwardText...), fmt.Sprint("s", rng.IntN(1000)))}
	case schema.Binary:
		return column.Value{Bytes: string([]byte{byte(rng.Uint32()), 0, byte(rng.Uint32())}[:rng.IntN(4)])}
	default:
		return integer(64)
	}
}
