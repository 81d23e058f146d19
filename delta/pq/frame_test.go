package pq

import (
	"bytes"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/column/columntest"
)

// framed returns a file of so many rows, with this metadata in its footer.
func framed(t *testing.T, ddl string, rows int, metadata ...format.KeyValue) []byte {
	t.Helper()
	s := columntest.Schema(t, ddl)
	var data bytes.Buffer
	w := NewWriter(&data, s, Options{RowGroupRows: 100})
	if err := w.Write(columntest.Batch(t, s, slices.Repeat([][]any{{rows}}, rows))); err != nil {
		t.Fatal(err)
	}
	if _, err := w.Close(); err != nil {
		t.Fatal(err)
	}
	f, err := Open(t.Context(), Bytes(data.Bytes()))
	if err != nil {
		t.Fatal(err)
	}
	f.Meta.KeyValueMetadata = metadata
	footer, err := Footer(f.Meta)
	if err != nil {
		t.Fatal(err)
	}
	return append(data.Bytes()[:f.FooterOffset], footer...)
}

func TestFrames(t *testing.T) {
	frameOf := func(data []byte) *Frame {
		f, err := Open(t.Context(), Bytes(data))
		if err != nil {
			t.Fatal(err)
		}
		frame, err := f.Frame(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return frame
	}
	modern := format.KeyValue{Key: "org.apache.spark.version", Value: "3.5.0"}
	legacy := format.KeyValue{Key: "org.apache.spark.version", Value: "2.4.0"}
	first := framed(t, "a INT", 1, modern)
	frame := frameOf(first)
	for name, c := range map[string]struct {
		data []byte
		fits bool
	}{
		"more rows":        {framed(t, "a INT", 1000, modern), true},
		"another name":     {framed(t, "b INT", 1, modern), false},
		"another type":     {framed(t, "a BIGINT", 1, modern), false},
		"another calendar": {framed(t, "a INT", 1, legacy), false},
		"no metadata":      {framed(t, "a INT", 1), false},
		"cut short":        {first[:len(first)-1], false},
		"only its end":     {first[len(first)-len(frame.tail)-trailerSize:], false},
	} {
		if fits, err := frame.Fits(t.Context(), Bytes(c.data)); fits != c.fits || err != nil {
			t.Errorf("%s: fits is %v, with error %v", name, fits, err)
		}
	}
	if frameOf(framed(t, "a INT", 1, legacy)) != nil {
		t.Error("a file in the legacy calendar has a frame, though its values decide how it binds")
	}
}
