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
