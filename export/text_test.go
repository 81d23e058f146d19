package export_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/xuri/excelize/v2"

	"deltafs/cache"
	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/deltatest"
	"deltafs/delta/fault"
	"deltafs/delta/view"
	"deltafs/export"
)

func streamed(t *testing.T, v *view.View, format export.Format) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := export.Stream(t.Context(), v, format, &out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// longTable has about 40 MB of CSV, far more than a cursor keeps, and some rows hidden.
func longTable(t *testing.T) (*view.View, []byte) {
	t.Helper()
	table := deltatest.New(t, "id LONG, note STRING, p INT", "p", "delta.enableDeletionVectors=true")
	var rows [][]any
	want := []byte("id,note,p\n")
	for id := range 40_000 {
		note := strings.Repeat(fmt.Sprint(id%7), id%5*500+1)
		rows = append(rows, []any{id, note, id / 19_999})
		if id != 1 && id != 9000 {
			want = fmt.Appendf(want, "%d,%s,%d\n", id, note, id/19_999)
		}
	}
	first := slices.Collect(view.Of(table.Append(rows...)).Files())[0]
	return view.Of(table.Hide(first.File, 1, 9000)), want
}

func TestTextReadsAtAnyOffset(t *testing.T) {
	v, want := longTable(t)
	if !bytes.Equal(streamed(t, v, export.CSV), want) {
		t.Fatal("the stream differs from the rows")
	}
	small, err := cache.Open(t.TempDir(), cache.Options{Disk: 1 << 20, Memory: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	content, err := export.OneFile(t.Context(), v, export.CSV, small)
	if err != nil {
		t.Fatal(err)
	}
	defer content.Close()
	if content.Size() != int64(len(want)) {
		t.Fatalf("size %d, want %d", content.Size(), len(want))
	}
	check := func(off, n int) {
		got := make([]byte, n)
		read, err := content.ReadAt(t.Context(), got, int64(off))
		expected := want[min(off, len(want)):min(off+n, len(want))]
		if !bytes.Equal(got[:read], expected) || (err != nil) != (read < n) || err != nil && !errors.Is(err, io.EOF) {
			t.Errorf("%d bytes at %d: got %d, %v", n, off, read, err)
		}
	}
	var readers sync.WaitGroup
	for seed := range uint64(4) {
		readers.Go(func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			for range 15 {
				check(rng.IntN(len(want)), 1+rng.IntN(3<<20))
			}
		})
	}
	readers.Go(func() {
		for off := 0; off < len(want)+300_000; off += 131_072 {
			check(off, 131_072)
		}
	})
	for off := len(want) - 1; off > 0; off -= 1_500_000 {
		check(off, 4096)
	}
	check(3, len(want))
	readers.Wait()
}

func TestTextCanBeInterrupted(t *testing.T) {
	table := deltatest.New(t, "id LONG")
	v := view.Of(table.Append([]any{1}, []any{2}))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := export.OneFile(cancelled, v, export.CSV, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("sizing: got %v", err)
	}
	content, err := export.OneFile(t.Context(), v, export.JSONL, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer content.Close()
	got := make([]byte, content.Size())
	for range 5 {
		_, _ = content.ReadAt(cancelled, got, 0)
	}
	if _, err := content.ReadAt(t.Context(), got, 0); err != nil || string(got) != "{\"id\":1}\n{\"id\":2}\n" {
		t.Errorf("after interrupted reads: %q, %v", got, err)
	}
}

func TestTextOfAMissingFileIsAnErrorUntilItIsBack(t *testing.T) {
	table := deltatest.New(t, "id LONG")
	v := view.Of(table.Append([]any{1}))
	content, err := export.OneFile(t.Context(), v, export.CSV, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer content.Close()
	stored := filepath.Join(table.Dir, string(slices.Collect(v.Files())[0].URI))
	if err := os.Rename(stored, stored+".away"); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	if err := export.Stream(t.Context(), v, export.CSV, &out); !errors.Is(err, fault.Vacuumed) || out.Len() > 0 {
		t.Errorf("stream: %q, %v", &out, err)
	}
	got := make([]byte, content.Size())
	if _, err := content.ReadAt(t.Context(), got, 0); !errors.Is(err, fault.Vacuumed) {
		t.Errorf("read: %v", err)
	}
	if err := os.Rename(stored+".away", stored); err != nil {
		t.Fatal(err)
	}
	if _, err := content.ReadAt(t.Context(), got, 0); err != nil || string(got) != "id\n1\n" {
		t.Errorf("read again: %q, %v", got, err)
	}
}

func TestWorkbookCells(t *testing.T) {
	table := deltatest.New(t, "s STRING, n LONG, d DECIMAL(20,2), f DOUBLE, ok BOOLEAN, dt DATE, at TIMESTAMP, l ARRAY<INT>")
	v := view.Of(table.Append(
		[]any{"=1+1", 123456789012345, "12.50", 0.1, true, "2024-06-02", "2024-06-02 12:00", []any{1}},
		[]any{"00123", 1234567890123456, "123456789012345.67", "NaN", nil, "1899-12-31", "2024-06-02 12:00:00.000001", nil},
		[]any{" <a&b>\r\n\x01_x0041_", nil, nil, nil, false, nil, nil, []any{}},
	))
	data := streamed(t, v, export.XLSX)
	content, err := export.OneFile(t.Context(), v, export.XLSX, nil)
	if err != nil {
		t.Fatal(err)
	}
	again := make([]byte, content.Size())
	if _, err := content.ReadAt(t.Context(), again, 0); err != nil || !bytes.Equal(data, again) {
		t.Errorf("the same rows gave other bytes (%v)", err)
	}
	book, err := excelize.OpenReader(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	rows, err := book.GetRows("Sheet1", excelize.Options{RawCellValue: true})
	if err != nil {
		t.Fatal(err)
	}
	for r, row := range rows[1:] {
		for c := range row {
			if kind, _ := book.GetCellType("Sheet1", fmt.Sprintf("%c%d", 'A'+c, r+2)); kind == excelize.CellTypeInlineString {
				row[c] = "'" + row[c]
			}
		}
	}
	want := [][]string{
		{"s", "n", "d", "f", "ok", "dt", "at", "l"},
		{"'=1+1", "123456789012345", "12.50", "0.1", "1", "45445", "45445.5", "'[1]"},
		{"'00123", "'1234567890123456", "'123456789012345.67", "'NaN", "", "'1899-12-31", "'2024-06-02T12:00:00.000001Z"},
		{"' <a&b>\r\n\x01_x0041_", "", "", "", "0", "", "", "'[]"},
	}
	if diff := cmp.Diff(want, rows); diff != "" {
		t.Error(diff)
	}
}

func TestWorkbookRefusesTooManyColumnsOrCells(t *testing.T) {
	for columns, rows := range map[int]int{export.MaxSheetColumns + 1: 0, 50: export.MaxSheetCells/50 + 1} {
		fields := make([]string, columns)
		for i := range fields {
			fields[i] = fmt.Sprintf("c%d INT", i)
		}
		table := deltatest.New(t, "c0 INT")
		if s := table.Snapshot().Schema; rows > 0 {
			table.AppendBatch(&column.Batch{Schema: s, Rows: rows, Leaves: []*column.Vector{column.Constant(s.Leaves[0], column.Null, rows)}})
		}
		v := view.Of(table.Redefine(columntest.Schema(t, strings.Join(fields, ","))))
		if _, err := export.OneFile(t.Context(), v, export.XLSX, nil); !errors.Is(err, fault.TooLarge) {
			t.Errorf("%d columns: got %v", columns, err)
		}
	}
}

func TestWorkbookRefusesTooManyRowsBeforeWriting(t *testing.T) {
	table := deltatest.New(t, "id INT")
	s := table.Snapshot().Schema
	constant := func(rows int) *column.Batch {
		return &column.Batch{Schema: s, Rows: rows, Leaves: []*column.Vector{column.Constant(s.Leaves[0], column.Value{Int: 1}, rows)}}
	}
	streamed(t, view.Of(table.AppendBatch(constant(export.MaxSheetRows))), export.XLSX)
	var out bytes.Buffer
	if err := export.Stream(t.Context(), view.Of(table.AppendBatch(constant(1))), export.XLSX, &out); !errors.Is(err, fault.TooLarge) || out.Len() > 0 {
		t.Errorf("got %d bytes and %v", out.Len(), err)
	}
}
