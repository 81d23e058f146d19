package export_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta"
	"deltafs/delta/deltatest"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/store"
	"deltafs/delta/view"
	"deltafs/export"
)

// oneParquet returns a view as one file, which must be the same streamed.
func oneParquet(t *testing.T, v *view.View) []byte {
	t.Helper()
	data := contentBytes(t, ok(export.OneFile(t.Context(), v, export.Parquet, diskCache(t, t.TempDir()))))
	var streamed bytes.Buffer
	if err := export.Stream(t.Context(), v, export.Parquet, &streamed); err != nil || !bytes.Equal(streamed.Bytes(), data) {
		t.Fatalf("the stream differs from the file (%v)", err)
	}
	return data
}

func TestOneParquetFile(t *testing.T) {
	table := deltatest.New(t, "zip STRING, id INT, tags ARRAY<STRING>", "zip", withVectors)
	empty := table.Snapshot()
	expectParquet(t, oneParquet(t, view.Of(empty)), empty.Schema)

	table.Hide(firstFile(table.Append([]any{nil, -1, nil}, []any{nil, -2, nil})), 0)
	rows := [][]any{{nil, -2, nil}}
	for i := range 70 { // More files than are open at once.
		rows = append(rows, []any{fmt.Sprintf("%05d", i), i, []any{"a", nil}})
	}
	s := table.Append(rows[1:]...)
	expectParquet(t, oneParquet(t, view.Of(s)), s.Schema, rows...)
	filtered := ok(view.Of(s).Where(t.Context(), ok(expr.Parse("id % 68 = 1 OR id < 0"))))
	expectParquet(t, oneParquet(t, filtered), s.Schema, rows[0], rows[2], rows[70])

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := export.OneFile(cancelled, view.Of(s), export.Parquet, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("building after cancellation: %v", err)
	}
}

func TestOneParquetFileOfOtherLayouts(t *testing.T) {
	table := deltatest.New(t, "id BIGINT, at TIMESTAMP, amount DECIMAL(9,2)")
	s := table.Snapshot().Schema
	legacy := pq.Elements(s)
	legacy[1].RepetitionType.V = format.Required
	legacy[2] = format.SchemaElement{Name: "at", Type: thrift.New(format.Int96), RepetitionType: thrift.New(format.Optional)}
	legacy[3].Type.V, legacy[3].TypeLength = format.FixedLenByteArray, thrift.New[int32](4)
	rows := [][]any{{1, "2024-06-02T10:00:00.000001Z", "-1.25"}, {2, nil, "3.00"}, {nil, "9999-12-31T00:00:00Z", nil}}

	layoutOf := func(snapshot *delta.Snapshot, want [][]any) string {
		data := oneParquet(t, view.Of(snapshot))
		expectParquet(t, data, s, want...)
		var layout []string
		for _, e := range ok(pq.Open(t.Context(), pq.Bytes(data))).Meta.Schema[1:] {
			layout = append(layout, fmt.Sprint(e.RepetitionType.V, " ", e.Type.V))
		}
		return strings.Join(layout, ", ")
	}
	alone := addFile(table, table.File(s, pq.Options{Elements: legacy}, rows[:2]...))
	if got, want := layoutOf(alone, rows[:2]), "REQUIRED INT64, OPTIONAL INT96, OPTIONAL FIXED_LEN_BYTE_ARRAY"; got != want {
		t.Errorf("one writer's layout became %s, want %s", got, want)
	}
	if got, want := layoutOf(table.Append(rows[2]), rows), "OPTIONAL INT64, OPTIONAL INT64, OPTIONAL FIXED_LEN_BYTE_ARRAY"; got != want {
		t.Errorf("two writers' layouts became %s, want %s", got, want)
	}
}

func TestTooManyChunksAreRefusedFromTheLog(t *testing.T) {
	const columns = 1000
	fields := make([]string, columns)
	for i := range fields {
		fields[i] = fmt.Sprintf("c%d INT", i)
	}
	table := deltatest.New(t, strings.Join(fields, ", "))
	adds := slices.Repeat([]delta.Add{{Size: 1}}, export.MaxChunks/columns+1)
	for i := range adds {
		adds[i].Path = store.URI(fmt.Sprint("absent", i))
	}
	_, err := export.OneFile(t.Context(), view.Of(table.Commit(delta.Commit{Adds: adds})), export.Parquet, nil)
	if !errors.Is(err, fault.TooLarge) {
		t.Errorf("got %v", err)
	}
}
