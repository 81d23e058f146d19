package text

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

var formats = []Format{CSV, TSV, JSONL}

func sourceOf(format Format, content string) Source {
	return Source{Name: "in", Format: format, Open: func() (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(content)), nil
	}}
}

// load reads text into one batch.
func load(t testing.TB, format Format, content string, table *schema.Schema, o Options) (*column.Batch, error) {
	t.Helper()
	f, err := Open(t.Context(), sourceOf(format, content), table, o)
	if err != nil {
		return nil, err
	}
	all := column.NewBuilder(f.Schema)
	for chunk, err := range f.Read(t.Context()) {
		if err != nil {
			return nil, err
		}
		all.Append(chunk.Batch)
	}
	return all.Batch(), nil
}

func encode(t testing.TB, format Format, b *column.Batch) string {
	t.Helper()
	e := NewEncoder(b.Schema, format)
	header := e.Header(nil)
	out, err := e.Append(header, b)
	if err != nil {
		t.Fatal(err)
	}
	if size, err := e.Size(b); err != nil || size != len(out)-len(header) {
		t.Fatalf("Size = %d, %v; Append wrote %d", size, err, len(out)-len(header))
	}
	return string(out)
}

func spell(b *column.Batch) string { return fmt.Sprintf("%#v", columntest.Rows(b)) }

func checkRoundTrip(t *testing.T, b *column.Batch) {
	t.Helper()
	for _, format := range formats {
		content := encode(t, format, b)
		back, err := load(t, format, content, b.Schema, Options{})
		if err != nil {
			t.Fatalf("%s: %v\n%.2000s", b.Schema.Type(), err, content)
		}
		if spell(back) != spell(b) {
			t.Fatalf("%s: rows changed:\n%s\n%.2000s", b.Schema.Type(), cmp.Diff(columntest.Sorted(columntest.Rows(b)), columntest.Sorted(columntest.Rows(back))), content)
		}
	}
}

func TestRandomRowsReadBackTheSame(t *testing.T) {
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 1))
		checkRoundTrip(t, columntest.Random(rng, columntest.RandomSchema(rng), 1+rng.IntN(60)))
	}
}

func TestRowsReadBackAcrossBlocks(t *testing.T) {
	s := columntest.Schema(t, "a STRING, b ARRAY<STRING>, c STRING, d DOUBLE")
	checkRoundTrip(t, columntest.Random(rand.New(rand.NewPCG(1, 1)), s, 40_000))
}

func TestNullAndEmptyRowsReadBack(t *testing.T) {
	for ddl, rows := range map[string][][]any{
		"s STRING":                    {{nil}, {""}, {" "}, {"s"}, {"a,b;c\td"}, {"\u00a0"}, {"\uFEFF"}, {nil}, {nil}},
		"s STRING NOT NULL":           {{""}, {"s"}, {""}},
		"n INT":                       {{nil}, {1}, {nil}},
		"d DOUBLE":                    {{nil}, {1.234}, {"-0"}, {"5e-324"}},
		"b BINARY":                    {{nil}, {""}, {"\xff"}},
		"a STRING, b STRING":          {{nil, nil}, {"", ""}, {"", nil}, {nil, ""}, {"a", "b"}, {nil, nil}},
		"a STRING, n INT, b STRING":   {{nil, nil, nil}, {"", nil, ""}, {"\u3000", nil, nil}, {nil, nil, nil}},
		"l ARRAY<INT>, v VARIANT":     {{nil, nil}, {[]any{}, nil}, {[]any{nil}, []any{"\x01\x00\x00", "\x00"}}},
		"` a` STRING, `b,\"` STRING":  {{nil, nil}, {"x", nil}},
		"m MAP<ARRAY<INT>, STRING>":   {{[]any{[]any{[]any{1, 2}, "x"}, []any{[]any{}, nil}}}, {[]any{}}, {nil}},
		"v VOID, i INTERVAL DAY":      {{nil, 5}, {nil, nil}},
		"m MAP<DATE, DECIMAL(30, 3)>": {{[]any{[]any{"+12024-06-02", "1.234"}}}},
	} {
		checkRoundTrip(t, columntest.Batch(t, columntest.Schema(t, ddl), rows))
	}
}

func TestSpelling(t *testing.T) {
	s := columntest.Schema(t, "n INT, s STRING, d DECIMAL(9,2), f DOUBLE, b BINARY, at TIMESTAMP, m MAP<INT, ARRAY<DATE>>")
	b := columntest.Batch(t, s, [][]any{
		{1, `say "hi"`, "-0.5", "NaN", "\x00\xff", "2024-06-02 10:00", []any{[]any{7, []any{"2024-06-02", nil}}}},
		{nil, "", nil, 0.1, "", nil, nil},
		{nil, nil, nil, nil, nil, nil, nil},
	})
	for format, want := range map[Format]string{
		CSV: `n,s,d,f,b,at,m
1,"say ""hi""",-0.50,NaN,AP8=,2024-06-02T10:00:00.000000Z,"{""7"":[""2024-06-02"",null]}"
,"",,0.1,"",,
"",,,,,,
`,
		JSONL: `{"n":1,"s":"say \"hi\"","d":-0.50,"f":"NaN","b":"AP8=","at":"2024-06-02T10:00:00.000000Z","m":{"7":["2024-06-02",null]}}
{"n":null,"s":"","d":null,"f":0.1,"b":"","at":null,"m":null}
{"n":null,"s":null,"d":null,"f":null,"b":null,"at":null,"m":null}
`,
	} {
		if diff := cmp.Diff(want, encode(t, format, b)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestVariantsKeepTheirTypes(t *testing.T) {
	s := columntest.Schema(t, "v ARRAY<VARIANT>")
	values := []string{
		`null`, `{"$variant:null":""}`, `[null,true,-129,70000,9223372036854775807,9223372036854775808]`, `12.50`, `1.25e+01`,
		`-0.0000000000000000000001`, `{"a":{"b":"é\n"},"c":{}}`, `{"$$variant:date":1,"$ref":2}`, `{"$variant:date":"2024-06-02"}`,
		`{"$variant:timestamp":"2024-06-02T10:00:00.000001Z"}`, `{"$variant:timestamp_ntz":"2024-06-02T10:00:00.000000"}`,
		`{"$variant:float":"0.1"}`, `{"$variant:double":"NaN"}`, `{"$variant:binary":"AP8="}`, `{"$variant:timestamp_nanos":"17"}`,
		`{"$variant:uuid":"f24f9b64-81fa-49d1-b74e-8c09a6e31c56"}`, `"` + strings.Repeat("long", 20) + `"`,
	}
	content := `{"v":[` + strings.Join(values, ",") + "]}\n"
	b, err := load(t, JSONL, content, s, Options{})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(content, encode(t, JSONL, b)); diff != "" {
		t.Error(diff)
	}
	if stored := b.Leaves[1]; !stored.IsNull(0) || stored.Value(1).Bytes != "\x00" || stored.Value(8).Bytes != "\x2c\xa4\x4d\x00\x00" {
		t.Errorf("stored as %s", spell(b))
	}
	checkRoundTrip(t, b)

	// As a whole column, a variant's own null is spelled plainly in a cell.
	if b, err = load(t, JSONL, `{"v":`+strings.Join(values, "}\n"+`{"v":`)+"}\n", columntest.Schema(t, "v VARIANT"), Options{}); err != nil {
		t.Fatal(err)
	}
	if got := encode(t, CSV, b); !strings.HasPrefix(got, "v\n\"\"\nnull\n\"[null,") {
		t.Errorf("got %q", got)
	}
	checkRoundTrip(t, b)
}

func TestValuesThatAFormatCannotHold(t *testing.T) {
	s := columntest.Schema(t, "s STRING")
	for _, c := range []struct {
		format Format
		value  string
		kind   fault.Kind
	}{
		{JSONL, "caf\xe9", fault.Unsupported},
		{Sheet, "caf\xe9", fault.Unsupported},
		{Sheet, strings.Repeat("😀", MaxSheetText/2+1), fault.TooLarge},
	} {
		b := columntest.Batch(t, s, [][]any{{"fine"}, {c.value}})
		if _, err := NewEncoder(s, c.format).Append(nil, b); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), `column "s"`) {
			t.Errorf("%.10q: got %v, want %v", c.value, err, c.kind)
		}
		// The same value, left in a dictionary by a deleted row, does no harm.
		b.Rows, b.Leaves[0].Len, b.Leaves[0].Codes = 1, 1, []int32{0}
		if out, err := NewEncoder(s, c.format).Append(nil, b); err != nil || !bytes.Contains(out, []byte("fine")) {
			t.Errorf("got %q, %v", out, err)
		}
	}
}

// FuzzRead checks that any input is refused as the user's fault, or else gives
// rows that survive being written and read again.
func FuzzRead(f *testing.F) {
	f.Add("n,s,d,at\n1,\"a\"\"b\",1.50,2024/6/2 1:30 PM\n", uint8(0))
	f.Add("Title\n\nN;D;f\r\n1;1.234,5;1e3\r\n;;\r\n", uint8(0))
	f.Add("s\tl\tv\n\"a\\\"b\"\t\"[{\"\"x\"\":1}]\"\t1.5\n", uint8(1|4))
	f.Add(`{"n":1,"s":"\ud83d\ude00","l":[{"x":1},null],"m":{"a":1},"v":{"a":[1.0,2e0]}}`, uint8(2))
	f.Add(`{"new":{"a":[1,2.5]},"l":[{"y":"2024-06-02"}]}`, uint8(2|16))
	table := columntest.Schema(f, "n INT, s STRING, d DECIMAL(9,2), f FLOAT, at TIMESTAMP, l ARRAY<STRUCT<x: LONG>>, m MAP<STRING, DOUBLE>, v VARIANT")
	f.Fuzz(func(t *testing.T, content string, choice uint8) {
		o := Options{Quoting: Quoting(choice >> 2 & 3 % 3), Infer: choice&16 != 0, Trim: choice&32 != 0, NoHeader: choice&64 != 0}
		b, err := load(t, formats[choice&3%3], content, table, o)
		if err != nil && !errors.Is(err, fault.Rejected) && !errors.Is(err, fault.TooLarge) {
			t.Fatal(err)
		}
		if err != nil || b.Rows == 0 || len(b.Leaves) == 0 {
			return
		}
		for _, format := range formats {
			written := encode(t, format, b)
			back, err := load(t, format, written, b.Schema, Options{})
			if err != nil || encode(t, format, back) != written {
				t.Fatalf("%q does not read back: %v", written, err)
			}
		}
	})
}
