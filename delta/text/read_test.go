package text

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

const orders = "id INT, name STRING, amt DECIMAL(9,2), dt DATE"

func TestUntidyFilesLoadLikeCleanOnes(t *testing.T) {
	table := columntest.Schema(t, orders)
	const clean = "id,name,amt,dt\n1,café,12.50,2024-06-02\n2,\"a, b\",1300.25,2024-06-13\n"
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	german := swap(",", ";", ", ", ", ", `"a, b"`, "a, b", "12.50", "12,5", "1300.25", "1.300,25", "2024-06-02", "2024.6.2", "2024-06-13", "13.06.2024")
	for name, c := range map[string]struct {
		content string
		options Options
	}{
		"BOM":              {content: "\uFEFF" + clean},
		"CRLF":             {content: swap("\n", "\r\n")},
		"CR":               {content: swap("\n", "\r")},
		"no last break":    {content: strings.TrimSpace(clean)},
		"tabs":             {content: swap(`"a, b"`, "a, b", ",", "\t")},
		"pipes":            {content: swap(`"a, b"`, "a, b", ",", "|")},
		"German":           {content: german},
		"sep line":         {content: "sep=;\n" + german},
		"quoted comma":     {content: swap("12.50", `"12,50"`, "1300.25", "\"1\u00a0300,25\"")},
		"thousands":        {content: swap("1300.25", `"1,300.25"`)},
		"header":           {content: swap("id,name,amt,dt", " ID ,Name,AMT ,\"dt\"")},
		"padded":           {content: swap(`"a, b"`, `"a, b"`, ",", ", ")},
		"empty rows":       {content: swap("\n", "\n\n,,,\n  \n\"\",\"\",\"\",\"\"\n,,,,,\n")},
		"title":            {content: "\"Q2\" orders, by id\n,,,\nExported,2024-07-01\nname,report\n\n" + clean},
		"spare column":     {content: swap("\n", ",\n")},
		"pandas index":     {content: swap("id,", ",id,", "\n1,", "\n0,1,", "\n2,", "\n1,2,")},
		"spellings":        {content: swap("\n1,", "\n 1.0 ,", "12.50", "1.25E1", "2024-06-02", "2024/6/2", "2024-06-13", "13 Jun 2024 00:00")},
		"day first":        {swap("2024-06-02", "02/06/2024"), Options{DateOrder: DayFirst}},
		"month first":      {swap("2024-06-02", "6/2/2024"), Options{DateOrder: MonthFirst}},
		"no header":        {swap("id,name,amt,dt\n", ""), Options{NoHeader: true}},
		"title, no header": {swap("id,name,amt,dt\n", "Orders\r\n"), Options{NoHeader: true, SkipLines: 1}},
		"skipped":          {"a,b,c,d\n" + clean, Options{SkipLines: 1}},
		"trimmed":          {swap("café", "  café "), Options{Trim: true}},
		"delimiter":        {swap(`"a, b"`, "a, b", ",", "\x01"), Options{Delimiter: 1}},
	} {
		b, err := load(t, CSV, c.content, table, c.options)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(clean, encode(t, CSV, b)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestValues(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	// A want that starts with ! is part of the refusal.
	for _, c := range []struct {
		typ, text, want string
		options         Options
	}{
		{typ: "BYTE", text: "-128", want: "-128"},
		{typ: "BYTE", text: "128", want: "!out of range"},
		{typ: "LONG", text: "-9223372036854775808", want: "-9223372036854775808"},
		{typ: "LONG", text: "9223372036854775808", want: "!out of range"},
		{typ: "LONG", text: "1.5", want: "!digits would be lost"},
		{typ: "LONG", text: "1.000", want: "!--decimal-mark"},
		{typ: "LONG", text: "1.000", want: "1000", options: Options{DecimalMark: ','}},
		{typ: "LONG", text: "1,234,567", want: "1234567"},
		{typ: "LONG", text: "1,23,4", want: "!expected long"},
		{typ: "LONG", text: "1.23457E+11", want: "!spreadsheet"},
		{typ: "LONG", text: "NULL", want: "!--null 'NULL'"},
		{typ: "STRING", text: "NULL", want: "null", options: Options{Nulls: []string{"NULL"}}},
		{typ: "STRING", text: `"NULL"`, want: "NULL", options: Options{Nulls: []string{"NULL"}}},
		{typ: "STRING", text: ` 5" disk `, want: ` 5" disk `},
		{typ: "STRING", text: `"a\"b\\"`, want: `a"b\`, options: Options{Quoting: BackslashQuotes}},
		{typ: "STRING", text: `"a\"b"`, want: "!--quoting backslash"},
		{typ: "STRING", text: `"a" b`, want: `"a" b`, options: Options{Quoting: NoQuotes}},
		{typ: "STRING", text: `"a`, want: "!never closed"},
		{typ: "STRING", text: "caf\xe9", want: "!not UTF-8"},
		{typ: "DECIMAL(5,2)", text: "1.239", want: "!digits would be lost"},
		{typ: "DECIMAL(5,2)", text: "1000", want: "!out of range"},
		{typ: "DECIMAL(5,2)", text: "−0,5000", want: "-0.50"},
		{typ: "DOUBLE", text: "1.234", want: "1.234"},
		{typ: "DOUBLE", text: "1,234", want: "!--decimal-mark"},
		{typ: "DOUBLE", text: "1,234", want: "1234", options: Options{DecimalMark: '.'}},
		{typ: "DOUBLE", text: "1,234", want: "1.234", options: Options{DecimalMark: ','}},
		{typ: "DOUBLE", text: "1.5", want: "!other decimal mark", options: Options{DecimalMark: ','}},
		{typ: "DOUBLE", text: "0,125", want: "0.125"},
		{typ: "DOUBLE", text: "1.000000000000000056e-01", want: "0.1"},
		{typ: "DOUBLE", text: "9007199254740993", want: "!digits would be lost"},
		{typ: "DOUBLE", text: "1e-400", want: "!digits would be lost"},
		{typ: "DOUBLE", text: "1e400", want: "!out of range"},
		{typ: "DOUBLE", text: "-inf", want: "-Infinity"},
		{typ: "FLOAT", text: "0.10000000149011612", want: "0.1"},
		{typ: "FLOAT", text: "16777217", want: "!digits would be lost"},
		{typ: "BOOLEAN", text: "YES", want: "true"},
		{typ: "BOOLEAN", text: "2", want: "!true or false"},
		{typ: "DATE", text: "02/06/2024", want: "!--date-order"},
		{typ: "DATE", text: "06/06/2024", want: "2024-06-06"},
		{typ: "DATE", text: "6/13/2024", want: "2024-06-13"},
		{typ: "DATE", text: "6/13/2024", want: "!expected date", options: Options{DateOrder: DayFirst}},
		{typ: "DATE", text: "13/06/24", want: "!four digits"},
		{typ: "DATE", text: "2023-02-29", want: "!expected date"},
		{typ: "DATE", text: "June 2, 2024", want: "2024-06-02"},
		{typ: "DATE", text: "2024年6月2日", want: "2024-06-02"},
		{typ: "DATE", text: "20240602", want: "2024-06-02"},
		{typ: "DATE", text: "45445", want: "!expected date"},
		{typ: "DATE", text: "2024-06-02 10:00", want: "!time of day"},
		{typ: "TIMESTAMP", text: "2024-06-02 10:00:00.5", want: "2024-06-02T10:00:00.500000Z"},
		{typ: "TIMESTAMP", text: "2024/6/2 12:05 AM", want: "2024-06-02T00:05:00.000000Z"},
		{typ: "TIMESTAMP", text: "2024-06-02T10:00:00+0530", want: "2024-06-02T04:30:00.000000Z"},
		{typ: "TIMESTAMP", text: "2024-06-02T24:00:00Z", want: "!expected timestamp"},
		{typ: "TIMESTAMP", text: "2024-06-02T10:00:00.1234567Z", want: "!digits would be lost"},
		{"TIMESTAMP", "2024-06-02 10:00:00", "2024-06-02T08:00:00.000000Z", Options{Zone: berlin}},
		{"TIMESTAMP", "2024-03-31 03:00:00", "2024-03-31T01:00:00.000000Z", Options{Zone: berlin}},
		{"TIMESTAMP", "2024-03-31 02:30:00", "!skipped or repeated", Options{Zone: berlin}},
		{"TIMESTAMP", "2024-10-27 02:30:00", "!skipped or repeated", Options{Zone: berlin}},
		{typ: "TIMESTAMP_NTZ", text: "2024-06-02T10:00:00Z", want: "!time zone"},
		{typ: "BINARY", text: "a b", want: "!base64"},
		{typ: "ARRAY<INT>", text: "[1] 2", want: "!more follows"},
		{typ: "MAP<STRING,INT>", text: `{"a":1,"a":2}`, want: "!twice"},
	} {
		table := columntest.Schema(t, "id INT, v "+c.typ)
		b, err := load(t, TSV, "id\tv\n\n1\t"+c.text+"\n", table, c.options)
		if reason, refused := strings.CutPrefix(c.want, "!"); refused {
			checkRefusal(t, err, `in, line 3, column "v"`, reason)
		} else if err != nil {
			t.Errorf("%s %q: %v", c.typ, c.text, err)
		} else if got := column.Text(table.Fields[1].Type, b.Leaves[1].Value(0)); got != c.want {
			t.Errorf("%s %q = %q, want %q", c.typ, c.text, got, c.want)
		}
	}
}

func checkRefusal(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !errors.Is(err, fault.Rejected) || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want a rejection with %q", err, part)
		}
	}
}

func TestRefusals(t *testing.T) {
	table := columntest.Schema(t, orders+", s STRUCT<x: INT>")
	many := strings.Repeat("1,\"two\nlines\"\r\n", 100_000)
	for _, c := range []struct {
		format  Format
		content string
		want    string
	}{
		{CSV, "", "empty"},
		{CSV, "1,a\n2,b\n", "line 1: expected a header"},
		{CSV, "\xff\xfei\x00d\x00\n\x00", "not UTF-8"},
		{CSV, "1,a\n2,b\nid,name\n3,c\n", "line 1: this looks like a row"},
		{CSV, "id,colour\n", `line 1, column "colour": it is not one of the table's columns`},
		{CSV, "id,ID\n", "same name"},
		{CSV, "id,name\n1\n", `line 2, column "name": the row ends`},
		{CSV, "id,name\n1,a,b\n", "line 2: the row has 3 fields"},
		{CSV, "id,,name\n1,x,a\n", "field 2 holds"},
		{CSV, "id;amt\n1;1.230\n", `line 2, column "amt"`},
		{CSV, "id,amt\n1,x\ny,2\n", `line 2, column "amt"`},
		{CSV, "id,name\n" + many + "x,a\n" + many, `line 200002, column "id"`},
		{JSONL, "{\"id\":1}\n\n{\"colour\":1}", `line 3, column "colour"`},
		{JSONL, `{"s":{"y":1}}`, `column "s.y"`},
		{JSONL, `{"s":{"x":1.5}}`, `column "s.x": expected integer, found "1.5"`},
		{JSONL, `{"s":[]}`, `column "s": expected struct`},
		{JSONL, `{"id":1,"ID":2}`, "twice"},
		{JSONL, `{"id":1} {"id":2}`, "more follows"},
		{JSONL, `{"id":1},`, "more follows"},
		{JSONL, `{"id":1,"name":"a`, "stops early"},
		{JSONL, `{"id":1,}`, "not valid JSON"},
		{JSONL, `[{"id":1}]`, "found an array"},
		{JSONL, `{"name":"\ud83d"}`, "UTF-16"},
		{JSONL, "{\"name\":\"caf\xe9\"}", `column "name": "caf\xe9" is not UTF-8`},
	} {
		_, err := load(t, c.format, c.content, table, Options{})
		checkRefusal(t, err, c.want)
	}
}

func TestJSONLinesHaveEveryColumnThatAnyLineNames(t *testing.T) {
	content := strings.Repeat("{\"ID\":\"7\"}\r\n", 50_000) + "\n" + `{"amt":1.23e1,"id":8}`
	f, err := Open(t.Context(), sourceOf(JSONL, content), columntest.Schema(t, orders), Options{})
	if err != nil {
		t.Fatal(err)
	}
	var last string
	for chunk, err := range f.Read(t.Context()) {
		if err != nil {
			t.Fatal(err)
		}
		last = fmt.Sprint(f.Schema.Names(), chunk.Line(chunk.Rows-1), columntest.Rows(chunk.Batch)[chunk.Rows-2:])
	}
	if want := "[id amt] 50002 [[7 <nil>] [8 12.30]]"; last != want {
		t.Errorf("got %s, want %s", last, want)
	}
}

func TestInference(t *testing.T) {
	for _, c := range []struct {
		format              Format
		table, content, ddl string
	}{
		{CSV, "", "n,zip,f,big,exact,ok,d,at,none,phone\n1,00123,1,12345678901234567890,0.12345678901234567890,TRUE,2024/6/2,2024-06-02,,+49\n" +
			"-2,12345,2.5,1,1,false,2024-06-03,2024-06-02 10:00,,+1\n",
			"n LONG, zip STRING, f DOUBLE, big DECIMAL(38,0), exact DECIMAL(38,20), ok BOOLEAN, d DATE, at TIMESTAMP, none VOID, phone STRING"},
		{CSV, "", "Sales, June\n\na;b;c\n1,5;2,5;1.2.3\n1 003,5;4;x\n", "a DOUBLE, b DOUBLE, c STRING"},
		{CSV, "", "late,pair\n" + strings.Repeat("1,\"1,2\"\n", 200_000) + "x,\"3,4\"\n1,\"1,2\"\n", "late STRING, pair STRING"},
		{CSV, "id INT, s STRUCT<x: INT>", "new,ID,s\n1,1,\"{\"\"y\"\":true}\"\n", "new LONG, id INT, s STRUCT<x: INT, y: BOOLEAN>"},
		{JSONL, "", `{"a":1,"s":{"x":[1]},"n":"12","mixed":1}` + "\n" + `{"A":1.5,"s":{"x":[],"y":"2024-06-02"},"mixed":{"a":1},"e":[]}`,
			"a DOUBLE, s STRUCT<x: ARRAY<LONG>, y: DATE>, n STRING, mixed STRING, e ARRAY<VOID>"},
		{JSONL, "id INT, l ARRAY<STRUCT<x: INT>>, m MAP<STRING,INT>", `{"l":[{"y":1}],"m":{"k":1}}`, "l ARRAY<STRUCT<x: INT, y: LONG>>, m MAP<STRING,INT>"},
	} {
		var table *schema.Schema
		if c.table != "" {
			table = columntest.Schema(t, c.table)
		}
		b, err := load(t, c.format, c.content, table, Options{Infer: true})
		if err != nil {
			t.Errorf("%s: %v", c.ddl, err)
		} else if want := columntest.Schema(t, c.ddl).Type(); !b.Schema.Type().Equal(want) {
			t.Errorf("got %s, want %s", b.Schema.Type(), want)
		}
	}
}

func TestLimits(t *testing.T) {
	var keys strings.Builder
	for i := range MaxFields + 1 {
		fmt.Fprintf(&keys, "{\"k%d\":1}\n", i)
	}
	for _, content := range []string{
		keys.String(),
		`{"a":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "}",
		`{"a":"` + strings.Repeat("x", MaxRecord) + `"}`,
	} {
		if _, err := load(t, JSONL, content, nil, Options{}); !errors.Is(err, fault.TooLarge) {
			t.Errorf("%.20s: got %v", content, err)
		}
	}
}

func TestReadStopsShortOnlyWithAnError(t *testing.T) {
	content := "id,name\n" + strings.Repeat("1,abcdef\n", 300_000) + "2"
	source := sourceOf(CSV, content)
	source.Open = func() (io.ReadCloser, error) {
		return io.NopCloser(io.MultiReader(strings.NewReader(content), iotest.ErrReader(io.ErrUnexpectedEOF))), nil
	}
	f, err := Open(t.Context(), source, columntest.Schema(t, orders), Options{})
	if err != nil {
		t.Fatal(err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for ctx, want := range map[context.Context]error{t.Context(): io.ErrUnexpectedEOF, cancelled: context.Canceled} {
		var last error
		for _, err := range f.Read(ctx) {
			last = err
		}
		if !errors.Is(last, want) {
			t.Errorf("got %v, want %v", last, want)
		}
	}
}
