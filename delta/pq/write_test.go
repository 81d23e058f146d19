package pq

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/schema"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t testing.TB, s *schema.Schema, options Options, batches ...*column.Batch) ([]byte, Summary) {
	t.Helper()
	var out bytes.Buffer
	w := NewWriter(&out, s, options)
	for _, b := range batches {
		if err := w.Write(b); err != nil {
			t.Fatal(err)
		}
	}
	summary := must(w.Close())
	return out.Bytes(), summary
}

func bind(t testing.TB, data []byte, s *schema.Schema) *Binding {
	t.Helper()
	return must(must(Open(t.Context(), Bytes(data))).Bind(s, BindOptions{}))
}

func rowsOf(t testing.TB, b *Binding) (rows [][]any) {
	t.Helper()
	for g := range b.File.RowGroups() {
		rows = append(rows, columntest.Collect(t, b.Read(t.Context(), g))...)
	}
	return rows
}

func sameRows(t testing.TB, want, got [][]any) {
	t.Helper()
	if len(want) != len(got) {
		t.Fatalf("got %d rows, want %d", len(got), len(want))
	}
	for i := range want {
		if fmt.Sprint(want[i]) != fmt.Sprint(got[i]) {
			t.Fatalf("row %d: %s", i, cmp.Diff(want[i], got[i], cmpopts.EquateNaNs()))
		}
	}
}

// slowStats is the reference for statistics.
func slowStats(batches []*column.Batch, leaf *schema.Leaf) column.Stats {
	s := column.Stats{Min: column.Null, Max: column.Null}
	for _, b := range batches {
		v := b.Leaves[leaf.Index]
		for i := range v.Len {
			switch x := v.Value(i); {
			case x.Null:
				s.Nulls++
			case leaf.Type.Kind.Floating() && column.Text(leaf.Type, x) == "NaN":
				s.NaN = true
			default:
				if s.Min.Null || column.Compare(leaf.Type, x, s.Min) < 0 {
					s.Min = x
				}
				if column.Compare(leaf.Type, x, s.Max) > 0 {
					s.Max = x
				}
			}
		}
	}
	return s
}

func sameStats(t testing.TB, leaf *schema.Leaf, want, got column.Stats) {
	t.Helper()
	if column.Compare(leaf.Type, want.Min, got.Min) != 0 || column.Compare(leaf.Type, want.Max, got.Max) != 0 ||
		want.Nulls != got.Nulls || want.NaN != got.NaN {
		t.Fatalf("%s %s: got %+v, want %+v", leaf.Name(), leaf.Type, got, want)
	}
}

func TestRandomRowsSurviveWritingAndCopying(t *testing.T) {
	for seed := range uint64(150) {
		rng := rand.New(rand.NewPCG(seed, 1))
		s := columntest.RandomSchema(rng)
		var batches []*column.Batch
		var want [][]any
		for range 1 + rng.IntN(3) {
			n := rng.IntN(200)
			if seed%50 == 0 {
				n = 9000
			}
			b := columntest.Random(rng, s, n)
			batches, want = append(batches, b), append(want, columntest.Rows(b)...)
		}
		options := Options{RowGroupRows: int64(len(want)/(1+rng.IntN(3)) + 1)}
		data, summary := write(t, s, options, batches...)
		if again, _ := write(t, s, options, batches...); !bytes.Equal(data, again) {
			t.Fatalf("seed %d: two writes differ", seed)
		}
		b := bind(t, data, s)
		if !b.Exact() || summary.Size != int64(len(data)) || summary.Rows != int64(len(want)) {
			t.Fatalf("seed %d: exact %v, summary %+v", seed, b.Exact(), summary)
		}
		sameRows(t, want, rowsOf(t, b))

		var out bytes.Buffer
		w := NewWriter(&out, s, Options{})
		for g := range b.File.RowGroups() {
			if err := w.CopyGroup(t.Context(), b, g); err != nil {
				t.Fatal(err)
			}
		}
		copied := must(w.Close())
		sameRows(t, want, rowsOf(t, bind(t, out.Bytes(), s)))
		for i, leaf := range s.Leaves {
			stats, exact := NewStats(leaf), slowStats(batches, leaf)
			for _, batch := range batches {
				stats.Add(batch.Leaves[i])
			}
			for _, got := range []column.Stats{summary.Stats[i], copied.Stats[i], stats.Stats()} {
				sameStats(t, leaf, exact, got)
			}
		}
	}
}

// One chunk may be fed plain values, nulls alone, and dictionaries that come back or list a value twice.
func TestAChunkTakesEveryMixOfCodings(t *testing.T) {
	s := columntest.Schema(t, "text STRING, number BIGINT")
	for seed := range uint64(1000) {
		rng := rand.New(rand.NewPCG(seed, 2))
		plain := func(n, nulls int) *column.Batch {
			rows, first, step := make([][]any, n), rng.IntN(50), rng.IntN(2)
			for i := range rows {
				x := first + i*step + (1-step)*rng.IntN(50)
				if rows[i] = []any{x, x}; rng.IntN(20) < nulls {
					rows[i] = []any{nil, nil}
				}
			}
			return columntest.Batch(t, s, rows)
		}
		dictionaries := []*column.Batch{plain(1+rng.IntN(5), 0), plain(150, 0)}
		for _, d := range dictionaries {
			distinct := len(slices.Compact(columntest.Sorted(columntest.Rows(d)))) == d.Rows
			d.Leaves[0].Values.Distinct, d.Leaves[1].Values.Distinct = distinct, distinct
		}
		var batches []*column.Batch
		var want [][]any
		for range 1 + rng.IntN(5) {
			b := plain(1+rng.IntN(120), []int{0, 3, 19, 20}[rng.IntN(4)])
			if rng.IntN(3) > 0 {
				from, step := dictionaries[rng.IntN(2)], rng.IntN(2)
				for leaf, v := range b.Leaves {
					v.Values = from.Leaves[leaf].Values
					for i := range v.Len {
						v.Codes = append(v.Codes, int32((i*step+(1-step)*rng.IntN(150))%from.Rows))
					}
				}
			}
			batches, want = append(batches, b), append(want, columntest.Rows(b)...)
		}
		data, summary := write(t, s, Options{}, batches...)
		sameRows(t, want, rowsOf(t, bind(t, data, s)))
		for i, leaf := range s.Leaves {
			sameStats(t, leaf, slowStats(batches, leaf), summary.Stats[i])
		}
		// Arrow misreads a dictionary that lists a value twice.
		for b, err := range bind(t, data, s).Read(t.Context(), 0) {
			v, seen := must(b, err).Leaves[0], map[string]bool{}
			for i := 0; v.Codes != nil && i < v.Values.Len(); i++ {
				if seen[string(v.Values.Bytes(i))] {
					t.Fatalf("seed %d: the dictionary has %q twice", seed, v.Values.Bytes(i))
				}
				seen[string(v.Values.Bytes(i))] = true
			}
		}
	}
}

func TestPagesMixWithRows(t *testing.T) {
	s := columntest.Schema(t, "id BIGINT, text STRING")
	unbounded := Options{RowGroupRows: 30_000, Unbounded: func(leaf *schema.Leaf) bool { return leaf.Index == 1 }}
	for seed := range uint64(4) {
		rng := rand.New(rand.NewPCG(seed, 3))
		rows := make([][]any, 70_000)
		for i := range rows {
			rows[i] = []any{i, fmt.Sprintf("%0100d", i)}
		}
		for range 4 {
			rows[rng.IntN(len(rows))][1] = nil
		}
		data, _ := write(t, s, Options{}, columntest.Batch(t, s, rows))
		var out bytes.Buffer
		var want [][]any
		w, pages, nulls := NewWriter(&out, s, unbounded), 0, int64(0)
		for b, err := range bind(t, data, s).ReadPaged(t.Context(), 0, []int{0, 1}, 1) {
			if NewWriter(nil, s, Options{}).Takes(must(b, err).Page) {
				t.Fatal("a Writer that must find the leaf's bounds took a page")
			}
			if rng.IntN(4) == 0 {
				b = Paged{Batch: b.Slice(1, b.Rows)}
			}
			want, nulls = append(want, columntest.Rows(b.Batch)...), nulls+int64(b.Rows-b.Leaves[1].Present())
			if w.Takes(b.Page) {
				b.Batch, pages = &column.Batch{Schema: s, Rows: b.Rows, Leaves: []*column.Vector{b.Leaves[0], nil}}, pages+1
			}
			must(0, w.WritePaged(b))
		}
		if summary := must(w.Close()); pages == 0 || len(want) < len(rows)-100 || summary.Stats[1].Nulls != nulls {
			t.Errorf("seed %d: %d pages, %d rows, and %d of %d nulls", seed, pages, len(want), summary.Stats[1].Nulls, nulls)
		}
		sameRows(t, want, rowsOf(t, bind(t, out.Bytes(), s)))
	}
}
