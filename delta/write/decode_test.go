package write

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"

	"deltafs/delta/column/columntest"
	"deltafs/delta/pq"
)

func TestRowGroupReadInBandsKeepsItsRows(t *testing.T) {
	s := columntest.Schema(t, "n LONG, a ARRAY<STRUCT<b: STRING, c: DECIMAL(30,2)>>, m MAP<STRING, INT>, text STRING, flag BOOLEAN")
	batch := columntest.Random(rand.New(rand.NewPCG(1, 2)), s, 10_000)
	var stored bytes.Buffer
	w := pq.NewWriter(&stored, s, pq.Options{})
	if err := w.Write(batch); err != nil {
		t.Fatal(err)
	}
	if _, err := w.Close(); err != nil {
		t.Fatal(err)
	}
	file, err := pq.Open(t.Context(), pq.Bytes(stored.Bytes()))
	if err != nil {
		t.Fatal(err)
	}
	binding, err := file.Bind(s, pq.BindOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for memory, bands := range map[int64]int{1: len(s.Leaves), decodeMemory: 1} {
		if got := len(bandsOf(binding, 0, len(s.Leaves), memory)); got != bands {
			t.Errorf("%d bytes make %d bands, not %d", memory, got, bands)
		}
		if !cmp.Equal(columntest.Rows(batch), columntest.Collect(t, readGroup(t.Context(), binding, s, 0, memory))) {
			t.Errorf("the rows differ when read in %d bytes", memory)
		}
	}
}
