package expr_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// oneRow is the row that testdata/cases.txt describes.
func oneRow(t testing.TB) *column.Batch {
	s := columntest.Schema(t, `i INT, n INT, l BIGINT, f FLOAT, x DOUBLE, m DECIMAL(12,2), w DECIMAL(38,18), s STRING,
		d DATE, ts TIMESTAMP, r STRUCT<a: INT, b: STRING>, a ARRAY<INT>, kv MAP<STRING, STRING>`)
	return columntest.Batch(t, s, [][]any{{
		7, nil, "9223372036854775807", 1.1, "NaN", "1234.56", "12345678901234567890.123456789012345678", "广东 gd",
		"2024-02-29", "2024-06-02T09:08:07.123456Z", []any{1, nil}, []any{3, nil, 5}, []any{[]any{"k", "v"}},
	}})
}

func cases(t testing.TB) (all [][2]string) {
	data, err := os.ReadFile("testdata/cases.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		if text, want, ok := strings.Cut(strings.TrimSpace(line), " => "); ok {
			all = append(all, [2]string{text, want})
		}
	}
	return all
}

func bind(text string, s *schema.Schema) (*expr.Program, error) {
	e, err := expr.Parse(text)
	if err != nil {
		return nil, err
	}
	return e.Bind(s)
}

func eval(text string, batch *column.Batch) (*column.Vector, error) {
	p, err := bind(text, batch.Schema)
	if err != nil {
		return nil, err
	}
	return p.Eval(batch)
}

func TestSparksResults(t *testing.T) {
	row := oneRow(t)
	for _, c := range cases(t) {
		got := "error"
		v, err := eval(c[0], row)
		if err == nil {
			text, err := eval("coalesce(CAST(("+c[0]+"\n) AS STRING), 'NULL')", row)
			if err != nil {
				t.Fatal(err)
			}
			got = v.Leaf.Type.String() + " " + text.Value(0).Bytes
		}
		if got != c[1] || err != nil && !errors.Is(err, fault.Rejected) {
			t.Errorf("%s = %s (%v), want %s", c[0], got, err, c[1])
		}
	}
}

func TestNegationKeepsEveryDigit(t *testing.T) {
	if v, err := eval("string(-w)", oneRow(t)); err != nil || v.Value(0).Bytes != "-12345678901234567890.123456789012345678" {
		t.Error(v, err)
	}
}

func TestRefusals(t *testing.T) {
	row := oneRow(t)
	for _, c := range []struct {
		text string
		kind fault.Kind
		says string
	}{
		{" ", fault.Rejected, "empty"},
		{"i = ", fault.Rejected, "ends too soon"},
		{"i = 1 AND", fault.Rejected, "ends too soon"},
		{"i = 1 2", fault.Rejected, "character 7"},
		{"s = 'open", fault.Rejected, "character 5"},
		{"i = 1 /* open", fault.Rejected, "character 7"},
		{"nope = 1", fault.Rejected, `no column "nope"; the columns are i, n`},
		{"r.c = 1", fault.Rejected, `no field "c" in r`},
		{"a.element = 1", fault.Rejected, "no field"},
		{"d = 1", fault.Rejected, "can't mix date and integer"},
		{"i AND true", fault.Rejected, "and doesn't take (integer, boolean)"},
		{"d = 'soon'", fault.Rejected, `"soon" as date`},
		{`"s" <> 'x'`, fault.Rejected, "`s` for the column"},
		{"l + i", fault.Rejected, "9223372036854775807 + 7: the result is out of range"},
		{"year()", fault.Rejected, "0 arguments"},
		{"soundex(s)", fault.Unsupported, "soundex"},
		{"i IN (SELECT 1)", fault.Unsupported, "subqueries"},
		{"date_format(ts, 'yyyy ww')", fault.Unsupported, `"ww"`},
		{"a = a", fault.Unsupported, "whole array"},
		{"lpad(s, 2000000000)", fault.TooLarge, "longer"},
		{strings.Repeat("(", 65) + "1" + strings.Repeat(")", 65), fault.TooLarge, "nests"},
		{strings.Repeat("CASE WHEN end THEN ", 65), fault.TooLarge, "nests"},
		{strings.Repeat("nullif(", 40) + "i" + strings.Repeat(", 1)", 40), fault.TooLarge, "operations"},
		{strings.Repeat(" ", expr.MaxLength) + "1", fault.TooLarge, "longer"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if _, err := eval(c.text, row); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.50s: got %v, want %s with %q", c.text, err, c.kind, c.says)
		}
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 8<<20 {
			t.Errorf("%.50s: refusing it took %d bytes", c.text, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

func TestLongRunsAreNotNesting(t *testing.T) {
	row := oneRow(t)
	fill := func(piece string) string { return strings.Repeat(piece, expr.MaxLength/16/len(piece)) }
	for _, text := range []string{"i IN (" + fill("1234567, ") + "7)", fill("i = 1 OR ") + "i = 7", "i" + fill("+0") + " = 7", fill("NOT NOT ") + "i = 7"} {
		if v, err := eval(text, row); err != nil || v.Value(0).Int != 1 {
			t.Errorf("%.30s: %v, %v", text, v, err)
		}
	}
}

func TestKeywordsAsColumns(t *testing.T) {
	s := columntest.Schema(t, "`date` INT, `end` INT, `interval` INT, `cast` INT, `extract` INT, `a b` INT")
	v, err := eval("CASE WHEN date < end THEN interval - 1 + cast + extract + `a b` END", columntest.Batch(t, s, [][]any{{1, 2, 3, 4, 5, 6}}))
	if err != nil || v.Value(0).Int != 17 {
		t.Fatal(v, err)
	}
}

func TestCharColumnsIgnoreTrailingSpaces(t *testing.T) {
	s := columntest.Schema(t, "c CHAR(3), v VARCHAR(3)")
	v, err := eval("c = 'a' AND c IN ('a    ', NULL) AND v <> 'a' AND c = v", columntest.Batch(t, s, [][]any{{"a  ", "a  "}}))
	if err != nil || v.Value(0).Int != 1 {
		t.Fatal(v, err)
	}
}

func TestAssignment(t *testing.T) {
	row := oneRow(t)
	path, e, err := expr.ParseAssignment("r.`a` = m * 1.001")
	if err != nil || !slices.Equal(path, []string{"r", "a"}) {
		t.Fatal(path, err)
	}
	p, err := e.BindAs(row.Schema, schema.DecimalOf(12, 2))
	if err != nil {
		t.Fatal(err)
	}
	if v, err := p.Eval(row); err != nil || v.Value(0).Int != 123579 || !slices.Equal(p.Leaves(), []int{5}) {
		t.Error(v, err, p.Leaves())
	}
	if _, err := e.BindAs(row.Schema, schema.Of(schema.Bool)); !errors.Is(err, fault.Rejected) {
		t.Errorf("a number served as a condition: %v", err)
	}
	if _, _, err := expr.ParseAssignment("i + 1 = 2"); !errors.Is(err, fault.Rejected) {
		t.Errorf("assigned to a sum: %v", err)
	}
}

func TestUnusedDictionaryEntriesDontFail(t *testing.T) {
	s := columntest.Schema(t, "s STRING")
	dictionary := columntest.Batch(t, s, [][]any{{"1"}, {"bad"}, {"3"}}).Leaves[0].Values
	batch := &column.Batch{Schema: s, Rows: 3, Leaves: []*column.Vector{
		{Leaf: s.Leaves[0], Len: 3, Values: dictionary, Codes: []int32{2, 1, 0}, Def: []uint8{1, 0, 1}},
	}}
	p, err := bind("coalesce(CAST(s AS INT), 9) > 2", s)
	if err != nil {
		t.Fatal(err)
	}
	if rows, err := p.Select(batch); err != nil || !slices.Equal(rows, []int32{0, 1}) {
		t.Fatal(rows, err)
	}
	batch.Leaves[0].Def = nil
	_, err = p.Select(batch)
	if failure, ok := errors.AsType[*expr.RowError](err); !ok || failure.Row != 1 || !strings.Contains(err.Error(), `"bad" as integer`) {
		t.Fatal(err)
	}
}

func randomCondition(rng *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	if depth > 0 && rng.IntN(3) > 0 {
		return fmt.Sprintf("(%s(%s %s %s))", pick("", "NOT "), randomCondition(rng, depth-1), pick("AND", "OR", "AND", "OR", "<=>", "="), randomCondition(rng, depth-1))
	}
	values := [][]string{
		{"i", "i", "x", "x", "m", "w", "r.a", "i + 1", "1 - i", "m - 0.5", "floor(m)", "round(x)", "year(d)", "coalesce(i, 0)", "CAST(x AS DECIMAL(38,2))", "0", "1", "-1.5", "double('NaN')", "NULL"},
		{"s", "s", "upper(s)", "string(x)", "''", "'a'", "'b'", "'-0.0'", "NULL"},
		{"d", "ts", "date(ts)", "date_trunc('month', ts)", "d + 1", "DATE '1970-01-01'", "DATE '2024-06-02'"},
	}[rng.IntN(3)]
	switch a := pick(values...); rng.IntN(8) {
	case 0:
		return "(" + pick(a, "r") + " IS NULL)"
	case 1:
		return fmt.Sprintf("(%s IN (%s, %s))", a, pick(values...), pick(values...))
	case 2:
		return "(s LIKE " + pick("'a%'", "'%'", "'b%'") + ")"
	default:
		return fmt.Sprintf("(%s %s %s)", a, pick("<", "<=", "=", "<>", ">", ">=", "<=>"), pick(values...))
	}
}

// statsOf bounds a vector, and forgets some of what it knows.
func statsOf(rng *rand.Rand, v *column.Vector) column.Stats {
	s, typ := column.Stats{Min: column.Null, Max: column.Null}, v.Leaf.Type
	for i := range v.Len {
		switch value := v.Value(i); {
		case value.Null:
			s.Nulls++
		case typ.Kind.Floating() && value.Float(typ.Kind) != value.Float(typ.Kind):
			s.NaN = true
		default:
			if s.Min.Null || column.Compare(typ, value, s.Min) < 0 {
				s.Min = value
			}
			if column.Compare(typ, value, s.Max) > 0 {
				s.Max = value
			}
		}
	}
	switch rng.IntN(12) {
	case 0:
		s.Min = column.Null
	case 1:
		s.Max = column.Null
	case 2:
		s.Nulls = -1
	case 3:
		s.NaN = true
	}
	return s
}

// A batch, its rows one at a time without dictionaries, and its statistics must all agree.
func TestPruningAndDictionariesAgreeWithRows(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	s := columntest.Schema(t, "i INT, x DOUBLE, m DECIMAL(9,2), w DECIMAL(30,4), s STRING, d DATE, ts TIMESTAMP, r STRUCT<a: BIGINT>")
	seen := map[expr.Outcome]int{}
	for range 800 {
		text := randomCondition(rng, 2)
		p, err := bind(text, s)
		if err != nil {
			t.Fatal(err)
		}
		for range 10 {
			batch := columntest.Random(rng, s, 1+rng.IntN(4))
			rows, err := p.Select(batch)
			if err != nil {
				continue
			}
			for i, values := range columntest.Rows(batch) {
				if alone, err := p.Select(columntest.Batch(t, s, [][]any{values})); err != nil || (len(alone) == 1) != slices.Contains(rows, int32(i)) {
					t.Fatalf("%s on %v: %v, %v alone, but %v in a batch", text, values, alone, err, rows)
				}
			}
			outcome := p.Prune(int64(batch.Rows), func(leaf int) column.Stats { return statsOf(rng, batch.Leaves[leaf]) })
			if seen[outcome]++; outcome == expr.None && len(rows) > 0 || outcome == expr.All && len(rows) < batch.Rows {
				t.Fatalf("%s on %v: outcome %d, but rows %v match", text, columntest.Rows(batch), outcome, rows)
			}
		}
	}
	if seen[expr.None] < 1100 || seen[expr.All] < 550 {
		t.Errorf("too little was decided: %v", seen)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range cases(f) {
		f.Add(c[0])
	}
	row := oneRow(f)
	f.Fuzz(func(t *testing.T, text string) {
		p, err := bind(text, row.Schema)
		if err != nil {
			return
		}
		outcome := p.Prune(1, func(int) column.Stats { return column.UnknownStats })
		if v, err := p.Eval(row); err == nil && outcome == expr.All && v.Value(0).Int != 1 {
			t.Errorf("%s holds for all rows, but not for this one", text)
		}
	})
}

func BenchmarkSelect(b *testing.B) {
	s := columntest.Schema(b, "province STRING, amount DECIMAL(12,2), id BIGINT")
	batch := columntest.Random(rand.New(rand.NewPCG(1, 2)), s, column.BatchRows)
	p, err := bind("province = 'GD' AND amount > 1000 OR id % 100 = 0", s)
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if _, err := p.Select(batch); err != nil {
			b.Fatal(err)
		}
	}
}

func TestPastedSpacesSeparateWords(t *testing.T) {
	e, err := expr.Parse("a\u00a0=\u00a01\u3000AND\u00a0b")
	if err != nil || len(e.Columns()) != 2 {
		t.Errorf("got %v, %v", e, err)
	}
}
