package delta_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/deltatest"
	"deltafs/delta/dv"
	"deltafs/delta/schema"
	"deltafs/delta/store/storetest"
)

// statsOf returns what a reader makes of a file's statistics.
func statsOf(t *testing.T, p delta.Protocol, ddl string, add delta.Add) delta.FileStats {
	blank := must(delta.New(storetest.Temp(t), delta.Options{}).Blank(0, p, *metadataOf(t, ddl)))
	add.Path = "f"
	s := must(blank.Next(&delta.Commit{Adds: []delta.Add{add}}))
	f, _ := s.Lookup(add.ID())
	return must(s.Stats(t.Context(), f))
}

func TestBoundsOfOtherWritersHoldTheirValues(t *testing.T) {
	long := strings.Repeat("a", 32)
	for _, c := range []struct{ typ, min, max, inside, outside string }{
		{"BIGINT", "9007199254740993", "9007199254740993", "9007199254740993", "9007199254740992"},
		{"STRING", `"a"`, `"b"`, "b", "ba"},
		{"STRING", `"a"`, `"` + long + `"`, long + "😀", "ab"},
		{"STRING", `"a"`, `"` + long + `\ufffd"`, long + "😀", "ab"},
		{"TIMESTAMP", `"2024-06-02T10:00:00.000Z"`, `"2024-06-02T18:00:00.123+08:00"`, "2024-06-02T10:00:00.123999Z", "2024-06-02T10:00:00.124Z"},
		{"TIMESTAMP", `"1900-01-01T00:00:00.000+08:05"`, `"1901-01-01T00:00:00.000Z"`, "1899-12-31T15:54:17Z", "1899-12-31T15:50:00Z"},
		{"DECIMAL(9,2)", "1.1", "1.2300000000000002", "1.23", "1.24"},
		{"DECIMAL(38,2)", "1.2345678901234568e+21", "2e21", "1234567890123456789012.34", "1234567890000000000000"},
		{"DOUBLE", "1.1", "1.1", "1.100000023841858", "1.2"}, // written as a float, then widened
		{"DOUBLE", "1", `"NaN"`, "Infinity", "0"},
		{"DATE", `"2024-06-02"`, "19876", "2030-01-01", "2024-06-01"},
	} {
		stats := statsOf(t, oldProtocol.With(delta.TypeWidening), "c "+c.typ, delta.Add{Stats: `{"minValues":{"c":` + c.min + `},"maxValues":{"c":` + c.max + `}}`})
		typ := columntest.Schema(t, "c "+c.typ).Leaves[0].Type
		if !bounds(typ, stats.Leaves[0], must(column.Parse(typ, c.inside))) || bounds(typ, stats.Leaves[0], must(column.Parse(typ, c.outside))) {
			t.Errorf("%+v: got %+v", c, stats.Leaves[0])
		}
	}
}

func bounds(typ schema.Type, s column.Stats, v column.Value) bool {
	if typ.Kind.Floating() && math.IsNaN(v.Float(typ.Kind)) {
		return s.NaN
	}
	return (s.Min.Null || column.Compare(typ, s.Min, v) <= 0) && (s.Max.Null || column.Compare(typ, v, s.Max) <= 0)
}

func TestNullCountsUnderADeletionVector(t *testing.T) {
	add := delta.Add{Stats: delta.LooseStats(`{"tightBounds":true,"nullCount":{"a":0,"b":2,"c":5,"l":0}}`, 5), DeletionVector: &dv.Descriptor{}}
	stats := statsOf(t, oldProtocol, "a INT, b INT, c INT, l ARRAY<INT>", add)
	for leaf, want := range []int64{0, -1, 5, -1} {
		if got := stats.Leaves[leaf].Nulls; got != want || stats.Rows != 5 {
			t.Errorf("leaf %d of %s has %d nulls, want %d", leaf, add.Stats, got, want)
		}
	}
}

func TestEncodeStats(t *testing.T) {
	long := strings.Repeat("é", 32)
	for _, c := range []struct {
		ddl, property, min, max string
		nan                     bool
		want                    string
	}{
		{"c STRING", "x=", long + "a", long + "b", false, `"minValues":{"c":"` + long + `"},"maxValues":{"c":"` + long + "\x7f" + `"},"nullCount":{"c":1}`},
		{"c STRING", "x=", "\xff", long + "\U0010FFFF", false, `"nullCount":{"c":1}`},
		{"c DOUBLE", "x=", "1", "2", true, `"nullCount":{"c":1}`},
		{"c FLOAT", "x=", "0.5", "Infinity", false, `"minValues":{"c":0.5},"nullCount":{"c":1}`},
		{"c DECIMAL(30,2)", "x=", "-1", "12345678901234567890.5", false, `"minValues":{"c":-1.00},"maxValues":{"c":12345678901234567890.50},"nullCount":{"c":1}`},
		{"c TIMESTAMP", "x=", "1969-12-31T23:59:59.9995", "1970-01-01T00:00:00.0001", false,
			`"minValues":{"c":"1969-12-31T23:59:59.999Z"},"maxValues":{"c":"1970-01-01T00:00:00.001Z"},"nullCount":{"c":1}`},
		{"c BOOLEAN", "x=", "false", "true", false, `"nullCount":{"c":1}`},
		{"s STRUCT<a: INT, b: INT>, c INT", "delta.dataSkippingNumIndexedCols=1", "1", "2", false,
			`"minValues":{"s":{"a":1}},"maxValues":{"s":{"a":2}},"nullCount":{"s":{"a":1}}`},
		{"c INT, `s.t` STRUCT<a: INT, b: INT>", "delta.dataSkippingStatsColumns=`s.t`.B", "1", "2", false,
			`"minValues":{"s.t":{"b":1}},"maxValues":{"s.t":{"b":2}},"nullCount":{"s.t":{"b":1}}`},
	} {
		s := must(delta.New(storetest.Temp(t), delta.Options{}).Blank(0, oldProtocol, *metadataOf(t, c.ddl, c.property)))
		var stats []column.Stats
		for _, leaf := range s.DataSchema.Leaves {
			stats = append(stats, column.Stats{Min: must(column.Parse(leaf.Type, c.min)), Max: must(column.Parse(leaf.Type, c.max)), Nulls: 1, NaN: c.nan})
		}
		if got, want := s.EncodeStats(7, stats), `{"numRecords":7,`+c.want+"}"; got != want {
			t.Errorf("%s:\n got %s\nwant %s", c.ddl, got, want)
		}
	}
}

func TestWrittenStatsBoundEveryValue(t *testing.T) {
	for seed := range uint64(40) {
		rng, ctx := rand.New(rand.NewPCG(seed, 0)), t.Context()
		options := []string{"delta.checkpoint.writeStatsAsJson=false", "delta.columnMapping.mode=name"}[:seed%3]
		table := deltatest.NewIn(t, storetest.Temp(t), columntest.RandomSchema(rng), options...)
		batch := columntest.Random(rng, table.Snapshot().Schema, 1+rng.IntN(6))
		must(table.WriteCheckpoint(ctx, table.AppendBatch(batch)))
		s := must(delta.New(table.Store(), delta.Options{}).Latest(ctx))
		for f := range s.Files() {
			stats := must(s.Stats(ctx, f))
			for i, v := range batch.Leaves {
				nulls := int64(0)
				for entry := range v.Len {
					if v.IsNull(entry) {
						nulls++
					} else if !bounds(v.Leaf.Type, stats.Leaves[i], v.Value(entry)) {
						t.Errorf("seed %d: %s holds %v, outside %+v", seed, v.Leaf.Name(), v.Value(entry), stats.Leaves[i])
					}
				}
				if got := stats.Leaves[i].Nulls; stats.Rows != int64(batch.Rows) || got >= 0 && got != nulls {
					t.Errorf("seed %d: %s has %d nulls in %d rows, not %d in %d", seed, v.Leaf.Name(), nulls, batch.Rows, got, stats.Rows)
				}
			}
		}
	}
}

func TestPartitionValuesAreSpelledAsSparkDoes(t *testing.T) {
	for _, c := range []struct{ typ, value, text, dir string }{
		{"STRING", "a/b:c%", "a/b:c%", "p=a%2Fb%3Ac%25"},
		{"STRING", "广东 x+y", "广东 x+y", "p=广东 x+y"},
		{"DOUBLE", "1e10", "1.0E10", "p=1.0E10"},
		{"FLOAT", "0.00011", "1.1E-4", "p=1.1E-4"},
		{"DOUBLE", "-Infinity", "-Infinity", "p=-Infinity"},
		{"DECIMAL(5,3)", "1.23", "1.230", "p=1.230"},
		{"TIMESTAMP", "2024-01-31 10:00:00", "2024-01-31T10:00:00.000000Z", "p=2024-01-31T10%3A00%3A00.000000Z"},
		{"TIMESTAMP_NTZ", "2024-01-31 10:00:00", "2024-01-31 10:00:00.000000", "p=2024-01-31 10%3A00%3A00.000000"},
		{"INTERVAL YEAR TO MONTH", "-14", "INTERVAL '-1-2' YEAR TO MONTH", "p=INTERVAL %27-1-2%27 YEAR TO MONTH"},
		{"INTERVAL DAY TO SECOND", "86401500000", "INTERVAL '1 00:00:01.500000' DAY TO SECOND", "p=INTERVAL %271 00%3A00%3A01.500000%27 DAY TO SECOND"},
	} {
		s := must(delta.New(storetest.Temp(t), delta.Options{}).Blank(0, oldProtocol, *metadataOf(t, "p "+c.typ, "p")))
		value := must(column.Parse(s.Schema.Leaves[0].Type, c.value))
		texts, dir, err := s.EncodePartition([]column.Value{value})
		check(t, err)
		if back := must(s.PartitionOf(texts)).Values[0]; *texts["p"] != c.text || string(dir) != c.dir || back != value {
			t.Errorf("%+v: got %q in %q, read as %v", c, *texts["p"], dir, back)
		}
	}
}

// FuzzCommit reads any text as a commit, with its partition values and statistics.
func FuzzCommit(f *testing.F) {
	f.Add(`{"commitInfo":{"timestamp":1,"operationParameters":{"a":[1]}}}
{"add":{"path":"a%20b","size":1,"partitionValues":{"i":"INTERVAL '1 2:3' DAY TO MINUTE"},"deletionVector":{"storageType":"i"},` +
		`"stats":"{\"numRecords\":1,\"minValues\":{\"d\":1e30,\"s\":{\"t\":\"2024-01-01T00:00:00Z\",\"x\":\"a\"}},\"nullCount\":{\"f\":0}}"}}
{"remove":{"path":"b"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := delta.ParseCommit([]byte(text))
		if err != nil {
			return
		}
		m := metadataOf(t, "d DECIMAL(38,3), f FLOAT, s STRUCT<t: TIMESTAMP, x: STRING>, i INTERVAL DAY TO SECOND", "i")
		s, err := must(delta.New(storetest.Open(t, "/nonexistent"), delta.Options{}).Blank(0, oldProtocol, *m)).Next(c)
		if err != nil {
			return
		}
		for file := range s.Files() {
			if stats := must(s.Stats(t.Context(), file)); len(stats.Leaves) != len(s.Schema.Leaves) {
				t.Errorf("got %+v", stats)
			}
		}
	})
}
