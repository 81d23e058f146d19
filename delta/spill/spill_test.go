package spill

import (
	"math/rand/v2"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"deltafs/delta/column/columntest"
)

func TestBatchesComeBackAsTheyWent(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	dir := t.TempDir()
	f := New(dir)
	defer f.Close()
	for range 200 {
		s := columntest.RandomSchema(rng)
		whole := columntest.Random(rng, s, 50)
		b := whole.Slice(rng.IntN(20), 20+rng.IntN(30))
		ref, err := f.Append(b)
		if err != nil {
			t.Fatal(err)
		}
		got, err := f.Read(ref, s)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(columntest.Sorted(columntest.Rows(b)), columntest.Sorted(columntest.Rows(got))); diff != "" {
			t.Fatalf("%s:\n%s", s.Type(), diff)
		}
	}
	if names, _ := os.ReadDir(dir); len(names) > 0 {
		t.Errorf("the spill is visible as %v", names)
	}
}

func TestMostlyNullNumbersTakeLittleRoom(t *testing.T) {
	s := columntest.Schema(t, "a INT, b BIGINT, c ARRAY<DOUBLE>")
	rng := rand.New(rand.NewPCG(3, 4))
	rows := make([][]any, 5000)
	for i := range rows {
		if rows[i] = make([]any, 3); rng.IntN(40) == 0 {
			rows[i] = []any{i, -i, []any{nil, float64(i)}}
		}
	}
	var order []int32
	var want [][]any
	for _, row := range rng.Perm(len(rows)) {
		order, want = append(order, int32(row)), append(want, rows[row])
	}
	f := New(t.TempDir())
	defer f.Close()
	ref, err := f.Append(columntest.Batch(t, s, rows).Take(order))
	if err != nil {
		t.Fatal(err)
	}
	got, err := f.Read(ref, s)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(columntest.Rows(columntest.Batch(t, s, want)), columntest.Rows(got)); diff != "" {
		t.Error(diff)
	}
	if ref.length > 5*len(rows) {
		t.Errorf("%d rows take %d bytes", len(rows), ref.length)
	}
}
