package pq

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/parquet-go/parquet-go/variant"

	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

func file(t testing.TB, ddl string, rows ...[]any) []byte {
	t.Helper()
	s := columntest.Schema(t, ddl)
	data, _ := write(t, s, Options{}, columntest.Batch(t, s, rows))
	return data
}

// refoot returns a file's chunks under an edited footer.
func refoot(t testing.TB, data []byte, edit func(*format.FileMetaData)) []byte {
	t.Helper()
	f := must(Open(t.Context(), Bytes(data)))
	f.Meta.Schema = slices.Clone(f.Meta.Schema)
	edit(f.Meta)
	return slices.Concat(data[:f.FooterOffset], must(Footer(f.Meta)))
}

func annotated(t testing.TB, data []byte, logical format.LogicalTypeValue) []byte {
	t.Helper()
	return refoot(t, data, func(m *format.FileMetaData) {
		m.Schema[1].ConvertedType.Reset()
		m.Schema[1].LogicalType.Value = logical
	})
}

func expect(t *testing.T, data []byte, ddl, want string) {
	t.Helper()
	if got := fmt.Sprint(rowsOf(t, bind(t, data, columntest.Schema(t, ddl)))); got != want {
		t.Errorf("%s:\n got %s\nwant %s", ddl, got, want)
	}
}

// readAll reads every row, and returns the first error.
func readAll(t testing.TB, data []byte, s *schema.Schema, options BindOptions) error {
	t.Helper()
	f, err := Open(t.Context(), Bytes(data))
	if err == nil && s == nil {
		s, err = f.Schema()
	}
	if err != nil {
		return err
	}
	b, err := f.Bind(s, options)
	for g := 0; err == nil && g < f.RowGroups(); g++ {
		for leaf := range s.Leaves {
			b.Stats(g, leaf)
		}
		rows := 0
		for batch, err := range b.Read(t.Context(), g) {
			if err != nil {
				return err
			}
			if rows += batch.Rows; rows > 1<<20 {
				break
			}
		}
	}
	return err
}

type foreignRow struct {
	Delta   int64    `parquet:"delta,delta"`
	Small   int32    `parquet:"small,optional,delta"`
	Split   float64  `parquet:"split,split"`
	Prefix  string   `parquet:"prefix,delta"`
	Lengths *string  `parquet:"lengths,optional"`
	Coded   string   `parquet:"coded,dict"`
	Flag    bool     `parquet:"flag"`
	Bare    []int32  `parquet:"bare"`
	List    []string `parquet:"list,list"`
}

func foreignFile(n int, options ...parquet.WriterOption) (data []byte, want [][]any) {
	rows := make([]foreignRow, n)
	for i := range rows {
		r := foreignRow{Delta: int64(i) * 0x3fffffffffffff1, Split: float64(i) / 4, Prefix: fmt.Sprint("shared-", i), Coded: fmt.Sprint(i % 5), Flag: i%3 == 0}
		var small, lengths any
		if i%4 != 0 {
			r.Small, r.Lengths = int32(-i), new(strings.Repeat("x", i%50))
			small, lengths = r.Small, *r.Lengths
		}
		for j := range i % 4 {
			r.Bare, r.List = append(r.Bare, int32(j)), append(r.List, fmt.Sprint("e", i))
		}
		rows[i] = r
		want = append(want, []any{r.Delta, small, r.Split, r.Prefix, lengths, r.Coded, r.Flag, r.Bare, r.List})
	}
	var out bytes.Buffer
	must(0, parquet.Write(&out, rows, options...))
	return out.Bytes(), want
}

func TestAnotherWritersEncodingsAndCodecs(t *testing.T) {
	codecs := []compress.Codec{&parquet.Uncompressed, &parquet.Snappy, &parquet.Gzip, &parquet.Brotli, &parquet.Zstd, &parquet.Lz4Raw}
	for i, codec := range codecs {
		for version := 1; version <= 2; version++ {
			data, want := foreignFile(300+9000*(i%5/4), parquet.Compression(codec), parquet.DataPageVersion(version), parquet.PageBufferSize(3000))
			b := bind(t, data, must(must(Open(t.Context(), Bytes(data))).Schema()))
			sameRows(t, want, rowsOf(t, b))
		}
	}
}

func TestFieldsComeAndGoAtAnyDepth(t *testing.T) {
	data := file(t, "gone INT, s STRUCT<a: ARRAY<INT>>, l ARRAY<STRUCT<x: ARRAY<INT>>>",
		[]any{1, []any{[]any{1, 2}}, []any{[]any{[]any{1, 2}}, nil, []any{nil}}},
		[]any{2, nil, []any{}},
		[]any{3, []any{nil}, nil})
	expect(t, data, "L ARRAY<STRUCT<y: MAP<INT, INT>, X: ARRAY<BIGINT>>>, s STRUCT<b: STRING>, added ARRAY<INT>",
		"[[[[<nil> [1 2]] <nil> [<nil> <nil>]] [<nil>] <nil>] [[] <nil> <nil>] [<nil> [<nil>] <nil>]]")
	for ddl, exact := range map[string]bool{"a INT, b INT": true, "a INT, v VOID, b INT": true, "b INT, a INT": false, "a INT": false,
		"A INT, b INT": false, "a INT, b BIGINT": false, "a INT, b INT, c INT": false} {
		if got := bind(t, file(t, "a INT, b INT"), columntest.Schema(t, ddl)).Exact(); got != exact {
			t.Errorf("%s: exact is %v", ddl, got)
		}
	}
}

func TestFieldIDsWinOverNames(t *testing.T) {
	field := func(name string, id int32) schema.Field {
		return schema.Field{Name: name, Type: schema.Of(schema.Int), ID: id}
	}
	stored, want := schema.New([]schema.Field{field("a", 1), field("b", 2)}), schema.New([]schema.Field{field("a", 2), field("b", 3)})
	data, _ := write(t, stored, Options{}, columntest.Batch(t, stored, [][]any{{10, 20}}))
	sameRows(t, [][]any{{20, nil}}, rowsOf(t, must(must(Open(t.Context(), Bytes(data))).Bind(want, BindOptions{ByID: true}))))
	if err := readAll(t, file(t, "x INT", []any{1}), want, BindOptions{ByID: true}); !errors.Is(err, fault.Corrupt) {
		t.Errorf("a file without ids gave %v", err)
	}
}

func TestWidening(t *testing.T) {
	data := file(t, "a TINYINT, b INT, c FLOAT, d DATE, e DECIMAL(5,2), f BIGINT", []any{-1, 7, 0.5, "2024-02-29", "-1.25", math.MinInt64}, make([]any, 6))
	const nulls = " [<nil> <nil> <nil> <nil> <nil> <nil>]]"
	expect(t, data, "a BIGINT, b DOUBLE, c DOUBLE, d TIMESTAMP_NTZ, e DECIMAL(25,2), f DECIMAL(21,1)",
		"[[-1 7 0.5 2024-02-29T00:00:00.000000 -1.25 -9223372036854775808.0]"+nulls)
	expect(t, data, "a INT, b DECIMAL(12,2), c FLOAT, d DATE, e DECIMAL(12,4), f BIGINT", "[[-1 7.00 0.5 2024-02-29 -1.2500 -9223372036854775808]"+nulls)
	if s := bind(t, data, columntest.Schema(t, "e DECIMAL(12,4)")).Stats(0, 0); s.Min.Int != -12500 || s.Nulls != 1 {
		t.Errorf("got %+v", s)
	}
}

func TestLosslessNamesTheRow(t *testing.T) {
	nanos := &format.TimestampType{IsAdjustedToUTC: true, Unit: format.TimeUnit{Value: new(format.NanoSeconds)}}
	longs := file(t, "a BIGINT", []any{1000}, []any{nil}, []any{-1}, []any{1000})
	for _, c := range []struct {
		data      []byte
		ddl, want string
	}{
		{annotated(t, longs, nanos), "a TIMESTAMP", `row 3, column "a": expected timestamp, found 1969-12-31T23:59:59.999999999Z`},
		{annotated(t, longs, &format.IntType{BitWidth: 64}), "a BIGINT", `row 3, column "a": expected long, found decimal(20,0) "18446744073709551615"`},
		{longs, "a TINYINT", "row 1"},
		{longs, "a STRING", "expected string, found long"},
		{longs, "a ARRAY<INT>", "expected array"},
		{file(t, "a ARRAY<BINARY>", []any{[]any{"x", "y"}}, []any{[]any{"\xc3", "\xa9"}}), "a ARRAY<STRING>", "row 2"},
		{file(t, "a DECIMAL(30,1)", []any{"9.9"}, []any{"10.0"}), "a DECIMAL(2,1)", "row 2"},
	} {
		if err := readAll(t, c.data, columntest.Schema(t, c.ddl), BindOptions{Lossless: true}); !errors.Is(err, fault.Rejected) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", c.ddl, err, c.want)
		}
	}
}

func TestOtherLayoutsAreWrittenAndReadBack(t *testing.T) {
	s := columntest.Schema(t, "t TIMESTAMP, d DECIMAL(5,2), l ARRAY<INT>")
	elements := Elements(s)
	elements[1].Type.V, elements[1].LogicalType.Value = format.Int96, nil
	elements[1].ConvertedType.Reset()
	elements[2].Type.V, elements[2].TypeLength = format.FixedLenByteArray, thrift.New[int32](3)
	elements[2].RepetitionType.V, elements[5].RepetitionType.V = format.Required, format.Required
	rows := [][]any{{"0001-01-01T00:00:00.000001Z", "-999.99", []any{1, 2}}, {nil, "0.01", nil}, {"2024-06-01T10:00:00.000000Z", "1.00", []any{}}}
	data, _ := write(t, s, Options{Elements: elements}, columntest.Batch(t, s, rows))
	b := bind(t, data, s)
	sameRows(t, rows, rowsOf(t, b))
	for i, layout := range must(Layouts(b.Elements(), s)) {
		if source := b.Leaf(i); !b.Copyable(i, layout) || b.Copyable(i, canonicalLayout(s.Leaves[i])) || !source.SameType {
			t.Errorf("leaf %d: %+v", i, source)
		}
	}
	var out bytes.Buffer
	w := NewWriter(&out, s, Options{})
	must(0, w.CopyGroup(t.Context(), b, 0))
	must(w.Close())
	sameRows(t, rows, rowsOf(t, bind(t, out.Bytes(), s)))

	if err := NewWriter(&out, s, Options{Elements: elements}).Write(columntest.Batch(t, s, [][]any{{nil, nil, nil}})); !errors.Is(err, fault.Rejected) {
		t.Errorf("a null in a required column gave %v", err)
	}
	twoLevel := refoot(t, data, func(m *format.FileMetaData) {
		m.Schema = slices.Delete(m.Schema, 4, 5)
		m.Schema[4].Name, m.Schema[4].RepetitionType.V = "array", format.Repeated
		m.Schema[3].LogicalType.Value, m.Schema[3].ConvertedType = nil, thrift.New(deprecated.List)
	})
	sameRows(t, rows, rowsOf(t, bind(t, twoLevel, s)))
}

func TestLegacyCalendar(t *testing.T) {
	legacy := func(zone string, rows ...[]any) []byte {
		return refoot(t, file(t, "d DATE, t TIMESTAMP", rows...), func(m *format.FileMetaData) {
			m.KeyValueMetadata = []format.KeyValue{
				{Key: "org.apache.spark.version", Value: "3.5.1"}, {Key: "org.apache.spark.legacyDateTime"},
				{Key: "org.apache.spark.timeZone", Value: zone},
			}
		})
	}
	// These are the Julian 1582-10-04, 1000-01-01 and 0001-01-03.
	ancient := [][]any{{"1582-10-14", "1000-01-06T01:02:03Z"}, {"0001-01-01", nil}, {"1582-10-15", nil}}
	s := columntest.Schema(t, "d DATE, t TIMESTAMP")
	expect(t, legacy("UTC", ancient...), "d DATE, t TIMESTAMP", "[[1582-10-04 1000-01-01T01:02:03.000000Z] [0001-01-03 <nil>] [1582-10-15 <nil>]]")
	if bind(t, legacy("UTC", ancient...), s).Exact() || !bind(t, legacy("Asia/Tokyo", []any{"1600-01-01", "1950-01-01T00:00:00Z"}), s).Exact() {
		t.Error("only ancient values make a file inexact")
	}
	if err := readAll(t, legacy("Asia/Tokyo", ancient...), s, BindOptions{}); !errors.Is(err, fault.Unsupported) {
		t.Errorf("got %v", err)
	}
}

func shreddedFile(t testing.TB) []byte {
	t.Helper()
	var names variant.MetadataBuilder
	for _, name := range []string{"tags", "n", "extra"} {
		names.Add(name)
	}
	encode := func(v variant.Value) string { return string(variant.Encode(&names, v)) }
	metadata := string(names.AppendTo(nil))
	rest := encode(variant.MakeObject([]variant.Field{{Name: "extra", Value: variant.Bool(true)}}))
	return file(t, `v STRUCT<metadata: BINARY, value: BINARY, typed_value: STRUCT<
		tags: STRUCT<value: BINARY, typed_value: ARRAY<STRUCT<value: BINARY, typed_value: STRING>>>,
		n: STRUCT<value: BINARY, typed_value: BIGINT>>>`,
		[]any{[]any{metadata, rest, []any{[]any{nil, []any{[]any{nil, "a"}, []any{encode(variant.Int64(2)), nil}}}, []any{nil, 7}}}},
		[]any{nil},
		[]any{[]any{metadata, nil, []any{[]any{nil, []any{}}, []any{nil, nil}}}},
		[]any{[]any{metadata, encode(variant.String("whole")), nil}})
}

func TestShreddedVariantsAreReassembled(t *testing.T) {
	b := bind(t, shreddedFile(t), columntest.Schema(t, "v VARIANT"))
	var got []any
	for _, row := range rowsOf(t, b) {
		if parts, ok := row[0].([]any); ok {
			row[0] = must(variant.Unmarshal([]byte(parts[0].(string)), []byte(parts[1].(string))))
		}
		got = append(got, row[0])
	}
	want := []any{map[string]any{"extra": true, "n": int64(7), "tags": []any{"a", int64(2)}}, nil, map[string]any{"tags": []any{}}, "whole"}
	if diff := cmp.Diff(want, got); diff != "" || b.Exact() {
		t.Error(diff)
	}
}

func TestDictionariesFallBackAndStayCoded(t *testing.T) {
	const n = 200_000
	s := columntest.Schema(t, "few STRING, later STRING, unique BIGINT, late STRING")
	batch := &column.Batch{Schema: s, Rows: n}
	for _, leaf := range s.Leaves {
		batch.Leaves = append(batch.Leaves, &column.Vector{Leaf: leaf, Len: n, Values: new(column.Values)})
	}
	batch.Leaves[3].Def = make([]uint8, n)
	column.Fill(batch.Leaves[3].Def[n/2:], 1)
	for i := range n {
		for c, number := range []int{i / 100 % 7, max(i, n/3), i, i % 3} {
			batch.Leaves[c].Values.Append(s.Leaves[c].Storage, column.Value{Int: int64(number), Bytes: fmt.Sprint("value ", number)})
		}
	}
	data, _ := write(t, s, Options{Dense: true}, batch)
	b, first := bind(t, data, s), 0
	var coded [4]int
	for got, err := range b.Read(t.Context(), 0) {
		for c, v := range must(got, err).Leaves {
			for i := range v.Len {
				if want := batch.Leaves[c].Value(first + i); v.Value(i) != want {
					t.Fatalf("row %d of column %d: got %v, want %v", first+i, c, v.Value(i), want)
				}
			}
			coded[c] += len(v.Codes)
		}
		first += got.Rows
	}
	if first != n || coded[0] != n || coded[1] <= n/3 || coded[1] == n || coded[2] != 0 || coded[3] < n/2 {
		t.Errorf("read %d rows, coded by column %v", first, coded)
	}
}

func TestAnAbsentNullCountStaysAbsent(t *testing.T) {
	data := refoot(t, file(t, "a INT", []any{1}, []any{nil}), func(m *format.FileMetaData) { m.RowGroups[0].Columns[0].MetaData.Statistics.NullCount = -1 })
	if s := bind(t, data, columntest.Schema(t, "a INT")).Stats(0, 0); s.Nulls != -1 || s.Max.Int != 1 {
		t.Errorf("got %+v", s)
	}
}

func TestBitPackedLevels(t *testing.T) {
	// The format's own example: 0 to 7, three bits each.
	var h hybrid
	must(startRuns(&h, []byte{0b00000101, 0b00111001, 0b01110111}, format.BitPacked, 8, 3))
	got := make([]uint8, 8)
	if must(h.levels(got, 7, new([512]int32))); !slices.Equal(got, []uint8{0, 1, 2, 3, 4, 5, 6, 7}) {
		t.Errorf("got %v", got)
	}
}

func TestLZ4InHadoopsFramingOrBare(t *testing.T) {
	want := bytes.Repeat([]byte("page"), 20)
	block := must(parquet.Lz4Raw.Encode(nil, want))
	for _, stored := range [][]byte{block, append([]byte{0, 0, 0, byte(len(want)), 0, 0, 0, byte(len(block))}, block...)} {
		got := make([]byte, len(want))
		if err := decompress(format.Lz4, got, stored); err != nil || !bytes.Equal(got, want) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestDamageIsAnErrorOfAKnownKind(t *testing.T) {
	ours := file(t, "a ARRAY<STRING>, b DECIMAL(20,0)", []any{[]any{"x", "x", "x"}, 1}, []any{nil, nil})
	foreign, _ := foreignFile(20, parquet.DataPageVersion(2))
	for _, data := range [][]byte{ours, foreign} {
		for i := range 3 * len(data) {
			damaged := bytes.Clone(data)
			damaged[i/3] ^= []byte{1, 0x10, 0xff}[i%3]
			err := readAll(t, damaged, nil, BindOptions{})
			if _, kinded := errors.AsType[fault.Kind](err); err != nil && !kinded {
				t.Fatalf("byte %d: %v", i/3, err)
			}
		}
		for n := range data {
			if err := readAll(t, data[:n], nil, BindOptions{}); !errors.Is(err, fault.Corrupt) {
				t.Fatalf("cut to %d bytes: %v", n, err)
			}
		}
	}
	start, size := must(Open(t.Context(), Bytes(ours))).Chunk(0, 0)
	ours[start+size-1] ^= 1
	if err := readAll(t, ours, nil, BindOptions{}); !errors.Is(err, fault.Corrupt) || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("got %v", err)
	}
}

// sparse is a huge file of zeros that ends in tail.
type sparse struct{ tail []byte }

func (s sparse) Size() int64 { return 1 << 32 }

func (s sparse) ReadAt(_ context.Context, p []byte, _ int64) (int, error) {
	copy(p[len(p)-len(s.tail):], s.tail)
	return len(p), nil
}

func TestLimits(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, footerErr := Open(t.Context(), sparse{[]byte("\x00\x00\x00\x20PAR1")})
	deep := slices.Repeat([]format.SchemaElement{{Name: "g", NumChildren: thrift.New[int32](1)}}, MaxDepth+5)
	depthErr := readAll(t, slices.Concat([]byte(Magic), must(Footer(Metadata(deep, nil)))), nil, BindOptions{})
	page := (&pageHeader{size: MaxPageSize + 1, values: 1}).appendTo([]byte(Magic))
	meta := must(Open(t.Context(), Bytes(file(t, "a INT", []any{1})))).Meta
	meta.RowGroups[0].Columns[0].MetaData.TotalCompressedSize = int64(len(page) - len(Magic))
	pageErr := readAll(t, slices.Concat(page, must(Footer(meta))), nil, BindOptions{})
	var w thriftWriter
	w.list(2, thrift.STRUCT, MaxColumns+1)
	_, columnsErr := ParseFooter(append(w.data, make([]byte, 3*MaxColumns+64)...))
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 16<<20 {
		t.Errorf("refusing allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
	for _, err := range []error{footerErr, depthErr, pageErr, columnsErr} {
		if !errors.Is(err, fault.TooLarge) {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzRead(f *testing.F) {
	for version := 1; version <= 2; version++ {
		data, _ := foreignFile(9, parquet.DataPageVersion(version))
		f.Add(data)
	}
	f.Add(shreddedFile(f))
	f.Add(file(f, "m MAP<STRING, DECIMAL(30,2)>", []any{[]any{[]any{"k", "1.5"}}}))
	asVariant := columntest.Schema(f, "v VARIANT")
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, s := range []*schema.Schema{nil, asVariant} {
			err := readAll(t, data, s, BindOptions{Lossless: true})
			if _, kinded := errors.AsType[fault.Kind](err); err != nil && !kinded {
				t.Fatal(err)
			}
		}
	})
}
