package column_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

func sameRows(t *testing.T, what string, want [][]any, got *column.Batch) {
	t.Helper()
	if diff := cmp.Diff(want, columntest.Rows(got), cmpopts.EquateNaNs(), cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s of %s:\n%s", what, got.Schema.Type(), diff)
	}
}

func TestMovingRowsKeepsThem(t *testing.T) {
	for seed := range uint64(150) {
		rng := rand.New(rand.NewPCG(seed, 0))
		s := columntest.RandomSchema(rng)
		literal := columntest.RandomRows(rng, s, 10)
		sameRows(t, "shredding", literal, columntest.Batch(t, s, literal))

		builder, taker := column.NewBuilder(s), column.Taker{}
		var built [][]any
		for range 5 {
			b := columntest.Random(rng, s, 1+rng.IntN(12))
			rows := columntest.Rows(b)
			lo := rng.IntN(b.Rows)
			hi := lo + rng.IntN(b.Rows-lo+1)
			sameRows(t, "a cloned slice", rows[lo:hi], b.Slice(lo, hi).Clone())

			var picks []int32
			var picked [][]any
			for range rng.IntN(8) {
				row := rng.IntN(b.Rows)
				picks, picked = append(picks, int32(row)), append(picked, rows[row])
			}
			sameRows(t, "a take", picked, taker.Take(b, picks))

			if rng.IntN(4) == 0 {
				builder.Reset()
				built = nil
			}
			builder.AppendRows(b, picks)
			builder.Append(b.Slice(lo, hi))
			built = append(append(built, picked...), rows[lo:hi]...)
			sameRows(t, "a builder", built, builder.Batch())
		}
	}
}

func TestKeysAreEqualExactlyWhenRowsAre(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 1))
		b := columntest.Random(rng, columntest.RandomSchema(rng), 60)
		keyer, rowOf, keyOf := column.NewKeyer(b, nil), map[string]string{}, map[string]string{}
		for i, values := range columntest.Rows(b) {
			row, key := fmt.Sprintf("%#v", values), string(keyer.Append(nil, i))
			if rowOf[key] != "" && rowOf[key] != row || keyOf[row] != "" && keyOf[row] != key {
				t.Fatalf("seed %d: %s against %s", seed, row, rowOf[key])
			}
			rowOf[key], keyOf[row] = row, key
		}
	}
}

func mustType(t *testing.T, text string) schema.Type {
	t.Helper()
	typ, err := schema.ParseType(text)
	if err != nil {
		t.Fatal(err)
	}
	return typ
}

func TestParse(t *testing.T) {
	for _, c := range []struct {
		typ, text string
		want      any
	}{
		{"decimal(5,2)", "-1.5", "-1.50"},
		{"decimal(5,2)", "1.2300", "1.23"},
		{"decimal(5,2)", "1E-2", "0.01"},
		{"decimal(5,2)", "1.234", column.ErrInexact},
		{"decimal(5,2)", "1e3", column.ErrRange},
		{"decimal(5,2)", ".", column.ErrSyntax},
		{"decimal(38,1)", "-9999999999999999999000000000000000001.9", "-9999999999999999999000000000000000001.9"},
		{"byte", "128", column.ErrRange},
		{"double", "-Infinity", "-Infinity"},
		{"double", "0x10p0", column.ErrSyntax},
		{"date", "2023-02-29", column.ErrSyntax},
		{"date", "+12345-6-7", "+12345-06-07"},
		{"date", "-0001-12-31", "-0001-12-31"},
		{"timestamp", "1969-12-31 23:59:59.5+08:00", "1969-12-31T15:59:59.500000Z"},
		{"timestamp", "2024-01-01T00:00:00.0000001Z", column.ErrInexact},
		{"timestamp", "+294247-01-10T04:00:54.775807Z", "+294247-01-10T04:00:54.775807Z"},
		{"timestamp", "+294247-01-10T04:00:54.775808Z", column.ErrRange},
		{"timestamp_ntz", "2024-01-01T00:00:00Z", column.ErrSyntax},
	} {
		typ := mustType(t, c.typ)
		v, err := column.Parse(typ, c.text)
		var got any = err
		if err == nil {
			got = column.Text(typ, v)
		}
		if got != c.want {
			t.Errorf("%s %q: got %v, want %v", c.typ, c.text, got, c.want)
		}
	}
}

func TestConvertIsExactOrRefuses(t *testing.T) {
	for _, c := range []struct {
		from, text, to string
		want           any // nil: refused
	}{
		{"long", "127", "byte", int64(127)},
		{"long", "128", "byte", nil},
		{"long", "9007199254740993", "double", nil},
		{"long", "9223372036854775807", "double", nil},
		{"double", "3", "int", int64(3)},
		{"double", "3.5", "int", nil},
		{"double", "NaN", "long", nil},
		{"double", "0.1", "float", nil},
		{"double", "19.99", "decimal(12,2)", "19.99"},
		{"double", "0.30000000000000004", "decimal(12,2)", nil},
		{"decimal(4,2)", "12.5", "decimal(30,5)", "12.50000"},
		{"decimal(4,2)", "12", "short", int64(12)},
		{"decimal(20,0)", "12345678901234567891", "double", nil},
		{"date", "1969-07-20", "timestamp_ntz", "1969-07-20T00:00:00.000000"},
		{"timestamp", "2024-01-01 00:00:01", "date", nil},
		{"binary", "\xff", "string", nil},
		{"string", "1", "int", nil},
	} {
		from, to := columntest.Schema(t, "c "+c.from), columntest.Schema(t, "c "+c.to)
		v, err := column.Convert(columntest.Batch(t, from, [][]any{{nil}, {c.text}}).Leaves[0], to.Leaves[0])
		if c.want == nil {
			if !errors.Is(err, fault.Rejected) {
				t.Errorf("%s %q to %s: got %v, want a rejection", c.from, c.text, c.to, err)
			}
			continue
		}
		if err != nil {
			t.Fatal(err)
		}
		sameRows(t, c.from, [][]any{{nil}, {c.want}}, &column.Batch{Schema: to, Rows: 2, Leaves: []*column.Vector{v}})
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"-1.5e3", "2024-06-02 10:00:00.5+08", "true", "NaN"} {
		f.Add(seed)
	}
	types := []schema.Type{schema.DecimalOf(38, 9), schema.DecimalOf(9, 0)}
	for kind := schema.Bool; kind < schema.Variant; kind++ {
		if kind != schema.Decimal {
			types = append(types, schema.Of(kind))
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, typ := range types {
			if v, err := column.Parse(typ, text); err == nil {
				if again, err := column.Parse(typ, column.Text(typ, v)); err != nil || again != v {
					t.Fatalf("%s %q became %q: %v", typ, text, column.Text(typ, v), err)
				}
			}
		}
	})
}
