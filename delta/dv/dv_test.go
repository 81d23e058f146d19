package dv

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"deltafs/delta/fault"
	"deltafs/delta/store"
	"deltafs/delta/store/storetest"
)

func TestURIOfTheProtocolsExample(t *testing.T) {
	d := &Descriptor{StorageType: Relative, PathOrInlineDV: "ab^-aqEH.-t@S}K{vb[*k^"}
	if uri, err := d.URI(); uri != "ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin" {
		t.Errorf("got %q, %v", uri, err)
	}
}

func TestVectorsShareAFileAndReadBack(t *testing.T) {
	s, dense := storetest.Temp(t), roaring64.New()
	dense.AddRange(10, 200_000)
	bitmaps := []*roaring64.Bitmap{roaring64.BitmapOf(0, 7, 1<<33), dense, roaring64.New()}
	descriptors, err := Write(t.Context(), s, bitmaps)
	if err != nil {
		t.Fatal(err)
	}
	for i, d := range descriptors {
		payload, _ := encode(bitmaps[i])
		inline := Descriptor{Inline, encodeZ85(append(payload, 0, 0, 0)), nil, d.SizeInBytes, d.Cardinality}
		uri, _ := d.URI()
		path, _ := s.LocalPath(store.Key(uri))
		absolute := Descriptor{Absolute, "file://" + path, d.Offset, d.SizeInBytes, d.Cardinality}
		for _, d := range []Descriptor{d, inline, absolute} {
			if got, err := Read(t.Context(), s, store.Direct, d); err != nil || !got.Equals(bitmaps[i]) {
				t.Errorf("vector %d as %q: %v", i, d.StorageType, err)
			}
		}
	}
}

func TestDamageIsNeverOtherRows(t *testing.T) {
	s := storetest.Temp(t)
	descriptors, err := Write(t.Context(), s, []*roaring64.Bitmap{roaring64.BitmapOf(3, 4, 7)})
	if err != nil {
		t.Fatal(err)
	}
	d := descriptors[0]
	uri, _ := d.URI()
	path, _ := s.LocalPath(store.Key(uri))
	sound, _ := os.ReadFile(path)
	want := func(what string, kind fault.Kind, d Descriptor) {
		t.Helper()
		if _, err := Read(t.Context(), s, store.Direct, d); !errors.Is(err, kind) {
			t.Errorf("%s: got %v, want %q", what, err, kind)
		}
	}
	want("another cardinality", fault.Corrupt, Descriptor{d.StorageType, d.PathOrInlineDV, d.Offset, d.SizeInBytes, 2})
	want("a huge size", fault.TooLarge, Descriptor{d.StorageType, d.PathOrInlineDV, d.Offset, MaxSize + 1, 3})
	want("a prefix that leaves the table", fault.Denied, Descriptor{d.StorageType, "../" + d.PathOrInlineDV, d.Offset, d.SizeInBytes, 3})
	for at := 1; at < len(sound); at++ {
		flipped := slices.Clone(sound)
		flipped[at] ^= 1
		for what, data := range map[string][]byte{"a flipped bit": flipped, "a short file": sound[:at]} {
			if err := os.WriteFile(path, data, 0o644); err != nil {
				t.Fatal(err)
			}
			want(what, fault.Corrupt, d)
		}
	}
	os.Remove(path)
	want("no file", fault.Vacuumed, d)
}

func FuzzDecode(f *testing.F) {
	payload, _ := encode(roaring64.BitmapOf(1, 2, 3, 4, 5, 70_000))
	f.Add(payload, int64(6), "ab^-aqEH.-t@S}K{vb[*k^")
	f.Fuzz(func(t *testing.T, payload []byte, cardinality int64, name string) {
		if data, err := decodeZ85(name); err == nil && encodeZ85(data) != name {
			t.Errorf("%q doesn't survive Z85", name)
		}
		if rows, err := decode(payload, cardinality); err == nil && cardinality < 1<<20 && int64(len(rows.ToArray())) != cardinality {
			t.Errorf("%d rows for a cardinality of %d", len(rows.ToArray()), cardinality)
		}
	})
}
